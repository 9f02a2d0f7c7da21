//! `ga-rs run`, on each kind of program that it serves or refuses.
//!
//! ARMCI-MPI is Debian's. Debian has no ComEx, so `run/comex.c` stands in for it here, and
//! `make test-nwchem` runs the real one.

use crate::support::{GA_RS, folder, ga_rs};
use harness::{Job, Mpi, Outcome, mpicc, root, run_tool, skip};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Compiles in `folder`. The words of `line` may name the repository's tests as `$T`.
fn build(folder: &Path, product: &str, line: &str) -> PathBuf {
    let tests = root().join("tests").display().to_string();
    let words = line
        .split_whitespace()
        .map(|word| word.replace("$T", &tests));
    let flags = ["-O2", "-L.", "-Wl,-rpath,$ORIGIN", "-o", product];
    run_tool(mpicc().current_dir(folder).args(words).args(flags));
    folder.join(product)
}

/// A program for ComEx that does what its arguments say.
const USER: &str = "$T/command/run/user.c";
const COMEX: &str = "$T/command/run/comex.c";
/// Checks the layouts and codes of ComEx's interface, on three ranks.
const COMEX_CHECKS: &str = "$T/armci/comex.c";

fn run_job(job: Job, program: &Path, arguments: &[&str]) -> Outcome {
    let command = [&["run", program.to_str().unwrap()], arguments].concat();
    job.env("GA_RS_VERBOSE", 1).run(GA_RS, &command)
}

#[track_caller]
fn assert_served(program: &Path, job: Job) -> Outcome {
    let before = fs::read(program).unwrap();
    let inspected = ga_rs(root(), &["inspect", program.to_str().unwrap()]);
    assert!(
        inspected.stdout.contains("ga-rs run:  yes\n"),
        "{inspected:?}"
    );
    let outcome = run_job(job, program, &[]);
    outcome
        .assert_success()
        .assert_printed(&[env!("CARGO_PKG_VERSION")]);
    assert!(before == fs::read(program).unwrap());
    outcome
}

/// Checks that both `run` and `inspect` print each of the phrases, and that the program does not
/// start.
#[track_caller]
fn assert_refused(program: &Path, phrases: &[&str]) {
    let program = program.to_str().unwrap();
    let ran = ga_rs(root(), &["run", program, "arguments"]);
    let inspected = ga_rs(root(), &["inspect", program]);
    assert_eq!(ran.stdout, "");
    for phrase in phrases {
        ran.assert_refusal(phrase);
        let (_, verdict) = inspected
            .stdout
            .split_once("ga-rs run:  no, because ")
            .unwrap();
        assert!(verdict.contains(phrase), "{inspected:?}");
    }
}

/// The flags that link Debian's library `name`, if it is for this MPI.
fn debians(name: &str) -> Option<String> {
    if !Mpi::is_debians() {
        skip("Debian's libraries were built for another MPI");
        return None;
    }
    Some(format!("-l{name}-{}", Mpi::current().debian_suffix()))
}

#[test]
fn comex_is_replaced_however_it_is_linked() {
    let folder = folder();
    build(
        &folder,
        "libcomex.so",
        &format!("-shared -fPIC -s -Wl,-Bsymbolic {COMEX}"),
    );
    build(&folder, "libga.so", &format!("-shared -fPIC {COMEX}"));
    for linking in [
        COMEX,
        &format!("-fno-pie -no-pie {COMEX}"),
        "-s -lcomex",
        "-lga",
    ] {
        let program = build(&folder, "program", &format!("{COMEX_CHECKS} {linking}"));
        assert_served(&program, Job::over_mpi("AAB"));
    }
}

#[test]
fn debians_global_arrays_on_armci_mpi_is_served() {
    let ga = debians("ga");
    let armci = debians("armci");
    let scalapack = debians("scalapack");
    let (Some(ga), Some(armci), Some(scalapack)) = (ga, armci, scalapack) else {
        return;
    };
    let line =
        format!("$T/../examples/ga_demo.c {ga} {armci} {scalapack} -llapack -lblas -lgfortran -lm");
    let program = build(&folder(), "ga_demo", &line);
    // The MPI channel can have a helper thread only at the thread level that ga-rs asks for.
    // Without that thread, the job would warn that progress is not guaranteed.
    for job in [Job::ranks(2), Job::over_mpi("AB"), Job::over_ucx("AB")] {
        let outcome = assert_served(&program, job);
        outcome.assert_printed(&["The result is right"]);
        assert!(!outcome.output.contains("not guaranteed"), "{outcome:?}");
    }
}

