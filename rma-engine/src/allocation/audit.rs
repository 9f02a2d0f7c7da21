//! Check mode's account of allocations. It finds leaks, and writes to memory that has been freed.

use super::record::Record;
use crate::heap::{Heap, HeapOffset, offset_in_segment};
use crate::mpi::{fatal, report};
use std::collections::{BTreeMap, VecDeque};

/// Freed blocks stay poisoned and out of use until there are this many, or this many bytes.
pub(super) const QUARANTINED: usize = 4096;
const QUARANTINED_BYTES: usize = 128 << 20;

/// The report of leaks lists the sizes of this many allocations.
const LISTED_LEAKS: usize = 8;

/// A block in quarantine.
struct FreedBlock {
    at: HeapOffset,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Audit {
    /// The live allocations whose first member is this rank, by id, with their bytes on all members.
    live: BTreeMap<u64, u64>,
    /// Oldest first.
    freed: VecDeque<FreedBlock>,
    freed_bytes: usize,
}

impl Audit {
    pub fn enter(&mut self, record: &Record) {
        let bytes = record.slices.iter().map(|slice| slice.len).sum();
        if record.members.me == 0 && bytes != 0 {
            self.live.insert(record.id, bytes);
        }
    }

    /// Called in place of giving this rank's block back to the heap.
    pub fn quarantine(&mut self, heap: &mut Heap, record: &Record) {
        self.live.remove(&record.id);
        let at = record.own;
        let bytes = record.own_bytes();
        if bytes != 0 {
            heap.segment(at).poison(offset_in_segment(at), bytes);
            self.freed.push_back(FreedBlock { at, bytes });
            self.freed_bytes += bytes;
            self.give_back(heap, QUARANTINED);
        }
    }

    pub fn empty(&mut self, heap: &mut Heap) {
        self.give_back(heap, 0);
    }

    /// Gives back the oldest blocks, until at most `kept` blocks and [`QUARANTINED_BYTES`] are left.
    /// Ends the job if a block has been written to.
    fn give_back(&mut self, heap: &mut Heap, kept: usize) {
        while (self.freed.len() > kept || self.freed_bytes > QUARANTINED_BYTES)
            && let Some(FreedBlock { at, bytes }) = self.freed.pop_front()
        {
            if let Some(offset) = heap
                .segment(at)
                .first_unpoisoned(offset_in_segment(at), bytes)
            {
                fatal(format_args!(
                    "check: byte {offset} of this rank's {bytes} bytes of an allocation was written \
                     after the allocation was freed"
                ));
            }
            self.freed_bytes -= bytes;
            heap.give(at, bytes);
        }
    }

    /// At shutdown. An allocation that has been dropped counts as freed.
    pub fn close(&mut self, heap: &mut Heap, is_dropped: impl Fn(u64) -> bool) {
        self.empty(heap);
        let leaked = self.live.iter().filter(|(id, _)| !is_dropped(**id));
        let sizes: Vec<u64> = leaked.map(|(_, &bytes)| bytes).collect();
        if !sizes.is_empty() {
            report(format_args!(
                "check: allocations never freed: {}, of {} bytes in all; the oldest have {:?} bytes",
                sizes.len(),
                sizes.iter().sum::<u64>(),
                &sizes[..sizes.len().min(LISTED_LEAKS)],
            ));
        }
    }
}
