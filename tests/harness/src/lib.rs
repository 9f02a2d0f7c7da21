//! Starts multi-rank jobs for the tests: each under a time limit, with every rank's exit code counted.
//!
//! The MPI is the one behind `MPICC`, and the launcher is `MPIEXEC` if that is set.

#![forbid(unsafe_code)]

mod build;
mod job;

pub use build::{compile, mpicc, root, run_tool, scratch};
pub use job::{Job, Outcome, on_ranks};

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
        static FAMILY: std::sync::OnceLock<Mpi> = std::sync::OnceLock::new();
        *FAMILY.get_or_init(|| {
            let probe = ["-dM", "-E", "-include", "mpi.h", "-xc", "/dev/null"];
            if run_tool(mpicc().args(probe)).contains("#define OPEN_MPI ") {
                Mpi::OpenMpi
            } else {
                Mpi::Mpich
            }
        })
    }

    /// The suffix of Debian's libraries for this MPI, as in `libga-openmpi.a`.
    pub fn debian_suffix(self) -> &'static str {
        match self {
            Mpi::OpenMpi => "openmpi",
            Mpi::Mpich => "mpich",
        }
    }
}

/// Says that a test cannot run here, past the test runner's capture of output.
pub fn skip(reason: &str) {
    use std::io::Write;
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    writeln!(std::io::stderr(), "SKIPPED {test}: {reason}").expect("stderr is open");
}
