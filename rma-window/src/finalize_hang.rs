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
//! inside MPICH's library. Step 1 then does nothing, and in step 2 a thread takes over the workers. The
//! thread delivers what is still unsent, and answers peers, until step 4. Every rank has passed the
//! barrier by then, so no rank needs a connection any more, and UCX closes them with the worker.
//!
//! Each rank does this alone, so the remedy works whichever other ranks use this crate.

use std::ffi::{CStr, CString, OsStr, c_uint, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Mutex, Once, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

/// The releases of MPICH whose source has exactly the steps above. The alpha releases of 4.0 differ.
const AFFECTED_RELEASES: [&str; 3] = ["3.4.3", "4.0", "4.1"];
const ALPHA_RELEASES: &str = "4.0a";

/// How long the thread sleeps when the workers have nothing to do.
const PAUSE: Duration = Duration::from_millis(1);

const DISCONNECT: &str = "ucp_disconnect_nb";
const PROGRESS: &str = "ucp_worker_progress";
const DESTROY: &str = "ucp_worker_destroy";

/// A `ucp_worker_h`. MPICH makes its workers so that any one thread at a time may use them.
type Worker = usize;
type Disconnect = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
type Progress = unsafe extern "C" fn(Worker) -> c_uint;
type Destroy = unsafe extern "C" fn(Worker);

/// MPICH's shared library, and the functions of UCX that it would call.
struct Mpich {
    library: PathBuf,
    disconnect: Disconnect,
    progress: Progress,
    destroy: Destroy,
}

/// A thread that polls every worker that it is sent, until `workers` is dropped.
struct Poller {
    workers: Sender<Worker>,
    thread: JoinHandle<()>,
}

static MPICH: OnceLock<Mpich> = OnceLock::new();

/// It exists from step 1 to step 4.
static POLLER: Mutex<Option<Poller>> = Mutex::new(None);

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
    let is_among = |releases: &&str| release.starts_with(releases);
    AFFECTED_RELEASES.iter().any(is_among) && !is_among(&ALPHA_RELEASES)
}

impl Mpich {
    /// `None` if MPICH is not a shared library, or does not link to UCX.
    fn find() -> Option<Mpich> {
        let inside_mpich = symbol("PMPI_Get_library_version")?;
        let disconnect = symbol(DISCONNECT)?;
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
            // SAFETY: UCX declares the function with this signature.
            disconnect: unsafe { std::mem::transmute::<*mut c_void, Disconnect>(disconnect) },
            // SAFETY: as above.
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
        replacement.map(|mut made| made.discard()).is_ok()
    }
}

fn symbol(name: &str) -> Option<*mut c_void> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name ends in a zero byte.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address)
}

/// Starts the thread, and redirects the calls of steps 2 and 4. `None` if the system refuses any of that.
fn start_poller(mpich: &'static Mpich) -> Option<Poller> {
    let (workers, new_workers) = channel();
    let poll = move || {
        let mut polled = Vec::new();
        loop {
            match new_workers.recv_timeout(PAUSE) {
                Ok(worker) => polled.push(worker),
                Err(RecvTimeoutError::Timeout) => (),
                Err(RecvTimeoutError::Disconnected) => return,
            }
            for &worker in &polled {
                // SAFETY: MPICH does not use the worker again before step 4, which joins this thread.
                while unsafe { (mpich.progress)(worker) } > 0 {}
            }
        }
    };
    let thread = std::thread::Builder::new().spawn(poll).ok()?;
    // SAFETY: each replacement has the signature of the function that it replaces.
    let is_redirected = unsafe {
        // Step 4 comes first, so that the thread gets no worker unless step 4 will stop the thread.
        mpich.redirect(DESTROY, stop_poller_and_destroy as *const c_void)
            && mpich.redirect(PROGRESS, hand_to_poller as *const c_void)
    };
    is_redirected.then_some(Poller { workers, thread })
}

/// Step 1. A null request tells MPICH that the connection is closed.
unsafe extern "C" fn skip_disconnect(endpoint: *mut c_void) -> *mut c_void {
    /// Set for good once a poller could not start. MPICH then waits for real requests in step 2.
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let mpich = MPICH.wait();
    let mut poller = POLLER.lock().unwrap();
    if poller.is_none() && !HAS_FAILED.load(Ordering::Relaxed) {
        *poller = start_poller(mpich);
    }
    if poller.is_some() {
        return std::ptr::null_mut();
    }
    HAS_FAILED.store(true, Ordering::Relaxed);
    // SAFETY: this is the call that MPICH meant to make.
    unsafe { (mpich.disconnect)(endpoint) }
}

/// Step 2. MPICH has no request to wait for, so it calls this once for each worker.
unsafe extern "C" fn hand_to_poller(worker: Worker) -> c_uint {
    match &*POLLER.lock().unwrap() {
        Some(poller) => poller.workers.send(worker).map_or(0, |()| 1),
        // SAFETY: this is the call that MPICH meant to make.
        None => unsafe { (MPICH.wait().progress)(worker) },
    }
}

/// Step 4. It also gives MPICH its own calls back, because a new session can start MPI again.
unsafe extern "C" fn stop_poller_and_destroy(worker: Worker) {
    let mpich = MPICH.wait();
    if let Some(poller) = POLLER.lock().unwrap().take() {
        drop(poller.workers);
        poller.thread.join().expect("polling does not panic");
    }
    // SAFETY: these are the functions of those names. No thread uses the worker now.
    unsafe {
        mpich.redirect(PROGRESS, mpich.progress as *const c_void);
        mpich.redirect(DESTROY, mpich.destroy as *const c_void);
        (mpich.destroy)(worker);
    }
}
