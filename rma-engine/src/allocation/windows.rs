//! The arenas whose segments are in windows. MPI promises no atomicity across windows that overlap,
//! so each such segment has one window, and belongs to the one set of ranks that made it.
//!
//! A network card may pin a window's pages, so the pages go back to Linux only while the window is closed.

use super::ledger::{Transaction, WindowedArena};
use crate::collective::Members;
use crate::heap::{Arena, HeapOffset, PLAIN, WindowId};
use crate::mpi::fatal;
use crate::transport::WindowUse;
use bytemuck::{Pod, Zeroable};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Beyond this many arenas on any member, a window is closed as soon as it is empty. MPICH has about
/// 2,000 windows and communicators in all.
const MANY_ARENAS: usize = 16;

/// A member's reasons to [shrink](Transaction::shrink). After a merge, a field is true if any member set it.
#[derive(Clone, Copy)]
pub(super) struct ShrinkVotes {
    /// The member may be keeping more free pages than its limit allows.
    pub too_warm: bool,
    /// Every window that holds no block must be closed.
    pub close_empty: bool,
}

impl ShrinkVotes {
    const TOO_WARM: u32 = 1;
    const CLOSE_EMPTY: u32 = 2;

    /// The form in which votes are merged.
    pub fn to_bits(self) -> u32 {
        let bit = |is_set: bool, bit: u32| if is_set { bit } else { 0 };
        bit(self.too_warm, ShrinkVotes::TOO_WARM) | bit(self.close_empty, ShrinkVotes::CLOSE_EMPTY)
    }

    pub fn from_bits(bits: u32) -> ShrinkVotes {
        ShrinkVotes {
            too_warm: bits & ShrinkVotes::TOO_WARM != 0,
            close_empty: bits & ShrinkVotes::CLOSE_EMPTY != 0,
        }
    }
}

/// What a member says of its segment in one window. After a merge, a bit is set if any member set it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Verdict(u8);

impl Verdict {
    /// The segment holds a block.
    const IN_USE: u8 = 1;
    /// The member must give back the segment's free pages to get within its limit.
    const WASTEFUL: u8 = 2;

    fn is_in_use(self) -> bool {
        self.0 & Verdict::IN_USE != 0
    }

    fn is_wasteful(self) -> bool {
        self.0 & Verdict::WASTEFUL != 0
    }

    /// Whether the window must close to give back pages, although it holds blocks.
    fn needs_trimming(self) -> bool {
        self.is_in_use() && self.is_wasteful()
    }
}

/// A window, and the start of this rank's segment in it.
#[derive(Clone, Copy)]
struct WindowSegment {
    window: WindowId,
    start: HeapOffset,
}

impl Transaction<'_, '_> {
    /// This group's own arena, if it has one.
    fn arena(&mut self) -> Option<&mut WindowedArena> {
        self.ledger.arenas.get_mut(&self.collective.members.ranks)
    }

    /// The window that this group's next segments would be in. The group allocates from the arena of
    /// that window, which is the plain arena if the group needs no windows.
    pub fn next_window(&mut self) -> WindowId {
        let members = Arc::clone(&self.collective.members);
        let windowed = match self.network.windows() {
            WindowUse::Never => false,
            WindowUse::World => {
                members.ranks.len() == self.memory.node.topology.size() && members.ranks.is_sorted()
            }
            WindowUse::Required => members.spans_nodes(),
        };
        if windowed && self.arena().is_none() {
            self.add_arena(members);
        }
        let Some(arena) = self.arena() else {
            return WindowId::default();
        };
        let unused_round = (0..).find(|round| !arena.segments.contains_key(round));
        WindowId {
            arena: arena.number,
            round: unused_round.expect("endless"),
        }
    }

    /// Gives `members` an arena with no segments, under the lowest number that is free.
    fn add_arena(&mut self, members: Arc<Members>) {
        let arenas = &mut self.ledger.arenas;
        let taken: Vec<Arena> = arenas.values().map(|arena| arena.number).collect();
        let number = (PLAIN + 1..).find(|number| !taken.contains(number));
        let ranks = members.ranks.clone();
        let arena = WindowedArena {
            number: number.expect("endless"),
            members,
            segments: BTreeMap::new(),
        };
        arenas.insert(ranks, arena);
    }

