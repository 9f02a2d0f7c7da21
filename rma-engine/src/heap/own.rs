//! This rank's own segments: which bytes are free, and how many free pages it may keep.

use super::extents::Extents;
use super::memory::NodeMemory;
use super::pages::Pages;
use super::segment::{CELL, Identity, Segment};
use super::{Arena, GRANULE, HeapOffset, PLAIN, WindowId, heap_offset, split};
use crate::node::{Control, MAX_SEGMENTS};
use crate::sys::mapping::{ALIGNMENT, PageSize, clear_file, extend_file};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// A window's pages leave only with the window. So a block of this size has a segment to itself,
/// which no small block can keep alive.
const LARGE_FROM: usize = 16 << 20;

/// An arena, and whether the segments are those for large blocks.
type Class = (Arena, bool);

struct OwnSegment {
    pages: Pages,
    class: Class,
    in_file: Range<usize>,
    /// The bytes in its blocks.
    live: usize,
    /// Whether a network card may hold its pages, so that none may be given back.
    pinned: bool,
    /// The fingerprints of the groups whose members have all mapped the segment.
    known_to: BTreeSet<u64>,
}

/// Why a segment is added.
#[derive(Clone, Copy)]
pub(crate) enum Growth {
    /// For a block of this size, and for later ones.
    For(usize),
    /// For a block of this size, and no more.
    Exactly(usize),
    /// Because another member adds one to a new window.
    Along,
}

pub(crate) struct Heap {
    memory: Arc<NodeMemory>,
    segments: BTreeMap<usize, OwnSegment>,
    free: BTreeMap<Class, Extents>,
    /// Bytes in blocks, and bytes with pages.
    live: usize,
    committed: usize,
    /// Freed pages are kept for the next allocation, up to this many bytes.
    pub warm_limit: usize,
}

fn within(range: Range<HeapOffset>) -> Range<usize> {
    split(range.start).1..split(range.end).1
}

impl Heap {
    pub fn new(memory: Arc<NodeMemory>, warm_limit: usize) -> Heap {
        let (segments, free) = Default::default();
        Heap {
            memory,
            segments,
            free,
            live: 0,
            committed: 0,
            warm_limit,
        }
    }

    fn own(&mut self, at: HeapOffset) -> &mut OwnSegment {
        (self.segments.get_mut(&split(at).0)).expect("a block's segment")
    }

    pub fn segment(&self, at: HeapOffset) -> &Arc<Segment> {
        &self.segments[&split(at).0].pages.segment
    }

    /// The bytes in the blocks, and in the segments, of the classes that `wanted` picks.
    fn usage(&self, wanted: impl Fn(Class) -> bool) -> (usize, usize) {
        let segments = self.segments.values().filter(|own| wanted(own.class));
        segments.fold((0, 0), |(live, len), own| {
            (live + own.live, len + own.pages.segment.len)
        })
    }

    /// What counts as large grows with the heap, so that windows stay few.
    fn class(&self, arena: Arena, bytes: usize) -> Class {
        (
            arena,
            arena != PLAIN && bytes >= LARGE_FROM.max(self.live / 32),
        )
    }

