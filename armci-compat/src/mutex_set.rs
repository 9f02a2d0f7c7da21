//! Mutexes that their holder may lock again.
//!
//! Global Arrays maps all its mutexes to a single mutex of ARMCI's. So a program that holds two of
//! Global Arrays' mutexes locks ARMCI's mutex twice.

#![forbid(unsafe_code)]

use parking_lot::Mutex;
use rma_engine::{Error, Mutexes, Rank, Runtime};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    owner: Rank,
    index: usize,
}

pub struct MutexSet {
    mutexes: Mutexes,
    /// For the mutexes that this rank holds, how many locks have followed the first.
    further_locks: Mutex<BTreeMap<Key, usize>>,
    /// Whether any lock has ever been nested. Until then, an unlock need not search `further_locks`.
    has_nested: AtomicBool,
}

impl MutexSet {
    pub fn new(mutexes: Mutexes) -> MutexSet {
        MutexSet {
            mutexes,
            further_locks: Mutex::default(),
            has_nested: false.into(),
        }
    }

    #[inline]
    pub fn lock(&self, owner: Rank, index: usize) -> Result<(), Error> {
        match self.mutexes.lock(owner, index) {
            // The engine refuses a second lock by the holder, so that lock is only counted.
            Err(Error::BadMutex { .. }) if self.mutexes.is_held(owner, index)? => {
                self.has_nested.store(true, Ordering::Relaxed);
                let mut further_locks = self.further_locks.lock();
                *further_locks.entry(Key { owner, index }).or_default() += 1;
                Ok(())
            }
            outcome => outcome,
        }
    }

    pub fn try_lock(&self, owner: Rank, index: usize) -> Result<bool, Error> {
        self.mutexes.try_lock(owner, index)
    }

    /// Every unlock completes this rank's operations. Only the unlock that matches the first lock
    /// releases the mutex.
    #[inline]
    pub fn unlock(&self, runtime: &Runtime, owner: Rank, index: usize) -> Result<(), Error> {
        let was_nested =
            self.has_nested.load(Ordering::Relaxed) && self.undo_further_lock(Key { owner, index });
        if was_nested {
            runtime.fence_all()
        } else {
            self.mutexes.unlock(owner, index)
        }
    }

    /// Takes one from the mutex's count of further locks. Returns false if the count was 0.
    fn undo_further_lock(&self, key: Key) -> bool {
        match self.further_locks.lock().get_mut(&key) {
            Some(count @ 1..) => {
                *count -= 1;
                true
            }
            _ => false,
        }
    }

    pub fn free(self) -> Result<(), Error> {
        self.mutexes.free()
    }
}
