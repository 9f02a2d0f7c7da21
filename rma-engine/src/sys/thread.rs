//! The engine's own threads.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, panic};

thread_local!(static IS_BACKGROUND: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is one of the engine's own.
pub fn is_background() -> bool {
    IS_BACKGROUND.get()
}

/// A number for this thread, which is never 0.
#[inline]
pub fn number() -> u32 {
    static THREADS: AtomicU32 = AtomicU32::new(0);
    thread_local!(static NUMBER: u32 = THREADS.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1);
    NUMBER.with(|number| *number)
}

/// The census: the threads of the process at a time when the program itself had only one thread.
static CENSUS: OnceLock<BTreeSet<OsString>> = OnceLock::new();

fn thread_ids() -> BTreeSet<OsString> {
    let tasks = std::fs::read_dir("/proc/self/task").into_iter().flatten();
    tasks.flatten().map(|task| task.file_name()).collect()
}

/// Runs `start`, which starts MPI and the runtime. If the program had one thread before, every new
/// thread belongs to those libraries. Recording those threads lets the engine recognise any thread that
/// the program starts later.
pub fn with_census<T>(start: impl FnOnce() -> T) -> T {
    let was_alone = thread_ids().len() == 1;
    let started = start();
    if was_alone {
        CENSUS.get_or_init(thread_ids);
    }
    started
}

/// Whether the program is known to have only one thread of its own at this moment.
pub fn is_only_program_thread() -> bool {
    (CENSUS.get()).is_some_and(|known| {
        // The list is empty only if it could not be read.
        let ids = thread_ids();
        !ids.is_empty() && ids.is_subset(known)
    })
}

/// The processors that this thread may run on, one bit each.
pub fn affinity() -> [u64; 64] {
    let mut mask = [0_u64; 64];
    // SAFETY: the mask has the size given.
    if unsafe { libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast()) } != 0 {
        mask.fill(u64::MAX);
    }
    mask
}

/// The memory domain (NUMA node) of the processor that this thread is on.
pub fn memory_domain() -> u32 {
    let mut domain = 0_u32;
    let unused = std::ptr::null_mut::<u32>();
    // SAFETY: the call writes one integer, and accepts null for its other results.
    unsafe { libc::syscall(libc::SYS_getcpu, unused, &raw mut domain, unused) };
    domain
}

/// One of the engine's own threads. Dropping this value ends the thread.
pub(crate) struct Background {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    /// Calls `round` again and again, and after each call sleeps for the time that it returned.
    pub fn start(
        name: &'static str,
        mut round: impl FnMut() -> Duration + Send + 'static,
    ) -> io::Result<Background> {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let rounds = panic::AssertUnwindSafe(move || {
            while !stopped.load(Ordering::Relaxed) {
                let nap = round();
                if !nap.is_zero() {
                    thread::park_timeout(nap);
                }
            }
        });
        let body = move || {
            ask_for_short_slices();
            IS_BACKGROUND.set(true);
            // The panic has been reported. Launchers end a job of which one rank has aborted.
            panic::catch_unwind(rounds).unwrap_or_else(|_| std::process::abort());
        };
        let thread = without_signals(|| thread::Builder::new().name(name.into()).spawn(body))?;
        Ok(Background {
            stop,
            thread: Some(thread),
        })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

/// Asks for short time slices. From Linux 6.12, a thread that wakes takes a core at once only if its
/// slices are shorter than those of the running thread. Earlier versions ignore the request.
fn ask_for_short_slices() {
    const SLICE_NANOSECONDS: u64 = 100_000;
    let size = size_of::<libc::sched_attr>();
    // SAFETY: the attributes are plain integers, and have the size given.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = SLICE_NANOSECONDS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// A thread made in `spawn` inherits a mask that leaves every signal to the application's threads.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let mut all = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: each set is written before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        spawned
    }
}
