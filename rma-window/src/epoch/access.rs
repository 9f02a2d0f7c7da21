//! An open access epoch, and the members that it covers.

use crate::View;
use mpi::Rank;
use std::marker::PhantomData;

/// An open access epoch. Its operations are one-sided: none is collective.
///
/// An operation only starts a transfer. Its buffers stay borrowed for `'env`, which lasts until the
/// epoch has closed and completed it. Each fails, having started nothing, with
///
/// - [`Error::Range`] if it reaches outside the target's memory, or the rank is no member;
/// - [`Error::Sync`] if the epoch does not cover the target;
/// - [`Error::Conflict`] if a layout that it writes overlaps itself;
/// - [`Error::Argument`] if its sides differ in length, or a layout exceeds its buffer;
/// - [`Error::Flavor`] for an offset in a dynamic window, or an address in another;
/// - [`Error::KnownBug`] where this MPI would crash or give a wrong result.
///
/// [`Error::Range`]: crate::Error::Range
/// [`Error::Sync`]: crate::Error::Sync
/// [`Error::Conflict`]: crate::Error::Conflict
/// [`Error::Argument`]: crate::Error::Argument
/// [`Error::Flavor`]: crate::Error::Flavor
/// [`Error::KnownBug`]: crate::Error::KnownBug
pub struct Access<'env, T> {
    pub(super) view: &'env View<T>,
    pub(super) targets: Targets,
    /// Makes `'env` invariant. Otherwise the compiler could shorten it, and accept a buffer that does
    /// not outlive the epoch.
    buffers: PhantomData<&'env mut &'env ()>,
}

/// The members that an epoch covers.
#[derive(Clone, Copy)]
pub(super) enum Targets {
    All,
    One(Rank),
    /// The targets of the open `MPI_Win_start`.
    Started,
}

impl<'env, T> Access<'env, T> {
    /// # Safety
    ///
    /// An epoch on `targets` is open, and the window held, as long as the result exists. Its
    /// operations are completed at the origin before `'env` ends.
    #[inline(always)]
    pub(super) unsafe fn new(view: &'env View<T>, targets: Targets) -> Self {
        Access {
            view,
            targets,
            buffers: PhantomData,
        }
    }
}
