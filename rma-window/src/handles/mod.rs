//! Keeps a window's MPI handles live while they are in use. Ends the job if MPI is finalised, or a
//! rank panics, in the middle of such a use.

mod free;

pub(crate) use free::Freeing;

use crate::agree::{Collective, agree_or_abandon};
use crate::error::{Error, Result};
use crate::neighbours::Neighbours;
use mpi::ffi::{self, MPI_Comm, MPI_Win};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

/// The owner of a window's handle and private communicator.
///
/// The window's thread shares it with the thread that calls `MPI_Finalize`.
pub(crate) struct Handles {
    window: MPI_Win,
    pub comm: MPI_Comm,
    pub neighbours: Neighbours,
    /// The flags below in its low bits, plus `ONE_HOLD` for each [`Hold`]. They share a word so that a
    /// single atomic operation both takes a hold and finds out whether the window is closed.
    state: AtomicUsize,
    /// Locked for as long as a thread is freeing the handles.
    freeing: Mutex<()>,
    /// Counts up with each window of the process.
    serial: usize,
}

/// No new hold is granted.
const CLOSED: usize = 1;
/// A member has left alone, so the window can never be freed.
const ABANDONED: usize = 2;
/// `MPI_Win_free` has succeeded, so no peer can reach the memory.
const FREED: usize = 4;
/// The unit in which the bits above the flags count the holds.
const ONE_HOLD: usize = 8;

/// The exit status of an aborted job. It is the status that Rust gives a panic.
const ABORT_STATUS: i32 = 101;

// SAFETY: an MPI handle means the same in every thread, and what changes here is atomic or locked.
unsafe impl Send for Handles {}
// SAFETY: another thread calls MPI on the handles only in `MPI_Finalize`, under `freeing` and with
// no hold granted.
unsafe impl Sync for Handles {}

impl Handles {
    /// # Safety
    ///
    /// Both handles are live, nothing else frees them, and `neighbours` are on `comm`.
    pub unsafe fn new(window: MPI_Win, comm: MPI_Comm, neighbours: Neighbours) -> Arc<Handles> {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let handles = Arc::new(Handles {
            window,
            comm,
            neighbours,
            state: AtomicUsize::new(0),
            freeing: Mutex::new(()),
            serial: MADE.fetch_add(1, Ordering::Relaxed),
        });
        free::register(&handles);
        handles
    }

    pub fn is_freed(&self) -> bool {
        self.state.load(Ordering::Acquire) & FREED != 0
    }

    /// Keeps the handles and the memory live until the result is dropped.
    #[inline]
    pub fn hold(&self) -> Result<Hold<'_>> {
        let state = self.state.fetch_add(ONE_HOLD, Ordering::Acquire);
        // The hold is made before the check, so that its drop undoes the count if the check fails.
        let hold = Hold(self);
        check_open(state)?;
        Ok(hold)
    }

    /// See [`agree`](crate::agree::agree). Collective.
    pub fn agree(&self, collective: Collective, mine: Result<bool>) -> Result<bool> {
        let _hold = self.hold()?;
        self.meet(collective, mine, || Ok(()))
    }

    /// Tells the next member which call this one is in, runs `wait`, and then agrees with all members.
    /// The calling thread holds the window or is freeing it.
    ///
    /// `wait` may block, but only until the previous member has entered a collective call.
    fn meet(
        &self,
        collective: Collective,
        mine: Result<bool>,
        wait: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        if self.neighbours.previous_is_in_fence(collective, wait)? {
            // A member in a fence never joins the agreement, so it cannot be given an error.
            self.abort_mismatch(collective, "in a fence");
        }
        let abandon = || {
            self.state.fetch_or(CLOSED | ABANDONED, Ordering::AcqRel);
        };
        // SAFETY: nothing else frees the communicator while this thread holds or is freeing it.
        unsafe { agree_or_abandon(self.comm, collective, mine, abandon) }
    }

    #[cold]
    fn abort_mismatch(&self, mine: Collective, theirs: &str) -> ! {
        let Neighbours { rank, previous, .. } = self.neighbours;
        let mine = match mine {
            Collective::Free => "freeing a window, perhaps after an error of its own,".into(),
            other => format!("in a collective call ({other:?})"),
        };
        self.abort(format_args!(
            "rank {rank} is {mine} while rank {previous} is {theirs}"
        ))
    }

    /// Runs `body` and then `close`, which ends MPI's use of the buffers that `body` gave it.
    ///
    /// The buffers' owners get them back when this returns or unwinds. So if `close` fails, or a
    /// panic skips it, the job ends here.
    #[inline(always)]
    pub fn scope<R>(&self, body: impl FnOnce() -> R, close: impl FnOnce() -> Result<()>) -> R {
        struct Unwinding<'a>(&'a Handles);
        impl Drop for Unwinding<'_> {
            fn drop(&mut self) {
                self.0.abort("a panic left an open epoch");
            }
        }
        let guard = Unwinding(self);
        let result = body();
        if let Err(error) = close() {
            self.abort(format_args!("transfers cannot be completed: {error}"));
        }
        std::mem::forget(guard);
        result
    }

    #[cold]
    pub fn abort(&self, why: impl std::fmt::Display) -> ! {
        writeln!(
            std::io::stderr(),
            "rma-window: ending the job because {why}"
        )
        .ok();
        // SAFETY: every caller holds the window or is freeing it, so the communicator is live.
        unsafe { crate::abort::abort_through(Some(self.comm), ABORT_STATUS) }
    }
}

/// Fails if `state` has the flag `CLOSED`.
#[inline]
fn check_open(state: usize) -> Result<()> {
    #[cold]
    fn closed(state: usize) -> Error {
        if state & ABANDONED != 0 && !mpi::is_finalized() {
            Error::of_class(ffi::MPI_ERR_RMA_SYNC, "a member has freed the window alone")
        } else {
            Error::Finalized
        }
    }
    if state & CLOSED == 0 {
        Ok(())
    } else {
        Err(closed(state))
    }
}

/// While this exists, the window is said to be *held*: its handles and its memory stay live.
pub(crate) struct Hold<'a>(&'a Handles);

impl Drop for Hold<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.state.fetch_sub(ONE_HOLD, Ordering::Release);
    }
}
