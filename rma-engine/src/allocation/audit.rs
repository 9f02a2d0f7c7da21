//! Check mode's account of allocations: those never freed, and freed ones that are written to.

use super::record::Record;
use crate::heap::{Heap, HeapOffset, split};
use crate::mpi::{fatal, report};
use std::collections::{BTreeMap, VecDeque};

/// Freed blocks stay poisoned and out of use until there are this many, or this many bytes.
pub(super) const QUARANTINED: usize = 4096;
const QUARANTINED_BYTES: usize = 128 << 20;

#[derive(Default)]
pub(super) struct Audit {
    /// The live allocations whose first member is this rank, by id, with their bytes on all members.
    live: BTreeMap<u64, u64>,
    freed: VecDeque<(HeapOffset, usize)>,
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
        if let (at, bytes @ 1..) = (record.own, record.own_bytes()) {
            heap.segment(at).poison(split(at).1, bytes);
            self.freed.push_back((at, bytes));
            self.freed_bytes += bytes;
            self.give_back(heap, QUARANTINED);
        }
    }

    pub fn empty(&mut self, heap: &mut Heap) {
        self.give_back(heap, 0);
    }

    /// Gives back the oldest blocks, until at most `kept` are left.
    fn give_back(&mut self, heap: &mut Heap, kept: usize) {
        while (self.freed.len() > kept || self.freed_bytes > QUARANTINED_BYTES)
            && let Some((at, bytes)) = self.freed.pop_front()
        {
            if let Some(offset) = heap.segment(at).first_unpoisoned(split(at).1, bytes) {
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
                &sizes[..sizes.len().min(8)],
            ));
        }
    }
}
