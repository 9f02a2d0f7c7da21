//! The one-sided calls while anything observes them. They are kept off the usual path.

use super::Operation;
use crate::runtime::Core;
use crate::transfer::Update;
use crate::{Address, Handle, Op, Rank, Result, Segments, Shape};

fn operation(op: Op) -> Operation {
    match op {
        Op::Put => Operation::Put,
        Op::Get => Operation::Get,
        Op::Accumulate(_) => Operation::Accumulate,
    }
}

impl Core {
    /// # Safety
    /// As for `Runtime::transfer`.
    #[cold]
    #[inline(never)]
    pub unsafe fn observed_transfer(
        &self,
        op: Op,
        local: usize,
        target: Rank,
        remote: Address,
        shape: Shape,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let counts = shape.levels.iter().map(|level| level.count);
        let bytes = counts.fold(shape.row, usize::saturating_mul);
        let _span = self.span(operation(op), bytes, Some(target));
        // SAFETY: the caller's contract.
        unsafe {
            match self.checker() {
                Some(checker) => checker.transfer(self, op, local, target, remote, shape, handle),
                None => self.transfer_shape(op, local, target, remote, shape, handle),
            }
        }
    }

    /// # Safety
    /// As for `Runtime::transfer_segments`.
    #[cold]
    #[inline(never)]
    pub unsafe fn observed_segments(
        &self,
        op: Op,
        target: Rank,
        lists: &[Segments],
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let sizes = lists
            .iter()
            .map(|list| list.bytes.saturating_mul(list.local.len()));
        let bytes = sizes.fold(0, usize::saturating_add);
        let _span = self.span(operation(op), bytes, Some(target));
        // SAFETY: the caller's contract.
        unsafe {
            match self.checker() {
                Some(checker) => checker.segments(self, op, target, lists, handle),
                None => self.transfer_lists(op, target, lists, handle),
            }
        }
    }

    /// # Safety
    /// As for `Runtime::read_modify_write`.
    #[cold]
    #[inline(never)]
    pub unsafe fn observed_update(
        &self,
        update: Update,
        target: Rank,
        remote: Address,
    ) -> Result<i64> {
        let _span = self.span(Operation::Rmw, update.bytes, Some(target));
        if let Some(checker) = self.checker() {
            checker.land(self, target);
        }
        // SAFETY: the caller's contract.
        unsafe { self.update(update, target, remote) }
    }

    #[cold]
    #[inline(never)]
    pub fn observed_wait(&self, handle: Handle) -> Result<()> {
        let _span = self.span(Operation::Wait, 0, None);
        match self.checker() {
            Some(checker) => checker.wait(self, handle),
            None => self.wait_if_networked(handle),
        }
    }

    #[cold]
    #[inline(never)]
    pub fn observed_fence(&self, target: Option<Rank>) -> Result<()> {
        let _span = self.span(Operation::Fence, 0, target);
        if let Some(checker) = self.checker() {
            checker.complete(self, target)?;
        }
        self.fence_if_networked(target)
    }
}
