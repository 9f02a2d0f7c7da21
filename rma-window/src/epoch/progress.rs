//! A window's account of its locks, flushes and unfinished requests.

#![forbid(unsafe_code)]

use crate::Result;
use crate::raw::RawRequest;
use mpi::Rank;
use std::cell::{Cell, RefCell};

/// Open MPI 5 over UCX aborts at the 255th unfinished request (ompi#14192).
const MOST_REQUESTS: usize = 254;

#[derive(Default)]
pub(crate) struct Progress {
    /// How often all targets have been flushed at once.
    pub(super) flushes: Cell<u64>,
    pub(super) locked: RefCell<Vec<Rank>>,
    pub(super) all_locked: Cell<bool>,
    /// The targets of the latest `MPI_Win_start`, sorted.
    pub(super) started: RefCell<Vec<Rank>>,
    /// The window keeps MPI's handles, so that it can wait for those of forgotten requests.
    requests: RefCell<Vec<Option<RawRequest>>>,
    vacant: RefCell<Vec<usize>>,
}

/// A target's flush epoch: its own flushes plus those of all targets.
///
/// Epochs are compared for equality, never for order. So a counter that rolls over cannot make an
/// unflushed request look flushed. After exactly 2^64 flushes one looks unflushed, and is waited for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct FlushEpoch(u64);

#[inline(always)]
pub(super) fn count_flush(flushes: &Cell<u64>) {
    flushes.set(flushes.get().wrapping_add(1));
}

impl Progress {
    pub(super) fn flush_epoch(&self, own_flushes: &Cell<u64>) -> FlushEpoch {
        FlushEpoch(own_flushes.get().wrapping_add(self.flushes.get()))
    }

    pub(super) fn has_started(&self, rank: Rank) -> bool {
        self.started.borrow().binary_search(&rank).is_ok()
    }

    pub(super) fn has_room(&self) -> bool {
        self.requests.borrow().len() - self.vacant.borrow().len() < MOST_REQUESTS
    }

    /// Returns the slot that now holds `request`.
    pub(super) fn keep(&self, request: RawRequest) -> usize {
        let mut requests = self.requests.borrow_mut();
        let slot = self.vacant.borrow_mut().pop().unwrap_or_else(|| {
            requests.push(None);
            requests.len() - 1
        });
        requests[slot] = Some(request);
        slot
    }

    /// Waits for or tests the request in `slot`, and vacates the slot if it is complete.
    pub(super) fn retire(&self, slot: usize, block: bool) -> Result<bool> {
        let mut requests = self.requests.borrow_mut();
        let done = match &mut requests[slot] {
            Some(request) if block => request.wait().map(|()| true)?,
            Some(request) => request.test()?,
            None => return Ok(true),
        };
        if done {
            requests[slot] = None;
            self.vacant.borrow_mut().push(slot);
        }
        Ok(done)
    }

    /// Waits for what is left when the outermost epoch has closed, and no `Request` exists.
    pub(super) fn retire_all(&self) -> Result<()> {
        self.vacant.borrow_mut().clear();
        let mut requests = self.requests.borrow_mut();
        requests
            .drain(..)
            .flatten()
            .try_for_each(|mut request| request.wait())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flush_is_seen_across_a_rollover_and_only_by_its_targets() {
        for (own, all) in [(0, 0), (u64::MAX, 0), (0, u64::MAX), (u64::MAX, u64::MAX)] {
            let (progress, flushed, other) = (Progress::default(), Cell::new(own), Cell::new(own));
            progress.flushes.set(all);
            let before = progress.flush_epoch(&flushed);
            count_flush(&flushed);
            assert_ne!(progress.flush_epoch(&flushed), before);
            assert_eq!(progress.flush_epoch(&other), before);
            count_flush(&progress.flushes);
            assert_ne!(progress.flush_epoch(&flushed), before);
            assert_ne!(progress.flush_epoch(&other), before);
        }
    }
}
