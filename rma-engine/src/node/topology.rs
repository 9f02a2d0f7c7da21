//! Which ranks share memory.

#![forbid(unsafe_code)]

use crate::Rank;

/// A node is a set of ranks that share memory. Its leader is its lowest rank.
pub(crate) struct Topology {
    /// Each rank's leader, and its local rank: its position on its node.
    positions: Box<[(Rank, u32)]>,
    /// The number of ranks on this rank's node.
    pub node_size: usize,
    pub domain_size: usize,
}

impl Topology {
    /// Global Arrays assumes that domains are consecutive ranks of equal number. So their size is
    /// the greatest that divides every run of consecutive ranks on one node.
    pub fn new(leaders: &[Rank], me: Rank, one_rank_domains: bool) -> Topology {
        let mut counts = vec![0; leaders.len()];
        let mut count = |leader: Rank| {
            counts[leader.index()] += 1;
            counts[leader.index()] - 1
        };
        let positions = leaders
            .iter()
            .map(|&leader| (leader, count(leader)))
            .collect();
        let runs = leaders.chunk_by(|a, b| a == b).map(<[Rank]>::len);
        let domain_size = runs.fold(usize::from(one_rank_domains), gcd);
        Topology {
            positions,
            node_size: counts[leaders[me.index()].index()] as usize,
            domain_size,
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.positions.len()
    }

    #[inline]
    pub fn leader(&self, rank: Rank) -> Rank {
        self.positions[rank.index()].0
    }

    #[inline]
    pub fn local_rank(&self, rank: Rank) -> usize {
        self.positions[rank.index()].1 as usize
    }

    /// The rank whose server takes the operations on `rank`.
    #[inline]
    pub fn server(&self, rank: Rank) -> Rank {
        self.leader(rank)
    }

    /// The lowest rank that is not on rank 0's node.
    pub fn first_remote_rank(&self) -> Option<Rank> {
        self.positions
            .iter()
            .map(|&(leader, _)| leader)
            .find(|&leader| leader != Rank(0))
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn domains_never_cross_nodes() {
        for (placement, expected) in [
            ("AAAA", 4),
            ("AABB", 2),
            ("ABAB", 1),
            ("ABBA", 1),
            ("AAAB", 1),
            ("AAAABBAA", 2),
        ] {
            let leaders: Vec<_> = placement
                .chars()
                .map(|node| Rank(placement.find(node).unwrap() as u32))
                .collect();
            assert_eq!(
                Topology::new(&leaders, Rank(0), false).domain_size,
                expected,
                "{placement}"
            );
            assert_eq!(Topology::new(&leaders, Rank(0), true).domain_size, 1);
        }
    }
}
