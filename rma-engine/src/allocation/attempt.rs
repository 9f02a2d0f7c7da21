//! One attempt at an allocation.
//!
//! 1. Each member claims a block of its own heap, and adds a segment if no segment has room.
//! 2. One exchange tells all members where the blocks are. Usually that is all.
//! 3. If any member asks, all take the steps that can fail, and agree on the outcome of each: they
//!    check for room and map the segments, take their pages, and open any new window.
//!
//! An attempt that does not end in an allocation gives back its block and its new segment.

use super::budget::Budget;
use super::exchange::{Exchanged, MemberSlice, Requests, exchange};
use super::ledger::Transaction;
use super::record::{Record, Slice};
use super::refusal::{Refusal, agree};
use super::table::MAX_SLOTS;
use crate::heap::{
    Growth, HeapOffset, OFFSET_BITS, PLAIN, WindowId, offset_in_segment, segment_number,
};
use crate::{Rank, Result};
use std::sync::Arc;

/// A new window's segment of up to this size gets no pages ahead of its blocks. Such a segment may
/// exist only because MPI needs some memory of every member, and may never be used.
const SMALL_SEGMENT: usize = 1 << 20;

/// How an attempt ends if it does not fail.
pub(super) enum Outcome {
    Made(Record),
    /// Some member has dropped allocations. The caller releases them, and makes another attempt.
    DropsComeFirst,
}

/// Some bytes of this rank's heap.
#[derive(Clone, Copy)]
struct HeapRange {
    start: HeapOffset,
    bytes: usize,
}

/// A segment of any rank.
#[derive(PartialEq)]
struct SegmentName {
    owner: Rank,
    number: usize,
}

pub(super) struct Attempt<'a, 't, 'c> {
    transaction: &'a mut Transaction<'t, 'c>,
    /// The size of this rank's slice.
    bytes: usize,
    /// How to size a new segment for the slice.
    growth: Growth,
    /// The arena to allocate from, and the window that a new segment would be in.
    window: WindowId,
    /// The start of the block, once this rank has claimed one.
    block: Option<HeapOffset>,
    /// The start of the segment that this attempt has added, if any.
    new_segment: Option<HeapOffset>,
    budget: Budget<'t>,
}

impl<'a, 't, 'c> Attempt<'a, 't, 'c> {
    pub fn new(transaction: &'a mut Transaction<'t, 'c>, bytes: usize, growth: Growth) -> Self {
        let window = transaction.next_window();
        let memory = transaction.memory;
        Attempt {
            transaction,
            bytes,
            growth,
            window,
            block: None,
            new_segment: None,
            budget: Budget::new(&memory.node),
        }
    }

    /// Collective. All members get the same kind of outcome, or the same error.
    pub fn run(mut self) -> Result<Outcome> {
        let transaction = &*self.transaction;
        let has_new_drops = transaction
            .drops
            .are_new_to(&transaction.collective.members);
        let claimed = if has_new_drops {
            Ok(())
        } else {
            self.claim_block()
        };

        let peers_may_need_to_map = self.peers_may_need_to_map_block();
        let requests = Requests {
            settle_drops: has_new_drops,
            fallible_steps: claimed.is_err()
                || peers_may_need_to_map
                || self.budget.promised() != 0,
            new_segment: self.new_segment.is_some(),
        };
        let own_slice = if claimed.is_ok() {
            self.own_slice()
        } else {
            Slice::EMPTY
        };
        let all = exchange(self.transaction, requests, own_slice);

        let mut steps = Ok(());
        if all.requests.fallible_steps && !all.requests.settle_drops {
            steps = self.take_fallible_steps(claimed, &all);
        }
        self.budget.withdraw();
        if let Err(error) = steps {
            self.undo(&all.slices);
            return Err(error);
        }
        if all.requests.settle_drops {
            self.undo(&all.slices);
            return Ok(Outcome::DropsComeFirst);
        }
        // The new slices may lie where a peer has given pages back.
        self.transaction.memory.drop_stale_registrations();
        Ok(Outcome::Made(self.record(&all)))
    }

