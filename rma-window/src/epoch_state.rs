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
    /// The targets that this rank has locked one by one, with the innermost lock last.
    pub locked: RefCell<Vec<Rank>>,
    /// Whether this rank is inside `MPI_Win_lock_all`.
    pub all_locked: Cell<bool>,
    /// The targets of the latest `MPI_Win_start`, sorted.
    pub started: RefCell<Vec<Rank>>,
    /// MPI's handles of unfinished requests, each in a slot. The window owns them, so that it can wait
    /// even for a `Request` that was forgotten.
    requests: RefCell<Vec<Option<RawRequest>>>,
    /// The empty slots of `requests`.
    vacant: RefCell<Vec<usize>>,
}

/// Whether to wait for a request that is not complete yet.
#[derive(Clone, Copy)]
pub(crate) enum Completion {
    Wait,
    Test,
}

/// How often a target has been flushed, alone or together with all targets.
///
/// Counts are compared for equality, never for order. So a counter that rolls over cannot make an
/// unflushed request look flushed. After exactly 2^64 flushes a request looks unflushed, which only
/// means that it is waited for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FlushCount(u64);

#[inline(always)]
pub(crate) fn count_flush(flushes: &Cell<u64>) {
    flushes.set(flushes.get().wrapping_add(1));
}

impl EpochState {
    /// `own_flushes` counts the flushes of the one target alone.
    pub fn flush_count(&self, own_flushes: &Cell<u64>) -> FlushCount {
        FlushCount(own_flushes.get().wrapping_add(self.flushes.get()))
    }

    pub fn has_started(&self, rank: Rank) -> bool {
        self.started.borrow().binary_search(&rank).is_ok()
    }

    /// Whether MPI can take another request.
    pub fn has_room(&self) -> bool {
        let unfinished = self.requests.borrow().len() - self.vacant.borrow().len();
        unfinished < MOST_REQUESTS
    }

    /// Returns the slot that now holds `request`.
    pub fn keep(&self, request: RawRequest) -> usize {
        let mut requests = self.requests.borrow_mut();
        if let Some(slot) = self.vacant.borrow_mut().pop() {
            requests[slot] = Some(request);
            slot
        } else {
            requests.push(Some(request));
            requests.len() - 1
        }
    }

    /// Waits for or tests the request in `slot`, and returns whether it is complete. If so, the slot
    /// becomes vacant.
    pub fn retire(&self, slot: usize, completion: Completion) -> Result<bool> {
        let mut requests = self.requests.borrow_mut();
        let Some(request) = &mut requests[slot] else {
            return Ok(true);
        };
        let done = match completion {
            Completion::Wait => {
                request.wait()?;
                true
            }
            Completion::Test => request.test()?,
        };
        if done {
            requests[slot] = None;
            self.vacant.borrow_mut().push(slot);
        }
        Ok(done)
    }

    /// Waits for every remaining request. This is for when the outermost epoch has closed, so that no
    /// `Request` holds a slot.
    pub fn retire_all(&self) -> Result<()> {
        self.vacant.borrow_mut().clear();
        let mut requests = self.requests.borrow_mut();
        for mut request in requests.drain(..).flatten() {
            request.wait()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flush_is_seen_across_a_rollover_and_only_by_its_targets() {
        for (own, all) in [(0, 0), (u64::MAX, 0), (0, u64::MAX), (u64::MAX, u64::MAX)] {
            let epoch_state = EpochState::default();
            let flushed = Cell::new(own);
            let other = Cell::new(own);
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
