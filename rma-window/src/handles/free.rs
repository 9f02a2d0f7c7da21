//! Freeing a window's handles: by its own thread, or in `MPI_Finalize` on any thread.

use super::{CLOSED, FREED, Handles, ONE_HOLD, check_open};
use crate::agree::Collective;
use crate::error::{Result, call};
use crate::finalize::at_finalize;
use crate::neighbours::{Neighbours, THREAD};
use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

/// How long an implicit free waits before it says for whom.
const NOTICE_SECONDS: u64 = 10;

/// The windows that nobody has finished freeing, by serial number.
static WINDOWS: Mutex<BTreeMap<usize, Arc<Handles>>> = Mutex::new(BTreeMap::new());

/// What frees a window.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Freeing {
    /// A call that the program wrote.
    Explicit,
    /// A drop.
    Implicit,
    /// `MPI_Finalize`.
    Finalize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has `MPI_Finalize` free the window, if it is still there.
pub(super) fn register(handles: &Arc<Handles>) {
    static CALLBACK: Once = Once::new();
    // A program that uses sessions alone has no `MPI_COMM_SELF`, and no `MPI_Finalize`.
    if !mpi::is_initialized() || mpi::is_finalized() {
        return;
    }
    lock(&WINDOWS).insert(handles.serial, handles.clone());
    // SAFETY: MPI is running, and this thread has just made a window.
    CALLBACK.call_once(|| unsafe { at_finalize(free_all) });
}

impl Handles {
    /// Frees the handles. Only the first call tries, and later ones fail. If another thread is in that
    /// first call, this waits for it. Collective.
    pub fn free(&self, freeing: Freeing) -> Result<()> {
        let _freeing = lock(&self.freeing);
        let outcome = self.close_and_free(freeing);
        // The window stays listed until here, so that `MPI_Finalize` waits for a free that has begun.
        lock(&WINDOWS).remove(&self.serial);
        outcome
    }

    fn close_and_free(&self, freeing: Freeing) -> Result<()> {
        let state = self.state.fetch_or(CLOSED, Ordering::AcqRel);
        check_open(state)?;
        // Holds matter only in `MPI_Finalize`. Any other free takes the window by value, so a hold that
        // is still counted then has been forgotten, and nothing uses it.
        let is_held = state >= ONE_HOLD;
        if freeing == Freeing::Finalize && (is_held || std::thread::panicking()) {
            self.abort("MPI was finalised while a window was in use");
        }
        // The agreement also serves as a barrier, which `MPI_Win_free` is allowed to leave out.
        self.meet(Collective::Free, Ok(false), || {
            self.wait_for_previous(freeing)
        })?;
        let mut window = self.window;
        let mut comm = self.comm;
        // SAFETY: the handles were live, and `CLOSED` now keeps every other call from them.
        unsafe {
            call!(MPI_Win_free(&mut window))?;
            self.state.fetch_or(FREED, Ordering::Release);
            call!(MPI_Comm_free(&mut comm))
        }
    }

    /// Returns once the previous member is in a collective call on this window.
    fn wait_for_previous(&self, freeing: Freeing) -> Result<()> {
        let start = Instant::now();
        // The checks below run once a second. This is the time at which they are next due.
        let mut seconds = 1;
        while !self.neighbours.previous_is_waiting()? {
            std::thread::yield_now();
            if start.elapsed() < Duration::from_secs(seconds) {
                continue;
            }
            if self.previous_waits_elsewhere() {
                self.abort_mismatch(Collective::Free, "in a collective call on another window");
            }
            if seconds == NOTICE_SECONDS && freeing == Freeing::Implicit {
                let Neighbours { rank, previous, .. } = self.neighbours;
                let notice = format!(
                    "rma-window: rank {rank} has waited {seconds} s for rank {previous} to drop a \
                     window too. If rank {rank} is returning an error of its own, the job is stuck.\n"
                );
                std::io::stderr().write_all(notice.as_bytes()).ok();
            }
            seconds += 1;
        }
        Ok(())
    }

    /// Detects a deadlock: whether the previous member is waiting for this thread on another window.
    fn previous_waits_elsewhere(&self) -> bool {
        let threads = self.neighbours.threads;
        let windows: Vec<_> = lock(&WINDOWS).values().cloned().collect();
        // If another thread made this window, that thread may yet answer on the other window.
        if THREAD.with(|thread| *thread != threads.own) {
            return false;
        }
        for other in &windows {
            // The lock keeps `MPI_Finalize` from freeing the other window's communicator. This thread
            // already has the lock of `self`, so `self` is skipped.
            let Ok(_freeing) = other.freeing.try_lock() else {
                continue;
            };
            if other.neighbours.threads == threads
                && check_open(other.state.load(Ordering::Acquire)).is_ok()
                && other.neighbours.previous_is_waiting() == Ok(true)
            {
                return true;
            }
        }
        false
    }
}

/// Runs at the start of `MPI_Finalize`. Every member frees its remaining windows in the same order,
/// newest first.
fn free_all() {
    let windows: Vec<_> = lock(&WINDOWS).values().cloned().collect();
    for handles in windows.iter().rev() {
        handles.free(Freeing::Finalize).ok();
    }
}
