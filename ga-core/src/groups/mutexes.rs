//! Mutual exclusion between ranks.

#![forbid(unsafe_code)]

use crate::groups::agreement::fingerprint;
use crate::values::error::{engine, refuse};
use crate::{Group, Result};
use rma_engine::{Call, Rank};
use std::marker::PhantomData;

/// Fair mutexes that any rank of a group can lock. They are spread over the ranks.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let mut product = GlobalArray::from_elem(&world, 1, 1_i64)?;
/// let mutexes = world.mutexes(1)?;
/// let guard = mutexes.lock(0)?;
/// let old = product.get_element(0)?;
/// product.put_element(0, 2 * old)?;
/// drop(guard);
/// world.sync()?;
/// assert_eq!(product.get_element(0)?, 1 << world.size());
/// # Ok::<(), ga_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Mutexes {
    set: rma_engine::Mutexes,
    group: Group,
    count: usize,
}

/// A held mutex. Dropping it completes this rank's operations, and unlocks. One-sided.
#[derive(Debug)]
#[must_use = "the mutex is unlocked at once if the guard is not kept"]
pub struct MutexGuard<'a> {
    set: &'a rma_engine::Mutexes,
    location: Location,
    /// Keeps the guard on the thread that locked the mutex, because that thread may call MPI.
    thread: PhantomData<*const ()>,
}

/// Where a mutex lives. Mutexes are dealt to the ranks in turn.
#[derive(Clone, Copy, Debug)]
struct Location {
    owner: Rank,
    /// The mutex's number among the owner's mutexes.
    slot: usize,
}

impl Group {
    /// Makes `count` mutexes, numbered from 0. Collective.
    #[track_caller]
    pub fn mutexes(&self, count: usize) -> Result<Mutexes> {
        let _call = Call::enter("mutexes");
        let name = || format!("mutexes({count})");
        self.agree(fingerprint(("mutexes", count)), 0, &name)?;
        let has_extra = self.rank() < count % self.size();
        let own_count = count / self.size() + usize::from(has_extra);
        Ok(Mutexes {
            set: self.engine.mutexes(own_count).map_err(engine)?,
            group: self.clone(),
            count,
        })
    }
}

impl Mutexes {
    fn location(&self, index: usize) -> Result<Location> {
        if index >= self.count {
            refuse!("mutex {index} does not exist: there are {}", self.count);
        }
        let size = self.group.size();
        Ok(Location {
            owner: self.group.world_rank(index % size)?,
            slot: index / size,
        })
    }

    fn guard(&self, location: Location) -> MutexGuard<'_> {
        MutexGuard {
            set: &self.set,
            location,
            thread: PhantomData,
        }
    }

    /// Waits for mutex `index`. One-sided. It is an error if this thread already holds it.
    #[track_caller]
    pub fn lock(&self, index: usize) -> Result<MutexGuard<'_>> {
        let _call = Call::enter("lock");
        let location = self.location(index)?;
        match self.set.lock(location.owner, location.slot) {
            Ok(()) => Ok(self.guard(location)),
            Err(rma_engine::Error::BadMutex { problem, .. }) => refuse!("mutex {index} {problem}"),
            Err(other) => Err(engine(other)),
        }
    }

    /// Locks mutex `index` if it is free. One-sided.
    #[track_caller]
    pub fn try_lock(&self, index: usize) -> Result<Option<MutexGuard<'_>>> {
        let _call = Call::enter("try_lock");
        let location = self.location(index)?;
        let locked = self.set.try_lock(location.owner, location.slot);
        if locked.map_err(engine)? {
            Ok(Some(self.guard(location)))
        } else {
            Ok(None)
        }
    }
}

impl Drop for MutexGuard<'_> {
    fn drop(&mut self) {
        // Unlocking fails only once the runtime has stopped, when no rank is left waiting.
        let _ = self.set.unlock(self.location.owner, self.location.slot);
    }
}
