//! What must happen before the library can start: the thread level, and MPI itself.

use crate::call::Call;
use crate::interface::{NAME, REMEDY, holds_other_interface};
use mpi::{Threading, ffi};
use std::env;
use std::ffi::{c_char, c_int, c_void};

/// The thread level that plain `MPI_Init` asks for. Global Arrays calls plain `MPI_Init`, and the
/// engine's helper thread may need a higher level than MPI's default.
///
/// A level that the user has set in MPI's own variable comes first. That variable is then removed.
fn default_thread_level() -> c_int {
    let variable = if INTEGER_HANDLES {
        "MPIR_CVAR_DEFAULT_THREAD_LEVEL"
    } else {
        "OMPI_MPI_THREAD_LEVEL"
    };
    let given = env::var(variable).unwrap_or_default();
    let lowercase = given.trim().to_lowercase();
    let level = match lowercase.trim_start_matches("mpi_thread_") {
        "" if rma_engine::wants_helper_thread() => Threading::Multiple,
        "" | "0" | "single" => Threading::Single,
        "1" | "funneled" => Threading::Funneled,
        "2" | "serialized" => Threading::Serialized,
        "3" | "multiple" => Threading::Multiple,
        _ => Call("MPI_Init").fail(format_args!(
            "{variable}={given:?} is not a thread level: unset it"
        )),
    };
    // Some MPIs would abort if they found a blank value, or a word in place of a number.
    if env::var_os(variable).is_some() {
        // SAFETY: MPI reads the environment next, so no other thread may be changing it.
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

/// Stands in for `MPI_Init`, to choose the thread level.
///
/// Setting MPI's own variable would not do. The variable also affects `MPI_Init_thread`, which then
/// aborts in Open MPI 5, and the program's children would inherit it.
#[unsafe(no_mangle)]
unsafe extern "C" fn ga_rs_MPI_Init(argc: *mut c_int, argv: *mut *mut *mut c_char) -> c_int {
    // SAFETY: both callees take `argc` and `argv` on the same terms as `MPI_Init`.
    unsafe {
        match profilers_init() {
            Some(init) => init(argc, argv),
            None => ffi::MPI_Init_thread(argc, argv, default_thread_level(), &mut 0),
        }
    }
}

type Init = unsafe extern "C" fn(*mut c_int, *mut *mut *mut c_char) -> c_int;

/// A profiler's `MPI_Init`, if our `MPI_Init` hides one. The profiler goes on to call our `PMPI_Init`.
fn profilers_init() -> Option<Init> {
    // SAFETY: the name ends in NUL.
    let next_init = unsafe { libc::dlsym(libc::RTLD_NEXT, c"MPI_Init".as_ptr()) };
    // SAFETY: the name ends in NUL.
    let mpis_own_init = unsafe { libc::dlsym(libc::RTLD_NEXT, c"PMPI_Init".as_ptr()) };
    // A profiler defines only `MPI_Init`, so a library that defines both is MPI itself.
    if library_of(next_init)? == library_of(mpis_own_init)? {
        return None;
    }
    // SAFETY: any `MPI_Init` has the type `Init`.
    Some(unsafe { std::mem::transmute::<*mut c_void, Init>(next_init) })
}

/// The base address of the loaded library that holds `function`.
fn library_of(function: *mut c_void) -> Option<*mut c_void> {
    // SAFETY: `Dl_info` is a plain structure, which `dladdr` fills in for any address.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(function, &mut info) != 0;
        found.then_some(info.dli_fbase)
    }
}

/// Stands in for `PMPI_Init`, which profilers and MPI's Fortran bindings call.
#[unsafe(no_mangle)]
unsafe extern "C" fn ga_rs_PMPI_Init(argc: *mut c_int, argv: *mut *mut *mut c_char) -> c_int {
    // SAFETY: `PMPI_Init_thread` takes `argc` and `argv` on the same terms as `PMPI_Init`.
    unsafe { ffi::PMPI_Init_thread(argc, argv, default_thread_level(), &mut 0) }
}

/// MPICH and the MPIs made from it have handles that are integers, and Open MPI has pointers.
const INTEGER_HANDLES: bool = size_of::<ffi::MPI_Comm>() == size_of::<c_int>();

/// What `ga-rs inspect` reads from a program. Each field is text, padded with spaces.
#[repr(C)]
struct Mark {
    version: [u8; MARK_FIELD_BYTES],
    interface: [u8; MARK_FIELD_BYTES],
    mpi: [u8; MARK_FIELD_BYTES],
}

const MARK_FIELD_BYTES: usize = 32;

/// The mark has a section of its own, which `strip` keeps.
#[unsafe(link_section = ".ga_rs")]
static MARK: Mark = Mark {
    version: padded(env!("CARGO_PKG_VERSION")),
    interface: padded(NAME),
    mpi: padded(if INTEGER_HANDLES { "MPICH" } else { "Open MPI" }),
};

const fn padded(text: &str) -> [u8; MARK_FIELD_BYTES] {
    let mut field = [b' '; MARK_FIELD_BYTES];
    let (start, _padding) = field.split_at_mut(text.len());
    start.copy_from_slice(text.as_bytes());
    field
}

impl Call {
    /// Starts MPI unless it is running. First ends the job if the program was linked to the wrong
    /// interface or the wrong MPI.
    ///
    /// # Safety
    /// The arguments are `main`'s, or NULL.
    pub unsafe fn need_mpi(self, argc: *mut c_int, argv: *mut *mut *mut c_char) {
        // A static link keeps the mark only if something refers to it.
        std::hint::black_box(&MARK);
        if holds_other_interface() {
            self.fail(format_args!("part of this program {REMEDY}"));
        }
        // The linker does not notice when a library that was built for MPICH is linked to Open MPI.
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
            let argc = self.pointer_or_null("argc", argc);
            let argv = self.pointer_or_null("argv", argv);
            // SAFETY: MPI has not started, and takes `main`'s arguments or NULL.
            self.mpi(unsafe { ffi::MPI_Init(argc, argv) });
        }
    }
}
