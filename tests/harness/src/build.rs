//! Folders and C builds for the tests.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The top of the checkout.
pub fn root() -> &'static Path {
    let harness = Path::new(env!("CARGO_MANIFEST_DIR"));
    harness.ancestors().nth(2).expect("tests/harness")
}

/// A folder for build products. It lies beside the running program, so each MPI has its own folder.
pub fn scratch() -> PathBuf {
    let folder = env::current_exe().unwrap().with_file_name("scratch");
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// The C compiler of the MPI under test.
pub fn mpicc() -> Command {
    Command::new(env::var_os("MPICC").unwrap_or("mpicc".into()))
}

/// Runs a tool and returns its standard output. Panics with all its output if it fails.
pub fn run_tool(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}:\n{stdout}{stderr}");
    stdout
}

/// Compiles and links C with `mpicc`, warnings denied, into [`scratch`]. Paths in `arguments` are
/// relative to [`root`].
pub fn compile(name: &str, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> PathBuf {
    let product = scratch().join(name);
    // Another test may be running the product, so it is replaced in one step.
    let process = std::process::id();
    let thread = std::thread::current().id();
    let draft = scratch().join(format!("{name}.{process}.{thread:?}"));
    let flags = ["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-o"];
    let mut compiler = mpicc();
    compiler.current_dir(root()).args(flags).arg(&draft);
    run_tool(compiler.args(arguments));
    fs::rename(draft, &product).unwrap();
    product
}
