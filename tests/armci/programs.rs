//! Installs the library and builds the C programs, each once, and runs their cases.

use harness::{Job, Mpi, Outcome, compile, mpicc, root, run_tool, scratch};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Where the library is installed.
pub static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = scratch().join("armci");
    run_tool(Command::new(root().join("tools/install-armci")).arg(&prefix));
    prefix
});

/// The program that holds the ARMCI cases, linked to our library.
pub static CASES: LazyLock<PathBuf> =
    LazyLock::new(|| with_runner("armci-cases", sources("cases"), &ours()));

/// The C files of a folder in `tests/armci`.
pub fn sources(folder: &str) -> Vec<String> {
    let entries = root().join("tests/armci").join(folder).read_dir().unwrap();
    let mut files: Vec<_> = entries
        .map(|entry| entry.unwrap().path().display().to_string())
        .filter(|path| path.ends_with(".c"))
        .collect();
    files.sort();
    files
}

/// The compiler flags that choose our library.
pub fn ours() -> Vec<String> {
    let prefix = PREFIX.display();
    vec![
        format!("-I{prefix}/include"),
        format!("-L{prefix}/lib"),
        "-larmci".into(),
    ]
}

/// Builds a program from cases and the runner.
pub fn with_runner(name: &str, cases: Vec<String>, libraries: &[String]) -> PathBuf {
    let include = "-Itests/armci/support".into();
    let arguments = [vec![include], sources("support"), cases, libraries.into()];
    compile(name, arguments.concat())
}

/// Debian's build of a static library for the MPI under test. If there is no such build, reports
/// the test as skipped and returns `None`.
pub fn debian_archive(name: &str) -> Option<String> {
    let file = format!("lib{name}-{}.a", Mpi::current().debian_suffix());
    if !Mpi::is_debians() {
        harness::skip(&format!("Debian's {file} was built for another MPI"));
        return None;
    }
    let found = run_tool(mpicc().arg(format!("-print-file-name={file}")));
    let found = Path::new(found.trim());
    if !found.is_absolute() {
        harness::skip(&format!("Debian's {file} is not installed"));
    }
    found.is_absolute().then(|| found.display().to_string())
}

/// A job on the `served` route whose large transfers go through windows, if this MPI has them.
pub fn served_with_windows(placement: &str) -> Option<Job> {
    if Mpi::is_open_mpi_4() {
        harness::skip("Open MPI 4 has no windows over TCP under MPI_THREAD_MULTIPLE");
        return None;
    }
    Some(Job::over_mpi(placement).env("GA_RS_BULK", "windows"))
}

/// Makes the cases do their full amount of work.
pub fn full_size(job: Job) -> Job {
    job.env("ARMCI_TEST_FULL", 1).time_limit(3600)
}

/// Runs the named cases. If no case is named, runs the default cases, except those given as
/// `-case`. Panics if a case fails or skips itself.
#[track_caller]
pub fn pass(program: &Path, job: &Job, cases: &[&str]) -> Outcome {
    pass_but_skip(program, job, cases, &[])
}

/// As [`pass`], but the cases in `skips` must skip themselves.
#[track_caller]
pub fn pass_but_skip(program: &Path, job: &Job, cases: &[&str], skips: &[&str]) -> Outcome {
    let outcome = job.run(program, cases);
    outcome.assert_success().assert_skips(skips);
    outcome.assert_printed(&["ok ", "all cases ended"]);
    for case in cases.iter().filter(|case| !case.starts_with('-')) {
        outcome.assert_printed(&[&format!("ok {case} (")]);
    }
    outcome
}

/// The arguments of `unshare` that make the given namespaces, or `None` if this user may not make
/// them.
pub fn unshare(namespaces: &[&'static str]) -> Option<Vec<&'static str>> {
    let as_root = [&["--map-root-user"], namespaces].concat();
    let allowed = [namespaces.to_vec(), as_root].into_iter().find(|options| {
        let probe = Command::new("unshare").args(options).arg("true").output();
        probe.is_ok_and(|probe| probe.status.success())
    });
    if allowed.is_none() {
        harness::skip(&format!("unshare {namespaces:?} is not allowed here"));
    }
    allowed
}
