//! One-sided operations: each is checked whole, and then goes where [`route`] sends it.

mod completion;
mod list;
pub(crate) mod route;
pub(crate) mod shared;
mod staging;

pub use completion::Handle;
pub use list::Segments;
pub use staging::copy_local;
pub(crate) use staging::dense_starts;

use crate::runtime::Core;
use crate::shape::{Patch, Plane};
use crate::{Address, Error, Integer, Rank, Result, Runtime, Scale, Shape};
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

impl Op {
    #[inline(always)]
    fn check_row(&self, row: usize) -> Result<()> {
        match self {
            Op::Accumulate(scale) if row & (scale.element_bytes() - 1) != 0 => {
                Err(ragged(row, scale))
            }
            _ => Ok(()),
        }
    }
}

#[cold]
fn ragged(row: usize, scale: &Scale) -> Error {
    let element = scale.element_bytes();
    Error::BadShape(format!(
        "a row of {row} bytes is not a whole number of {element}-byte elements"
    ))
}

#[cold]
fn bad_shape(cause: &str) -> Error {
    Error::BadShape(cause.into())
}

const NULL_BUFFER: &str = "the local buffer is NULL";
const TOO_LARGE: &str = "the counts and strides overflow 63 bits";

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
        let (core, local) = (&*self.core, local as usize);
        // SAFETY: the caller's contract.
        unsafe {
            match core.observer {
                None => core.transfer_shape(op, local, target, remote, shape, handle),
                Some(_) => core.observed_transfer(op, local, target, remote, shape, handle),
            }
        }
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
    #[inline(always)]
    pub(crate) unsafe fn transfer_shape(
        &self,
        op: Op,
        local: usize,
        target: Rank,
        remote: Address,
        shape: Shape,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match *shape.levels {
                [] if shape.row != 0 => self.transfer(
                    op,
                    local,
                    target,
                    remote,
                    Patch::of(Plane::one_row(shape.row)),
                    handle,
                ),
                [level] if shape.row != 0 && level.count != 0 => self.transfer(
                    op,
                    local,
                    target,
                    remote,
                    Patch::of(Plane::new(shape.row, level)),
                    handle,
                ),
                _ => self.transfer_nested(op, local, target, remote, shape, handle),
            }
        }
    }

    #[inline(never)]
    unsafe fn transfer_nested(
        &self,
        op: Op,
        local: usize,
        target: Rank,
        remote: Address,
        shape: Shape,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        match Patch::simplify(shape, &mut Default::default())? {
            // SAFETY: the contract of `Runtime::transfer`.
            Some(patch) => unsafe { self.transfer(op, local, target, remote, patch, handle) },
            None => self.host.check_rank(target),
        }
    }

    /// The path to a patch, and whether its local side may lie among its remote bytes.
    #[inline(always)]
    pub(crate) fn check_patch(
        &self,
        op: Op,
        local: usize,
        target: Rank,
        remote: Address,
        patch: &Patch,
    ) -> Result<(Path, bool)> {
        op.check_row(patch.plane.row)?;
        let (Some(here), Some(there)) = (
            patch.extent(|level| level.local),
            patch.extent(|level| level.remote),
        ) else {
            return Err(bad_shape(TOO_LARGE));
        };
        if local == 0 {
            return Err(bad_shape(NULL_BUFFER));
        }
        let (low_here, low_there) = (
            local.wrapping_add_signed(here.low),
            remote.wrapping_add_signed(there.low),
        );
        let path = self.route(
            target,
            low_there,
            there.len,
            matches!(op, Op::Accumulate(_)),
        )?;
        let touching =
            low_here < low_there + there.len && low_there < low_here.wrapping_add(here.len);
        Ok((path, touching))
    }

    #[inline(always)]
    unsafe fn transfer(
        &self,
        op: Op,
        local: usize,
        target: Rank,
        remote: Address,
        patch: Patch,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let (path, touching) = self.check_patch(op, local, target, remote, &patch)?;
        // SAFETY: `route` checked the remote side, and the caller answers for the rest.
        unsafe {
            match path {
                _ if touching => {
                    return self.transfer_touching(op, local, path, remote, &{ patch }, handle);
                }
                Path::Shared { seat } => self.host.apply(op, seat, local, remote, &patch),
                Path::Network(spot) => {
                    return self.patch_by_network(op, local, spot, remote, &{ patch }, handle);
                }
            }
        }
        self.nudge();
        Ok(())
    }
}
