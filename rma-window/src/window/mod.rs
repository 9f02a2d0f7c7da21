//! The safe window: its collective calls and its end.

mod backing;
mod create;
mod dynamic;
mod memory;
mod preflight;
mod view;

pub use dynamic::Region;
pub use memory::Memory;
pub use view::View;

use crate::agree::Collective;
use crate::error::{Error, Result, call};
use crate::handles::Freeing;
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
/// drop their windows in the same order. Dropping a window during a panic aborts the job, since the
/// other members would wait for ever. `MPI_Finalize` frees any window that is forgotten or still exists.
///
/// If one member alone returns an error by `?`, it drops its windows early. If the other members then
/// make a collective call on any of those windows, that call fails or the job ends. But they may wait
/// for this member elsewhere, as in a barrier, and the drop cannot tell that from their being slow.
/// After 10 s the drop prints whom it is waiting for, and goes on waiting. To be sure that the job ends,
/// call rsmpi's `abort` on the error while the windows are still in scope.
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
        self.view.agree(Collective::EnterLocal, Ok(false))?;
        let base = self.view.base;
        let len = self.view.len();
        // SAFETY: every member is in this function, which takes its window exclusively, so nobody
        // has an epoch or a `Memory`. None leaves before the agreement below.
        let result = unsafe {
            self.between_fences(|| Ok(body(slice::from_raw_parts_mut(base.as_ptr(), len))))
        };
        let outcome = result.as_ref().map(|_| false).map_err(Error::clone);
        self.view.agree(Collective::LeaveLocal, outcome)?;
        result
    }

    /// Gives MPI new hints, which it may ignore. Collective.
    ///
    /// `no_locks` cannot be taken back. `same_size` and `alloc_shared_noncontig` matter only when a
    /// window is made, and are not passed on.
    pub fn set_hints(&mut self, hints: &Hints) -> Result<()> {
        // If any member gives `no_locks`, it holds for all of them.
        let no_locks_here = hints.no_locks == Some(true);
        self.view.no_locks |= self.view.agree(Collective::SetHints, Ok(no_locks_here))?;
        let mut hints = hints.clone();
        hints.same_size = None;
        hints.alloc_shared_noncontig = None;
        hints.no_locks = self.view.no_locks.then_some(true);
        let _hold = self.view.handles.hold()?;
        // SAFETY: the window is held.
        let set = unsafe {
            Info::from_hints(&hints)
                .and_then(|info| call!(MPI_Win_set_info(self.view.raw.handle, info.0)))
        };
        self.view.agree(Collective::SetHints, set.map(|()| false))?;
        Ok(())
    }

    /// Frees the window and its memory. Collective.
    ///
    /// If it fails before MPI frees the window, as when another member is in a different collective
    /// call, both are leaked. A member that is in a fence, or waits on another window, ends the job.
    pub fn free(self) -> Result<()> {
        self.view.handles.free(Freeing::Explicit)
    }

    /// Frees the window and returns this rank's memory. Collective: every member calls this one.
    ///
    /// Memory given to [`create`](Self::create) comes back without a copy where MPI used it in place.
    pub fn into_vec(mut self) -> Result<Vec<T>> {
        let in_place = matches!(self.storage, Storage::Vec(_));
        let copy = self.with_local(|mine| if in_place { Vec::new() } else { mine.to_vec() })?;
        self.view.handles.free(Freeing::Explicit)?;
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
        let handles = &self.view.handles;
        if thread::panicking()
            && let Ok(_hold) = handles.hold()
        {
            handles.abort("a window was dropped during a panic");
        }
        handles.free(Freeing::Implicit).ok();
        if !handles.is_freed() {
            // Peers may still write to the memory, so it is leaked.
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
