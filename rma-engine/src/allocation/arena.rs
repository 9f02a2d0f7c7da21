//! The arenas whose segments are in windows. MPI promises no atomicity across windows that overlap, so
//! each such segment has one window, and belongs to the one set of ranks that made it.
//!
//! A network card may pin a window's pages, so they go back to the host only with their window.

use super::Layout;
use crate::collective::Session;
use crate::memory::{Arena, PLAIN, WindowId};
use crate::{Rank, Route};
use std::collections::BTreeMap;

/// Beyond this many arenas on any member, a window is closed as soon as it is empty. MPICH has about
/// 2,000 windows and communicators in all.
const KEPT: usize = 16;

#[derive(Default)]
pub(super) struct Arenas {
    made: Arena,
    by_members: BTreeMap<Vec<Rank>, Arena>,
    windows: BTreeMap<WindowId, Usage>,
}

struct Usage {
    /// The allocations that have a slice in the window, on any member.
    live: usize,
    /// The size of this rank's segment.
    bytes: usize,
}

impl Arenas {
    fn of(&self, arena: Arena) -> impl Iterator<Item = (&WindowId, &Usage)> {
        let key = |round| WindowId { arena, round };
        self.windows.range(key(0)..=key(u32::MAX))
    }

    /// The window that the arena's next segment would be in.
    pub fn next_window(&self, arena: Arena) -> WindowId {
        let mut keys = (0..).map(|round| WindowId { arena, round });
        keys.find(|key| !self.windows.contains_key(key))
            .expect("endless")
    }

    pub fn grew(&mut self, window: WindowId, bytes: usize) {
        self.windows.insert(window, Usage { live: 0, bytes });
    }

    pub fn count(&mut self, layout: &Layout, change: isize) {
        for window in &layout.windows {
            let usage = self
                .windows
                .get_mut(window)
                .expect("a live allocation's window");
            usage.live = usage.live.wrapping_add_signed(change);
        }
    }
}

impl Session<'_> {
    fn existing_arena(&self) -> Option<Arena> {
        let by_members = &self.book.ledger.arenas.by_members;
        by_members.get(&self.members.ranks).copied()
    }

    /// The arena that this group allocates from.
    pub(super) fn arena(&mut self) -> Arena {
        let windowed = self.core.host.plan.is_some_and(|plan| match plan.route {
            Route::Rma => self.members.spans_hosts(),
            _ => plan.windows.is_some() && self.members.same_as(&self.core.world),
        });
        if !windowed {
            return PLAIN;
        }
        self.existing_arena().unwrap_or_else(|| {
            let arenas = &mut self.book.ledger.arenas;
            arenas.made += 1;
            arenas
                .by_members
                .insert(self.members.ranks.clone(), arenas.made);
            arenas.made
        })
    }

    /// This rank's vote on closing the group's windows that are empty once `leaving` have gone.
    pub(super) fn wants_windows_closed<'l>(
        &self,
        leaving: impl Iterator<Item = &'l Layout> + Clone,
    ) -> bool {
        let Some(arena) = self.existing_arena() else {
            return false;
        };
        let arenas = &self.book.ledger.arenas;
        let empty = arenas.of(arena).filter(|(key, usage)| {
            usage.live
                == leaving
                    .clone()
                    .filter(|layout| layout.windows.contains(key))
                    .count()
        });
        let idle: usize = empty.map(|(_, usage)| usage.bytes).sum();
        arenas.by_members.len() > KEPT || idle > self.book.heap.warm_limit
    }

    /// Collective.
    pub(super) fn close_empty_windows(&mut self) {
        let Some(arena) = self.existing_arena() else {
            return;
        };
        let empty = self
            .book
            .ledger
            .arenas
            .of(arena)
            .filter(|(_, usage)| usage.live == 0);
        let empty: Vec<WindowId> = empty.map(|(&key, _)| key).collect();
        if !empty.is_empty() {
            self.empty_quarantine(Some(arena));
            self.core.close_windows(&empty);
            self.book
                .heap
                .discard(&self.core.host, |segment| empty.contains(&segment.window));
            // No segment's number is used again until every member has forgotten the segment.
            self.any(false);
        }
        let arenas = &mut self.book.ledger.arenas;
        arenas.windows.retain(|key, _| !empty.contains(key));
        if arenas.of(arena).next().is_none() {
            arenas.by_members.remove(&self.members.ranks);
        }
    }
}
