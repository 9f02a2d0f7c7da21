//! This rank's own segments: which bytes are free, and how many free pages it may keep.

use super::extents::Extents;
use super::memory::NodeMemory;
use super::pages::Pages;
use super::segment::{CELL, Identity, Segment};
use super::{
    Arena, GRANULE, HeapOffset, PLAIN, WindowId, heap_offset, offset_in_segment, segment_number,
};
use crate::node::{Control, MAX_SEGMENTS};
use crate::sys::mapping::{ALIGNMENT, PageSize, clear_file, extend_file};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// A window's pages go back to Linux only when the window closes. So in a window, a block of this size
/// has a segment to itself, which no small block can keep alive.
const LARGE_FROM: usize = 16 << 20;

/// Spare room makes the segment for a block no larger than this.
const MAX_GROWTH: usize = 64 << 30;

/// A segment remembers about this many groups that have mapped it.
const MAX_REMEMBERED_GROUPS: usize = 256;

/// Segments that share a list of free extents.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    arena: Arena,
    /// Whether each of the segments was made for one large block.
    is_large: bool,
}

impl Class {
    fn of_small_blocks(arena: Arena) -> Class {
        Class {
            arena,
            is_large: false,
        }
    }
}

/// How full some segments are.
#[derive(Default)]
struct Usage {
    /// The bytes in their blocks.
    live: usize,
    /// The bytes in the segments.
    capacity: usize,
}

/// The segment to add next.
struct SegmentPlan {
    class: Class,
    len: usize,
}

struct OwnSegment {
    pages: Pages,
    class: Class,
    /// Where the segment lies in this rank's memory file.
    in_file: Range<usize>,
    /// The bytes in the segment's blocks.
    live: usize,
    /// Whether a network card may hold the segment's pages, so that no page may be given back.
    pinned: bool,
    /// The fingerprints of the groups whose members have all mapped the segment.
    mapped_by: BTreeSet<u64>,
}

/// Why a segment is added.
#[derive(Clone, Copy)]
pub(crate) enum Growth {
    /// For a block of this size, and for later ones.
    WithSpareRoom(usize),
    /// For a block of this size, and no more.
    BlockOnly(usize),
    /// For no block. Another member has added a segment, and their new window needs a segment of every member.
    ToJoinWindow,
}

pub(crate) struct Heap {
    memory: Arc<NodeMemory>,
    /// By number.
    segments: BTreeMap<usize, OwnSegment>,
    free: BTreeMap<Class, Extents>,
    /// The bytes in blocks.
    live: usize,
    /// The bytes that have pages.
    committed: usize,
    /// Freed pages are kept for the next allocation, up to this many bytes.
    pub warm_limit: usize,
}

/// A range of heap offsets, as offsets in its segment.
fn in_segment(range: Range<HeapOffset>) -> Range<usize> {
    offset_in_segment(range.start)..offset_in_segment(range.end)
}

impl Heap {
    pub fn new(memory: Arc<NodeMemory>, warm_limit: usize) -> Heap {
        Heap {
            memory,
            segments: BTreeMap::new(),
            free: BTreeMap::new(),
            live: 0,
            committed: 0,
            warm_limit,
        }
    }

    fn own(&mut self, at: HeapOffset) -> &mut OwnSegment {
        (self.segments.get_mut(&segment_number(at))).expect("a block's segment")
    }

    pub fn segment(&self, at: HeapOffset) -> &Arc<Segment> {
        &self.segments[&segment_number(at)].pages.segment
    }

    fn usage(&self, class: Class) -> Usage {
        let mut usage = Usage::default();
        for own in self.segments.values().filter(|own| own.class == class) {
            usage.live += own.live;
            usage.capacity += own.pages.segment.len;
        }
        usage
    }

    /// The class of a block of `bytes` bytes. The size from which a block counts as large grows with the
    /// heap, so that windows stay few.
    fn class(&self, arena: Arena, bytes: usize) -> Class {
        let large_from = LARGE_FROM.max(self.live / 32);
        Class {
            arena,
            is_large: arena != PLAIN && bytes >= large_from,
        }
    }

