//! Assertions, typed by the call that takes them.

use mpi::ffi;
use std::marker::PhantomData;

/// The calls that take an [`Assert`]. These are markers: nothing here is collective.
pub mod call {
    /// `MPI_Win_fence`. A marker: nothing on it is collective.
    #[derive(Clone, Copy, Debug)]
    pub enum Fence {}
    /// `MPI_Win_post`. A marker: nothing on it is collective.
    #[derive(Clone, Copy, Debug)]
    pub enum Post {}
    /// `MPI_Win_start`. A marker: nothing on it is collective.
    #[derive(Clone, Copy, Debug)]
    pub enum Start {}
    /// `MPI_Win_lock` and `MPI_Win_lock_all`. A marker: nothing on it is collective.
    #[derive(Clone, Copy, Debug)]
    pub enum Lock {}
}

mod sealed {
    /// The calls that open an exposure epoch, and so take `MPI_MODE_NOSTORE` and `MPI_MODE_NOPUT`.
    pub trait Exposes {}
    impl Exposes for super::call::Fence {}
    impl Exposes for super::call::Post {}

    /// The calls that take `MPI_MODE_NOCHECK`.
    pub trait Checks {}
    impl Checks for super::call::Post {}
    impl Checks for super::call::Start {}
    impl Checks for super::call::Lock {}
}

/// Promises that let MPI skip work in the synchronisation [call] `C`.
///
/// [`Assert::NONE`] is always right. The crate cannot check any promise, so adding one is `unsafe`.
/// A promise must be true at every call that the value is given to. Nothing on it is collective.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Assert<C> {
    /// A set of `MPI_MODE_*` bits.
    modes: u32,
    call: PhantomData<C>,
}

impl<C> Assert<C> {
    /// No promise. Not collective.
    pub const NONE: Self = Assert {
        modes: 0,
        call: PhantomData,
    };

    /// Adds `MPI_MODE_NOCHECK`. Not collective.
    ///
    /// # Safety
    ///
    /// For a lock: no other member holds or asks for a conflicting lock while this one is held.
    /// For a start: every matching post has returned, and asserted this too. For a post: no
    /// matching start has been called, and each will assert this too.
    pub unsafe fn no_check(self) -> Self
    where
        C: sealed::Checks,
    {
        self.with(ffi::MPI_MODE_NOCHECK)
    }

    /// Adds `MPI_MODE_NOSTORE`. Not collective.
    ///
    /// MPI takes it to mean that nobody stored to any part of the window. So the crate leaves it
    /// out on a window in which any member has direct access through
    /// [`shared_query`](crate::View::shared_query).
    ///
    /// # Safety
    ///
    /// This rank has not stored to its memory since the last synchronisation.
    pub unsafe fn no_store(self) -> Self
    where
        C: sealed::Exposes,
    {
        self.with(ffi::MPI_MODE_NOSTORE)
    }

    /// Adds `MPI_MODE_NOPUT`. Not collective.
    ///
    /// # Safety
    ///
    /// No put or accumulate updates this rank's memory in the epoch that the call opens.
    pub unsafe fn no_put(self) -> Self
    where
        C: sealed::Exposes,
    {
        self.with(ffi::MPI_MODE_NOPUT)
    }

    fn with(self, mode: u32) -> Self {
        Assert {
            modes: self.modes | mode,
            call: PhantomData,
        }
    }

    /// The modes to give to MPI. [`no_store`](Self::no_store) says why direct access matters.
    pub(crate) fn modes(self, direct_access: bool) -> u32 {
        if direct_access {
            self.modes & !ffi::MPI_MODE_NOSTORE
        } else {
            self.modes
        }
    }
}

impl Assert<call::Fence> {
    /// Adds `MPI_MODE_NOPRECEDE`. Not collective.
    ///
    /// # Safety
    ///
    /// The fence completes no operation, and every member asserts this on it.
    pub unsafe fn no_precede(self) -> Self {
        self.with(ffi::MPI_MODE_NOPRECEDE)
    }

    /// Adds `MPI_MODE_NOSUCCEED`. Not collective.
    ///
    /// # Safety
    ///
    /// No operation follows the fence in its epoch, and every member asserts this on it.
    pub unsafe fn no_succeed(self) -> Self {
        self.with(ffi::MPI_MODE_NOSUCCEED)
    }
}