    /// An arena grows by a share of what it holds, so that segments stay few.
    fn next_segment(&self, arena: Arena, growth: Growth) -> (Class, usize) {
        let (live, len) = self.usage(|class| class == (arena, false));
        let step = match arena {
            PLAIN => len / 2,
            // All of a window's pages are taken at once.
            _ => (live / 2).min(self.warm_limit / 2).max(live / 16),
        };
        let (bytes, step) = match growth {
            Growth::For(bytes) => (bytes, step.min(1 << 36)),
            Growth::Exactly(bytes) => (bytes, 0),
            // MPI cannot be trusted with an empty window.
            Growth::Along => return ((arena, false), step.saturating_sub(len - live).max(1)),
        };
        match self.class(arena, bytes) {
            class @ (_, true) => (class, bytes),
            class => (class, bytes.max(step).next_multiple_of(ALIGNMENT)),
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
        let (number, node) = (number.ok_or_else(full)?, &self.memory.node);
        let (class, len) = self.next_segment(window.arena, growth);
        let (len, me) = (len.next_multiple_of(GRANULE), node.local_rank());
        let in_file = self.gap_in_file(Segment::file_bytes(len).next_multiple_of(GRANULE));
        (node.files.get(me)).map_or(Ok(()), |file| extend_file(file, in_file.end))?;
        node.control.list_segment(me, number, in_file.start, len);
        let segment = (self.memory.attach(node.rank, number, window))
            .inspect_err(|_| node.control.list_segment(me, number, 0, 0))?;
        // A small first segment stays in small pages, so that an idle rank stays small.
        let page_size = match self.segments.is_empty() && len < LARGE_FROM {
            true => PageSize::Small,
            false => PageSize::Huge,
        };
        let start = heap_offset(number, 0);
        let own = OwnSegment {
            pages: Pages::new(segment, page_size),
            class,
            in_file,
            live: 0,
            pinned: false,
            known_to: BTreeSet::new(),
        };
        self.segments.insert(number, own);
        self.free.entry(class).or_default().give(start, len as u64);
        Ok(start)
    }

    /// Forgets the segments that `doomed` picks, own and peers' alike. They hold no block.
    pub fn discard(&mut self, doomed: impl Fn(&Identity) -> bool) {
        let (memory, mut released) = (self.memory.clone(), 0);
        let (node, me) = (&memory.node, memory.node.local_rank());
        self.segments.retain(|&number, own| {
            let segment = &own.pages.segment;
            if doomed(&segment.id) {
                node.control.list_segment(me, number, 0, 0);
                (self.free.entry(own.class).or_default()).remove(heap_offset(number, 0));
                released += own.pages.warm(0..segment.len);
                let clear = |file| clear_file(file, own.in_file.start, own.in_file.len());
                (node.files.get(me).map_or(Ok(()), clear)).expect("a memory file takes holes");
            }
            !doomed(&segment.id)
        });
        self.account(-(released as isize));
        self.free
            .retain(|_, extents| extents.ranges().next().is_some());
        memory.directory.remove(doomed);
    }

    /// Sets a block aside, if a segment of the arena has room.
    pub fn take(&mut self, arena: Arena, bytes: usize) -> Option<HeapOffset> {
        let (class, len) = (self.class(arena, bytes), bytes.next_multiple_of(CELL));
        let most = if class.1 { 2 * len as u64 } else { u64::MAX };
        let at = self.free.get_mut(&class)?.take(len as u64, most)?;
        self.own(at).live += len;
        self.live += len;
        Some(at)
    }

    /// The bytes that [`commit`](Self::commit) would take from the machine.
    pub fn cold_bytes(&mut self, at: HeapOffset, bytes: usize) -> usize {
        self.own(at).pages.cold(within(at..at + bytes as u64))
    }

    /// Gives a range its pages.
    pub fn commit(&mut self, at: HeapOffset, bytes: usize) -> io::Result<()> {
        let cold = self.cold_bytes(at, bytes);
        self.account(cold as isize);
        self.own(at).pages.commit(within(at..at + bytes as u64))
    }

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

    /// The groups whose members have all mapped the segment of `at`. Forgetting one is harmless.
    pub fn known_to(&mut self, at: HeapOffset) -> &mut BTreeSet<u64> {
        let known_to = &mut self.own(at).known_to;
        if known_to.len() > 256 {
            known_to.clear();
        }
        known_to
    }

    /// Says whether a network card may hold the pages of the segment of `at`.
    pub fn set_pinned(&mut self, at: HeapOffset, pinned: bool) {
        self.own(at).pinned = pinned;
    }

    pub fn holds_blocks(&self, at: HeapOffset) -> bool {
        self.segments[&split(at).0].live != 0
    }

    /// Takes back a block that nobody uses any more.
    pub fn give(&mut self, at: HeapOffset, bytes: usize) {
        let (len, own) = (bytes.next_multiple_of(CELL), self.own(at));
        own.pages.segment.mark(split(at).1, bytes, false);
        own.live -= len;
        let class = own.class;
        self.live -= len;
        let free = self.free.entry(class).or_default().give(at, len as u64);
        let around = at.saturating_sub(GRANULE as u64)..at + (len + GRANULE) as u64;
        self.release(
            free.start.max(around.start)..free.end.min(around.end),
            self.warm_limit,
        );
    }

    /// The bytes with pages that are in no block.
    pub fn warm(&self) -> usize {
        self.committed.saturating_sub(self.live)
    }

    /// Gives back pages that are not pinned, until no more than `limit` bytes are warm.
    pub fn trim(&mut self, limit: usize) {
        let free: Vec<_> = self.free.values().flat_map(Extents::ranges).collect();
        free.into_iter()
            .for_each(|range| self.release(range, limit));
    }

    /// The bytes that the segment of `at` could give back, were it not pinned.
    pub fn pinned_warm(&self, at: HeapOffset) -> usize {
        let (number, own) = (split(at).0, &self.segments[&split(at).0]);
        let free = self
            .free
            .get(&own.class)
            .into_iter()
            .flat_map(Extents::ranges);
        let free = free.filter(|range| split(range.start).0 == number);
        free.map(|range| own.pages.warm(within(range))).sum()
    }

    fn release(&mut self, free: Range<HeapOffset>, limit: usize) {
        let (excess, own) = (self.warm().saturating_sub(limit), self.own(free.start));
        if excess != 0 && !own.pinned {
            // SAFETY: callers pass part of a free extent.
            let released = unsafe { own.pages.release(within(free), excess) };
            self.account(-(released as isize));
        }
    }
}
