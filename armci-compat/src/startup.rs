//! What must happen before the library can start: the thread level, and MPI itself.

use crate::call::Call;
use mpi::ffi;
use std::ffi::{c_char, c_int};

/// Global Arrays calls plain `MPI_Init`, and the helper thread needs `MPI_THREAD_MULTIPLE`. So this
/// runs before `main`, and raises the level that plain `MPI_Init` gives, unless the user has set it.
extern "C" fn raise_default_thread_level() {
    if rma_engine::wants_helper_thread() {
        // SAFETY: constructors run before the program has threads, and these are C strings.
        unsafe {
            libc::setenv(c"OMPI_MPI_THREAD_LEVEL".as_ptr(), c"3".as_ptr(), 0);
            libc::setenv(
                c"MPIR_CVAR_DEFAULT_THREAD_LEVEL".as_ptr(),
                c"MPI_THREAD_MULTIPLE".as_ptr(),
                0,
            );
        }
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = raise_default_thread_level;

impl Call {
    /// Starts MPI unless it is running.
    ///
    /// # Safety
    /// The arguments are `main`'s, or NULL.
    pub unsafe fn need_mpi(self, argc: *mut c_int, argv: *mut *mut *mut c_char) {
        // A static link keeps the constructor only if something refers to it.
        std::hint::black_box(&CONSTRUCTOR);
        // Built for handles that are integers, the library links to Open MPI without complaint.
        let integer_handles = size_of::<ffi::MPI_Comm>() == size_of::<c_int>();
        if integer_handles
            && mpi::environment::library_version().is_ok_and(|text| text.starts_with("Open MPI"))
        {
            eprintln!(
                "ga-rs: {}: this libarmci was built for MPICH, but the program runs on Open MPI: install it again with this MPI's MPICC",
                self.0
            );
            std::process::exit(1);
        }
        if mpi::is_finalized() {
            self.fail("called after MPI_Finalize");
        }
        if !mpi::is_initialized() {
            // SAFETY: the caller's contract.
            self.mpi(unsafe { ffi::MPI_Init(argc, argv) });
        }
    }
}
