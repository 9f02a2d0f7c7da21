//! Check mode's account of allocations: those never freed, and freed ones that are written to.

use super::Layout;
use crate::collective::Session;
use crate::comm::fatal;
use crate::memory::{Arena, Place};
use std::collections::{BTreeMap, VecDeque};

/// Freed blocks stay poisoned and out of use until there are this many, or this many bytes.
pub(super) const QUARANTINED: usize = 4096;
const QUARANTINED_BYTES: usize = 128 << 20;

#[derive(Default)]
pub(super) struct Audit {
    /// The live allocations whose first member is this rank, by id, with their bytes on all members.
    live: BTreeMap<u64, u64>,
    freed: VecDeque<(Arena, Place, usize)>,
    freed_bytes: usize,
}

impl Audit {
    pub fn enter(&mut self, layout: &Layout) {
        let bytes = layout.slices.iter().map(|slice| slice.len).sum();
        if layout.members.me == 0 && bytes != 0 {
            self.live.insert(layout.id, bytes);
        }
    }

    pub fn forget(&mut self, layout: &Layout) {
        self.live.remove(&layout.id);
    }
}

impl Session<'_> {
    /// Takes the place of giving a block back to the heap.
    pub(super) fn quarantine(&mut self, arena: Arena, at: Place, bytes: usize) {
        self.book.heap.poison(at, bytes);
        let audit = &mut self.book.ledger.audit;
        audit.freed.push_back((arena, at, bytes));
        audit.freed_bytes += bytes;
        self.end_quarantine(|audit| {
            audit.freed.len() > QUARANTINED || audit.freed_bytes > QUARANTINED_BYTES
        });
    }

    /// Gives back the oldest blocks for as long as `wanted`.
    fn end_quarantine(&mut self, wanted: impl Fn(&Audit) -> bool) {
        let book = &mut *self.book;
        let audit = &mut book.ledger.audit;
        while wanted(audit)
            && let Some((_, at, bytes)) = audit.freed.pop_front()
        {
            if let Some(offset) = book.heap.first_unpoisoned(at, bytes) {
                fatal(format_args!(
                    "check: byte {offset} of this rank's {bytes} bytes of an allocation was written \
                     after the allocation was freed"
                ));
            }
            audit.freed_bytes -= bytes;
            book.heap.give(at, bytes, false);
        }
    }

    /// Gives back the blocks of one arena, or all.
    pub(super) fn empty_quarantine(&mut self, arena: Option<Arena>) {
        let holds = |(theirs, ..): &(Arena, _, _)| arena.is_none_or(|arena| arena == *theirs);
        self.end_quarantine(|audit| audit.freed.iter().any(holds));
    }

    /// At shutdown. An allocation that has been dropped counts as freed.
    pub(crate) fn close_audit(&mut self) {
        self.empty_quarantine(None);
        let live = self.book.ledger.audit.live.iter();
        let leaked = live.filter(|(id, _)| !self.core.drops.holds(**id));
        let sizes: Vec<u64> = leaked.map(|(_, &bytes)| bytes).collect();
        if !sizes.is_empty() {
            self.core.report(format_args!(
                "check: allocations never freed: {}, of {} bytes in all; the oldest have {:?} bytes",
                sizes.len(),
                sizes.iter().sum::<u64>(),
                &sizes[..sizes.len().min(8)],
            ));
        }
    }
}
