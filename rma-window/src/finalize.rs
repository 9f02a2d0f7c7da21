//! Running code in `MPI_Finalize`.

use crate::finalize_hang::prevent_finalize_hang;
use crate::shim;
use mpi::ffi::{self, MPI_Comm};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

static FIRST_STEP: OnceLock<fn()> = OnceLock::new();

/// Has `MPI_Finalize` call `step` before MPI does anything. Only the first step that is given counts.
///
/// This has no effect under Open MPI, which keeps its locks until after its callbacks.
pub fn before_finalize(step: fn()) {
    // A static link includes the wrapper in `finalize.c` only if something refers to that file.
    std::hint::black_box(&shim::FINALIZE_ANCHOR);
    FIRST_STEP.get_or_init(|| step);
}

/// The wrapper in `finalize.c` calls this.
#[unsafe(no_mangle)]
extern "C" fn rma_window_finalize_begins() {
    if mpi::is_initialized() && !mpi::is_finalized() {
        prevent_finalize_hang();
        if let Some(step) = FIRST_STEP.get() {
            step();
        }
    }
}

/// Has `MPI_Finalize` call `step` while MPI still works. The step that was added last runs first.
///
/// # Safety
///
/// MPI is running, and this thread may call it.
pub unsafe fn at_finalize(step: fn()) {
    // `MPI_Finalize` starts by deleting the attributes of `MPI_COMM_SELF`. So the step becomes such an
    // attribute, and this function is the callback that deletes it.
    unsafe extern "C" fn run(_: MPI_Comm, _: c_int, step: *mut c_void, _: *mut c_void) -> c_int {
        // SAFETY: the attribute's value is the function that was stored below.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(step)() };
        0
    }
    let mut key = 0;
    // SAFETY: MPI is running, and the attribute outlives its key, as the standard allows.
    unsafe {
        ffi::MPI_Comm_create_keyval(shim::NO_COPY, Some(run), &mut key, std::ptr::null_mut());
        ffi::MPI_Comm_set_attr(shim::COMM_SELF, key, step as *mut c_void);
        ffi::MPI_Comm_free_keyval(&mut key);
    }
}