#[test]
fn a_shared_armci_mpi_is_served() {
    let folder = folder();
    let Some(armci) = debians("armci") else {
        return;
    };
    // Debian's archive cannot go into a shared library, so a few functions stand in for it.
    let source = "int ARMCII_Getenv(void) { return 1; }
        int ARMCI_Init(void) { return ARMCII_Getenv() + 1; }
        int ARMCI_Finalize(void) { return ARMCII_Getenv() + 2; }";
    fs::write(folder.join("armci.c"), source).unwrap();
    build(&folder, "libarmci.so", "-shared -fPIC -s armci.c");
    let source = "#include <mpi.h>\n#include <armci.h>
        int main(void) { return MPI_Init(0, 0) || ARMCI_Init() || ARMCI_Finalize() || MPI_Finalize(); }";
    fs::write(folder.join("main.c"), source).unwrap();
    assert_served(
        &build(&folder, "shared", "main.c -s -l:libarmci.so"),
        Job::ranks(2),
    );

    let stripped = build(&folder, "stripped", &format!("main.c -s {armci}"));
    assert_refused(
        &stripped,
        &["stripped is stripped", "Relink it to libarmci.a"],
    );
    fs::write(
        folder.join("more.c"),
        "extern int ARMCI_GROUP_WORLD; int peek(void) { return ARMCI_GROUP_WORLD; }",
    )
    .unwrap();
    let peeking = build(&folder, "peeking", &format!("main.c more.c {armci}"));
    assert_refused(
        &peeking,
        &["peek in peeking uses ARMCI_GROUP_WORLD, which is ARMCI-MPI's own"],
    );
    build(&folder, "libcomex.so", &format!("-shared -fPIC {COMEX}"));
    let both = build(
        &folder,
        "both",
        &format!("main.c {armci} -Wl,--no-as-needed -lcomex"),
    );
    assert_refused(
        &both,
        &["it holds both ARMCI-MPI and, in libcomex.so, ComEx"],
    );
}

#[test]
fn a_stripped_program_is_refused() {
    let folder = folder();
    let remedy = "Relink it to libarmci-comex.a";
    for strip in ["-s", "-s -rdynamic", "-Wl,--discard-all"] {
        let program = build(&folder, "program", &format!("{USER} {COMEX} {strip}"));
        assert_refused(&program, &["program is stripped", remedy]);
    }
    build(&folder, "libga.so", &format!("-shared -fPIC -s {COMEX}"));
    let program = build(&folder, "program", &format!("{USER} -lga"));
    assert_refused(&program, &["libga.so is stripped", remedy]);
}

#[test]
fn inlined_armci_is_refused() {
    let folder = folder();
    for flags in ["-flto", "-flto -fno-inline", "-flto -rdynamic"] {
        let program = build(&folder, "program", &format!("{USER} {COMEX} {flags}"));
        assert_refused(&program, &["inlined", "Relink it to libarmci-comex.a"]);
    }
}

#[test]
fn a_use_of_comexs_own_functions_or_data_is_refused() {
    let folder = folder();
    build(&folder, "libcomex.so", &format!("-shared -fPIC {COMEX}"));
    for (used, source) in [
        (
            "comex_init",
            "int comex_init(void); int meddle(void) { return comex_init() + 1; }",
        ),
        (
            "comex_init",
            "int comex_init(void); void *meddle(void) { return comex_init; }",
        ),
        (
            "ARMCI_Node_group",
            "extern int ARMCI_Node_group; int meddle(void) { return ARMCI_Node_group; }",
        ),
        (
            "ARMCI_Node_group",
            "extern int ARMCI_Node_group; void meddle(void) { ARMCI_Node_group = 7; }",
        ),
    ] {
        fs::write(folder.join("meddle.c"), source).unwrap();
        build(
            &folder,
            "libga.so",
            &format!("-shared -fPIC meddle.c {COMEX}"),
        );
        for linking in [
            &format!("meddle.c {COMEX}"),
            &format!("meddle.c {COMEX} -fno-pie -no-pie"),
            &format!("meddle.c {COMEX} -fPIC -Wl,--no-relax"),
            "meddle.c -lcomex",
            "meddle.c -lcomex -s",
            "-lga",
        ] {
            let program = build(&folder, "program", &format!("{USER} {linking}"));
            assert_refused(&program, &[&format!("uses {used}, which is ComEx's own")]);
        }
    }
}

