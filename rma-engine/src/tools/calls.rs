//! The one-sided calls while the profile or check mode is on. They are kept off the usual path.

use super::Observer;
use super::event::Operation;
use crate::operations::Transfer;
use crate::types::Update;
use crate::{Address, Handle, IoVector, Op, Rank, Result};

impl Observer {
    /// # Safety
    /// As for `Runtime::transfer`.
    #[cold]
    pub unsafe fn transfer(&self, transfer: Transfer, handle: Option<&mut Handle>) -> Result<()> {
        let counts = transfer.shape.levels.iter().map(|level| level.count);
        let bytes = counts.fold(transfer.shape.row, usize::saturating_mul);
        let _span = self.span(Operation::of(transfer.op), bytes, Some(transfer.target));
        // SAFETY: the transfer is passed on under the same contract.
        unsafe {
            match &self.checker {
                Some(checker) => checker.transfer(transfer, handle),
                None => self.operations.transfer(transfer, handle),
            }
        }
    }

    /// # Safety
    /// As for `Runtime::transfer_vectors`.
    #[cold]
    pub unsafe fn transfer_vectors(
        &self,
        op: Op,
        target: Rank,
        vectors: &[IoVector],
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let sizes = vectors
            .iter()
            .map(|vector| vector.bytes.saturating_mul(vector.local.len()));
        let _span = self.span(
            Operation::of(op),
            sizes.fold(0, usize::saturating_add),
            Some(target),
        );
        // SAFETY: the transfer is passed on under the same contract.
        unsafe {
            match &self.checker {
                Some(checker) => checker.transfer_vectors(op, target, vectors, handle),
                None => self
                    .operations
                    .transfer_vectors(op, target, vectors, handle),
            }
        }
    }

    /// # Safety
    /// As for `Runtime::read_modify_write`.
    #[cold]
    pub unsafe fn update(&self, update: Update, target: Rank, remote: Address) -> Result<i64> {
        let _span = self.span(Operation::Rmw, update.bytes, Some(target));
        if let Some(checker) = &self.checker {
            checker.land(target);
        }
        // SAFETY: the update is passed on under the same contract.
        unsafe { self.operations.update(update, target, remote) }
    }

    #[cold]
    pub fn wait(&self, handle: Handle) -> Result<()> {
        let _span = self.span(Operation::Wait, 0, None);
        match &self.checker {
            Some(checker) => checker.wait(handle),
            None => self.operations.wait(handle),
        }
    }

    #[cold]
    pub fn fence(&self, target: Option<Rank>) -> Result<()> {
        let _span = self.span(Operation::Fence, 0, target);
        if let Some(checker) = &self.checker {
            checker.complete(target)?;
        }
        self.operations.fence(target)
    }
}
