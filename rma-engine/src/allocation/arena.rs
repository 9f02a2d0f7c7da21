//! The arenas whose slabs are in windows. MPI promises no atomicity across windows that overlap, so
//! each such slab has one window, and belongs to the one set of ranks that made it.

use crate::collective::Session;
use crate::memory::{Arena, PLAIN, WindowKey};
use crate::{Rank, Route};
use std::collections::BTreeMap;

/// Beyond this many on any member, an arena is closed as soon as it is empty. MPICH has about 2,000
/// windows and communicators in all.
const KEPT: usize = 16;

#[derive(Default)]
pub(super) struct Arenas {
    made: Arena,
    by_members: BTreeMap<Vec<Rank>, Arena>,
    states: BTreeMap<Arena, State>,
}

#[derive(Default)]
struct State {
    rounds: u32,
    /// Allocations, bytes in this rank's slabs, and whether a member asked to close it.
    live: usize,
    bytes: usize,
    unwanted: bool,
}

impl Arenas {
    /// The window that the arena's next slab would be in.
    pub fn next_window(&self, arena: Arena) -> WindowKey {
        WindowKey {
            arena,
            round: self.states.get(&arena).map_or(0, |state| state.rounds),
        }
    }

    pub fn grew(&mut self, arena: Arena, bytes: usize) {
        let state = self.states.entry(arena).or_default();
        (state.rounds, state.bytes) = (state.rounds + 1, state.bytes + bytes);
    }

    pub fn count(&mut self, arena: Arena, change: isize) {
        if let Some(state) = self.states.get_mut(&arena) {
            state.live = state.live.wrapping_add_signed(change);
        }
    }
}

impl Session<'_> {
    fn existing_arena(&self) -> Option<Arena> {
        self.book
            .ledger
            .arenas
            .by_members
            .get(&self.members.ranks)
            .copied()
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
            arenas.states.insert(arenas.made, State::default());
            arenas.made
        })
    }

    /// This rank's vote on closing the group's arena once it is empty.
    pub(super) fn wants_arena_closed(&self) -> bool {
        let states = &self.book.ledger.arenas.states;
        let costly =
            |arena| states.len() > KEPT || states[&arena].bytes > self.book.heap.warm_limit;
        self.existing_arena().is_some_and(costly)
    }

    pub(super) fn record_arena_vote(&mut self, unwanted: bool) {
        if let Some(arena) = self.existing_arena() {
            self.book
                .ledger
                .arenas
                .states
                .entry(arena)
                .or_default()
                .unwanted = unwanted;
        }
    }

    /// Collective if it closes anything, which all members decide alike.
    pub(super) fn close_arena_if_agreed(&mut self) {
        let Some(arena) = self.existing_arena() else {
            return;
        };
        let state = &self.book.ledger.arenas.states[&arena];
        if state.unwanted && state.live == 0 {
            self.core.close_windows(arena);
            self.book
                .heap
                .discard(&self.core.host, |slab| slab.window.arena == arena);
            let arenas = &mut self.book.ledger.arenas;
            arenas.states.remove(&arena);
            arenas.by_members.remove(&self.members.ranks);
        }
    }
}
