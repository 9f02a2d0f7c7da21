//! The memory of a node: each rank's heap of segments, and this process's mappings of them.
//!
//! Memory is *committed* if it has pages behind it, and *cold* if it has none. Committed memory that is
//! in no block is *warm*: it is kept so that the next allocation need not ask Linux for pages.

mod directory;
mod extents;
mod memory;
mod own;
mod pages;
mod segment;

pub(crate) use memory::NodeMemory;
pub(crate) use own::{Growth, Heap};
pub(crate) use segment::Segment;

/// An allocation of one rank is under 2^42 bytes, 4 TiB.
pub const OFFSET_BITS: u32 = 42;

/// What check mode fills stale memory with. It reads as NaN, or as -1.
pub const POISON: u8 = 0xff;

/// Pages are taken from Linux, and given back, in granules of this many bytes.
const GRANULE: usize = 256 << 10;

/// A byte of a rank's heap as every rank names it: a segment's number, above an offset in it.
pub type HeapOffset = u64;

pub fn heap_offset(segment: usize, offset: usize) -> HeapOffset {
    (segment as u64) << OFFSET_BITS | offset as u64
}

/// The number of the segment that `at` is in.
#[inline]
pub fn segment_number(at: HeapOffset) -> usize {
    (at >> OFFSET_BITS) as usize
}

/// The distance of `at` from the start of its segment.
#[inline]
pub fn offset_in_segment(at: HeapOffset) -> usize {
    at as usize % (1 << OFFSET_BITS)
}

/// The [`segment_number`] and the [`offset_in_segment`].
#[inline]
pub fn split(at: HeapOffset) -> (usize, usize) {
    (segment_number(at), offset_in_segment(at))
}

/// A set of segments that allocations are carved from. Numbers are local to a rank.
///
/// An arena other than [`PLAIN`] belongs to one set of ranks, and its segments are in windows.
pub type Arena = u32;

/// The arena whose segments are in no window, and serve any group.
pub const PLAIN: Arena = 0;

/// A window: an arena, and the round of growth in which its members each added a segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WindowId {
    pub arena: Arena,
    pub round: u32,
}