#[test]
fn a_program_for_another_mpi_is_refused() {
    let folder = folder();
    fs::write(
        folder.join("mpi.c"),
        "int PMPI_Comm_rank(void) { return 0; }",
    )
    .unwrap();
    fs::write(
        folder.join("main.c"),
        "int ARMCI_Init(void); int main(void) { return ARMCI_Init(); }",
    )
    .unwrap();
    let script = r#"cc -shared -fPIC mpi.c -o libmpi.so.99
        cc main.c "$1" -Wl,--no-as-needed,-rpath,'$ORIGIN' -L. -l:libmpi.so.99 -o shared
        cc main.c "$1" mpi.c -o static-mpi
        cc main.c "$1" mpi.c -static -o static"#;
    let comex = root().join("tests/command/run/comex.c");
    run_tool(
        Command::new("sh")
            .args(["-ec", script, "sh"])
            .arg(comex)
            .current_dir(&folder),
    );
    assert_refused(
        &folder.join("shared"),
        &[
            "libmpi.so.99, and this ga-rs was built for another MPI",
            "MPICC",
        ],
    );
    assert_refused(
        &folder.join("static-mpi"),
        &["its MPI is no shared library"],
    );
    assert_refused(&folder.join("static"), &["-static"]);
}

#[test]
fn other_files_are_refused() {
    let folder = folder();
    let program = build(&folder, "program", &format!("{USER} {COMEX}"));
    fs::set_permissions(&program, fs::Permissions::from_mode(0o4755)).unwrap();
    assert_refused(&program, &["set-user-ID"]);
    fs::write(folder.join("script"), "#!/bin/sh\nexec nwchem \"$@\"\n").unwrap();
    fs::set_permissions(folder.join("script"), fs::Permissions::from_mode(0o755)).unwrap();
    ga_rs(&folder, &["run", "./script"]).assert_refusal("but a script");
    ga_rs(&folder, &["run", "absent"]).assert_refusal("absent is not found");
    ga_rs(&folder, &["run", "true"]).assert_refusal("neither ComEx nor ARMCI-MPI");
}

#[test]
fn a_function_that_we_lack_stops_the_job_by_name() {
    let program = build(&folder(), "program", &format!("{USER} {COMEX}"));
    for (action, name) in [("notify", "armci_notify"), ("pointer", "comex_init")] {
        let message = format!("ga-rs: rank 1: {name}: ga-rs does not have this function");
        run_job(Job::ranks(2), &program, &[action]).assert_failure(&[&message]);
    }
}

#[test]
fn arguments_signals_and_the_status_pass_through() {
    let folder = folder();
    build(&folder, "program", &format!("{USER} {COMEX}"));
    let ran = ga_rs(
        &folder,
        &[
            "run",
            "program",
            "arguments",
            "--help",
            "",
            "a b",
            "--",
            "-x",
        ],
    );
    assert_eq!(
        ran.assert_exit(7).stdout,
        "[program][arguments][--help][][a b][--][-x]"
    );

    let mut command = Command::new(GA_RS);
    command
        .args(["run", "./program", "signal"])
        .current_dir(&folder);
    assert_eq!(command.status().unwrap().signal(), Some(libc::SIGTERM));
}

