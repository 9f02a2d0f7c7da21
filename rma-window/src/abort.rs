//! Ending the job. The crates above this one use the same routine.

use mpi::ffi::{self, MPI_Comm};
use std::time::Duration;

/// How long the launcher gets to read this rank's last output. Launchers drop output that is still in
/// a pipe when the job is aborted.
const TIME_TO_READ_OUTPUT: Duration = Duration::from_millis(100);

/// Ends every rank of the job with `status`, after flushing C's streams. Any rank may call it alone.
pub fn abort(status: i32) -> ! {
    let is_running = mpi::is_initialized() && !mpi::is_finalized();
    // SAFETY: the world's communicator is live while MPI runs.
    unsafe { abort_through(is_running.then_some(ffi::RSMPI_COMM_WORLD), status) }
}

/// Aborts the job through `comm`. Without a communicator, only this process ends.
///
/// # Safety
///
/// The communicator is live.
pub(crate) unsafe fn abort_through(comm: Option<MPI_Comm>, status: i32) -> ! {
    // SAFETY: flushing all C streams has no precondition.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    if let Some(comm) = comm {
        std::thread::sleep(TIME_TO_READ_OUTPUT);
        // SAFETY: the communicator is live.
        unsafe { ffi::MPI_Abort(comm, status) };
    }
    // SAFETY: this runs no exit handler, so an exit handler may be the caller.
    unsafe { libc::_exit(status) }
}