    /// An arena grows by a share of what it holds, so that segments stay few.
    fn plan_segment(&self, arena: Arena, growth: Growth) -> SegmentPlan {
        let small_blocks = Class::of_small_blocks(arena);
        let Usage { live, capacity } = self.usage(small_blocks);
        let usual_len = if arena == PLAIN {
            capacity / 2
        } else {
            // All of a window's pages are taken at once, and count as warm. So such an arena grows by
            // half only while that fits well within the warm limit, and never by less than a sixteenth.
            (live / 2).min(self.warm_limit / 2).max(live / 16)
        };
        let for_block = |bytes: usize, least_len: usize| {
            let class = self.class(arena, bytes);
            let len = if class.is_large {
                bytes
            } else {
                bytes.max(least_len).next_multiple_of(ALIGNMENT)
            };
            SegmentPlan { class, len }
        };
        match growth {
            Growth::WithSpareRoom(bytes) => for_block(bytes, usual_len.min(MAX_GROWTH)),
            Growth::BlockOnly(bytes) => for_block(bytes, 0),
            Growth::ToJoinWindow => {
                let free = capacity - live;
                // The segment has at least one byte, because MPI cannot be trusted with an empty window.
                SegmentPlan {
                    class: small_blocks,
                    len: usual_len.saturating_sub(free).max(1),
                }
            }
        }
    }

    /// The first gap of `len` bytes in this rank's file, after the room for the control block.
    fn gap_in_file(&self, len: usize) -> Range<usize> {
        let mut taken: Vec<_> = self
            .segments
            .values()
            .map(|own| own.in_file.clone())
            .collect();
        taken.sort_by_key(|range| range.start);
        let mut start = Control::bytes(self.memory.node.files.len()).next_multiple_of(ALIGNMENT);
        for range in taken {
            if range.start < start + len {
                start = range.end.next_multiple_of(ALIGNMENT);
            }
        }
        start..start + len
    }

    /// Adds a segment, and returns its start.
    pub fn grow(&mut self, window: WindowId, growth: Growth) -> io::Result<HeapOffset> {
        let number = (0..MAX_SEGMENTS).find(|number| !self.segments.contains_key(number));
        let full = || io::Error::other(format!("it has {MAX_SEGMENTS} segments, the limit"));
        let number = number.ok_or_else(full)?;
        let node = &self.memory.node;
        let me = node.local_rank();
        let SegmentPlan { class, len } = self.plan_segment(window.arena, growth);
        let len = len.next_multiple_of(GRANULE);
        let in_file = self.gap_in_file(Segment::file_bytes(len).next_multiple_of(GRANULE));
        if let Some(file) = node.files.get(me) {
            extend_file(file, in_file.end)?;
        }
        node.control.list_segment(me, number, in_file.start, len);
        let segment = match self.memory.attach(node.rank, number, window) {
            Ok(segment) => segment,
            Err(error) => {
                node.control.unlist_segment(me, number);
                return Err(error);
            }
        };
        // A small first segment stays in small pages, so that an idle rank stays small.
        let page_size = if self.segments.is_empty() && len < LARGE_FROM {
            PageSize::Small
        } else {
            PageSize::Huge
        };
        let start = heap_offset(number, 0);
        let own = OwnSegment {
            pages: Pages::new(segment, page_size),
            class,
            in_file,
            live: 0,
            pinned: false,
            mapped_by: BTreeSet::new(),
        };
        self.segments.insert(number, own);
        self.free.entry(class).or_default().give(start, len as u64);
        Ok(start)
    }

    /// Forgets the segments that `is_discarded` picks, whether this rank or a peer owns them. Those
    /// segments hold no block.
    pub fn discard(&mut self, is_discarded: impl Fn(&Identity) -> bool) {
        let memory = self.memory.clone();
        let node = &memory.node;
        let me = node.local_rank();
        let mut released = 0;
        self.segments.retain(|&number, own| {
            let segment = &own.pages.segment;
            if !is_discarded(&segment.id) {
                return true;
            }
            node.control.unlist_segment(me, number);
            let free = self.free.entry(own.class).or_default();
            free.remove(heap_offset(number, 0));
            released += own.pages.warm(0..segment.len);
            if let Some(file) = node.files.get(me) {
                clear_file(file, own.in_file.start, own.in_file.len())
                    .expect("a memory file takes holes");
            }
            false
        });
        self.account(-(released as isize));
        self.free
            .retain(|_, extents| extents.ranges().next().is_some());
        memory.directory.remove(is_discarded);
    }

