//! Passive-target epochs: locks and flushes.

use super::access::{Access, Targets};
use super::checks::no_member;
use crate::agree::Collective;
use crate::epoch_state::count_flush;
use crate::{Assert, Error, LockKind, Result, View, Window, call};
use mpi::{Rank, ffi};

/// An open passive-target epoch, in which the targets take no part.
///
/// It dereferences to an [`Access`], and adds flushes and requests. Only
/// [`flush_collective`](Self::flush_collective) is collective.
pub struct Passive<'env, T> {
    pub(super) access: Access<'env, T>,
}

/// The flush that ends a [batch](Passive::batch). A plain value: nothing on it is collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    /// [`Passive::flush`].
    Target(Rank),
    /// [`Passive::flush_all`].
    All,
    /// [`Passive::flush_local`].
    Local(Rank),
    /// [`Passive::flush_local_all`].
    LocalAll,
}

impl<T> Window<T> {
    /// Locks `target`, runs `body`, and unlocks, which completes the operations. Not collective.
    pub fn lock<'env, R>(
        &'env mut self,
        kind: LockKind,
        target: Rank,
        assert: Assert<call::Lock>,
        body: impl FnOnce(&Passive<'env, T>) -> Result<R>,
    ) -> Result<R> {
        let view: &View<T> = self;
        let _hold = view.handles.hold()?;
        let retire = || view.epoch_state.retire_all();
        view.handles
            .scope(|| view.run_locked(kind, target, assert, body), retire)
    }

    /// Takes a shared lock on every member, runs `body`, and unlocks, which completes the
    /// operations. Not collective.
    pub fn lock_all<'env, R>(
        &'env mut self,
        assert: Assert<call::Lock>,
        body: impl FnOnce(&Passive<'env, T>) -> Result<R>,
    ) -> Result<R> {
        let view: &View<T> = self;
        let _hold = view.handles.hold()?;
        view.check_lockable()?;
        // SAFETY: the window is held and has no epoch, and `scope` unlocks before `'env` ends.
        unsafe {
            view.raw
                .lock_all_asserting(assert.modes(view.direct_access))?;
            view.epoch_state.all_locked.set(true);
            let access = Access::new(view, Targets::All);
            let unlock = || {
                view.epoch_state.all_locked.set(false);
                view.raw.unlock_all()?;
                view.epoch_state.retire_all()
            };
            view.handles.scope(|| body(&Passive { access }), unlock)
        }
    }
}

impl<T> View<T> {
    fn check_lockable(&self) -> Result<()> {
        if self.no_locks {
            let text = "the window has the hint no_locks";
            return Err(Error::of_class(ffi::MPI_ERR_RMA_SYNC, text));
        }
        Ok(())
    }

    /// Runs `body` between `MPI_Win_lock` and `MPI_Win_unlock`. The caller holds the window, which has
    /// no epoch or only locks.
    fn run_locked<'env, R>(
        &'env self,
        kind: LockKind,
        target: Rank,
        assert: Assert<call::Lock>,
        body: impl FnOnce(&Passive<'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.check_lockable()?;
        if self.len_of(target).is_none() {
            return Err(no_member(target, self.members()));
        }
        let locked = &self.epoch_state.locked;
        if self.epoch_state.all_locked.get() || locked.borrow().contains(&target) {
            let text = format!("this rank has already locked rank {target}");
            return Err(Error::of_class(ffi::MPI_ERR_RMA_SYNC, text));
        }
        // SAFETY: the target is a member and not locked, and `scope` unlocks before `'env` ends.
        unsafe {
            self.raw
                .lock(kind, target, assert.modes(self.direct_access))?;
            locked.borrow_mut().push(target);
            let access = Access::new(self, Targets::One(target));
            let unlock = || {
                locked.borrow_mut().pop();
                self.raw.unlock(target)
            };
            self.handles.scope(|| body(&Passive { access }), unlock)
        }
    }
}

impl<T> Passive<'_, T> {
    /// Locks a further target while `body` runs, as [`Window::lock`] does. Not collective.
    pub fn lock<'env, R>(
        &'env self,
        kind: LockKind,
        target: Rank,
        assert: Assert<call::Lock>,
        body: impl FnOnce(&Passive<'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.access.view.run_locked(kind, target, assert, body)
    }

    /// Runs `body` and then `flush`, and so borrows buffers only until it returns. Not collective.
    ///
    /// This is how to read a result, or reuse a buffer, while the epoch stays open. If the flush
    /// names a target, the batch covers only that target.
    #[inline(always)]
    pub fn batch<'env, R>(
        &'env self,
        flush: Flush,
        body: impl FnOnce(&Passive<'env, T>) -> Result<R>,
    ) -> Result<R> {
        let targets = match flush {
            Flush::All | Flush::LocalAll => self.targets,
            Flush::Target(rank) | Flush::Local(rank) => {
                self.check_covered(rank)?;
                Targets::One(rank)
            }
        };
        // SAFETY: the epoch covers `targets`, and `scope` flushes them before `'env` ends.
        let access = unsafe { Access::new(self.access.view, targets) };
        self.handles.scope(
            || body(&Passive { access }),
            || self.view.flush_covered(flush),
        )
    }

    /// Completes this rank's operations on `target`, there and here. Not collective.
    #[inline]
    pub fn flush(&self, target: Rank) -> Result<()> {
        self.check_covered(target)?;
        self.view.flush_covered(Flush::Target(target))
    }

    /// Completes all of this rank's operations, at their targets and here. Not collective.
    #[inline]
    pub fn flush_all(&self) -> Result<()> {
        self.view.flush_covered(Flush::All)
    }

    /// Completes this rank's operations on `target`, here only. Not collective.
    #[inline]
    pub fn flush_local(&self, target: Rank) -> Result<()> {
        self.check_covered(target)?;
        self.view.flush_covered(Flush::Local(target))
    }

    /// Completes all of this rank's operations, here only. Not collective.
    #[inline]
    pub fn flush_local_all(&self) -> Result<()> {
        self.view.flush_covered(Flush::LocalAll)
    }

    /// Orders direct loads and stores against transfers and peers' accesses. Not collective.
    #[inline]
    pub fn sync(&self) -> Result<()> {
        // SAFETY: a passive epoch is open.
        unsafe { self.raw.sync() }
    }

    /// Completes every member's operations everywhere, and publishes their direct stores.
    /// Collective: every member calls it, each in a passive epoch.
    pub fn flush_collective(&self) -> Result<()> {
        let flushed = self.flush_all().and_then(|()| self.sync());
        self.agree(Collective::Flush, flushed.map(|()| false))?;
        self.sync()
    }
}

impl<T> View<T> {
    /// Flushes, and counts the flush so that requests can see it. The caller has a passive epoch that
    /// covers the flush's target.
    #[inline(always)]
    pub(super) fn flush_covered(&self, flush: Flush) -> Result<()> {
        // SAFETY: a passive epoch is open, and it covers the target.
        unsafe {
            match flush {
                Flush::Target(rank) => self.raw.flush(rank)?,
                Flush::All => self.raw.flush_all()?,
                Flush::Local(rank) => self.raw.flush_local(rank)?,
                Flush::LocalAll => self.raw.flush_local_all()?,
            }
        }
        count_flush(match flush {
            Flush::Target(rank) | Flush::Local(rank) => &self.peers[rank as usize].flushes,
            Flush::All | Flush::LocalAll => &self.epoch_state.flushes,
        });
        Ok(())
    }
}
