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

/// With `None`, messages give the rank in MPI's world.
pub fn set_reported_rank(rank: Option<Rank>) {
    RANK.store(
        rank.map_or(NOT_STARTED, |rank| rank.0 as i32),
        Ordering::Relaxed,
    );
}

pub fn mpi_is_running() -> bool {
    mpi::is_initialized() && !mpi::is_finalized()
}

/// Ends every rank. The status is `code` if a shell would see that as a failure, and otherwise 1.
pub fn abort(code: c_int) -> ! {
    rma_engine::abort(if code % 256 == 0 { 1 } else { code })
}

/// Reports this rank, `call` and `cause`, and ends the job. The libraries of `ga-rs run` use it.
pub fn fail(call: &'static str, cause: &str) -> ! {
    Call(call).fail(cause)
}

/// A launcher's word on this process's rank, for when MPI cannot be asked.
fn launcher_rank() -> String {
    let mut names = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"].into_iter();
    names
        .find_map(|name| std::env::var(name).ok())
        .unwrap_or("0".into())
}

impl Call {
    /// Gives the engine this call's name until the result is dropped, for its report of a mismatch.
    /// Every collective call does so.
    #[inline]
    pub fn enter(self) -> rma_engine::Call {
        rma_engine::Call::enter_foreign(self.0)
    }

    #[cold]
    pub fn report(self, cause: impl Display) {
        let rank = match RANK.load(Ordering::Relaxed) {
            _ if !mpi_is_running() => launcher_rank(),
            NOT_STARTED => SimpleCommunicator::world().rank().to_string(),
            rank => rank.to_string(),
        };
        let _ = std::io::stderr()
            .write_all(format!("ga-rs: rank {rank}: {}: {cause}\n", self.0).as_bytes());
    }

    #[cold]
    #[inline(never)]
    pub fn fail(self, cause: impl Display) -> ! {
        self.report(cause);
        abort(1)
    }

    #[inline(always)]
    pub fn unwrap<T>(self, outcome: Result<T, impl Display>) -> T {
        outcome.unwrap_or_else(|error| self.fail(error))
    }

    #[inline(always)]
    pub fn mpi(self, code: c_int) {
        if code != 0 {
            let mut text = [0_u8; ffi::MPI_MAX_ERROR_STRING as usize + 1];
            // SAFETY: `text` has the room that MPI asks for.
            unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut 0) };
            self.fail(
                CStr::from_bytes_until_nul(&text)
                    .unwrap_or_default()
                    .to_string_lossy(),
            );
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
