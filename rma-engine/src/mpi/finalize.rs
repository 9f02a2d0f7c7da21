//! Running code at the start of `MPI_Finalize`, which first deletes the attributes of `MPI_COMM_SELF`.

use super::fault::{call, constant};
use mpi::ffi::MPI_Comm;
use std::ffi::{c_int, c_void};

type Action = Box<dyn FnOnce()>;

/// The key of an attribute that holds an [`Action`].
pub(crate) struct FinalizeHook(c_int);

impl FinalizeHook {
    pub fn install(action: impl FnOnce() + Send + 'static) -> FinalizeHook {
        let mut key = 0;
        let extra_state = std::ptr::null_mut();
        let value = Box::into_raw(Box::new(Box::new(action) as Action)).cast();
        // SAFETY: both callbacks have MPI's signatures, and `run` takes the box back.
        unsafe {
            call!(MPI_Comm_create_keyval(
                Some(never_copy),
                Some(run),
                &mut key,
                extra_state
            ));
            call!(MPI_Comm_set_attr(constant!(RSMPI_COMM_SELF), key, value));
        }
        FinalizeHook(key)
    }

    /// Runs the action now, instead of in `MPI_Finalize`. The action must not have run yet.
    pub fn run_now(mut self) {
        // SAFETY: the attribute is still set, so MPI is running and the key is live.
        unsafe {
            call!(MPI_Comm_delete_attr(constant!(RSMPI_COMM_SELF), self.0));
            call!(MPI_Comm_free_keyval(&mut self.0));
        }
    }
}

unsafe extern "C" fn run(_: MPI_Comm, _: c_int, value: *mut c_void, _: *mut c_void) -> c_int {
    // SAFETY: `install` stored this box, and MPI hands it back once.
    (unsafe { Box::from_raw(value.cast::<Action>()) })();
    0
}

/// `MPI_COMM_NULL_COPY_FN`, which is a macro. Open MPI does not take NULL for it.
unsafe extern "C" fn never_copy(
    _: MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes a pointer to its own flag.
    unsafe { copied.write(0) };
    0
}
