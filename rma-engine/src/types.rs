//! The plain values that every layer passes around.

#![forbid(unsafe_code)]

use crate::Scale;
use std::fmt::{self, Display, Formatter};

/// Names a byte of global memory, together with the rank that owns it.
///
/// An address means something only to the rank that got it from
/// [`Allocation::address`](crate::Allocation::address), which may add offsets to it. It is a real
/// pointer if the owner's route is [`Route::Shared`].
pub type Address = usize;

/// A process, by its rank in the runtime's communicator. A position in a [`Group`](crate::Group)
/// is a `usize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(pub u32);

impl Rank {
    /// The rank as an index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Display for Rank {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// How operations reach a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Route {
    /// Loads and stores: the target's memory is mapped here.
    Shared,
    /// Messages to a server on the target's node.
    Served,
    /// MPI's one-sided operations, which progress only as far as the MPI does by itself.
    Rma,
}

impl Display for Route {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.pad(match self {
            Route::Shared => "shared",
            Route::Served => "served",
            Route::Rma => "rma",
        })
    }
}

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

impl Op {
    #[inline(always)]
    pub(crate) fn is_atomic(self) -> bool {
        matches!(self, Op::Accumulate(_))
    }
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
    /// Whether `operand` replaces the integer. Otherwise it is added.
    pub swap: bool,
    /// The width of the integer: 4 or 8.
    pub bytes: usize,
    pub operand: i64,
}

/// Names nonblocking operations: any number of them, to any targets.
///
/// It owns nothing, so there is no limit on handles, and a handle may be copied, abandoned, or
/// waited for again. Any bits are a valid handle. The default names no operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub(crate) u64);

impl Handle {
    /// The handle as a number. The default is 0, and those that a runtime makes are below 2^32.
    #[inline(always)]
    pub fn to_bits(self) -> u64 {
        self.0
    }

    /// The handle with this [number](Self::to_bits).
    #[inline(always)]
    pub fn from_bits(bits: u64) -> Handle {
        Handle(bits)
    }
}

/// An I/O vector: pieces of one size, paired by index.
#[derive(Clone, Copy, Debug)]
pub struct IoVector<'a> {
    /// The size of each piece.
    pub bytes: usize,
    /// The local buffers, as pointers cast to `usize`.
    pub local: &'a [usize],
    /// The addresses at the target, which may be in different allocations, and may repeat.
    pub remote: &'a [Address],
}
