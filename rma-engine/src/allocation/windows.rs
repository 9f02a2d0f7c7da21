//! The arenas whose segments are in windows. MPI promises no atomicity across windows that overlap,
//! so each such segment has one window, and belongs to the one set of ranks that made it.
//!
//! A network card may pin a window's pages, so they go back to Linux only while it is closed.

use super::ledger::{Transaction, WindowedArena};
use crate::heap::{Arena, HeapOffset, PLAIN, WindowId};
use crate::mpi::fatal;
use crate::transport::WindowUse;
use std::cmp::Reverse;
use std::sync::Arc;

/// Beyond this many arenas on any member, a window is closed as soon as it is empty. MPICH has about
/// 2,000 windows and communicators in all.
const KEPT: usize = 16;

/// A member's votes: that it may be keeping too many free pages, and that empty windows must go.
const TOO_WARM: u64 = 1;
pub(super) const CLOSE_EMPTY: u64 = 2;

/// What a member says of one window.
const IN_USE: u8 = 1;
const WASTEFUL: u8 = 2;

impl Transaction<'_, '_> {
    fn arena(&mut self) -> Option<&mut WindowedArena> {
        self.ledger.arenas.get_mut(&self.collective.members.ranks)
    }

    /// The window that this group's next segments would be in. Its arena is where the group allocates.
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
            let taken: Vec<Arena> = self
                .ledger
                .arenas
                .values()
                .map(|arena| arena.number)
                .collect();
            let number = (PLAIN + 1..)
                .find(|number| !taken.contains(number))
                .expect("endless");
            let (ranks, segments) = (members.ranks.clone(), Default::default());
            self.ledger.arenas.insert(
                ranks,
                WindowedArena {
                    number,
                    members,
                    segments,
                },
            );
        }
        self.arena().map_or(WindowId::default(), |arena| WindowId {
            arena: arena.number,
            round: (0..)
                .find(|round| !arena.segments.contains_key(round))
                .expect("endless"),
        })
    }

    /// Collective. Makes the window of a new segment on each member, or fails on all.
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
    pub fn shrink_votes(&self, leaving: usize) -> u64 {
        let (heap, arenas) = (&self.ledger.heap, self.ledger.arenas.len());
        let too_warm = arenas != 0 && heap.warm() + leaving > heap.warm_limit;
        u64::from(too_warm) * TOO_WARM + u64::from(arenas > KEPT) * CLOSE_EMPTY
    }

    /// Collective. Brings each member's free pages within its limit, as far as this group's windows
    /// hold them. `votes` are those of all members.
    pub fn shrink(&mut self, votes: u64) {
        let Some(arena) = self.arena().filter(|_| votes != 0) else {
            return;
        };
        let (arena, segments): (_, Vec<_>) =
            (arena.number, arena.segments.clone().into_iter().collect());
        if votes & CLOSE_EMPTY != 0 {
            self.ledger.empty_quarantine();
        }
        let (limit, mut verdicts) = (self.ledger.heap.warm_limit, self.judge(&segments));
        self.collective.merge(&mut verdicts);
        // Other threads, and unfinished handles, may be using a window that is about to close.
        let _pause = verdicts.contains(&(WASTEFUL | IN_USE)).then(|| {
            let pause = self.network.pause();
            self.collective.any(false);
            pause
        });
        let mut any_discarded = false;
        for (&(round, start), verdict) in segments.iter().zip(verdicts) {
            let window = WindowId { arena, round };
            if verdict == WASTEFUL || verdict == 0 && votes & CLOSE_EMPTY != 0 {
                self.network.remove_window(window);
                self.ledger.heap.discard(|segment| segment.window == window);
                self.arena().expect("found above").segments.remove(&round);
                any_discarded = true;
            } else if verdict == WASTEFUL | IN_USE {
                self.network.remove_window(window);
                self.ledger.heap.set_pinned(start, false);
                self.ledger.heap.trim(limit / 2);
                // An optional window stays closed, since opening it may pin the same pages again.
                if self.network.windows() == WindowUse::Required {
                    let reopened = self.open_window(start);
                    reopened.unwrap_or_else(|cause| {
                        fatal(format_args!("cannot open a window again: {cause}"))
                    });
                }
            }
        }
        if any_discarded {
            // No segment's number is used again until every member has forgotten the segment.
            self.collective.any(false);
        }
        if self.arena().is_some_and(|arena| arena.segments.is_empty()) {
            self.ledger.arenas.remove(&self.collective.members.ranks);
        }
    }

    /// For each of this rank's segments, whether it is in use, and whether it must give up its free pages.
    fn judge(&mut self, segments: &[(u32, HeapOffset)]) -> Vec<u8> {
        let heap = &mut self.ledger.heap;
        heap.trim(heap.warm_limit);
        let mut verdicts: Vec<_> = segments
            .iter()
            .map(|&(_, start)| u8::from(heap.holds_blocks(start)) * IN_USE)
            .collect();
        let mut warm = heap.warm();
        if warm > heap.warm_limit {
            let mut wastes: Vec<_> = segments
                .iter()
                .map(|&(_, start)| heap.pinned_warm(start))
                .zip(0..)
                .collect();
            wastes.sort_by_key(|&(waste, _)| Reverse(waste));
            for (waste, index) in wastes {
                verdicts[index] |= u8::from(waste != 0 && warm > heap.warm_limit) * WASTEFUL;
                warm = warm.saturating_sub(waste);
            }
        }
        verdicts
    }
}
