//! Keeping the network moving: from the program's waits, and from a thread of the engine's own.

#![forbid(unsafe_code)]

use super::interface::{Goal, Transport};
use super::network::{Network, Origin};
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

impl Network {
    /// Starts the thread that drives the transport while the program is elsewhere, if it wants one.
    pub fn start_thread(self: &Arc<Network>) -> Option<io::Result<Background>> {
        let (network, mut schedule) = (self.clone(), Schedule::new());
        let name = self
            .helper
            .as_ref()
            .map_or("ga-rs flusher", |_| "ga-rs helper");
        let round = move || {
            let pacing = network.pacing.as_ref().expect("a thread has a transport");
            let mut nap = schedule.run(pacing, || {
                network.push(Some(Goal::Push), false);
                (network.origin.try_lock()).is_none_or(|origin| origin.has_work())
            });
            if network.is_stopping() {
                nap = nap.min(Duration::from_millis(1));
            }
            match &network.helper {
                Some(helper) => helper.run(nap),
                None => pacing.poller.sleep(None, nap),
            }
            Duration::ZERO
        };
        self.has_thread().then(|| Background::start(name, round))
    }

    /// Repeats `step` until it returns true, and serves other ranks in between.
    pub(super) fn drive(&self, mut step: impl FnMut(&mut dyn Transport, &mut Resources) -> bool) {
        let unanswered = || {
            let target = self.with(|transport, _| transport.first_unanswered());
            // With nothing in flight, a collective of another thread has paused this rank's operations.
            target.flatten().map_or(Awaited::Members, Awaited::Answer)
        };
        self.repeat(|| self.with(&mut step).unwrap_or(true), None, unanswered);
    }

    /// Waits for `ready`. Meanwhile it moves this rank's operations, other ranks', and MPI's.
    #[inline]
    pub fn wait_until(&self, awaited: Awaited, ready: impl FnMut() -> bool) {
        self.repeat(ready, Some(Goal::Poll), || awaited);
    }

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
            if rounds == 0 {
                let awaited = awaited();
                (watch.get_or_insert_with(|| Watch::begin(awaited))).update(awaited);
            }
            if self.route() != Route::Shared || !backoff.is_spinning() {
                // Where a thread serves, no peer depends on this rank's calls to MPI, so those can be few.
                self.push(goal, !self.has_thread() || rounds.is_multiple_of(8));
                if let Some(helper) = self.helper.as_ref().filter(|_| self.may_use()) {
                    waiter.get_or_insert_with(|| helper.enter()).poll();
                }
            }
            backoff.pause();
        }
    }

    /// Moves this rank's operations on, and perhaps MPI's, unless another thread is at it.
    pub(super) fn push(&self, goal: Option<Goal>, in_mpi_too: bool) {
        if (goal.is_some() || in_mpi_too)
            && let Some(mut origin) = self.origin.try_lock()
        {
            let Origin {
                comm,
                transport,
                resources,
            } = &mut *origin;
            if let (Some(transport), Some(goal), true) = (transport, goal, self.may_use()) {
                transport.progress(resources, goal);
            }
            comm.filter(|_| in_mpi_too && self.moves_mpi())
                .inspect(|comm| comm.progress());
        }
    }

    /// Moves everything on, the operations that nobody waits for yet included.
    pub fn progress(&self) {
        self.push(Some(Goal::Push), true);
        self.serve_if_unaided();
    }

    pub(super) fn serve_if_unaided(&self) {
        if let Some(helper) = self
            .helper
            .as_ref()
            .filter(|_| !self.has_thread() && self.may_use())
        {
            helper.enter().poll();
        }
    }

    /// For calls that need no network. A rank that polls with them must not stall what it has in flight.
    #[inline(always)]
    pub fn progress_now_and_then(&self) {
        #[inline(never)]
        fn count(network: &Network) {
            thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });
            if CALLS.replace(CALLS.get().wrapping_add(1)) == u8::MAX {
                network.progress();
            }
        }
        if self.route() != Route::Shared {
            count(self);
        }
    }
}
