//! Ranks, and ordered sets of them.

#![forbid(unsafe_code)]

use crate::start::topology::Topology;
use crate::{Error, Result, Runtime};
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

/// A process, by its rank in the runtime's communicator. A position in a [`Group`] is a `usize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(pub u32);

impl Rank {
    /// The rank as an index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl std::fmt::Display for Rank {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

/// An ordered set of ranks that includes this one. It holds no resource of MPI or the host.
///
/// Groups that list the same ranks in the same order are equal, and can stand in for each other.
/// Ranks call the collectives of the groups that they share in the same order.
#[derive(Clone)]
pub struct Group {
    pub(crate) runtime: Runtime,
    pub(crate) members: Arc<Members>,
}

/// Some ranks, and this rank's position among them.
pub(crate) struct Circle {
    pub ranks: Vec<Rank>,
    pub me: Option<usize>,
}

pub(crate) struct Members {
    pub ranks: Vec<Rank>,
    pub me: usize,
    /// Positions, sorted by rank.
    by_rank: Vec<u32>,
    /// The members on this host.
    pub neighbours: Circle,
    /// The first member on each host.
    pub leaders: Circle,
    pub fingerprint: u64,
}

impl Members {
    pub fn new(ranks: Vec<Rank>, me: Rank, topology: &Topology) -> Result<Members> {
        let size = topology.size();
        if let Some(rank) = ranks
            .iter()
            .map(|rank| rank.index())
            .find(|&rank| rank >= size)
        {
            return Err(Error::BadRank { rank, size });
        }
        let mut by_rank: Vec<u32> = (0..ranks.len() as u32).collect();
        by_rank.sort_by_key(|&member| ranks[member as usize]);
        let rank_at = |member: u32| ranks[member as usize];
        if let Some(pair) = by_rank
            .windows(2)
            .find(|pair| rank_at(pair[0]) == rank_at(pair[1]))
        {
            return Err(Error::BadGroup {
                rank: rank_at(pair[0]),
                problem: "is listed twice",
            });
        }
        let circle = |wanted: &mut dyn FnMut(Rank) -> bool| {
            let ranks: Vec<Rank> = ranks.iter().copied().filter(|&rank| wanted(rank)).collect();
            Circle {
                me: ranks.iter().position(|&rank| rank == me),
                ranks,
            }
        };
        let (mut hosts, mut hasher) = (BTreeSet::new(), DefaultHasher::new());
        ranks.hash(&mut hasher);
        let outside = Error::BadGroup {
            rank: me,
            problem: "cannot make a group that it is not in",
        };
        Ok(Members {
            me: ranks.iter().position(|&rank| rank == me).ok_or(outside)?,
            neighbours: circle(&mut |rank| topology.leader(rank) == topology.leader(me)),
            leaders: circle(&mut |rank| hosts.insert(topology.leader(rank))),
            fingerprint: hasher.finish(),
            by_rank,
            ranks,
        })
    }

    #[inline]
    pub fn position(&self, rank: Rank) -> Option<usize> {
        if self.ranks.get(rank.index()) == Some(&rank) {
            return Some(rank.index());
        }
        let found = self
            .by_rank
            .binary_search_by_key(&rank, |&member| self.ranks[member as usize]);
        found.ok().map(|at| self.by_rank[at] as usize)
    }

    #[inline]
    pub fn spans_hosts(&self) -> bool {
        self.leaders.ranks.len() > 1
    }

    pub fn same_as(&self, other: &Members) -> bool {
        std::ptr::eq(self, other) || self.ranks == other.ranks
    }
}

impl Runtime {
    /// The group of `ranks`, in that order. Local: each member makes its own, from the same list.
    pub fn group(&self, ranks: impl Into<Vec<Rank>>) -> Result<Group> {
        let members = Members::new(ranks.into(), self.rank(), &self.core.host.topology)?;
        Ok(Group {
            runtime: self.clone(),
            members: Arc::new(members),
        })
    }
}

impl Group {
    /// The runtime that the group belongs to. Local.
    #[inline]
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The members' ranks, by position. Local.
    #[inline]
    pub fn ranks(&self) -> &[Rank] {
        &self.members.ranks
    }

    /// The number of members. Local.
    #[inline]
    pub fn size(&self) -> usize {
        self.members.ranks.len()
    }

    /// This rank's position. Local.
    #[inline]
    pub fn member(&self) -> usize {
        self.members.me
    }

    /// The position of `rank`, if it is a member. Local.
    #[inline]
    pub fn member_of(&self, rank: Rank) -> Option<usize> {
        self.members.position(rank)
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Group) -> bool {
        Arc::ptr_eq(&self.runtime.core, &other.runtime.core) && self.members.same_as(&other.members)
    }
}

impl Eq for Group {}

impl std::fmt::Debug for Group {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Group(member {} of {})", self.member(), self.size())
    }
}