    /// Collective. Makes the window of a new segment on each member, or fails on all. A transport
    /// that can do without the window goes on without it, and that is no failure.
    pub fn open_window(&mut self, start: HeapOffset) -> Result<(), String> {
        let segment = self.ledger.heap.segment(start).clone();
        let opened = self
            .network
            .add_window(&self.collective.members.ranks, &segment);
        self.ledger.heap.set_pinned(start, opened.is_ok());
        if self.network.windows() == WindowUse::Required {
            opened?;
        }
        let arena = self.arena().expect("the segment's arena");
        arena.segments.insert(segment.id.window.round, start);
        Ok(())
    }

    /// This rank's votes on [shrinking](Self::shrink), once `leaving` more bytes have been released.
    pub fn shrink_votes(&self, leaving: usize) -> ShrinkVotes {
        let heap = &self.ledger.heap;
        let arenas = self.ledger.arenas.len();
        ShrinkVotes {
            too_warm: arenas != 0 && heap.warm() + leaving > heap.warm_limit,
            close_empty: arenas > MANY_ARENAS,
        }
    }

    /// Collective. Brings each member's free pages within its limit, as far as this group's windows
    /// hold those pages. `votes` are the merged votes of all members.
    pub fn shrink(&mut self, votes: ShrinkVotes) {
        if !votes.too_warm && !votes.close_empty {
            return;
        }
        let Some(arena) = self.arena() else {
            return;
        };
        let mut segments = Vec::new();
        for (&round, &start) in &arena.segments {
            let window = WindowId {
                arena: arena.number,
                round,
            };
            segments.push(WindowSegment { window, start });
        }
        if votes.close_empty {
            self.ledger.empty_quarantine();
        }
        let mut verdicts = self.judge(&segments);
        self.collective.merge(&mut verdicts);

        // Other threads, and unfinished handles, may be using a window that is about to close.
        let _pause = if verdicts.iter().any(|verdict| verdict.needs_trimming()) {
            let pause = self.network.pause();
            self.collective.barrier();
            Some(pause)
        } else {
            None
        };
        let mut any_discarded = false;
        for (&segment, verdict) in segments.iter().zip(verdicts) {
            if verdict.needs_trimming() {
                self.trim_window(segment);
            } else if !verdict.is_in_use() && (verdict.is_wasteful() || votes.close_empty) {
                self.discard_window(segment.window);
                any_discarded = true;
            }
        }
        if any_discarded {
            // No segment's number is used again until every member has forgotten the segment.
            self.collective.barrier();
        }
        if self.arena().is_some_and(|arena| arena.segments.is_empty()) {
            self.ledger.arenas.remove(&self.collective.members.ranks);
        }
    }

    /// Collective. Closes a window that holds no block, and forgets its segments.
    fn discard_window(&mut self, window: WindowId) {
        self.network.remove_window(window);
        self.ledger.heap.discard(|segment| segment.window == window);
        self.arena()
            .expect("found above")
            .segments
            .remove(&window.round);
    }

    /// Collective. Closes a window that holds blocks, so that its free pages can be given back.
    fn trim_window(&mut self, segment: WindowSegment) {
        self.network.remove_window(segment.window);
        let heap = &mut self.ledger.heap;
        heap.set_pinned(segment.start, false);
        heap.trim(heap.warm_limit / 2);
        // An optional window stays closed, since opening it may pin the same pages again.
        if self.network.windows() == WindowUse::Required
            && let Err(cause) = self.open_window(segment.start)
        {
            fatal(format_args!("cannot open a window again: {cause}"));
        }
    }

    /// This rank's verdict on each of its `segments`, once it has given back what it can without
    /// closing a window.
    fn judge(&mut self, segments: &[WindowSegment]) -> Vec<Verdict> {
        let heap = &mut self.ledger.heap;
        heap.trim(heap.warm_limit);
        let mut verdicts = vec![Verdict::zeroed(); segments.len()];
        for (verdict, segment) in verdicts.iter_mut().zip(segments) {
            if heap.holds_blocks(segment.start) {
                verdict.0 |= Verdict::IN_USE;
            }
        }
        let mut warm = heap.warm();
        if warm <= heap.warm_limit {
            return verdicts;
        }
        // Pick the segments with the most free pages, until the remaining free pages are within the limit.
        let free_bytes = segments
            .iter()
            .map(|segment| heap.pinned_warm(segment.start));
        let mut candidates: Vec<_> = free_bytes.zip(&mut verdicts).collect();
        candidates.sort_by_key(|&(free_bytes, _)| Reverse(free_bytes));
        for (free_bytes, verdict) in candidates {
            if free_bytes != 0 && warm > heap.warm_limit {
                verdict.0 |= Verdict::WASTEFUL;
            }
            warm = warm.saturating_sub(free_bytes);
        }
        verdicts
    }
}
