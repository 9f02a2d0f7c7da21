//! `libarmci-comex.a`, and what happens when a program links the wrong one of the two libraries.
//! `make test-ga` runs Global Arrays' own tests on `libarmci-comex.a`.

use crate::global_arrays;
use crate::programs::{PREFIX, ours};
use harness::{Job, compile, mpicc, root, scratch};
use std::fs;

const PROGRAM: &str = "tests/armci/comex.c";

fn archive() -> String {
    format!("{}/lib/libarmci-comex.a", PREFIX.display())
}

/// Links `source` to `libraries`, which must fail. Returns what the linker printed.
fn failed_link(source: &str, libraries: Vec<String>) -> String {
    let mut compiler = mpicc();
    compiler.current_dir(root()).arg(source).args(libraries);
    let product = scratch().join("never-linked");
    let output = compiler.arg("-o").arg(product).output().unwrap();
    assert!(!output.status.success(), "{source} was linked");
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn its_layouts_and_codes_are_understood() {
    let program = compile("comex", [PROGRAM.into(), archive()]);
    for job in [Job::ranks(3), Job::over_ucx("AAB"), Job::over_rma("AAB")] {
        job.run(&program, &[]).assert_success();
    }
}

#[test]
fn a_program_for_comex_does_not_link_to_the_other_library() {
    let printed = failed_link(PROGRAM, ours());
    assert!(printed.contains("link libarmci-comex.a"), "{printed}");
}

#[test]
fn debians_global_arrays_does_not_link_to_it() {
    let Some(libraries) = global_arrays::on(vec![archive()]) else {
        return;
    };
    let printed = failed_link("examples/ga_demo.c", libraries);
    assert!(printed.contains("link libarmci.a instead"), "{printed}");
}

#[test]
fn a_wrong_link_that_comex_itself_completes_fails_at_start_up() {
    let source = scratch().join("part-of-comex.c");
    let text = "int ARMCI_Default_Proc_Group;\nvoid armci_group_comm(void) {}\n";
    fs::write(&source, text).unwrap();
    let sources = vec![PROGRAM.into(), source.display().to_string()];
    let program = compile("comex-on-libarmci", [sources, ours()].concat());
    let outcome = Job::ranks(3).run(program, &[]);
    outcome.assert_failure(&["ARMCI_Init", "link libarmci-comex.a in place of libarmci"]);
}
