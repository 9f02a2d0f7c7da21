//! Keeping MPICH from hanging in `MPI_Finalize`.
//!
//! Before 4.2, MPICH over UCX ends in these steps:
//!
//! 1. It calls `ucp_disconnect_nb` for each peer. Over TCP, that needs an answer from the peer.
//! 2. It calls `ucp_worker_progress` at least once for each worker, until all answers have come.
//! 3. It waits in the launcher's barrier, where it answers nobody.
//! 4. It calls `ucp_worker_destroy` for each worker.
//!
//! So a rank hangs in step 2 if a peer is already in step 3. This module redirects those three calls
//! inside MPICH's library. Step 1 then does nothing, and in step 2 a thread takes over each worker. The
//! threads deliver what is still unsent, and answer peers, until step 4. Every rank has passed the
//! barrier by then, so no rank needs a connection any more, and UCX closes them with the worker.
//!
//! Each rank does this alone, so the remedy works whichever other ranks use this crate.

use std::ffi::{CStr, CString, OsStr, c_uint, c_void};
use std::mem::{MaybeUninit, take};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Mutex, Once, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

/// The releases of MPICH whose source has exactly the steps above.
const AFFECTED_RELEASES: [&str; 3] = ["3.4.3", "4.0", "4.1"];

/// How long a thread sleeps when its worker has nothing to do.
const PAUSE: Duration = Duration::from_millis(1);

const DISCONNECT: &str = "ucp_disconnect_nb";
const PROGRESS: &str = "ucp_worker_progress";
const DESTROY: &str = "ucp_worker_destroy";

/// A `ucp_worker_h`. MPICH makes its workers so that any one thread at a time may use them.
type Worker = usize;
type Progress = unsafe extern "C" fn(Worker) -> c_uint;
type Destroy = unsafe extern "C" fn(Worker);

/// MPICH's shared library, and the functions of UCX that it would call.
struct Mpich {
    library: PathBuf,
    progress: Progress,
    destroy: Destroy,
}

/// A thread that polls a worker until `stop` is dropped.
struct Poller {
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

static MPICH: OnceLock<Mpich> = OnceLock::new();
static POLLERS: Mutex<Vec<Poller>> = Mutex::new(Vec::new());

/// Whether MPICH's calls of steps 2 and 4 come to this module.
static ENDING: Mutex<bool> = Mutex::new(false);

/// Keeps MPICH over UCX from hanging on this rank when MPI ends. It changes nothing until then, and
/// nothing under other MPIs. Making a window calls it too. Not collective.
pub fn prevent_finalize_hang() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if let Some(mpich) = is_affected().then(Mpich::find).flatten() {
            let mpich = MPICH.get_or_init(|| mpich);
            // SAFETY: the replacement has the signature of `ucp_disconnect_nb`.
            unsafe { mpich.redirect(DISCONNECT, skip_disconnect as *const c_void) };
        }
    });
}

fn is_affected() -> bool {
    let description = mpi::environment::library_version().unwrap_or_default();
    let mut lines = description.lines();
    let release = lines.find_map(|line| line.strip_prefix("MPICH Version:"));
    let release = release.unwrap_or_default().trim();
    AFFECTED_RELEASES.iter().any(|it| release.starts_with(it))
}

impl Mpich {
    /// `None` if MPICH is not a shared library, or does not link to UCX.
    fn find() -> Option<Mpich> {
        let inside_mpich = symbol("PMPI_Get_library_version")?;
        let progress = symbol(PROGRESS)?;
        let destroy = symbol(DESTROY)?;
        let mut object = MaybeUninit::uninit();
        // SAFETY: `dladdr` fills `object` if it succeeds, and the name in it ends in a zero byte.
        let library = unsafe {
            if libc::dladdr(inside_mpich, object.as_mut_ptr()) == 0 {
                return None;
            }
            CStr::from_ptr(object.assume_init().dli_fname)
        };
        Some(Mpich {
            library: OsStr::from_bytes(library.to_bytes()).into(),
            // SAFETY: `ucp.h` declares the function with this signature.
            progress: unsafe { std::mem::transmute::<*mut c_void, Progress>(progress) },
            // SAFETY: as above.
            destroy: unsafe { std::mem::transmute::<*mut c_void, Destroy>(destroy) },
        })
    }

    /// Makes MPICH call `function` where it would call `name`. Returns whether that worked.
    ///
    /// # Safety
    ///
    /// `function` has the signature of `name`.
    unsafe fn redirect(&self, name: &str, function: *const c_void) -> bool {
        let library = plthook::ObjectFile::open_file(&self.library);
        // SAFETY: the caller vouches for the signature.
        let replacement = library.and_then(|library| unsafe { library.replace(name, function) });
        // Dropping a replacement would undo it.
        replacement.map(|mut it| it.discard()).is_ok()
    }
}

fn symbol(name: &str) -> Option<*mut c_void> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name ends in a zero byte.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address)
}

/// Step 1. A null request tells MPICH that the connection is closed.
extern "C" fn skip_disconnect(_endpoint: *mut c_void) -> *mut c_void {
    let mpich = MPICH.wait();
    let mut ending = ENDING.lock().unwrap();
    // SAFETY: each replacement has the signature of the function that it replaces.
    unsafe {
        // No thread may be started unless step 4 will stop it.
        *ending = *ending
            || mpich.redirect(DESTROY, stop_pollers_and_destroy as *const c_void)
                && mpich.redirect(PROGRESS, start_poller as *const c_void);
    }
    std::ptr::null_mut()
}

/// Step 2. MPICH has no request to wait for, so it calls this once for each worker.
extern "C" fn start_poller(worker: Worker) -> c_uint {
    let progress = MPICH.wait().progress;
    let (stop, stopped) = channel();
    let poll = move || {
        while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
            // SAFETY: MPICH does not use the worker again before step 4, which joins this thread.
            while unsafe { progress(worker) } > 0 {}
        }
    };
    if let Ok(thread) = std::thread::Builder::new().spawn(poll) {
        POLLERS.lock().unwrap().push(Poller { stop, thread });
    }
    0
}

/// Step 4. It also gives MPICH its own calls back, because a new session can start MPI again.
unsafe extern "C" fn stop_pollers_and_destroy(worker: Worker) {
    let mpich = MPICH.wait();
    for poller in take(&mut *POLLERS.lock().unwrap()) {
        drop(poller.stop);
        poller.thread.join().expect("polling does not panic");
    }
    *ENDING.lock().unwrap() = false;
    // SAFETY: these are the functions of those names. No thread uses the worker now.
    unsafe {
        mpich.redirect(PROGRESS, mpich.progress as *const c_void);
        mpich.redirect(DESTROY, mpich.destroy as *const c_void);
        (mpich.destroy)(worker);
    }
}
