//! What each member knows of one allocation.

use crate::Address;
use crate::collective::Members;
use crate::heap::{Arena, HeapOffset, WindowId};
use std::sync::Arc;

/// A slice's start is a heap offset, and from this bit up its window's number within the arena.
const ROUND_SHIFT: u32 = 52;

pub(super) fn pack(round: u32, at: HeapOffset) -> u64 {
    u64::from(round) << ROUND_SHIFT | at
}

pub(super) fn unpack(arena: Arena, start: u64) -> (WindowId, HeapOffset) {
    // The top bit is a mark of `make.rs`, and no part of the number.
    let round = (start << 1 >> (ROUND_SHIFT + 1)) as u32;
    (WindowId { arena, round }, start % (1 << ROUND_SHIFT))
}

/// One member's slice.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    /// An address if the member is on this node, and otherwise as [`pack`] gives it.
    pub start: u64,
    pub len: u64,
}

pub(crate) struct Record {
    /// The same on every member, and never reused.
    pub(super) id: u64,
    pub(super) members: Arc<Members>,
    pub(super) slices: Box<[Slice]>,
    pub(super) own: HeapOffset,
    pub(super) arena: Arena,
    /// Its entry in the table of remote addresses, if it spans nodes.
    pub(super) slot: Option<u32>,
}

impl Record {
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
