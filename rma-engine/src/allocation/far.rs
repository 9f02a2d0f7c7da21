//! Addresses for memory on other hosts. Each is a tag, the allocation's slot in a table, and an
//! offset, so it resolves at once. No processor accepts one as a pointer.

use super::Layout;
use crate::memory::{OFFSET_BITS, Place, WindowKey};
use crate::{Address, Rank};
use parking_lot::RwLock;
use std::collections::VecDeque;
use std::sync::Arc;

const TAG: usize = 1 << 62;

/// The most allocations that span hosts and are live on one rank.
pub const MAX_SLOTS: usize = TAG >> OFFSET_BITS;

/// A far slice's start holds its window's round from this bit up.
pub const ROUND_SHIFT: u32 = 52;

pub fn address(slot: u32) -> Address {
    TAG | (slot as usize) << OFFSET_BITS
}

#[derive(Default)]
struct Slots {
    layouts: Vec<Option<Arc<Layout>>>,
    vacant: VecDeque<u32>,
}

#[derive(Default)]
pub(crate) struct FarTable(RwLock<Slots>);

impl FarTable {
    pub fn is_full(&self) -> bool {
        let slots = self.0.read();
        slots.vacant.is_empty() && slots.layouts.len() == MAX_SLOTS
    }

    /// Leaves the last `resting` slots that were vacated, so that stale addresses stay unknown.
    pub fn enter(&self, mut layout: Layout, resting: usize) -> Arc<Layout> {
        let mut slots = self.0.write();
        let reuse = slots.vacant.len() > resting || slots.layouts.len() == MAX_SLOTS;
        let vacant = reuse.then(|| slots.vacant.pop_front()).flatten();
        let slot = vacant.unwrap_or_else(|| {
            slots.layouts.push(None);
            slots.layouts.len() as u32 - 1
        });
        layout.slot = Some(slot);
        slots.layouts[slot as usize]
            .insert(Arc::new(layout))
            .clone()
    }

    pub fn vacate(&self, slot: u32) {
        let mut slots = self.0.write();
        slots.layouts[slot as usize] = None;
        slots.vacant.push_back(slot);
    }

    /// The window and place of an address of the far rank `target`, and the bytes left from there.
    pub fn resolve(&self, target: Rank, address: Address) -> Option<(WindowKey, Place, usize)> {
        let slots = self.0.read();
        let layout = slots
            .layouts
            .get((address ^ TAG) >> OFFSET_BITS)?
            .as_ref()?;
        let slice = layout.slices[layout.members.position(target)?];
        let offset = address as u64 % (1 << OFFSET_BITS);
        let room = slice.len.checked_sub(offset).filter(|&room| room != 0)?;
        let window = WindowKey {
            arena: layout.arena,
            round: (slice.start >> ROUND_SHIFT) as u32,
        };
        Some((
            window,
            slice.start % (1 << ROUND_SHIFT) + offset,
            room as usize,
        ))
    }
}
