//! Intercepts the engine's calls to MPI through MPI's profiling interface. Tests use this to count
//! messages and windows, and to damage messages.

use mpi::ffi::*;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::SeqCst};

/// While this is `Some`, the destination and size of each message sent are added to the list.
pub static SENT: Mutex<Option<Vec<(c_int, c_int)>>> = Mutex::new(None);
/// The offset of the byte to overwrite with 0x7f in the next message, or -1 to damage nothing.
pub static DAMAGE_AT: AtomicIsize = AtomicIsize::new(-1);
/// Whether this rank claims the other byte order.
pub static FOREIGN: AtomicBool = AtomicBool::new(false);
pub static LIVE_WINDOWS: AtomicIsize = AtomicIsize::new(0);
/// The address of a word to print when the job is aborted, or 0.
pub static WATCHED: AtomicUsize = AtomicUsize::new(0);

/// The messages that this rank sends during `work`.
pub fn messages_of(work: impl FnOnce()) -> Vec<(c_int, c_int)> {
    *SENT.lock().unwrap() = Some(Vec::new());
    work();
    SENT.lock().unwrap().take().unwrap()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Isend(
    data: *const c_void,
    count: c_int,
    datatype: MPI_Datatype,
    to: c_int,
    tag: c_int,
    comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    SENT.lock()
        .unwrap()
        .iter_mut()
        .for_each(|sent| sent.push((to, count)));
    // SAFETY: the damaged byte lies within the engine's own buffer. The arguments are passed on
    // unchanged.
    unsafe {
        if let at @ 0.. = DAMAGE_AT.swap(-1, SeqCst) {
            data.cast::<u8>().cast_mut().offset(at).write(0x7f);
        }
        PMPI_Isend(data, count, datatype, to, tag, comm, request)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Allgather(
    data: *const c_void,
    count: c_int,
    datatype: MPI_Datatype,
    into: *mut c_void,
    each: c_int,
    into_type: MPI_Datatype,
    comm: MPI_Comm,
) -> c_int {
    let data = if FOREIGN.swap(false, SeqCst) {
        b"ABCD\x08\x08".as_ptr().cast()
    } else {
        data
    };
    // SAFETY: the first gather while the engine starts exchanges each rank's description of its
    // machine. That description has 6 bytes, as the forged description does.
    unsafe { PMPI_Allgather(data, count, datatype, into, each, into_type, comm) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Win_create(
    base: *mut c_void,
    bytes: MPI_Aint,
    unit: c_int,
    info: MPI_Info,
    comm: MPI_Comm,
    window: *mut MPI_Win,
) -> c_int {
    // SAFETY: the caller's arguments are passed on unchanged.
    let code = unsafe { PMPI_Win_create(base, bytes, unit, info, comm, window) };
    LIVE_WINDOWS.fetch_add((code == 0).into(), SeqCst);
    code
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Win_free(window: *mut MPI_Win) -> c_int {
    LIVE_WINDOWS.fetch_sub(1, SeqCst);
    // SAFETY: the caller's argument is passed on unchanged.
    unsafe { PMPI_Win_free(window) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Abort(comm: MPI_Comm, code: c_int) -> c_int {
    // SAFETY: the watched word is in a live allocation.
    unsafe {
        if let Some(word) = (WATCHED.load(SeqCst) as *const i64).as_ref() {
            eprintln!("the watched word holds {word}");
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        PMPI_Abort(comm, code)
    }
}

/// Replaces libc's `memfd_create`. If `NO_MEMFD` is set, the call fails, as it does in some
/// sandboxes.
#[unsafe(no_mangle)]
unsafe extern "C" fn memfd_create(name: *const c_char, flags: c_uint) -> c_int {
    // SAFETY: the caller's arguments are passed on unchanged.
    unsafe {
        if std::env::var_os("NO_MEMFD").is_some() {
            *libc::__errno_location() = libc::EPERM;
            return -1;
        }
        libc::syscall(libc::SYS_memfd_create, name, flags) as c_int
    }
}
