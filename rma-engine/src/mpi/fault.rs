//! Checking MPI's return codes, reporting, and ending the job.

use mpi::ffi;
use std::ffi::{CStr, c_int};
use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};

/// Reads one of MPI's named constants.
macro_rules! constant {
    ($name:ident) => {{
        #[allow(unused_unsafe)]
        // SAFETY: rsmpi's C shim defines these as constants, which nothing writes.
        unsafe {
            mpi::ffi::$name
        }
    }};
}
pub(super) use constant;

/// Calls MPI, and ends the job if it fails. Used inside `unsafe`.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let _serial = $crate::mpi::serialize();
        match mpi::ffi::$function($($argument),*) {
            0 => {}
            code => $crate::mpi::fault::failed(stringify!($function), code),
        }
    }};
}
pub(super) use call;

/// This process's rank in the latest runtime, kept here so that any thread can report.
static RANK: AtomicU32 = AtomicU32::new(0);

pub(crate) fn report_as(rank: crate::Rank) {
    RANK.store(rank.0, Ordering::Relaxed);
}

/// Prints a line on standard error, in one piece.
pub(crate) fn report(text: impl Display) {
    let line = format!("ga-rs: rank {}: {text}\n", RANK.load(Ordering::Relaxed));
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Ends the job, for a fault that cannot be reported to every rank.
#[cold]
pub(crate) fn fatal(cause: impl Display) -> ! {
    report(cause);
    rma_window::raw::abort(1)
}

#[cold]
pub(super) fn failed(function: &str, code: c_int) -> ! {
    let mut text = [0_u8; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    // SAFETY: `text` has the room that MPI asks for.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut 0) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
    fatal(format_args!(
        "{function} failed: {}",
        text.to_string_lossy()
    ))
}
