//! Runs before the program's own code, and redirects the program's ARMCI functions to ga-rs.

use crate::jump::{self, Destination, Jump};
use crate::patches::{self, FileId, Function, PatchedFile, Patches};
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::{env, fs};

/// The loader calls the functions in `.init_array` when it loads this library.
#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

extern "C" fn start() {
    if let Err(cause) = replace_runtime() {
        eprintln!("ga-rs: cannot run this program: {cause}");
        // SAFETY: it ends the process, in which `main` has not begun.
        unsafe { libc::_exit(2) };
    }
}

fn replace_runtime() -> Result<(), String> {
    let text =
        env::var(patches::VARIABLE).map_err(|_| "only `ga-rs run` may preload this library")?;
    let patches: Patches = serde_json::from_str(&text).map_err(|error| {
        format!("the command and its library differ, so install ga-rs again: {error}")
    })?;
    if patches.process == std::process::id() {
        patch(patches.files)?;
    }

    // Child processes get the user's environment and descriptors.
    // SAFETY: `main` has not started, and the threads that libraries start as they load, such as BLAS's,
    // only wait for work. The loader has done with the descriptors.
    unsafe {
        env::remove_var(patches::VARIABLE);
        match patches.users_preload {
            Some(libraries) => env::set_var("LD_PRELOAD", libraries),
            None => env::remove_var("LD_PRELOAD"),
        }
        for descriptor in patches.descriptors {
            libc::close(descriptor);
        }
    }
    Ok(())
}

fn patch(files: Vec<PatchedFile>) -> Result<(), String> {
    // Patching is sound only before the program's runtime has started. ComEx and ARMCI-MPI both need
    // MPI, so neither can have started if MPI has not.
    if mpi::is_initialized() {
        return Err(
            "one of its libraries starts MPI before `main`, and perhaps ARMCI too: relink it"
                .into(),
        );
    }
    let own_library = own_library()?;
    let loaded = loaded_files();
    for file in files {
        let Some(found) = loaded.iter().find(|loaded| loaded.id == file.id) else {
            return Err(format!(
                "{} was not loaded, or has just been changed",
                file.name
            ));
        };
        let jumps = file.functions.into_iter().map(|function| Jump {
            from: found.offset + function.address as usize,
            to: destination(own_library, function),
        });
        // SAFETY: `ga-rs run` found each function in this very file, with room for a jump. None is
        // running, and each function of ga-rs has the same interface as the function that it replaces.
        unsafe { jump::write(&Vec::from_iter(jumps)) }
            .map_err(|error| format!("cannot patch {}: {error}", file.name))?;
    }

    Ok(())
}

/// The loader's handle of this library.
fn own_library() -> Result<*mut c_void, String> {
    // SAFETY: `dladdr` fills in a plain structure, whose file name is that of a loaded library.
    let handle = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(start as *const c_void, &mut found);
        libc::dlopen(found.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD)
    };
    if handle.is_null() {
        return Err("the preloaded library cannot find itself".into());
    }
    Ok(handle)
}

/// This library's function of the same name, or else [`stop`] with the name as its argument.
fn destination(own_library: *mut c_void, function: Function) -> Destination {
    let name = CString::new(function.name).expect("a symbol's name has no NUL");
    // SAFETY: the handle is live, and the name ends in NUL.
    let ours = unsafe { libc::dlsym(own_library, name.as_ptr()) };
    if ours.is_null() {
        Destination {
            function: (stop as *const ()).addr(),
            first_argument: Some(name.into_raw().expose_provenance()),
        }
    } else {
        Destination {
            function: ours.addr(),
            first_argument: None,
        }
    }
}

/// Takes the place of each function that ga-rs lacks.
unsafe extern "C" fn stop(name: *const libc::c_char) -> ! {
    // SAFETY: `destination` has leaked this text.
    let name: &'static CStr = unsafe { CStr::from_ptr(name) };
    crate::runtime::fail(
        name.to_str().unwrap_or("a function"),
        "ga-rs does not have this function, so run the program without `ga-rs run`",
    )
}

struct LoadedFile {
    id: FileId,
    /// What the loader has added to the addresses in the file.
    offset: usize,
}

fn loaded_files() -> Vec<LoadedFile> {
    unsafe extern "C" fn add(file: *mut libc::dl_phdr_info, _: usize, files: *mut c_void) -> c_int {
        // SAFETY: the loader passes a description with a name, and the pointer to `files` below.
        unsafe {
            let path = match CStr::from_ptr((*file).dlpi_name).to_bytes() {
                // The loader gives the executable no name.
                [] => OsStr::new("/proc/self/exe"),
                name => OsStr::from_bytes(name),
            };
            if let Ok(metadata) = fs::metadata(path) {
                (*files.cast::<Vec<LoadedFile>>()).push(LoadedFile {
                    id: FileId::of(&metadata),
                    offset: (*file).dlpi_addr as usize,
                });
            }
        }
        0
    }
    let mut files = Vec::<LoadedFile>::new();
    // SAFETY: `add` has the signature that the loader calls, and `files` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut files).cast()) };
    files
}