    /// Sets this rank's block aside, and promises the pages that it lacks. A block that lacks no
    /// pages is made a valid target at once.
    fn claim_block(&mut self) -> Result<(), Refusal> {
        let arena = self.window.arena;
        let bytes = self.bytes;
        if self.transaction.collective.members.spans_nodes() && self.transaction.table.is_full() {
            return Err(Refusal::Resource(format!(
                "has {MAX_SLOTS} live allocations that span hosts, the limit"
            )));
        }
        if bytes == 0 {
            return Ok(());
        }
        if bytes >= 1 << OFFSET_BITS {
            // On most machines such a size is also a shortage, which is the more helpful error.
            self.budget.check_room(bytes as u64)?;
            return Err(Refusal::Resource(format!(
                "wants {bytes} bytes, past the limit of 4 TiB"
            )));
        }
        self.block = self.transaction.ledger.heap.take(arena, bytes);
        if self.block.is_none() {
            self.budget.check_room(bytes as u64)?;
            self.add_segment(self.growth)?;
            self.block = self.transaction.ledger.heap.take(arena, bytes);
        }
        self.promise_pages();
        if self.budget.promised() == 0 {
            self.commit()?;
        }
        Ok(())
    }

    fn add_segment(&mut self, growth: Growth) -> Result<(), Refusal> {
        let grown = self.transaction.ledger.heap.grow(self.window, growth);
        let start = grown.map_err(|error| {
            Refusal::by_linux(format_args!("add {} bytes to its heap", self.bytes), error)
        })?;
        self.new_segment = Some(start);
        Ok(())
    }

    /// Whether the block is in a segment that this group is not known to have mapped.
    fn peers_may_need_to_map_block(&mut self) -> bool {
        let Some(block) = self.block else {
            return false;
        };
        let group = self.transaction.collective.members.fingerprint;
        !self
            .transaction
            .ledger
            .heap
            .mapped_by(block)
            .contains(&group)
    }

    /// This rank's slice, in the form that is exchanged.
    fn own_slice(&self) -> Slice {
        let Some(block) = self.block else {
            return Slice::EMPTY;
        };
        let round = self.transaction.ledger.heap.segment(block).id.window.round;
        Slice::packed(round, block, self.bytes, self.new_segment.is_some())
    }

    fn block_range(&self) -> Option<HeapRange> {
        let start = self.block?;
        Some(HeapRange {
            start,
            bytes: self.bytes,
        })
    }

    /// The range that must get pages. That is the block, or else the whole of a new window's
    /// segment, because opening the window may pin all of the segment.
    fn range_needing_pages(&self) -> Option<HeapRange> {
        if let Some(start) = self.new_segment
            && self.window.arena != PLAIN
        {
            let bytes = self.transaction.ledger.heap.segment(start).len;
            if bytes > SMALL_SEGMENT {
                return Some(HeapRange { start, bytes });
            }
        }
        self.block_range()
    }

    /// Promises the pages that [`commit`](Self::commit) will take, in place of any previous promise.
    fn promise_pages(&mut self) {
        self.budget.withdraw();
        let Some(range) = self.range_needing_pages() else {
            return;
        };
        let heap = &mut self.transaction.ledger.heap;
        let mut cold_bytes = heap.cold_bytes(range.start, range.bytes);
        // If the new segment only joins another member's new window, the block is in an older
        // segment, and may lack pages too.
        if let Some(block) = self.block
            && segment_number(block) != segment_number(range.start)
        {
            cold_bytes += heap.cold_bytes(block, self.bytes);
        }
        self.budget.promise(cold_bytes as u64);
    }

    /// Takes the pages, and makes the block a valid target.
    fn commit(&mut self) -> Result<(), Refusal> {
        let ranges = [self.range_needing_pages(), self.block_range()];
        let heap = &mut self.transaction.ledger.heap;
        for range in ranges.into_iter().flatten() {
            if heap.commit(range.start, range.bytes).is_err() {
                return Err(Refusal::OutOfMemory {
                    wanted: self.budget.promised(),
                    available: self.transaction.memory.node.available(),
                });
            }
        }
        if let Some(block) = self.block {
            heap.segment(block)
                .mark(offset_in_segment(block), self.bytes, true);
        }
        Ok(())
    }

