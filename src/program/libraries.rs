//! The shared libraries of a program, and the MPI library of this command.

use crate::Result;
use std::ffi::{CStr, OsStr};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A function that every MPI library defines, and that profilers leave alone.
pub const MPI_FUNCTION: &CStr = c"PMPI_Comm_rank";

/// What `ldd` prints for `program`.
fn ldd_listing(program: &Path) -> Result<String> {
    // The loader looks for `$ORIGIN` beside the file itself, where ldd would look beside a link to it.
    let program = program
        .canonicalize()
        .map_err(|error| format!("{}: {error}", program.display()))?;
    let failed = |error| format!("cannot start ldd: {error}");
    let mut ldd = Command::new("ldd");
    ldd.arg(program)
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut ldd = ldd.spawn().map_err(failed)?;
    let mut listed = Vec::new();
    let read = ldd
        .stdout
        .take()
        .expect("it is piped")
        .read_to_end(&mut listed);
    // Waiting fails if the launcher has set SIGCHLD to be ignored. There is then no process to collect.
    ldd.wait().ok();
    read.map_err(failed)?;
    Ok(String::from_utf8_lossy(&listed).into_owned())
}

/// The libraries that the loader would give `program`, in the loader's order.
pub fn of(program: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    // A line is "NAME => PATH (ADDRESS)", "PATH (ADDRESS)" or "NAME => not found".
    for line in ldd_listing(program)?.lines() {
        let line = line.trim();
        if let Some(name) = line.strip_suffix(" => not found") {
            return Err(format!(
                "{name} is not found: set LD_LIBRARY_PATH as for a run"
            ));
        }
        let found = line.split_once(" => ").map_or(line, |(_, found)| found);
        let Some((path, _address)) = found.rsplit_once(" (0x") else {
            continue;
        };
        // A bare name, such as linux-vdso.so.1, belongs to no file.
        if line.contains(" => ") || path.contains('/') {
            paths.push(path.into());
        }
    }
    Ok(paths)
}

/// The MPI library that this command has loaded. There is none if MPI was linked statically.
pub fn own_mpi() -> Option<PathBuf> {
    // SAFETY: the name ends in NUL, and `dladdr` fills in a plain structure. Its file name lives as
    // long as the library, which is never unloaded.
    unsafe {
        let function = libc::dlsym(libc::RTLD_DEFAULT, MPI_FUNCTION.as_ptr());
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(function, &mut found) == 0 {
            return None;
        }
        Some(OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
    }
}
