//! Waiting for operations. Those through shared memory are complete when they return.

#![forbid(unsafe_code)]

use crate::runtime::Core;
use crate::{Error, Rank, Result, Runtime};

/// Names nonblocking operations: any number of them, to any targets.
///
/// It owns nothing, so there is no limit on handles, and one may be copied, abandoned, or waited for
/// again. Any bits are a valid handle. The default names no operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub(crate) u64);

impl Runtime {
    /// Waits until the handle's operations are locally complete. Local.
    #[inline]
    pub fn wait(&self, handle: Handle) -> Result<()> {
        match self.core.observer {
            None => self.core.wait_if_networked(handle),
            Some(_) => self.core.observed_wait(handle),
        }
    }

    /// Whether the handle's operations are locally complete. Drives them on if not. Local.
    #[inline]
    pub fn test(&self, handle: Handle) -> Result<bool> {
        if let Some(checker) = self.core.checker() {
            return checker.test(&self.core, handle);
        }
        self.core.nudge();
        self.core
            .if_networked(handle != Handle::default(), true, |core| core.test(handle))
    }

    /// Completes all of this rank's operations on `target`, here and there. One-sided.
    #[inline]
    pub fn fence(&self, target: Rank) -> Result<()> {
        self.core.host.check_rank(target)?;
        self.core.complete(Some(target))
    }

    /// Completes all of this rank's operations, here and at their targets. One-sided.
    #[inline]
    pub fn fence_all(&self) -> Result<()> {
        self.core.complete(None)
    }
}

impl Core {
    #[inline(always)]
    fn complete(&self, target: Option<Rank>) -> Result<()> {
        match self.observer {
            None => self.fence_if_networked(target),
            Some(_) => self.observed_fence(target),
        }
    }

    #[inline(always)]
    pub(crate) fn fence_if_networked(&self, target: Option<Rank>) -> Result<()> {
        let by_mpi = self.host.plan.is_some_and(|plan| {
            plan.route == crate::Route::Rma || target.is_none_or(|rank| !self.host.is_near(rank))
        });
        self.if_networked(by_mpi, (), |core| {
            core.nudge();
            core.fence(target);
        })
    }

    #[inline(always)]
    pub(crate) fn wait_if_networked(&self, handle: Handle) -> Result<()> {
        self.if_networked(handle != Handle::default(), (), |core| {
            core.wait_for(handle)
        })
    }

    /// Runs `work` if MPI may be carrying the operations in question. A shutdown completed them all.
    #[inline(always)]
    fn if_networked<T>(
        &self,
        concerned: bool,
        otherwise: T,
        work: impl FnOnce(&Core) -> T,
    ) -> Result<T> {
        if self.host.plan.is_none() || !concerned {
            return Ok(otherwise);
        }
        match self.check_mpi() {
            Ok(()) => Ok(work(self)),
            Err(Error::Stopped) => Ok(otherwise),
            Err(error) => Err(error),
        }
    }

    /// Runs `issue` on the caller's handle, or on one that it then waits for.
    #[inline]
    pub(crate) fn with_handle(
        &self,
        handle: Option<&mut Handle>,
        issue: impl FnOnce(&mut Handle) -> Result<()>,
    ) -> Result<()> {
        let mut own = Handle::default();
        let outcome = issue(handle.unwrap_or(&mut own));
        if own != Handle::default() {
            self.wait_for(own);
        }
        outcome
    }
}
