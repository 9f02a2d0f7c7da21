//! The memory of a host: each rank's heap of slabs, and its peers' views of them.

pub mod available;
pub mod control;
pub mod directory;
mod extents;
pub mod heap;
pub mod mapping;
pub mod slab;

/// An allocation of one rank is under 2^42 bytes, 4 TiB.
pub const OFFSET_BITS: u32 = 42;

/// What check mode fills stale memory with. It reads as NaN, or as -1.
pub const POISON: u8 = 0xff;

/// The most slabs that one rank can have.
pub const MAX_SLABS: usize = 512;

/// A byte of a rank's heap as every rank names it: a slab's number, above an offset.
pub type Place = u64;

pub fn place(slab: usize, offset: usize) -> Place {
    (slab as u64) << OFFSET_BITS | offset as u64
}

/// The slab and the offset of a place.
pub fn split(place: Place) -> (usize, usize) {
    (
        (place >> OFFSET_BITS) as usize,
        (place & ((1 << OFFSET_BITS) - 1)) as usize,
    )
}

/// A set of slabs that allocations are carved from. Numbers are local to a rank.
///
/// An arena other than [`PLAIN`] belongs to one set of ranks, and each of its slabs is in a window.
pub type Arena = u32;

/// The arena whose slabs are in no window, and serve any group.
pub const PLAIN: Arena = 0;

/// A window: an arena, and the round of growth in which its members each added a slab.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WindowKey {
    pub arena: Arena,
    pub round: u32,
}
