//! The ranks of a group, and how they fall into nodes.

#![forbid(unsafe_code)]

use crate::node::Topology;
use crate::{Error, Rank, Result};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A sequence of collectives. Those of different contexts may run at once, and never mix.
#[derive(Default)]
pub(crate) struct Context {
    /// The same on all members. It is 0 for the context that the world is in.
    pub id: u64,
    subgroups: AtomicU64,
    /// Held for the whole of a collective.
    pub(super) scratch: Mutex<Scratch>,
}

#[derive(Default)]
pub(super) struct Scratch {
    /// What a peer has sent.
    pub incoming: Vec<u8>,
    /// A copy of a small collective's data.
    pub message: Vec<u8>,
}

impl Context {
    /// The context of the next subgroup, which all members of the parent derive alike.
    pub fn next_child(&self) -> Context {
        let id = hash((self.id, self.subgroups.fetch_add(1, Ordering::Relaxed))) | 1;
        Context {
            id,
            ..Context::default()
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Some of a group's ranks, and this rank's position among them.
pub(crate) struct Subset {
    pub ranks: Vec<Rank>,
    pub me: Option<usize>,
}

pub(crate) struct Members {
    pub ranks: Vec<Rank>,
    pub me: usize,
    /// Positions, sorted by rank.
    by_rank: Vec<u32>,
    /// The members on this node.
    pub(super) local: Subset,
    /// The first member on each node.
    pub(super) leaders: Subset,
    pub fingerprint: u64,
}

impl Members {
    pub fn new(ranks: Vec<Rank>, me: Rank, topology: &Topology) -> Result<Arc<Members>> {
        let size = topology.size();
        if let Some(rank) = ranks
            .iter()
            .map(|rank| rank.index())
            .find(|&rank| rank >= size)
        {
            return Err(Error::BadRank { rank, size });
        }
        let rank_at = |member: u32| ranks[member as usize];
        let mut by_rank: Vec<u32> = (0..ranks.len() as u32).collect();
        by_rank.sort_by_key(|&member| rank_at(member));
        let bad = |rank, problem| Error::BadGroup { rank, problem };
        if let Some(pair) = by_rank
            .windows(2)
            .find(|pair| rank_at(pair[0]) == rank_at(pair[1]))
        {
            return Err(bad(rank_at(pair[0]), "is listed twice"));
        }
        let position = |ranks: &[Rank]| ranks.iter().position(|&rank| rank == me);
        let subset = |wanted: &mut dyn FnMut(Rank) -> bool| {
            let ranks: Vec<Rank> = ranks.iter().copied().filter(|&rank| wanted(rank)).collect();
            let me = position(&ranks);
            Subset { ranks, me }
        };
        let mut nodes = BTreeSet::new();
        Ok(Arc::new(Members {
            me: position(&ranks).ok_or(bad(me, "cannot make a group that it is not in"))?,
            local: subset(&mut |rank| topology.leader(rank) == topology.leader(me)),
            leaders: subset(&mut |rank| nodes.insert(topology.leader(rank))),
            fingerprint: hash(&ranks),
            by_rank,
            ranks,
        }))
    }

    #[inline]
    pub fn position(&self, rank: Rank) -> Option<usize> {
        if self.ranks.get(rank.index()) == Some(&rank) {
            return Some(rank.index());
        }
        let found =
            (self.by_rank).binary_search_by_key(&rank, |&member| self.ranks[member as usize]);
        found.ok().map(|at| self.by_rank[at] as usize)
    }

    #[inline]
    pub fn spans_nodes(&self) -> bool {
        self.leaders.ranks.len() > 1
    }

    pub fn same_as(&self, other: &Members) -> bool {
        std::ptr::eq(self, other) || self.ranks == other.ranks
    }

    pub fn is_within(&self, other: &Members) -> bool {
        self.same_as(other)
            || self
                .ranks
                .iter()
                .all(|&rank| other.position(rank).is_some())
    }
}
