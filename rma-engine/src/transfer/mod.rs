//! One-sided operations: each is checked whole, and then goes where [`route`] sends it.

mod completion;
mod list;
mod reach;
pub(crate) mod route;
pub(crate) mod shared;
mod staging;

pub use completion::Handle;
pub use list::Segments;
pub use staging::copy_local;
pub(crate) use staging::dense_starts;

use crate::runtime::Core;
use crate::shape::{Patch, Plane};
use crate::{Address, Integer, Rank, Result, Runtime, Scale, Shape};
use reach::Reach;
use route::Path;

/// What a transfer does.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Op {
    /// Copies from the local buffer to global memory.
    Put,
    /// Copies from global memory to the local buffer.
    Get,
    /// Adds a multiple of the local buffer to global memory, atomically for each element.
    Accumulate(Scale),
}

/// An atomic update of one integer, which returns what the integer held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rmw<T> {
    /// Adds, and wraps on overflow.
    FetchAdd(T),
    /// Replaces.
    Swap(T),
}

/// An [`Rmw`] of either width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Update {
    pub swap: bool,
    pub bytes: usize,
    pub operand: i64,
}

impl Runtime {
    /// Moves the bytes of `shape` between `local` and the memory of `target` at `remote`. One-sided.
    ///
    /// Without a handle, it returns once the operation is locally complete. With one, it may return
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
        // SAFETY: the caller's contract.
        unsafe {
            if self.try_transfer(op, local, target, remote, shape) {
                return Ok(());
            }
            let (core, local) = (&*self.core, local as usize);
            match core.observer {
                None => core.transfer_shape(op, local, target, remote, shape, handle),
                Some(_) => core.observed_transfer(op, local, target, remote, shape, handle),
            }
        }
    }

    /// The quick part of [`transfer`](Self::transfer), for front ends that keep the rest out of line.
    /// One-sided.
    ///
    /// It completes the transfer and returns true if that is a simple matter of shared memory.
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
        let (core, local) = (&*self.core, local as usize);
        let patch = Patch::of(match *shape.levels {
            _ if shape.row == 0 || core.observer.is_some() => return false,
            [] => Plane::one_row(shape.row),
            [level] if level.count != 0 => Plane::new(shape.row, level),
            _ => return false,
        });
        if let Ok(reach) = Reach::of(op, local, remote, &patch)
            && !reach.touching
            && let Some(seat) = core.shared_seat(target, reach.start, reach.len, op.is_atomic())
        {
            // SAFETY: the remote side has been checked, and the caller answers for the rest.
            unsafe { core.host.apply(op, seat, local, remote, &patch) };
            core.nudge();
            return true;
        }
        false
    }

    /// Fails as a transfer of `bytes` bytes at `remote` on `target` would, and moves nothing. Local.
    ///
    /// # Safety
    ///
    /// An allocation that holds the address is not freed meanwhile.
    pub unsafe fn check(&self, target: Rank, remote: Address, bytes: usize) -> Result<()> {
        self.core.route(target, remote, bytes, false).map(drop)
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
        // SAFETY: the caller's contract.
        let old = unsafe {
            match self.core.observer {
                None => self.core.update(update, target, remote),
                Some(_) => self.core.observed_update(update, target, remote),
            }
        };
        old.map(T::truncate)
    }
}

impl Core {
    /// # Safety
    /// As for `Runtime::read_modify_write`.
    #[inline(always)]
    pub(crate) unsafe fn update(
        &self,
        update: Update,
        target: Rank,
        remote: Address,
    ) -> Result<i64> {
        match self.route(target, remote, update.bytes, true)? {
            // SAFETY: `route` checked the bytes, and the caller answers for references.
            Path::Shared { seat } => unsafe {
                self.nudge();
                Ok(self.host.update(seat, remote, update))
            },
            Path::Network(spot) => self.update_by_network(update, spot, remote),
        }
    }

    /// # Safety
    /// As for `Runtime::transfer`.
    #[inline(never)]
    pub(crate) unsafe fn transfer_shape(
        &self,
        op: Op,
        local: usize,
        target: Rank,
        remote: Address,
        shape: Shape,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let mut levels = Default::default();
        let Some(patch) = &Patch::simplify(shape, &mut levels)? else {
            return self.host.check_rank(target);
        };
        // SAFETY: `check_patch` checks the remote side, and the caller answers for the rest.
        unsafe {
            match self.check_patch(op, local, target, remote, patch)? {
                (path, true) => self.transfer_touching(op, local, path, remote, patch, handle),
                (Path::Network(spot), _) => {
                    self.patch_by_network(op, local, spot, remote, patch, handle)
                }
                (Path::Shared { seat }, _) => {
                    self.host.apply(op, seat, local, remote, patch);
                    self.nudge();
                    Ok(())
                }
            }
        }
    }

    /// The path to a patch, and whether its local side may lie among its remote bytes.
    #[inline]
    pub(crate) fn check_patch(
        &self,
        op: Op,
        local: usize,
        target: Rank,
        remote: Address,
        patch: &Patch,
    ) -> Result<(Path, bool)> {
        let reach = Reach::of(op, local, remote, patch)?;
        let path = self.route(target, reach.start, reach.len, op.is_atomic())?;
        Ok((path, reach.touching))
    }
}
