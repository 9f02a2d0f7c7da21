//! The safe window: its collective calls and its end.

mod backing;
mod create;
mod dynamic;
mod life;
mod memory;
mod view;

pub use dynamic::Region;
pub use memory::Memory;
pub use view::View;

use crate::agree::Step;
use crate::error::{Result, call};
use crate::hints::Info;
use crate::{Element, Hints};
use backing::Storage;
use std::{mem, ops::Deref, slice, thread};

/// Memory of several ranks, the members, that each of them can access without the others' help.
///
/// Making and freeing it are collective. It dereferences to a [`View`], which has the queries.
///
/// # Dropping
///
/// Dropping a window is [`free`](Self::free) without the result, so it is collective, and members
/// drop their windows in the same order. Dropping one during a panic aborts the job, since the other
/// members would wait for ever. One that is forgotten, or outlives MPI, is freed by `MPI_Finalize`.
pub struct Window<T> {
    view: View<T>,
    storage: Storage<T>,
}

impl<T: Element> Window<T> {
    /// Lends this rank's memory as a slice, while no member can access the window. Collective.
    ///
    /// It waits until every member has called it, so every earlier operation is complete, and it
    /// returns once every member's `body` has. A dynamic window's slice is empty.
    pub fn with_local<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        self.view.agree(Step::EnterLocal, Ok(false))?;
        let (base, len) = (self.view.base, self.view.len());
        let result = self.superstep(|_| {
            // SAFETY: every member is in this function, which takes its window exclusively, so
            // nobody has an epoch or a `Memory`. None leaves before the agreement below.
            Ok(body(unsafe {
                slice::from_raw_parts_mut(base.as_ptr(), len)
            }))
        });
        self.view.agree(
            Step::LeaveLocal,
            result.as_ref().map(|_| false).map_err(Clone::clone),
        )?;
        result
    }

    /// Gives MPI new hints, which it may ignore. Collective.
    ///
    /// `no_locks` cannot be taken back. `same_size` and `alloc_shared_noncontig` matter only when a
    /// window is made, and are not passed on.
    pub fn set_hints(&mut self, hints: &Hints) -> Result<()> {
        let no_locks = Ok(hints.no_locks == Some(true));
        self.view.no_locks |= self.view.agree(Step::SetHints, no_locks)?;
        let mut hints = hints.clone();
        (hints.same_size, hints.alloc_shared_noncontig) = (None, None);
        hints.no_locks = self.view.no_locks.then_some(true);
        // SAFETY: the agreement shows that the window is live.
        let set = unsafe {
            Info::from_hints(&hints)
                .and_then(|info| call!(MPI_Win_set_info(self.view.raw.handle, info.0)))
        };
        self.view
            .agree(Step::SetHints, set.map(|()| false))
            .map(drop)
    }

    /// Frees the window and its memory. Collective.
    ///
    /// If it fails, as when another member is in a different collective call, both are leaked.
    pub fn free(self) -> Result<()> {
        self.view.life.free()
    }

    /// Frees the window and returns this rank's memory. Collective: every member calls this one.
    ///
    /// Memory given to [`create`](Self::create) comes back without a copy where MPI used it in place.
    pub fn into_vec(mut self) -> Result<Vec<T>> {
        let in_place = matches!(self.storage, Storage::Vec(_));
        let copy = self.with_local(|mine| if in_place { Vec::new() } else { mine.to_vec() })?;
        self.view.life.free()?;
        match mem::replace(&mut self.storage, Storage::Mpi) {
            Storage::Vec(memory) => Ok(memory),
            _ => Ok(copy),
        }
    }
}

impl<T> Deref for Window<T> {
    type Target = View<T>;
    #[inline]
    fn deref(&self) -> &View<T> {
        &self.view
    }
}

impl<T> Drop for Window<T> {
    fn drop(&mut self) {
        let life = &self.view.life;
        if thread::panicking() && life.check().is_ok() {
            life.abort("a window was dropped during a panic");
        }
        life.free().ok();
        if !life.is_freed() {
            // Peers may still write there.
            mem::forget(mem::replace(&mut self.storage, Storage::Mpi));
            mem::forget(self.view.attached.take());
        }
    }
}

impl<T> std::fmt::Debug for Window<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.view.fmt(formatter)
    }
}
