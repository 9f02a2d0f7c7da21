//! Finding the UCX that MPI has loaded, or else loading UCX in a way that does not disturb the process.

use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

const NAME: &str = "libucp.so.0";

/// Without these variables, UCX's constructors would take over signals and replace MPI's memory hooks.
/// MPI's registration cache would then keep freed pages. Only the environment can prevent this.
const NO_HOOKS: [&CStr; 3] = [
    c"UCX_MEM_EVENTS=no",
    c"UCX_HANDLE_ERRORS=none",
    c"UCX_DEBUG_SIGNO=0",
];

static LOADED_HERE: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    safe static environ: AtomicPtr<*const c_char>;
}

fn already_loaded() -> Option<Library> {
    // SAFETY: this loads nothing, so no constructor runs.
    unsafe { Library::open(Some(NAME), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
}

/// Whether MPI, or the program, has loaded UCX.
pub fn was_loaded_by_others() -> bool {
    !LOADED_HERE.load(Ordering::Relaxed) && already_loaded().is_some()
}

pub(super) fn load() -> Result<Library, libloading::Error> {
    if let Some(library) = already_loaded() {
        return Ok(library);
    }
    LOADED_HERE.store(true, Ordering::Relaxed);
    // SAFETY: with those variables, UCX's constructors only read its settings.
    with_variables(&NO_HOOKS, || unsafe { Library::new(NAME) })
}

/// Puts `variables` first in the environment during `work`.
///
/// `setenv` may free the list while one of MPI's threads reads it. This swaps in a list that is never freed.
fn with_variables<T>(variables: &[&'static CStr], work: impl FnOnce() -> T) -> T {
    let original = environ.load(Ordering::Acquire);
    let mut entries: Vec<_> = variables.iter().map(|entry| entry.as_ptr()).collect();
    // SAFETY: the environment is null, or a list that ends in a null pointer.
    let entry = |index| unsafe { original.as_ref().map(|_| original.add(index).read()) };
    entries.extend((0..).map_while(entry).take_while(|entry| !entry.is_null()));
    entries.push(std::ptr::null());
    let extended = entries.leak().as_mut_ptr();
    environ.store(extended, Ordering::Release);
    let outcome = work();
    // If `work` has set a variable, the original list may be gone.
    let _ = environ.compare_exchange(extended, original, Ordering::AcqRel, Ordering::Relaxed);
    outcome
}
