//! The small enumerations of the MPI standard's chapter on one-sided communication.

#![forbid(unsafe_code)]

/// How many copies of a window's memory MPI keeps. A plain value: nothing on it is collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryModel {
    /// One copy: transfers and direct accesses see each other without a further call.
    Unified,
    /// Transfers use a public copy and direct accesses a private one. Synchronising joins them.
    Separate,
}

/// Who else may hold a target's lock. A plain value: nothing on it is collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    /// Others who ask for a shared lock.
    Shared,
    /// Nobody.
    Exclusive,
}

/// How a window got its memory. A plain value: nothing on it is collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flavor {
    /// From the caller.
    Create,
    /// From MPI.
    Allocate,
    /// From MPI, and every member can load and store all of it.
    Shared,
    /// From regions that members attach.
    Dynamic,
}

/// Where the members' parts of a window lie. A plain value: nothing on it is collective.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryLayout {
    /// In shared memory, each part directly after that of the rank before.
    Contig,
    /// In shared memory, with gaps allowed, so that each part can be near its owner.
    Noncontig,
    /// Wherever MPI likes.
    #[default]
    System,
}
