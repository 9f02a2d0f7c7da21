//! One call from C: checking its arguments, and ending the job with a message if they are wrong.

use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use rma_engine::Rank;
use std::ffi::{CStr, c_int};
use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::{AtomicI32, Ordering};

/// The name of the function that the application called.
#[derive(Clone, Copy)]
pub struct Call(pub &'static str);

/// This process's rank in ARMCI's world, for messages.
static RANK: AtomicI32 = AtomicI32::new(NOT_STARTED);
const NOT_STARTED: i32 = -1;

/// Sets the rank that messages name. With `None`, they name the rank in MPI's world.
pub fn set_reported_rank(rank: Option<Rank>) {
    let number = rank.map_or(NOT_STARTED, |rank| rank.0 as i32);
    RANK.store(number, Ordering::Relaxed);
}

pub fn mpi_is_running() -> bool {
    mpi::is_initialized() && !mpi::is_finalized()
}

/// Ends every rank, with `code` as the exit status unless a shell would take that for success.
pub fn abort(code: c_int) -> ! {
    // An exit status keeps only the lowest 8 bits.
    let looks_like_success = code % 256 == 0;
    rma_engine::abort(if looks_like_success { 1 } else { code })
}

/// Reports this rank, `call` and `cause`, and ends the job. The libraries of `ga-rs run` use it.
pub fn fail(call: &'static str, cause: &str) -> ! {
    Call(call).fail(cause)
}

/// This process's rank according to the launcher's variables, for when MPI cannot be asked.
fn launcher_rank() -> String {
    for variable in ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"] {
        if let Ok(rank) = std::env::var(variable) {
            return rank;
        }
    }
    "0".into()
}

impl Call {
    /// Tells the engine this call's name, until the result is dropped. The engine prints the name if
    /// the ranks are in different collectives. So every collective call begins with this.
    #[inline]
    pub fn enter(self) -> rma_engine::Call {
        rma_engine::Call::enter_foreign(self.0)
    }

    /// Prints the rank, the call and `cause`. The job goes on.
    #[cold]
    pub fn report(self, cause: impl Display) {
        let rank = match RANK.load(Ordering::Relaxed) {
            _ if !mpi_is_running() => launcher_rank(),
            NOT_STARTED => SimpleCommunicator::world().rank().to_string(),
            rank => rank.to_string(),
        };
        // A single write keeps the lines of different ranks apart.
        let line = format!("ga-rs: rank {rank}: {}: {cause}\n", self.0);
        let _ = std::io::stderr().write_all(line.as_bytes());
    }

    /// Reports `cause`, and ends the job.
    #[cold]
    #[inline(never)]
    pub fn fail(self, cause: impl Display) -> ! {
        self.report(cause);
        abort(1)
    }

    /// Returns the value, or ends the job with the error.
    #[inline(always)]
    pub fn unwrap<T>(self, outcome: Result<T, impl Display>) -> T {
        outcome.unwrap_or_else(|error| self.fail(error))
    }

    /// Takes the result of an MPI call, and ends the job with MPI's text if that is an error.
    #[inline(always)]
    pub fn mpi(self, code: c_int) {
        if code != 0 {
            let mut text = [0_u8; ffi::MPI_MAX_ERROR_STRING as usize + 1];
            // SAFETY: `text` has the room that MPI asks for.
            unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut 0) };
            let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
            self.fail(text.to_string_lossy());
        }
    }

    /// A count, a size or an index, which may not be negative.
    #[inline(always)]
    pub fn count(self, name: &'static str, value: impl Into<i64>) -> usize {
        #[cold]
        fn negative(call: Call, name: &str, value: i64) -> ! {
            call.fail(format_args!("{name} is negative: {value}"))
        }
        let value = value.into();
        usize::try_from(value).unwrap_or_else(|_| negative(self, name, value))
    }

    /// A world rank. The engine checks its upper bound.
    #[inline(always)]
    pub fn rank(self, rank: c_int) -> Rank {
        Rank(self.count("the rank", rank) as u32)
    }
}