    /// Sets a block aside, if a segment of the arena has room.
    pub fn take(&mut self, arena: Arena, bytes: usize) -> Option<HeapOffset> {
        let class = self.class(arena, bytes);
        let len = bytes.next_multiple_of(CELL);
        // A large block must fill at least half of the extent that it takes, as it keeps the segment alive.
        let longest_extent = if class.is_large {
            2 * len as u64
        } else {
            u64::MAX
        };
        let at = self
            .free
            .get_mut(&class)?
            .take(len as u64, longest_extent)?;
        self.own(at).live += len;
        self.live += len;
        Some(at)
    }

    /// The bytes that [`commit`](Self::commit) would take from the machine.
    pub fn cold_bytes(&mut self, at: HeapOffset, bytes: usize) -> usize {
        self.own(at).pages.cold(in_segment(at..at + bytes as u64))
    }

    /// Gives a range its pages.
    pub fn commit(&mut self, at: HeapOffset, bytes: usize) -> io::Result<()> {
        let cold = self.cold_bytes(at, bytes);
        self.account(cold as isize);
        self.own(at).pages.commit(in_segment(at..at + bytes as u64))
    }

    /// Records that the committed bytes have changed by `change`, here and in the node's counters.
    fn account(&mut self, change: isize) {
        if change != 0 {
            self.committed = self.committed.wrapping_add_signed(change);
            let counters = self.memory.node.control.counters();
            counters
                .committed
                .fetch_add(change as u64, Ordering::Relaxed);
            (counters.releases).fetch_add((change < 0).into(), Ordering::Release);
        }
    }

    /// The groups whose members have all mapped the segment of `at`.
    /// A group that is forgotten only repeats the steps that map the segment.
    pub fn mapped_by(&mut self, at: HeapOffset) -> &mut BTreeSet<u64> {
        let mapped_by = &mut self.own(at).mapped_by;
        if mapped_by.len() > MAX_REMEMBERED_GROUPS {
            mapped_by.clear();
        }
        mapped_by
    }

    /// Says whether a network card may hold the pages of the segment of `at`.
    pub fn set_pinned(&mut self, at: HeapOffset, pinned: bool) {
        self.own(at).pinned = pinned;
    }

    pub fn holds_blocks(&self, at: HeapOffset) -> bool {
        self.segments[&segment_number(at)].live != 0
    }

    /// Takes back a block that nobody uses any more.
    pub fn give(&mut self, at: HeapOffset, bytes: usize) {
        let len = bytes.next_multiple_of(CELL);
        let own = self.own(at);
        own.pages.segment.mark(offset_in_segment(at), bytes, false);
        own.live -= len;
        let class = own.class;
        self.live -= len;
        let free = self.free.entry(class).or_default().give(at, len as u64);
        // Only the block's own granules, which may reach past either end of the block, can have become free.
        let start = free.start.max(at.saturating_sub(GRANULE as u64));
        let end = free.end.min(at + (len + GRANULE) as u64);
        self.release(start..end, self.warm_limit);
    }

    /// The bytes with pages that are in no block.
    pub fn warm(&self) -> usize {
        self.committed.saturating_sub(self.live)
    }

    /// Gives back pages that are not pinned, until no more than `limit` bytes are warm.
    pub fn trim(&mut self, limit: usize) {
        let free: Vec<_> = self.free.values().flat_map(Extents::ranges).collect();
        for range in free {
            self.release(range, limit);
        }
    }

    /// The bytes that the segment of `at` could give back, were it not pinned.
    pub fn pinned_warm(&self, at: HeapOffset) -> usize {
        let number = segment_number(at);
        let own = &self.segments[&number];
        let Some(free) = self.free.get(&own.class) else {
            return 0;
        };
        free.ranges()
            .filter(|range| segment_number(range.start) == number)
            .map(|range| own.pages.warm(in_segment(range)))
            .sum()
    }

    /// Gives back pages from `free`, unless they are pinned, until no more than `limit` bytes are warm.
    fn release(&mut self, free: Range<HeapOffset>, limit: usize) {
        let excess = self.warm().saturating_sub(limit);
        let own = self.own(free.start);
        if excess != 0 && !own.pinned {
            // SAFETY: callers pass part of a free extent.
            let released = unsafe { own.pages.release(in_segment(free), excess) };
            self.account(-(released as isize));
        }
    }
}
