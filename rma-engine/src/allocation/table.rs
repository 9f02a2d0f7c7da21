//! Addresses for memory on other nodes. Each is a tag, the allocation's slot in a table, and an
//! offset, so it resolves at once. No processor accepts one as a pointer.

use super::record::{Record, unpack};
use crate::heap::{HeapOffset, OFFSET_BITS, WindowId};
use crate::{Address, Rank};
use parking_lot::RwLock;
use std::collections::VecDeque;
use std::sync::Arc;

const TAG: usize = 1 << 62;

/// Arm ignores the top byte of a pointer, and so the tag. This bit then sends an address to the
/// kernel's half, where following it faults.
const GUARD_BIT: u32 = 55;
const GUARD_BITS: u32 = cfg!(target_arch = "aarch64") as u32;

/// A slot's number has this many bits below the guard, and the rest above it.
const LOW_BITS: u32 = GUARD_BIT - OFFSET_BITS;

/// The most allocations that span nodes and are live on one rank.
pub const MAX_SLOTS: usize = TAG >> OFFSET_BITS >> GUARD_BITS;

#[inline(always)]
pub fn is_remote(address: Address) -> bool {
    address / TAG == 1
}

pub fn address(slot: u32) -> Address {
    let (high, low) = (slot as usize >> LOW_BITS, slot as usize % (1 << LOW_BITS));
    TAG | (high << GUARD_BITS | GUARD_BITS as usize) << GUARD_BIT | low << OFFSET_BITS
}

fn slot_of(remote: Address) -> Option<usize> {
    let high = (remote ^ TAG) >> GUARD_BIT >> GUARD_BITS;
    let low = (remote >> OFFSET_BITS) % (1 << LOW_BITS);
    (GUARD_BITS == 0 || remote >> GUARD_BIT & 1 == 1).then_some(high << LOW_BITS | low)
}

#[derive(Default)]
struct Slots {
    records: Vec<Option<Arc<Record>>>,
    vacant: VecDeque<u32>,
}

#[derive(Default)]
pub(crate) struct RemoteTable(RwLock<Slots>);

impl RemoteTable {
    pub fn is_full(&self) -> bool {
        let slots = self.0.read();
        slots.vacant.is_empty() && slots.records.len() == MAX_SLOTS
    }

    /// Leaves the last `resting` slots that were vacated, so that stale addresses stay unknown.
    pub fn enter(&self, mut record: Record, resting: usize) -> Arc<Record> {
        let mut slots = self.0.write();
        let reuse = slots.vacant.len() > resting || slots.records.len() == MAX_SLOTS;
        let vacant = reuse.then(|| slots.vacant.pop_front()).flatten();
        let slot = vacant.unwrap_or_else(|| {
            slots.records.push(None);
            slots.records.len() as u32 - 1
        });
        record.slot = Some(slot);
        slots.records[slot as usize]
            .insert(Arc::new(record))
            .clone()
    }

    pub fn vacate(&self, slot: u32) {
        let mut slots = self.0.write();
        slots.records[slot as usize] = None;
        slots.vacant.push_back(slot);
    }

    /// The window and heap offset of an address of the remote rank `target`, and the bytes left from there.
    pub fn resolve(&self, target: Rank, address: Address) -> Option<(WindowId, HeapOffset, usize)> {
        let slots = self.0.read();
        let record = slots.records.get(slot_of(address)?)?.as_ref()?;
        let slice = record.slices[record.members.position(target)?];
        let offset = address as u64 % (1 << OFFSET_BITS);
        let room = slice.len.checked_sub(offset).filter(|&room| room != 0)?;
        let (window, start) = unpack(record.arena, slice.start);
        Some((window, start + offset, room as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_remote_address_is_a_pointer() {
        // Programs have at most 52 bits of addresses on Arm, and 56 on x86-64.
        let (ignored, pointer_bits) = match cfg!(target_arch = "aarch64") {
            true => (8, 52),
            false => (0, 56),
        };
        for slot in 0..MAX_SLOTS {
            let last = address(slot as u32) + (1 << OFFSET_BITS) - 1;
            assert!(is_remote(last) && slot_of(last) == Some(slot));
            assert_ne!(last << ignored >> ignored >> pointer_bits, 0, "{last:#x}");
        }
    }
}
