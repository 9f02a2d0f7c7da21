//! `ga-rs inspect`, and the line that a program prints to show that it runs on ga-rs.

use crate::support::{folder, ga_rs};
use harness::{Job, Mpi, compile, root, run_tool};
use std::fs;
use std::process::Command;

#[test]
fn a_stripped_program_shows_its_armci() {
    let folder = folder();
    let mut install = Command::new(root().join("tools/install-armci"));
    run_tool(install.arg(&folder).env("SHARED", "1"));
    let source = folder.join("program.c");
    let text = "int ARMCI_Init(void), ARMCI_Finalize(void), MPI_Init(void *, void *), MPI_Finalize(void);
                int main(void) { MPI_Init(0, 0); ARMCI_Init(); ARMCI_Finalize(); return MPI_Finalize(); }";
    fs::write(&source, text).unwrap();
    let libraries = folder.join("lib").display().to_string();
    let link = |library: &str| {
        let flags = [
            "-s",
            "-Wl,--gc-sections",
            "-L",
            &libraries,
            "-Xlinker",
            "-rpath",
        ];
        let rest = ["-Xlinker", &libraries, source.to_str().unwrap(), library];
        compile("inspected", [&flags[..], &rest].concat())
    };
    let inspect = |library: &str, code, facts: &[&str]| {
        let ran = ga_rs(&folder, &["inspect", link(library).to_str().unwrap()]);
        for fact in facts {
            assert!(ran.assert_exit(code).stdout.contains(fact), "{ran:?}");
        }
    };

    let ours = concat!("ga-rs ", env!("CARGO_PKG_VERSION"));
    let mpi = match Mpi::current() {
        Mpi::OpenMpi => "Built for:  Open MPI\n",
        Mpi::Mpich => "Built for:  MPICH\n",
    };
    inspect("-l:libarmci.a", 0, &[ours, mpi, "Interface:  ARMCI-MPI\n"]);
    inspect("-larmci-comex", 0, &[ours, mpi, "Interface:  ComEx\n"]);
    inspect("-larmci", 0, &[ours, "/lib/libarmci.so.0\n"]);
    match Mpi::is_debians() {
        true => {
            let debians = format!("-larmci-{}", Mpi::current().debian_suffix());
            inspect(&debians, 1, &["ARMCI:      ARMCI-MPI\n", mpi]);
        }
        false => harness::skip("Debian's ARMCI-MPI was built for another MPI"),
    }

    let job = Job::over_mpi("AAB").env("GA_RS_VERBOSE", 1);
    let outcome = job.run(link("-l:libarmci.a"), &[]);
    let output = &outcome.assert_success().output;
    let lines: Vec<_> = output
        .lines()
        .filter(|line| line.contains(env!("CARGO_PKG_VERSION")))
        .collect();
    let [line] = lines[..] else {
        panic!("{output}")
    };
    assert!(
        line.contains("nodes: 2") && line.contains("served"),
        "{line}"
    );
    outcome.assert_printed(&["passed over UCX on an RDMA network: "]);
}

#[test]
fn other_files_are_told_apart() {
    let folder = folder();
    let ran = ga_rs(&folder, &["inspect", "/bin/sh"]);
    assert!(ran.assert_exit(1).stdout.contains("none"), "{ran:?}");
    fs::write(folder.join("script"), "#!/bin/sh\nexec nwchem \"$@\"\n").unwrap();
    ga_rs(&folder, &["inspect", "script"]).assert_refusal("script is not a program");
    ga_rs(&folder, &["inspect", "absent"]).assert_refusal("absent: No such file");
}
