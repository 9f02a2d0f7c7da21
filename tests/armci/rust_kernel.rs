//! Global Arrays programs in Fortran and C that hand their arrays to `examples/rust-kernel`.

use crate::global_arrays;
use crate::programs::ours;
use harness::{Job, compile, mpicc, root, run_tool, scratch};
use std::process::Command;
use std::sync::LazyLock;

/// The example's static library, which also contains our ARMCI.
static KERNEL: LazyLock<String> = LazyLock::new(|| match std::env::var("ARMCI_TEST_ARCHIVE") {
    Ok(beside) => beside.replace("libarmci.a", "librust_kernel.a"),
    Err(_) => {
        let arguments = ["build", "--locked", "-p", "rust-kernel"];
        run_tool(Command::new(root().join("tools/cargo")).args(arguments));
        let target = run_tool(&mut Command::new(root().join("tools/target-dir")));
        format!("{}/debug/librust_kernel.a", target.trim_end())
    }
});

fn libraries() -> Option<Vec<String>> {
    // The kernel calls Global Arrays, which calls the ARMCI inside the kernel's library. The two
    // archives need each other, so they are linked as a group.
    let mut libraries = global_arrays::on(vec![KERNEL.clone(), "-Wl,--end-group".into()])?;
    libraries.insert(0, "-Wl,--gc-sections,--start-group".into());
    Some(libraries)
}

#[test]
fn a_fortran_program_and_its_kernel_accumulate_into_one_array() {
    let Some(libraries) = libraries() else { return };
    let program = scratch().join("fortran-with-kernel");
    let fortran = mpicc()
        .get_program()
        .to_string_lossy()
        .replace("mpicc", "mpifort");
    let mut fortran = Command::new(fortran);
    // Debian's Global Arrays has integers of 8 bytes.
    fortran.args(["-fdefault-integer-8", "-I/usr/include"]);
    fortran.arg(root().join("examples/rust-kernel/main.F90"));
    run_tool(
        fortran
            .args(libraries)
            .arg("-o")
            .arg(&program)
            .current_dir(scratch()),
    );
    for job in [Job::ranks(3), Job::over_ucx("AAB"), Job::over_rma("AB")] {
        let agreed = format!("Fortran and Rust agree on {} ranks", job.size());
        job.run(&program, &[])
            .assert_success()
            .assert_printed(&[&agreed]);
    }
}

#[test]
fn arrays_of_any_regular_layout_are_wrapped_and_others_refused() {
    let Some(libraries) = libraries() else { return };
    let source = vec!["tests/armci/wrapped.c".into(), ours().remove(0)];
    let program = compile("wrapped", [source, libraries].concat());
    for job in [Job::ranks(3), Job::over_ucx("ABA")] {
        job.run(&program, &[]).assert_success().assert_printed(&[
            "Global Arrays is not running",
            "12345 is not the handle of a live array",
            "which is not f64",
            "the array has 1 axes, not 2",
            "block-cyclic or tiled array cannot be wrapped",
        ]);
    }
}
