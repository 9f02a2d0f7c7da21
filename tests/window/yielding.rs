//! Makes MPICH yield the processor while it waits. `tools/mpi-run` has a setting that makes the
//! other MPIs yield, but MPICH has no such setting.
//!
//! These tests make many thousands of blocking calls, on more ranks than a small machine has cores.
//! Without yielding, each of those calls would take a whole time slice.

use std::cell::Cell;
use std::ffi::{c_uint, c_void};
use std::sync::LazyLock;

type Progress = unsafe extern "C" fn(*mut c_void) -> c_uint;

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_worker_progress(worker: *mut c_void) -> c_uint {
    // SAFETY: MPI has loaded UCX, whose function of this name has this signature.
    static REAL: LazyLock<Progress> = LazyLock::new(|| unsafe {
        let ucx = libc::dlopen(c"libucp.so.0".as_ptr(), libc::RTLD_LAZY);
        std::mem::transmute(libc::dlsym(ucx, c"ucp_worker_progress".as_ptr()))
    });
    thread_local!(static IDLE_POLLS: Cell<u32> = const { Cell::new(0) });
    // SAFETY: the caller's argument is passed on unchanged.
    let events = unsafe { REAL(worker) };
    IDLE_POLLS.set(if events == 0 {
        IDLE_POLLS.get() % 8 + 1
    } else {
        0
    });
    if IDLE_POLLS.get() == 8 {
        std::thread::yield_now();
    }
    events
}
