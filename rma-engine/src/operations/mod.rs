//! One-sided operations. Each is checked whole, and then goes where `route.rs` sends it.

mod staging;
mod vector;

mod route;

mod bounds;

pub(crate) use route::{Path, Run};
pub use staging::copy_local;

use crate::allocation::RemoteTable;
use crate::heap::NodeMemory;
use crate::shape::{Plane, Strided};
use crate::transport::{Network, WindowUse};
use crate::types::Update;
use crate::{Address, Handle, Op, Rank, Result, Route, Shape};
use bounds::Bounds;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Operations {
    pub memory: Arc<NodeMemory>,
    pub network: Arc<Network>,
    pub table: Arc<RemoteTable>,
}

/// A strided transfer as the program gave it.
#[derive(Clone, Copy)]
pub(crate) struct Transfer<'a> {
    pub op: Op,
    pub local: usize,
    pub target: Rank,
    pub remote: Address,
    pub shape: Shape<'a>,
}

/// What the checks of a strided transfer have found.
pub(crate) struct Checked {
    path: Path,
    /// Whether the local side may lie among the remote bytes.
    may_overlap: bool,
}

impl Operations {
    /// The fast path. Carries out a valid transfer through shared memory, if its shape has at most one
    /// level and its sides cannot overlap. Returns false, having done nothing, for any other transfer.
    ///
    /// # Safety
    /// As for `Runtime::transfer`.
    #[inline(always)]
    pub unsafe fn try_transfer(&self, transfer: Transfer) -> bool {
        let Transfer {
            op,
            local,
            target,
            remote,
            shape,
        } = transfer;
        let strided = Strided::of(match *shape.levels {
            _ if shape.row == 0 => return false,
            [] => Plane::one_row(shape.row),
            [level] if level.count != 0 => Plane::new(shape.row, level),
            _ => return false,
        });
        if let Ok(bounds) = Bounds::of(op, local, remote, &strided)
            && !bounds.may_overlap
            && let Some(owner) = self.shared_owner(target, bounds.start, bounds.len, op.is_atomic())
        {
            // SAFETY: the remote side has been checked, and the caller answers for the local one.
            unsafe { self.apply(op, owner, local, remote, &strided) };
            return true;
        }
        false
    }

    /// # Safety
    /// Both sides are valid, and the remote one belongs to the local rank `owner`.
    #[inline(always)]
    unsafe fn apply(&self, op: Op, owner: usize, local: usize, remote: Address, strided: &Strided) {
        let memory = &*self.memory;
        // SAFETY: callers have also ruled out an overlap that the kernels cannot handle.
        unsafe {
            memory
                .kernels
                .apply(op, || memory.locks(owner), local, remote, strided)
        };
        self.network.progress_now_and_then();
    }

    /// # Safety
    /// As for `Runtime::transfer`.
    #[inline(never)]
    pub unsafe fn transfer(&self, transfer: Transfer, handle: Option<&mut Handle>) -> Result<()> {
        let Transfer {
            op, local, remote, ..
        } = transfer;
        let mut levels = Default::default();
        let Some(strided) = &Strided::simplify(transfer.shape, &mut levels)? else {
            return self.memory.node.check_rank(transfer.target);
        };
        let Checked { path, may_overlap } = self.check(transfer, strided)?;
        // SAFETY: `check` checked the remote side, and `local` is the caller's or a staging buffer.
        let send = |local, strided: &Strided, handle: Option<&mut Handle>| unsafe {
            match path {
                Path::Shared { owner } => self.apply(op, owner, local, remote, strided),
                Path::Network(to) => {
                    self.network
                        .transfer(op, local, (to, remote), strided, handle)?
                }
            }
            Ok(())
        };
        if may_overlap && staging::is_needed(op, local, remote, strided) {
            let send_and_wait = |local, strided: &Strided| send(local, strided, None);
            // SAFETY: the caller answers for the local side.
            unsafe { staging::strided(&self.memory, op, local, strided, send_and_wait) }
        } else {
            send(local, strided, handle)
        }
    }

    /// Checks both sides of a transfer, and finds its path.
    #[inline]
    pub fn check(&self, transfer: Transfer, strided: &Strided) -> Result<Checked> {
        let Transfer {
            op,
            local,
            target,
            remote,
            ..
        } = transfer;
        let bounds = Bounds::of(op, local, remote, strided)?;
        Ok(Checked {
            path: self.route(target, bounds.start, bounds.len, op.is_atomic())?,
            may_overlap: bounds.may_overlap,
        })
    }

    /// # Safety
    /// As for `Runtime::read_modify_write`.
    #[inline(always)]
    pub unsafe fn update(&self, update: Update, target: Rank, remote: Address) -> Result<i64> {
        match self.route(target, remote, update.bytes, true)? {
            // SAFETY: `route` checked the bytes, and the caller answers for references.
            Path::Shared { owner } => unsafe {
                self.network.progress_now_and_then();
                Ok(self
                    .memory
                    .kernels
                    .update(self.memory.locks(owner), remote, update))
            },
            Path::Network(to) => self.network.update(update, to, remote),
        }
    }

    /// Operations through shared memory are complete when they return, and leave their handle unset.
    #[inline(always)]
    fn is_networked(&self, handle: Handle) -> bool {
        handle != Handle::default() && self.network.route() != Route::Shared
    }

    #[inline(always)]
    pub fn wait(&self, handle: Handle) -> Result<()> {
        if self.is_networked(handle) {
            self.network.wait(handle)
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    pub fn test(&self, handle: Handle) -> Result<bool> {
        self.network.progress_now_and_then();
        if self.is_networked(handle) {
            self.network.test(handle)
        } else {
            Ok(true)
        }
    }

    #[inline(always)]
    pub fn fence(&self, target: Option<Rank>) -> Result<()> {
        // Where windows are required, atomic operations use the network even within a node.
        let uses_network =
            |rank| self.network.windows() == WindowUse::Required || !self.memory.node.holds(rank);
        if self.network.route() == Route::Shared || !target.is_none_or(uses_network) {
            return Ok(());
        }
        self.network.progress_now_and_then();
        self.network.fence(target)
    }
}
