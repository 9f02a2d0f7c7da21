//! A window's account of its locks, flushes and unfinished requests.

#![forbid(unsafe_code)]

use crate::Result;
use crate::raw::RawRequest;
use mpi::Rank;
use std::cell::{Cell, RefCell};

/// Open MPI 5 over UCX aborts at the 255th unfinished request (ompi#14192).
const MOST_REQUESTS: usize = 254;

#[derive(Default)]
pub(crate) struct EpochState {
    /// How often all targets have been flushed at once.
    pub flushes: Cell<u64>,
    pub locked: RefCell<Vec<Rank>>,
    pub all_locked: Cell<bool>,
    /// The targets of the latest `MPI_Win_start`, sorted.
    pub started: RefCell<Vec<Rank>>,
    /// The window keeps MPI's handles, so that it can wait for those of forgotten requests.
    requests: RefCell<Vec<Option<RawRequest>>>,
    vacant: RefCell<Vec<usize>>,
}

/// A target's own flushes plus those of all targets.
///
/// Counts are compared for equality, never for order. So a counter that rolls over cannot make an
/// unflushed request look flushed. After exactly 2^64 flushes one looks unflushed, and is waited for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FlushCount(u64);

#[inline(always)]
pub(crate) fn count_flush(flushes: &Cell<u64>) {
    flushes.set(flushes.get().wrapping_add(1));
}

impl EpochState {
    pub fn flush_count(&self, own_flushes: &Cell<u64>) -> FlushCount {
        FlushCount(own_flushes.get().wrapping_add(self.flushes.get()))
    }

    pub fn has_started(&self, rank: Rank) -> bool {
        self.started.borrow().binary_search(&rank).is_ok()
    }

    pub fn has_room(&self) -> bool {
        self.requests.borrow().len() - self.vacant.borrow().len() < MOST_REQUESTS
    }

    /// Returns the slot that now holds `request`.
    pub fn keep(&self, request: RawRequest) -> usize {
        let mut requests = self.requests.borrow_mut();
        let slot = self.vacant.borrow_mut().pop().unwrap_or_else(|| {
            requests.push(None);
            requests.len() - 1
        });
        requests[slot] = Some(request);
        slot
    }

    /// Waits for or tests the request in `slot`, and vacates the slot if it is complete.
    pub fn retire(&self, slot: usize, block: bool) -> Result<bool> {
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
    pub fn retire_all(&self) -> Result<()> {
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
            let (epoch_state, flushed, other) =
                (EpochState::default(), Cell::new(own), Cell::new(own));
            epoch_state.flushes.set(all);
            let before = epoch_state.flush_count(&flushed);
            count_flush(&flushed);
            assert_ne!(epoch_state.flush_count(&flushed), before);
            assert_eq!(epoch_state.flush_count(&other), before);
            count_flush(&epoch_state.flushes);
            assert_ne!(epoch_state.flush_count(&flushed), before);
            assert_ne!(epoch_state.flush_count(&other), before);
        }
    }
}
