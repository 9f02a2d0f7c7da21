//! What each member knows of one allocation.

use crate::Address;
use crate::collective::Members;
use crate::heap::{Arena, HeapOffset, WindowId};
use bytemuck::{Pod, Zeroable};
use std::sync::Arc;

/// A packed start has a heap offset below this bit, and the round of its window from this bit up.
const ROUND_SHIFT: u32 = 52;

/// The top bit of a packed start. It is set if the slice's segment was added for the slice.
const IN_NEW_SEGMENT: u64 = 1 << 63;

/// One member's slice.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Slice {
    /// Members exchange their starts in [packed](Self::packed) form. A [`Record`] keeps that form for a
    /// member on another node, and has an address for a member on this node.
    pub start: u64,
    pub len: u64,
}

impl Slice {
    pub const EMPTY: Slice = Slice { start: 0, len: 0 };

    /// A slice whose start means the same on every rank.
    pub fn packed(round: u32, at: HeapOffset, len: usize, is_in_new_segment: bool) -> Slice {
        let mut start = (u64::from(round) << ROUND_SHIFT) | at;
        if is_in_new_segment {
            start |= IN_NEW_SEGMENT;
        }
        Slice {
            start,
            len: len as u64,
        }
    }

    /// Where a packed slice starts in its owner's heap.
    pub fn heap_offset(self) -> HeapOffset {
        self.start % (1 << ROUND_SHIFT)
    }

    /// The window of a packed slice that was allocated from `arena`.
    pub fn window(self, arena: Arena) -> WindowId {
        let round = ((self.start & !IN_NEW_SEGMENT) >> ROUND_SHIFT) as u32;
        WindowId { arena, round }
    }

    /// Whether the segment of a packed slice was added for the slice.
    pub fn is_in_new_segment(self) -> bool {
        self.start & IN_NEW_SEGMENT != 0
    }
}

/// The allocation that a member names, in a form that shows after a merge whether the members agree.
///
/// A merge is a bitwise or. Two different ids leave some bit set in both `id` and `complement`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct IdVote {
    id: u64,
    complement: u64,
}

impl IdVote {
    /// A member that passes `None` leaves the choice to the other members.
    pub fn new(id: Option<u64>) -> IdVote {
        match id {
            Some(id) => IdVote {
                id,
                complement: !id,
            },
            None => IdVote::zeroed(),
        }
    }

    /// Whether every member passed `None`. No allocation has the id 0.
    pub fn names_nothing(self) -> bool {
        self.id == 0
    }

    /// The id, if some member named it and no member named another.
    pub fn agreed_id(self) -> Option<u64> {
        (self.id == !self.complement).then_some(self.id)
    }
}

pub(crate) struct Record {
    /// The same on every member, and never reused.
    pub(super) id: u64,
    pub(super) members: Arc<Members>,
    /// By member.
    pub(super) slices: Box<[Slice]>,
    /// The start of this rank's block, or 0 if its slice is empty.
    pub(super) own: HeapOffset,
    pub(super) arena: Arena,
    /// The allocation's entry in the table of remote addresses, if the allocation spans nodes.
    pub(super) slot: Option<u32>,
}

impl Record {
    pub fn id_unless_empty(&self) -> Option<u64> {
        (!self.is_empty()).then_some(self.id)
    }

    /// Whether the slice of every member is empty.
    pub fn is_empty(&self) -> bool {
        self.slices.iter().all(|slice| slice.len == 0)
    }

    #[inline]
    pub fn bytes(&self, member: usize) -> usize {
        self.slices[member].len as usize
    }

    pub(super) fn own_bytes(&self) -> usize {
        self.bytes(self.members.me)
    }

    pub(super) fn own_address(&self) -> Address {
        self.slices[self.members.me].start as Address
    }
}
