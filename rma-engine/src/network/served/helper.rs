//! The one thread per host that serves requests while the leader's own threads are elsewhere.
//!
//! It shares a core with a rank that is computing, and MPI offers no way to sleep until a message
//! comes. So it naps between polls: briefly while requests come, and longer once they stop.

use crate::runtime::Core;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, panic};

/// After a request it keeps polling this long, as the next often follows within a round trip.
const LINGER: Duration = Duration::from_micros(60);
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_micros(1200);

/// Dropping it ends the thread.
pub(crate) struct Helper {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Helper {
    pub fn start(core: &Arc<Core>) -> io::Result<Helper> {
        let (core, stop) = (core.clone(), Arc::new(AtomicBool::new(false)));
        let stopped = stop.clone();
        let body = move || {
            if panic::catch_unwind(panic::AssertUnwindSafe(|| serve(&core, &stopped))).is_err() {
                crate::comm::fatal("the helper thread panicked");
            }
        };
        let thread = without_signals(|| {
            thread::Builder::new()
                .name("ga-rs helper".into())
                .spawn(body)
        })?;
        Ok(Helper {
            stop,
            thread: Some(thread),
        })
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

/// A thread made in `spawn` inherits a mask that leaves every signal to the application's threads.
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is written before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        spawned
    }
}

fn serve(core: &Core, stop: &AtomicBool) {
    let (mut last_work, mut attended) = (Instant::now(), 0);
    while !stop.load(Ordering::Relaxed) {
        let mut worked = None;
        if let Some(mut guard) = core.mpi.try_lock()
            && let Some(network) = guard.as_mut()
            && std::mem::replace(&mut attended, network.attended) == network.attended
            && let Some(server) = &mut network.server
        {
            // A probe first looks and only then makes progress, so one poll may miss a message.
            worked = Some((0..2).any(|_| server.poll(&core.host, &mut network.supplies.pool)));
        }
        let now = Instant::now();
        match worked {
            Some(true) => last_work = now,
            Some(false) if now - last_work < LINGER => {}
            Some(false) => {
                thread::park_timeout(((now - last_work) / 2).clamp(SHORTEST_NAP, LONGEST_NAP))
            }
            // The leader's own threads are polling.
            None => thread::park_timeout(LONGEST_NAP / 2),
        }
    }
}
