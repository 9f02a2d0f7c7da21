//! The ranks of a group, and how they fall into nodes.

#![forbid(unsafe_code)]

use crate::node::Topology;
use crate::{Error, Rank, Result};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A sequence of collectives. Collectives of different contexts may run at once, and their messages
/// never mix.
#[derive(Default)]
pub(crate) struct Context {
    /// The same on all members. It is 0 for the context that the world is in.
    pub id: u64,
    /// The number of subgroups made in this context so far.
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
        let child = self.subgroups.fetch_add(1, Ordering::Relaxed);
        // The low bit is set so that no subgroup has the world's id, which is 0.
        let id = hash((self.id, child)) | 1;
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

impl Subset {
    /// Those of `ranks` that `is_wanted` picks, in their order.
    fn new(ranks: &[Rank], me: Rank, mut is_wanted: impl FnMut(Rank) -> bool) -> Subset {
        let ranks: Vec<Rank> = ranks
            .iter()
            .copied()
            .filter(|&rank| is_wanted(rank))
            .collect();
        let me = ranks.iter().position(|&rank| rank == me);
        Subset { ranks, me }
    }
}

/// The ranks of a group, one of which is this rank.
pub(crate) struct Members {
    pub ranks: Vec<Rank>,
    /// This rank's position in `ranks`.
    pub me: usize,
    /// Positions, sorted by rank.
    by_rank: Vec<u32>,
    /// The members on this node.
    pub(super) local: Subset,
    /// The first member on each node.
    pub(super) leaders: Subset,
    /// A hash of `ranks`.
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
        let Some(own_position) = ranks.iter().position(|&rank| rank == me) else {
            return Err(bad(me, "cannot make a group that it is not in"));
        };
        let local = Subset::new(&ranks, me, |rank| {
            topology.leader(rank) == topology.leader(me)
        });
        let mut nodes_seen = BTreeSet::new();
        let leaders = Subset::new(&ranks, me, |rank| nodes_seen.insert(topology.leader(rank)));
        Ok(Arc::new(Members {
            me: own_position,
            local,
            leaders,
            fingerprint: hash(&ranks),
            by_rank,
            ranks,
        }))
    }

    #[inline]
    pub fn position(&self, rank: Rank) -> Option<usize> {
        // In the world, each rank is at its own index, so no search is needed.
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

    /// Whether every member is also a member of `other`.
    pub fn is_within(&self, other: &Members) -> bool {
        self.same_as(other)
            || self
                .ranks
                .iter()
                .all(|&rank| other.position(rank).is_some())
    }
}
