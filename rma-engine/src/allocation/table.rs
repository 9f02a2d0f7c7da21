//! Addresses for memory on other nodes. Each is a tag, the allocation's slot in a table, and an
//! offset, so it resolves at once. No processor accepts one as a pointer.

use super::record::{Record, unpack};
use crate::heap::{HeapOffset, OFFSET_BITS, WindowId};
use crate::{Address, Rank};
use parking_lot::RwLock;
use std::collections::VecDeque;
use std::sync::Arc;

const TAG: usize = 1 << 62;

/// The most allocations that span nodes and are live on one rank.
pub const MAX_SLOTS: usize = TAG >> OFFSET_BITS;

#[inline(always)]
pub fn is_remote(address: Address) -> bool {
    address / TAG == 1
}

pub fn address(slot: u32) -> Address {
    TAG | (slot as usize) << OFFSET_BITS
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
        let record = slots
            .records
            .get((address ^ TAG) >> OFFSET_BITS)?
            .as_ref()?;
        let slice = record.slices[record.members.position(target)?];
        let offset = address as u64 % (1 << OFFSET_BITS);
        let room = slice.len.checked_sub(offset).filter(|&room| room != 0)?;
        let (window, start) = unpack(record.arena, slice.start);
        Some((window, start + offset, room as usize))
    }
}
