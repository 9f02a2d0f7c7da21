//! What must happen before the library can start: the thread level, and MPI itself.

use crate::call::Call;
use crate::interface::{NAME, REMEDY, holds_other};
use mpi::{Threading, ffi};
use std::env;
use std::ffi::{c_char, c_int};

/// The level that plain `MPI_Init` gives: the one that the user has set, or else the one that suits
/// the engine. Global Arrays calls plain `MPI_Init`, and the helper thread may need more than that.
fn default_thread_level() -> c_int {
    let variable = match INTEGER_HANDLES {
        true => "MPIR_CVAR_DEFAULT_THREAD_LEVEL",
        false => "OMPI_MPI_THREAD_LEVEL",
    };
    let given = env::var(variable).unwrap_or_default();
    let level = match given
        .trim()
        .to_lowercase()
        .trim_start_matches("mpi_thread_")
    {
        "" if rma_engine::wants_helper_thread() => Threading::Multiple,
        "" | "0" | "single" => Threading::Single,
        "1" | "funneled" => Threading::Funneled,
        "2" | "serialized" => Threading::Serialized,
        "3" | "multiple" => Threading::Multiple,
        _ => Call("MPI_Init").fail(format_args!(
            "{variable}={given:?} is not a thread level: unset it"
        )),
    };
    if env::var_os(variable).is_some() {
        // SAFETY: MPI reads the environment next, so no other thread may be changing it. Some MPIs
        // would abort at a blank value, or at a word.
        unsafe { env::remove_var(variable) };
    }
    // SAFETY: MPI never writes its predefined constants.
    unsafe {
        match level {
            Threading::Single => ffi::RSMPI_THREAD_SINGLE,
            Threading::Funneled => ffi::RSMPI_THREAD_FUNNELED,
            Threading::Serialized => ffi::RSMPI_THREAD_SERIALIZED,
            Threading::Multiple => ffi::RSMPI_THREAD_MULTIPLE,
        }
    }
}

/// Stands in for `MPI_Init`. Setting MPI's own variable would also change `MPI_Init_thread`, which
/// Open MPI 5 answers with an abort, and it would reach the program's children.
#[unsafe(no_mangle)]
unsafe extern "C" fn ga_rs_MPI_Init(argc: *mut c_int, argv: *mut *mut *mut c_char) -> c_int {
    // SAFETY: all three functions have one contract.
    unsafe {
        match profilers_init() {
            Some(init) => init(argc, argv),
            None => ffi::MPI_Init_thread(argc, argv, default_thread_level(), &mut 0),
        }
    }
}

type Init = unsafe extern "C" fn(*mut c_int, *mut *mut *mut c_char) -> c_int;

/// The `MPI_Init` that ours hides, if that is a profiler's. It goes on to our `PMPI_Init`.
fn profilers_init() -> Option<Init> {
    // SAFETY: the names end in NUL, `dladdr` fills in a plain structure, and any `MPI_Init` has that type.
    unsafe {
        let library_of = |function| {
            let mut found: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(function, &mut found) != 0).then_some(found.dli_fbase)
        };
        let next = libc::dlsym(libc::RTLD_NEXT, c"MPI_Init".as_ptr());
        let mpis = libc::dlsym(libc::RTLD_NEXT, c"PMPI_Init".as_ptr());
        (library_of(next)? != library_of(mpis)?)
            .then(|| std::mem::transmute::<*mut libc::c_void, Init>(next))
    }
}

/// Stands in for `PMPI_Init`, which profilers and MPI's Fortran bindings call.
#[unsafe(no_mangle)]
unsafe extern "C" fn ga_rs_PMPI_Init(argc: *mut c_int, argv: *mut *mut *mut c_char) -> c_int {
    // SAFETY: the two functions have one contract.
    unsafe { ffi::PMPI_Init_thread(argc, argv, default_thread_level(), &mut 0) }
}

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
        // A static link keeps the mark only if something refers to it.
        std::hint::black_box(&MARK);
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
