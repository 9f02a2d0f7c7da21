//! Epochs and flushes. Assertions are bit sets of `mpi::ffi::MPI_MODE_*`.

use super::RawWindow;
use crate::LockKind;
use crate::error::{Result, call};
use mpi::Rank;
use mpi::ffi::{self, MPI_Group};

/// Declares methods that each make one MPI call, with the window as its last argument.
macro_rules! calls {
    ($($(#[$doc:meta])* $visibility:vis fn $name:ident($($parameter:ident: $type:ty),*)
        = $call:ident($($argument:expr),*);)*) => {$(
        $(#[$doc])*
        ///
        /// # Safety
        ///
        /// See [the module](super).
        #[inline]
        $visibility unsafe fn $name(&self, $($parameter: $type),*) -> Result<()> {
            // SAFETY: the window is live, and the caller answers for its epochs allowing this call.
            unsafe { call!($call($($argument,)* self.handle)) }
        }
    )*};
}

impl RawWindow {
    calls! {
        /// Opens a passive epoch on every member, asserting `MPI_MODE_NOCHECK`: no member holds or
        /// will ask for an exclusive lock. Not collective.
        pub fn lock_all() = MPI_Win_lock_all(ffi::MPI_MODE_NOCHECK as _);
        /// Completes every operation and closes the epoch of `lock_all`. Not collective.
        pub fn unlock_all() = MPI_Win_unlock_all();
        /// Completes the operations on `target`, there and here. Not collective.
        pub fn flush(target: Rank) = MPI_Win_flush(target);
        /// Completes every operation, at its target and here. Not collective.
        pub fn flush_all() = MPI_Win_flush_all();
        /// Completes the operations on `target` here, which frees their buffers. Not collective.
        pub fn flush_local(target: Rank) = MPI_Win_flush_local(target);
        /// Completes every operation here, which frees its buffers. Not collective.
        pub fn flush_local_all() = MPI_Win_flush_local_all();
        /// Orders direct loads and stores against transfers. Not collective.
        pub fn sync() = MPI_Win_sync();

        pub(crate) fn lock_all_asserting(modes: u32) = MPI_Win_lock_all(modes as _);
        pub(crate) fn lock(kind: LockKind, target: Rank, modes: u32)
            = MPI_Win_lock(lock_type(kind) as _, target, modes as _);
        pub(crate) fn unlock(target: Rank) = MPI_Win_unlock(target);
        pub(crate) fn fence(modes: u32) = MPI_Win_fence(modes as _);
        pub(crate) fn post(origins: MPI_Group, modes: u32) = MPI_Win_post(origins, modes as _);
        pub(crate) fn start(targets: MPI_Group, modes: u32) = MPI_Win_start(targets, modes as _);
        pub(crate) fn complete() = MPI_Win_complete();
        pub(crate) fn wait() = MPI_Win_wait();
    }

    /// # Safety
    ///
    /// An exposure epoch is open.
    pub(crate) unsafe fn test(&self) -> Result<bool> {
        let mut done = 0;
        // SAFETY: an exposure epoch is open, and `done` is writable.
        unsafe { call!(MPI_Win_test(self.handle, &mut done))? };
        Ok(done != 0)
    }
}

fn lock_type(kind: LockKind) -> u32 {
    match kind {
        LockKind::Shared => ffi::MPI_LOCK_SHARED,
        LockKind::Exclusive => ffi::MPI_LOCK_EXCLUSIVE,
    }
}
