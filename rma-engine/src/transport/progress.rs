//! Keeping the network moving: from the program's waits, and from a thread of the engine's own.

#![forbid(unsafe_code)]

use super::interface::{Goal, Transport};
use super::network::Network;
use super::pacing::Schedule;
use super::resources::Resources;
use crate::Route;
use crate::sync::backoff::Backoff;
use crate::sys::thread::Background;
use crate::watchdog::{Awaited, Watch};
use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// A waiting thread calls MPI once in this many rounds, if the transport has a thread of its own.
const ROUNDS_PER_MPI_CALL: u8 = 8;

/// The longest sleep of the engine's thread while the runtime is stopping, so that it ends promptly.
const NAP_WHILE_STOPPING: Duration = Duration::from_millis(1);

impl Network {
    /// Starts the thread that drives the transport while the program is outside the library.
    /// Returns `None` if the transport wants no thread.
    pub fn start_thread(self: &Arc<Network>) -> Option<io::Result<Background>> {
        if !self.has_thread() {
            return None;
        }
        let name = if self.helper.is_some() {
            "ga-rs helper"
        } else {
            "ga-rs flusher"
        };
        let network = self.clone();
        let mut schedule = Schedule::new();
        Some(Background::start(name, move || {
            network.run_thread_once(&mut schedule);
            // The round has slept already.
            Duration::ZERO
        }))
    }

    /// One round of the engine's thread. It moves this rank's operations on if that is due, and then
    /// serves or sleeps.
    fn run_thread_once(&self, schedule: &mut Schedule) {
        let pacing = self.pacing.as_ref().expect("a thread has a transport");
        let mut nap = schedule.run(pacing, || {
            self.try_progress(Some(Goal::Push), false);
            match self.origin.try_lock() {
                Some(origin) => origin.has_work(),
                // The thread that has the lock may leave work behind.
                None => true,
            }
        });
        if self.is_stopping() {
            nap = nap.min(NAP_WHILE_STOPPING);
        }
        match &self.helper {
            Some(helper) => helper.run(nap),
            None => pacing.poller.sleep(None, nap),
        }
    }

    /// Repeats `step` under the origin's lock until it returns true, and serves other ranks in between.
    pub(super) fn drive(&self, mut step: impl FnMut(&mut dyn Transport, &mut Resources) -> bool) {
        let awaited = || {
            let unanswered = self.with_transport(|transport, _| transport.first_unanswered());
            match unanswered.flatten() {
                Some(target) => Awaited::Answer(target),
                // Nothing is in flight, so a collective of another thread has paused this rank's operations.
                None => Awaited::Members,
            }
        };
        self.repeat(
            || self.with_transport(&mut step).unwrap_or(true),
            None,
            awaited,
        );
    }

    /// Waits for `ready`. Meanwhile it moves this rank's operations on, serves other ranks, and keeps
    /// MPI progressing.
    #[inline]
    pub fn wait_until(&self, awaited: Awaited, ready: impl FnMut() -> bool) {
        self.repeat(ready, Some(Goal::Poll), || awaited);
    }

    /// The loop of every wait. `goal` is `None` if `ready` moves the transport on by itself.
    /// `awaited` tells the watchdog what the wait is for.
    #[inline]
    fn repeat(
        &self,
        mut ready: impl FnMut() -> bool,
        goal: Option<Goal>,
        awaited: impl Fn() -> Awaited,
    ) {
        let mut backoff = Backoff::new(self.oversubscribed);
        let mut rounds = 0_u8;
        let mut waiter = None;
        let mut watch = None;
        while !ready() {
            rounds = rounds.wrapping_add(1);
            // The watchdog is told only as the count wraps, every 256 rounds, so short waits skip it.
            if rounds == 0 {
                let awaited = awaited();
                let watch = watch.get_or_insert_with(|| Watch::begin(awaited));
                watch.update(awaited);
            }
            if self.route() != Route::Shared || !backoff.is_spinning() {
                // If a thread serves, no peer depends on this rank's calls to MPI, so they can be rare.
                let also_mpi = !self.has_thread() || rounds.is_multiple_of(ROUNDS_PER_MPI_CALL);
                self.try_progress(goal, also_mpi);
                if let Some(helper) = &self.helper
                    && self.may_use()
                {
                    waiter.get_or_insert_with(|| helper.enter()).poll();
                }
            }
            backoff.pause();
        }
    }

    /// Moves the transport on if there is a `goal`, and MPI if `also_mpi`. It does nothing if another
    /// thread has the origin's lock.
    pub(super) fn try_progress(&self, goal: Option<Goal>, also_mpi: bool) {
        if goal.is_none() && !also_mpi {
            return;
        }
        let Some(mut guard) = self.origin.try_lock() else {
            return;
        };
        let origin = &mut *guard;
        if self.may_use()
            && let Some(transport) = &mut origin.transport
            && let Some(goal) = goal
        {
            transport.progress(&mut origin.resources, goal);
        }
        if let Some(comm) = origin.comm
            && also_mpi
            && self.moves_mpi()
        {
            comm.progress();
        }
    }

    /// Moves everything on, including the operations that nobody waits for yet.
    pub fn progress(&self) {
        self.try_progress(Some(Goal::Push), true);
        self.serve_if_no_thread();
    }

    /// Polls this rank's server once, if there is no helper thread to do so.
    pub(super) fn serve_if_no_thread(&self) {
        if let Some(helper) = &self.helper
            && !self.has_thread()
            && self.may_use()
        {
            helper.enter().poll();
        }
    }

    /// Makes [`progress`](Self::progress) on every 256th call of a thread.
    ///
    /// Operations that need no network call this. A rank may spin on such operations, as when it polls
    /// a flag on its own node, and what it has in flight must not stall meanwhile.
    #[inline(always)]
    pub fn progress_now_and_then(&self) {
        #[inline(never)]
        fn count_call(network: &Network) {
            thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });
            let earlier_calls = CALLS.get();
            CALLS.set(earlier_calls.wrapping_add(1));
            if earlier_calls == u8::MAX {
                network.progress();
            }
        }
        if self.route() != Route::Shared {
            count_call(self);
        }
    }
}
