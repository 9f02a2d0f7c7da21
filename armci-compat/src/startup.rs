//! What must happen before the library can start: the thread level, and MPI itself.

use crate::call::Call;
use crate::interface::{NAME, REMEDY, holds_other};
use mpi::ffi;
use std::env;
use std::ffi::{c_char, c_int};
use std::os::unix::ffi::OsStrExt;

/// Global Arrays calls plain `MPI_Init`, and the helper thread needs `MPI_THREAD_MULTIPLE`. So this
/// runs before `main`, and raises the level that plain `MPI_Init` gives, unless the user has set it.
/// A blank value counts as none.
extern "C" fn raise_default_thread_level() {
    for (name, multiple) in [
        ("OMPI_MPI_THREAD_LEVEL", "3"),
        ("MPIR_CVAR_DEFAULT_THREAD_LEVEL", "MPI_THREAD_MULTIPLE"),
    ] {
        if env::var_os(name).is_some_and(|level| !level.as_bytes().trim_ascii().is_empty()) {
            continue;
        }
        // SAFETY: constructors run before the program has threads.
        unsafe {
            match rma_engine::wants_helper_thread() {
                true => env::set_var(name, multiple),
                // MPI would not take a blank value for an unset one.
                false => env::remove_var(name),
            }
        }
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = raise_default_thread_level;

/// MPICH and the MPIs made from it have handles that are integers, and Open MPI has pointers.
const INTEGER_HANDLES: bool = size_of::<ffi::MPI_Comm>() == size_of::<c_int>();

/// What `ga-rs inspect` reads: the version, the interface and the MPI, each padded to 32 bytes. It has
/// a section of its own, which `strip` keeps.
#[unsafe(link_section = ".ga_rs")]
static MARK: [[u8; 32]; 3] = [
    padded(env!("CARGO_PKG_VERSION")),
    padded(NAME),
    padded(if INTEGER_HANDLES { "MPICH" } else { "Open MPI" }),
];

const fn padded(text: &str) -> [u8; 32] {
    let mut field = [b' '; 32];
    field
        .split_at_mut(text.len())
        .0
        .copy_from_slice(text.as_bytes());
    field
}

impl Call {
    /// Starts MPI unless it is running.
    ///
    /// # Safety
    /// The arguments are `main`'s, or NULL.
    pub unsafe fn need_mpi(self, argc: *mut c_int, argv: *mut *mut *mut c_char) {
        // A static link keeps these only if something refers to them.
        std::hint::black_box((&CONSTRUCTOR, &MARK));
        if holds_other() {
            self.fail(format_args!("part of this program {REMEDY}"));
        }
        // Built for handles that are integers, the library links to Open MPI without complaint.
        if INTEGER_HANDLES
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
            let (argc, argv) = (
                self.pointer_or_null("argc", argc),
                self.pointer_or_null("argv", argv),
            );
            // SAFETY: MPI has not started, and takes `main`'s arguments or NULL.
            self.mpi(unsafe { ffi::MPI_Init(argc, argv) });
        }
    }
}
