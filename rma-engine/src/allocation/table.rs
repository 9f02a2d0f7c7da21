//! Addresses for memory on other nodes.
//!
//! From the top bit down, a remote address has a tag, the allocation's slot in a table, and an offset
//! in the slice. So it resolves in constant time. No processor accepts a remote address as a pointer.

use super::record::Record;
use crate::heap::{HeapOffset, OFFSET_BITS, WindowId};
use crate::{Address, Rank};
use parking_lot::RwLock;
use std::collections::VecDeque;
use std::sync::Arc;

/// The top two bits of a remote address are 01.
const TAG: usize = 1 << 62;

/// Arm ignores the top byte of a pointer, and so ignores the tag. There, a remote address also has this
/// bit set, which puts it in the kernel's half of the address space, where following it faults.
const GUARD_BIT: u32 = 55;
/// The width of the guard: 1 on Arm, and 0 elsewhere.
const GUARD_BITS: u32 = cfg!(target_arch = "aarch64") as u32;

/// A slot's number has this many bits below the guard, and the rest above it.
const LOW_BITS: u32 = GUARD_BIT - OFFSET_BITS;

/// The most allocations that span nodes and are live on one rank.
pub const MAX_SLOTS: usize = TAG >> OFFSET_BITS >> GUARD_BITS;

#[inline(always)]
pub fn is_remote(address: Address) -> bool {
    address / TAG == 1
}

/// The remote address of the first byte of any slice of the allocation in `slot`.
pub fn address(slot: u32) -> Address {
    let high = slot as usize >> LOW_BITS;
    let low = slot as usize % (1 << LOW_BITS);
    let guard = (GUARD_BITS as usize) << GUARD_BIT;
    TAG | (high << (GUARD_BIT + GUARD_BITS)) | guard | (low << OFFSET_BITS)
}

/// The reverse of [`address`]. `None` if the address lacks the guard that it should have.
fn slot_of(remote: Address) -> Option<usize> {
    if GUARD_BITS != 0 && remote & (1 << GUARD_BIT) == 0 {
        return None;
    }
    let high = (remote ^ TAG) >> (GUARD_BIT + GUARD_BITS);
    let low = (remote >> OFFSET_BITS) % (1 << LOW_BITS);
    Some((high << LOW_BITS) | low)
}

/// Where an address lies in the heap of its owner.
pub(crate) struct Location {
    pub window: WindowId,
    pub at: HeapOffset,
    /// The bytes from there to the end of the slice.
    pub room: usize,
}

#[derive(Default)]
struct Slots {
    records: Vec<Option<Arc<Record>>>,
    /// The slots that can be used again, oldest first.
    vacant: VecDeque<u32>,
}

#[derive(Default)]
pub(crate) struct RemoteTable(RwLock<Slots>);

impl RemoteTable {
    pub fn is_full(&self) -> bool {
        let slots = self.0.read();
        slots.vacant.is_empty() && slots.records.len() == MAX_SLOTS
    }

    /// Gives `record` a slot. The `resting` slots that were vacated last are not reused unless the table
    /// is full, so that an address in a recently freed allocation stays unknown.
    pub fn enter(&self, mut record: Record, resting: usize) -> Arc<Record> {
        let mut slots = self.0.write();
        let reuse = slots.vacant.len() > resting || slots.records.len() == MAX_SLOTS;
        let vacant = if reuse {
            slots.vacant.pop_front()
        } else {
            None
        };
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

    /// Looks up an address of `target`, which is a rank on another node.
    pub fn resolve(&self, target: Rank, address: Address) -> Option<Location> {
        let slots = self.0.read();
        let record = slots.records.get(slot_of(address)?)?.as_ref()?;
        let slice = record.slices[record.members.position(target)?];
        let offset = address as u64 % (1 << OFFSET_BITS);
        let room = slice.len.checked_sub(offset).filter(|&room| room != 0)?;
        Some(Location {
            window: slice.window(record.arena),
            at: slice.heap_offset() + offset,
            room: room as usize,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_remote_address_is_a_pointer() {
        // Programs have at most 52 bits of addresses on Arm, and 56 on x86-64.
        let is_arm = cfg!(target_arch = "aarch64");
        let pointer_bits = if is_arm { 52 } else { 56 };
        let ignored = if is_arm { 8 } else { 0 };
        for slot in 0..MAX_SLOTS {
            let last = address(slot as u32) + (1 << OFFSET_BITS) - 1;
            assert!(is_remote(last) && slot_of(last) == Some(slot));
            assert_ne!(last << ignored >> ignored >> pointer_bits, 0, "{last:#x}");
        }
    }
}