    /// Collective. No member starts a step until the step before it has succeeded on all members.
    fn take_fallible_steps(&mut self, claimed: Result<(), Refusal>, all: &Exchanged) -> Result<()> {
        let needs_new_window = all.requests.new_segment && self.window.arena != PLAIN;

        let prepared = claimed.and_then(|()| self.check_and_map(&all.slices, needs_new_window));
        agree(self.transaction.collective, prepared)?;

        let committed = self.commit();
        self.budget.withdraw();
        agree(self.transaction.collective, committed)?;

        if needs_new_window && let Some(start) = self.new_segment {
            let opened = self.transaction.open_window(start);
            let opened =
                opened.map_err(|cause| Refusal::Resource(format!("cannot make a window: {cause}")));
            agree(self.transaction.collective, opened)?;
        }

        if let Some(block) = self.block {
            let group = self.transaction.collective.members.fingerprint;
            self.transaction.ledger.heap.mapped_by(block).insert(group);
        }
        Ok(())
    }

    /// Checks that the machine has room, and maps the segments of the members on this node.
    fn check_and_map(
        &mut self,
        slices: &[MemberSlice],
        needs_new_window: bool,
    ) -> Result<(), Refusal> {
        // A window consists of one new segment of every member.
        if needs_new_window && self.new_segment.is_none() {
            self.add_segment(Growth::ToJoinWindow)?;
            self.promise_pages();
        }
        if self.budget.promised() != 0 {
            self.budget.check_room_for_machine(slices)?;
        }
        for &slice in slices {
            self.map_slice(slice)?;
        }
        Ok(())
    }

    /// The slice in the form that a [`Record`] keeps. For a member on this node, that is an address,
    /// so this maps the member's segment if it is not mapped yet.
    fn map_slice(&self, MemberSlice { owner, slice }: MemberSlice) -> Result<Slice, Refusal> {
        let memory = self.transaction.memory;
        let len = slice.len;
        if len == 0 || !memory.node.holds(owner) {
            return Ok(slice);
        }
        let at = slice.heap_offset();
        let segment = memory
            .attach(owner, segment_number(at), slice.window(self.window.arena))
            .map_err(|error| {
                Refusal::by_linux(format_args!("map {len} bytes of rank {owner}"), error)
            })?;
        let address = segment.mapping.base() + offset_in_segment(at);
        Ok(Slice {
            start: address as u64,
            len,
        })
    }

    fn record(&self, all: &Exchanged) -> Record {
        let mapped = |&slice| self.map_slice(slice).ok().expect("mapped before");
        Record {
            id: all.id,
            members: Arc::clone(&self.transaction.collective.members),
            slices: all.slices.iter().map(mapped).collect(),
            own: self.block.unwrap_or(0),
            arena: self.window.arena,
            slot: None,
        }
    }

    /// Gives back the block, and forgets the segments that this rank and its peers added for this attempt.
    fn undo(&mut self, slices: &[MemberSlice]) {
        let heap = &mut self.transaction.ledger.heap;
        if let Some(block) = self.block {
            heap.give(block, self.bytes);
        }
        let mut added = Vec::new();
        for &MemberSlice { owner, slice } in slices {
            if slice.is_in_new_segment() {
                let number = segment_number(slice.heap_offset());
                added.push(SegmentName { owner, number });
            }
        }
        if let Some(start) = self.new_segment {
            added.push(SegmentName {
                owner: self.transaction.memory.node.rank,
                number: segment_number(start),
            });
        }
        if !added.is_empty() {
            heap.discard(|segment| {
                added.contains(&SegmentName {
                    owner: segment.owner,
                    number: segment.number,
                })
            });
        }
    }
}
