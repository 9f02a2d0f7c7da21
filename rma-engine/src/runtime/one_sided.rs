//! The one-sided calls, and waiting for them.

use super::parts::Runtime;
use crate::operations::Transfer;
use crate::types::Update;
use crate::{Address, Handle, Integer, IoVector, Op, Rank, Result, Rmw, Shape};

impl Runtime {
    /// Moves the bytes of `shape` between `local` and the memory of `target` at `remote`. One-sided.
    ///
    /// Without a handle, this returns once the operation is locally complete. With a handle, it may return
    /// earlier, and [`wait`](Self::wait) completes it. All remote bytes lie in one allocation. Where
    /// the two sides overlap, the source is read first. A cell that one put names twice gets either value.
    ///
    /// # Safety
    ///
    /// Until the operation is locally complete, the local bytes stay allocated, nothing else writes
    /// them, and for a get nothing reads them. Until it has landed, the allocation is not freed, and
    /// no rank holds a reference to the remote bytes (for a get, no `&mut`).
    #[inline(always)]
    pub unsafe fn transfer(
        &self,
        op: Op,
        local: *mut u8,
        target: Rank,
        remote: Address,
        shape: Shape,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        // SAFETY: every function that may get the transfer has this function's contract.
        unsafe {
            if self.try_transfer(op, local, target, remote, shape) {
                return Ok(());
            }
            let transfer = Transfer {
                op,
                local: local as usize,
                target,
                remote,
                shape,
            };
            match &self.parts.observer {
                None => self.parts.operations.transfer(transfer, handle),
                Some(observer) => observer.transfer(transfer, handle),
            }
        }
    }

    /// The quick part of [`transfer`](Self::transfer), for front ends that keep the rest out of line.
    /// One-sided.
    ///
    /// It completes the transfer and returns true if the target shares memory with this rank, the shape
    /// has at most one level, the sides cannot overlap, and neither the profile nor check mode is on.
    /// Otherwise, and for a transfer that would be refused, it does nothing and returns false.
    ///
    /// # Safety
    ///
    /// As for [`transfer`](Self::transfer).
    #[inline(always)]
    #[must_use]
    pub unsafe fn try_transfer(
        &self,
        op: Op,
        local: *mut u8,
        target: Rank,
        remote: Address,
        shape: Shape,
    ) -> bool {
        let transfer = Transfer {
            op,
            local: local as usize,
            target,
            remote,
            shape,
        };
        // SAFETY: the transfer is passed on under the same contract.
        self.parts.observer.is_none() && unsafe { self.parts.operations.try_transfer(transfer) }
    }

    /// Like [`transfer`](Self::transfer), for I/O vectors. All pieces are checked before any moves,
    /// and where the two sides overlap, all sources are read first.
    ///
    /// # Safety
    ///
    /// As for [`transfer`](Self::transfer), for each piece. The vectors are not kept.
    pub unsafe fn transfer_vectors(
        &self,
        op: Op,
        target: Rank,
        vectors: &[IoVector],
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        // SAFETY: every function that may get the transfer has this function's contract.
        unsafe {
            match &self.parts.observer {
                None => self
                    .parts
                    .operations
                    .transfer_vectors(op, target, vectors, handle),
                Some(observer) => observer.transfer_vectors(op, target, vectors, handle),
            }
        }
    }

    /// Fails as a transfer of `bytes` bytes at `remote` on `target` would, and moves nothing. Local.
    ///
    /// # Safety
    ///
    /// An allocation that holds the address is not freed meanwhile.
    pub unsafe fn check(&self, target: Rank, remote: Address, bytes: usize) -> Result<()> {
        self.parts
            .operations
            .route(target, remote, bytes, false)
            .map(drop)
    }

    /// Updates the integer at `remote` on `target`, and returns what it held. One-sided, blocking.
    ///
    /// # Safety
    ///
    /// The allocation is not freed meanwhile, and no rank holds a reference to the integer.
    #[inline]
    pub unsafe fn read_modify_write<T: Integer>(
        &self,
        update: Rmw<T>,
        target: Rank,
        remote: Address,
    ) -> Result<T> {
        let (Rmw::FetchAdd(operand) | Rmw::Swap(operand)) = update;
        let update = Update {
            swap: matches!(update, Rmw::Swap(_)),
            bytes: size_of::<T>(),
            operand: operand.into(),
        };
        // SAFETY: every function that may get the update has this function's contract.
        let old = unsafe {
            match &self.parts.observer {
                None => self.parts.operations.update(update, target, remote),
                Some(observer) => observer.update(update, target, remote),
            }
        };
        old.map(T::truncate)
    }

    /// Waits until the handle's operations are locally complete. Local.
    #[inline]
    pub fn wait(&self, handle: Handle) -> Result<()> {
        match &self.parts.observer {
            None => self.parts.operations.wait(handle),
            Some(observer) => observer.wait(handle),
        }
    }

    /// Whether the handle's operations are locally complete. If not, lets them advance. Local.
    #[inline]
    pub fn test(&self, handle: Handle) -> Result<bool> {
        match self.checker() {
            None => self.parts.operations.test(handle),
            Some(checker) => checker.test(handle),
        }
    }

    /// Completes all of this rank's operations on `target`, here and there. One-sided.
    #[inline]
    pub fn fence(&self, target: Rank) -> Result<()> {
        self.node().check_rank(target)?;
        self.fence_one_or_all(Some(target))
    }

    /// Completes all of this rank's operations, here and at their targets. One-sided.
    #[inline]
    pub fn fence_all(&self) -> Result<()> {
        self.fence_one_or_all(None)
    }

    #[inline(always)]
    fn fence_one_or_all(&self, target: Option<Rank>) -> Result<()> {
        match &self.parts.observer {
            None => self.parts.operations.fence(target),
            Some(observer) => observer.fence(target),
        }
    }
}
