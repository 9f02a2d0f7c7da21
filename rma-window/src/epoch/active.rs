//! Active-target epochs: fence, and post/start/complete/wait.

use super::access::{Access, Targets};
use crate::raw::ranks_in;
use crate::{Assert, Result, View, Window, call};
use mpi::ffi::{MPI_MODE_NOPRECEDE, MPI_MODE_NOSUCCEED};
use mpi::traits::Group;
use std::cell::Cell;

/// A run of fences, with operations in the [steps](Self::step) between them. Each is collective.
pub struct FenceEpoch<'w, T> {
    pub(super) view: &'w View<T>,
    /// The modes of the latest fence.
    latest_modes: &'w Cell<u32>,
}

/// An open exposure epoch, in which a group of origins may access this rank. Nothing on it is
/// collective.
pub struct Exposure<'w, T> {
    pub(super) view: &'w View<T>,
    /// Whether a test has found every origin complete, which closes the epoch.
    ended: &'w Cell<bool>,
}

impl<T> Window<T> {
    /// Fences, and runs `body`, whose steps each end in one more fence. Collective.
    ///
    /// Every member takes the same number of steps. If the last fence does not assert
    /// [`no_succeed`](Assert::no_succeed), one more fence follows, which closes the epoch.
    pub fn fence<R>(
        &mut self,
        assert: Assert<call::Fence>,
        body: impl FnOnce(&mut FenceEpoch<'_, T>) -> Result<R>,
    ) -> Result<R> {
        let view: &View<T> = self;
        let _hold = view.handles.hold()?;
        let latest_modes = &Cell::new(assert.modes(view.direct_access));
        // SAFETY: the window is held and has no epoch. Every step has completed its operations.
        unsafe {
            view.announced_fence(latest_modes.get())?;
            let close = || {
                let is_closed = latest_modes.get() & MPI_MODE_NOSUCCEED != 0;
                if is_closed {
                    Ok(())
                } else {
                    view.announced_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED)
                }
            };
            view.handles
                .scope(|| body(&mut FenceEpoch { view, latest_modes }), close)
        }
    }

    /// One bulk-synchronous step: a fence, `body`, and a fence. Collective.
    ///
    /// The operations see all that members did before the call. On return they are complete here,
    /// and so are the other members' operations on this rank.
    pub fn superstep<'env, R>(
        &'env mut self,
        body: impl FnOnce(&Access<'env, T>) -> Result<R>,
    ) -> Result<R> {
        let view: &View<T> = self;
        // SAFETY: `&mut self` rules out an epoch. The first fence opens one on every member, and the
        // second completes its operations before `'env` ends.
        unsafe { view.between_fences(|| body(&Access::new(view, Targets::All))) }
    }

    /// Exposes this rank to `origins`, runs `body`, and waits until each has completed its matching
    /// [`start`](Self::start). Not collective, but those members take part.
    pub fn post<R>(
        &mut self,
        origins: &impl Group,
        assert: Assert<call::Post>,
        body: impl FnOnce(&mut Exposure<'_, T>) -> Result<R>,
    ) -> Result<R> {
        let view: &View<T> = self;
        let _hold = view.handles.hold()?;
        let origins = origins.as_raw();
        let ended = &Cell::new(false);
        // SAFETY: the window is held and has no epoch, and the origins are members.
        unsafe {
            // This only checks that every origin is a member.
            ranks_in(view.handles.comm, origins)?;
            view.raw.post(origins, assert.modes(view.direct_access))?;
            let wait = || if ended.get() { Ok(()) } else { view.raw.wait() };
            view.handles
                .scope(|| body(&mut Exposure { view, ended }), wait)
        }
    }

    /// Opens an access epoch on `targets`, runs `body`, and completes its operations at the origin.
    /// Not collective, but each target makes a matching [`post`](Self::post).
    pub fn start<'env, R>(
        &'env mut self,
        targets: &impl Group,
        assert: Assert<call::Start>,
        body: impl FnOnce(&Access<'env, T>) -> Result<R>,
    ) -> Result<R> {
        let view: &View<T> = self;
        view.run_started(targets, assert, body)
    }
}

impl<T> FenceEpoch<'_, T> {
    /// Runs `body`, and then a fence with `assert`, which completes the operations. Collective.
    ///
    /// A step begins at the fence before it. So direct accesses between two steps belong to the
    /// second, and race with the other members' operations in it.
    pub fn step<'env, R>(
        &'env mut self,
        assert: Assert<call::Fence>,
        body: impl FnOnce(&Access<'env, T>) -> Result<R>,
    ) -> Result<R> {
        let view = self.view;
        let modes = assert.modes(self.direct_access);
        self.latest_modes.set(modes);
        // SAFETY: `Window::fence` holds the window and has opened the epoch, and `scope` fences
        // before `'env` ends.
        unsafe {
            let access = Access::new(view, Targets::All);
            let fence = || view.announced_fence(modes);
            view.handles.scope(|| body(&access), fence)
        }
    }
}

impl<T> Exposure<'_, T> {
    /// Whether every origin has completed, which ends the exposure. Does not block. Not collective.
    pub fn test(&mut self) -> Result<bool> {
        if !self.ended.get() {
            // SAFETY: the exposure epoch is open until a test succeeds.
            let ended = unsafe { self.raw.test()? };
            self.ended.set(ended);
        }
        Ok(self.ended.get())
    }

    /// [`Window::start`] while this rank is exposed. Not collective, but the targets take part.
    pub fn start<'env, R>(
        &'env mut self,
        targets: &impl Group,
        assert: Assert<call::Start>,
        body: impl FnOnce(&Access<'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.view.run_started(targets, assert, body)
    }
}

impl<T> View<T> {
    /// Runs `body` between `MPI_Win_start` and `MPI_Win_complete`. The caller has the window
    /// exclusively, with no access epoch.
    fn run_started<'env, R>(
        &'env self,
        targets: &impl Group,
        assert: Assert<call::Start>,
        body: impl FnOnce(&Access<'env, T>) -> Result<R>,
    ) -> Result<R> {
        let _hold = self.handles.hold()?;
        let targets = targets.as_raw();
        // SAFETY: the window is held, the targets are members, and `scope` completes the operations
        // before `'env` ends.
        unsafe {
            let mut ranks = ranks_in(self.handles.comm, targets)?;
            ranks.sort_unstable();
            self.raw.start(targets, assert.modes(self.direct_access))?;
            *self.epoch_state.started.borrow_mut() = ranks;
            self.handles.scope(
                || body(&Access::new(self, Targets::Started)),
                || self.raw.complete(),
            )
        }
    }
}
