//! Makes MPICH yield while it waits, as `tools/mpi-run` makes the other MPIs do by a setting.
//!
//! These tests make many thousands of blocking calls, on more ranks than a small machine has cores.
//! MPICH has no such setting, so each of those calls would take a whole time slice.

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
    // SAFETY: passed on as it came.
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
