//! Starts multi-rank jobs for the tests: each under a time limit, with every rank's exit code counted.
//!
//! The MPI is the one behind `MPICC`, and the launcher is `MPIEXEC` if that is set.

#![forbid(unsafe_code)]

mod build;
mod job;

pub use build::{compile, mpicc, root, run_tool, scratch};
pub use job::{Job, Outcome, on_ranks};

use std::process::Command;
use std::sync::LazyLock;

/// The major version of the MPI behind `MPICC`, if it is Open MPI.
static OPEN_MPI_RELEASE: LazyLock<Option<u32>> = LazyLock::new(|| {
    let macros = run_tool(mpicc().args(["-dM", "-E", "-include", "mpi.h", "-xc", "/dev/null"]));
    let (_, rest) = macros.split_once("#define OMPI_MAJOR_VERSION ")?;
    rest.lines().next()?.trim().parse().ok()
});

/// The family of the MPI under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mpi {
    /// Open MPI.
    OpenMpi,
    /// MPICH, or an MPI derived from it.
    Mpich,
}

impl Mpi {
    /// The MPI behind `MPICC`.
    pub fn current() -> Mpi {
        match *OPEN_MPI_RELEASE {
            Some(_) => Mpi::OpenMpi,
            None => Mpi::Mpich,
        }
    }

    /// Whether the MPI behind `MPICC` is Open MPI 4 or older.
    pub fn is_open_mpi_4() -> bool {
        OPEN_MPI_RELEASE.is_some_and(|major| major < 5)
    }

    /// Whether the MPI behind `MPICC` is the one that Debian's prebuilt libraries were built for.
    pub fn is_debians() -> bool {
        let suffix = Mpi::current().debian_suffix();
        let debians = Command::new(format!("/usr/bin/mpicc.{suffix}"))
            .arg("-show")
            .output();
        debians.is_ok_and(|debians| debians.stdout == run_tool(mpicc().arg("-show")).as_bytes())
    }

    /// The suffix of Debian's libraries for this MPI, as in `libga-openmpi.a`.
    pub fn debian_suffix(self) -> &'static str {
        match self {
            Mpi::OpenMpi => "openmpi",
            Mpi::Mpich => "mpich",
        }
    }
}

/// Says that a test cannot run here.
///
/// It writes to standard error directly, because the test runner would hide what `eprintln!` prints.
pub fn skip(reason: &str) {
    use std::io::Write;
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    writeln!(std::io::stderr(), "SKIPPED {test}: {reason}").expect("stderr is open");
}
