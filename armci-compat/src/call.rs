//! One call from C: checking its arguments, and ending the job with a message if they are wrong.

use mpi::ffi;
use rma_engine::Rank;
use std::ffi::{CStr, c_char, c_int};
use std::fmt::Display;
use std::io::Write;

/// The name of the function that the application called.
#[derive(Clone, Copy)]
pub struct Call(pub &'static str);

pub fn mpi_is_running() -> bool {
    mpi::is_initialized() && !mpi::is_finalized()
}

/// Ends every rank. The status is `code` if a shell would see that as a failure, and otherwise 1.
pub fn abort(code: c_int) -> ! {
    let status = if code % 256 == 0 { 1 } else { code };
    // SAFETY: flushing all C streams has no precondition.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    if mpi_is_running() {
        // Launchers drop output that is still in a pipe when the job is aborted.
        std::thread::sleep(std::time::Duration::from_millis(100));
        // SAFETY: MPI is running.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, status) };
    }
    std::process::exit(status)
}

/// A launcher's word on this process's rank, for when MPI cannot be asked.
fn launcher_rank() -> String {
    let mut names = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"].into_iter();
    names
        .find_map(|name| std::env::var(name).ok())
        .unwrap_or("0".into())
}

impl Call {
    #[cold]
    pub fn report(self, cause: impl Display) {
        let rank = if mpi_is_running() {
            crate::state::rank_and_size().0.to_string()
        } else {
            launcher_rank()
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

    #[inline(always)]
    pub fn non_null<T>(self, name: &'static str, pointer: *mut T) -> *mut T {
        #[cold]
        fn null(call: Call, name: &str) -> ! {
            call.fail(format_args!("{name} is NULL"))
        }
        if pointer.is_null() {
            null(self, name)
        } else {
            pointer
        }
    }

    /// # Safety
    /// The C contract, for `len` elements. An empty array may be NULL.
    #[inline(always)]
    pub unsafe fn array<'a, T>(self, name: &'static str, first: *mut T, len: usize) -> &'a [T] {
        if len == 0 {
            &[]
        } else {
            // SAFETY: the caller's contract.
            unsafe { std::slice::from_raw_parts(self.non_null(name, first), len) }
        }
    }

    /// # Safety
    /// As for [`array`](Self::array).
    #[inline(always)]
    pub unsafe fn array_mut<'a, T>(
        self,
        name: &'static str,
        first: *mut T,
        len: usize,
    ) -> &'a mut [T] {
        if len == 0 {
            &mut []
        } else {
            // SAFETY: the caller's contract.
            unsafe { std::slice::from_raw_parts_mut(self.non_null(name, first), len) }
        }
    }

    /// # Safety
    /// The C contract.
    pub unsafe fn set<T>(self, name: &'static str, place: *mut T, value: T) {
        // SAFETY: the caller's contract.
        unsafe { self.non_null(name, place).write_unaligned(value) }
    }

    /// # Safety
    /// The C contract.
    #[inline(always)]
    pub unsafe fn get<T>(self, name: &'static str, place: *mut T) -> T {
        // SAFETY: the caller's contract.
        unsafe { self.non_null(name, place).read_unaligned() }
    }

    /// # Safety
    /// The C contract.
    pub unsafe fn text<'a>(self, name: &'static str, text: *const c_char) -> &'a [u8] {
        // SAFETY: the caller's contract.
        unsafe { CStr::from_ptr(self.non_null(name, text.cast_mut())) }.to_bytes()
    }
}