/// The command is hard-linked into a folder with a space in its name. `LD_PRELOAD` cannot hold such
/// a path.
#[test]
fn child_processes_are_left_alone() {
    let folder = folder();
    let program = build(&folder, "program", &format!("{USER} {COMEX}"));
    let command = folder.join("ga-rs");
    fs::hard_link(GA_RS, &command).unwrap();
    let refused = Command::new(&command)
        .arg("run")
        .arg(&program)
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("install ga-rs again"),
        "{refused:?}"
    );
    fs::hard_link(
        env!("CARGO_BIN_EXE_ga-rs-preload-comex"),
        folder.join("ga-rs-preload-comex"),
    )
    .unwrap();

    for users_preload in [None, Some("libm.so.6")] {
        let seen_by_child = |command: &mut Command| {
            let preload = users_preload.map(|library| ("LD_PRELOAD", library));
            run_tool(command.arg("child").env_remove("LD_PRELOAD").envs(preload))
        };
        let alone = seen_by_child(&mut Command::new(&program));
        assert!(alone.contains("PATH="), "{alone}");
        assert_eq!(
            seen_by_child(Command::new(&command).arg("run").arg(&program)),
            alone
        );
    }
}

#[test]
fn a_program_that_is_linked_to_ga_rs_just_starts() {
    let folder = folder();
    run_tool(Command::new(root().join("tools/install-armci")).arg(&folder));
    let program = build(
        &folder,
        "program",
        &format!("{COMEX_CHECKS} -s lib/libarmci-comex.a"),
    );
    run_job(Job::ranks(3), &program, &[]).assert_success();

    build(&folder, "libga.so", &format!("-shared -fPIC {COMEX}"));
    let both = build(
        &folder,
        "both",
        &format!("{COMEX_CHECKS} lib/libarmci-comex.a -Wl,--no-as-needed -lga"),
    );
    assert_refused(&both, &["it holds both ga-rs and, in ", "libga.so, ComEx"]);
}

/// The profiler must see the call of `MPI_Init`, and ga-rs must still raise the thread level.
#[test]
fn a_profiler_of_mpi_keeps_working() {
    let folder = folder();
    let source = r#"#include <mpi.h>
        #include <stdio.h>
        int MPI_Init(int *count, char ***arguments) {
          int level, code = PMPI_Init(count, arguments);
          PMPI_Query_thread(&level);
          printf("profiled with threads: %d\n", level == MPI_THREAD_MULTIPLE);
          return code;
        }"#;
    fs::write(folder.join("profiler.c"), source).unwrap();
    build(&folder, "libprofiler.so", "-shared -fPIC profiler.c");
    run_tool(Command::new(root().join("tools/install-armci")).arg(&folder));
    for armci in [COMEX, "lib/libarmci-comex.a"] {
        let program = build(
            &folder,
            "program",
            &format!("{COMEX_CHECKS} {armci} -Wl,--no-as-needed -lprofiler"),
        );
        let outcome = run_job(Job::ranks(3), &program, &[]);
        outcome
            .assert_success()
            .assert_printed(&["profiled with threads: 1"]);
    }
}

#[test]
fn code_that_runs_before_main_is_served_or_refused() {
    let folder = folder();
    let with_constructor = |body: &str| {
        let source = format!(
            "#include <mpi.h>\n#include <stdlib.h>\n__attribute__((constructor)) static void early(void) {{ {body} }}"
        );
        fs::write(folder.join("early.c"), source).unwrap();
        build(&folder, "libearly.so", "-shared -fPIC early.c");
        build(
            &folder,
            "program",
            &format!("{USER} {COMEX} -Wl,--no-as-needed -learly"),
        )
    };
    assert_served(
        &with_constructor(r#"if (system("true")) abort();"#),
        Job::ranks(2),
    );
    let outcome = run_job(Job::ranks(1), &with_constructor("MPI_Init(0, 0);"), &[]);
    outcome.assert_failure(&["starts MPI before `main`"]);
}

#[test]
fn a_programs_own_names_and_texts_are_no_runtime() {
    let folder = folder();
    build(&folder, "libcomex.so", &format!("-shared -fPIC {COMEX}"));
    let source = r#"#include <stdlib.h>
        __attribute__((constructor)) void armci_setup(void) { setenv("ARMCI_STRIDED_METHOD", "IOV", 1); }"#;
    fs::write(folder.join("setup.c"), source).unwrap();
    assert_served(
        &build(&folder, "program", &format!("{USER} setup.c -lcomex")),
        Job::ranks(2),
    );
}
