//! Which ranks share memory.

#![forbid(unsafe_code)]

use crate::Rank;

/// Where a rank is.
#[derive(Clone, Copy)]
struct Position {
    /// The leader of the rank's node.
    leader: Rank,
    /// The rank's position on its node.
    local_rank: u32,
}

/// A node is a set of ranks that share memory. Its leader is its lowest rank.
pub(crate) struct Topology {
    /// By rank.
    positions: Box<[Position]>,
    /// The number of ranks on this rank's node.
    pub node_size: usize,
    /// The number of ranks in each domain. A domain is what ARMCI reports as sharing memory.
    pub domain_size: usize,
    /// For each rank, the rank whose server takes the operations on it.
    pub servers: Box<[Rank]>,
}

impl Topology {
    /// `leaders` gives each rank's leader. Each leader starts out as the server of its node.
    ///
    /// Global Arrays assumes that all domains are runs of consecutive ranks, of equal size. So that size
    /// is the greatest number that divides every run of consecutive ranks on one node.
    pub fn new(leaders: &[Rank], me: Rank, one_rank_domains: bool) -> Topology {
        // By leader.
        let mut node_sizes = vec![0; leaders.len()];
        let mut positions = Vec::with_capacity(leaders.len());
        for &leader in leaders {
            let local_rank = node_sizes[leader.index()];
            positions.push(Position { leader, local_rank });
            node_sizes[leader.index()] += 1;
        }
        let runs = leaders.chunk_by(|a, b| a == b).map(<[Rank]>::len);
        let domain_size = if one_rank_domains {
            1
        } else {
            runs.fold(0, gcd)
        };
        Topology {
            positions: positions.into(),
            node_size: node_sizes[leaders[me.index()].index()] as usize,
            domain_size,
            servers: leaders.into(),
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.positions.len()
    }

    #[inline]
    pub fn leader(&self, rank: Rank) -> Rank {
        self.positions[rank.index()].leader
    }

    #[inline]
    pub fn local_rank(&self, rank: Rank) -> usize {
        self.positions[rank.index()].local_rank as usize
    }

    #[inline]
    pub fn server(&self, rank: Rank) -> Rank {
        self.servers[rank.index()]
    }

    /// The first rank after `rank` that is on another node, going round after the last.
    pub fn next_remote_rank(&self, rank: Rank) -> Option<Rank> {
        let mut others = (rank.0..self.size() as u32).chain(0..rank.0).map(Rank);
        others.find(|&other| self.leader(other) != self.leader(rank))
    }
}

/// The most ranks that share a server.
pub(super) const RANKS_PER_SERVER: usize = 16;

/// The local rank that serves the local rank `me`, given each local rank's memory domain (NUMA node).
/// The ranks of a memory domain are cut into equal shares, and the first rank of a share serves the share.
pub(super) fn local_server(domains: &[u32], me: usize) -> usize {
    let same_domain: Vec<_> = (0..domains.len())
        .filter(|&rank| domains[rank] == domains[me])
        .collect();
    let servers = same_domain.len().div_ceil(RANKS_PER_SERVER);
    let mut shares = same_domain.chunks(same_domain.len().div_ceil(servers));
    let own_share = shares.find(|share| share.contains(&me));
    own_share.expect("it is in one")[0]
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_has_up_to_sixteen_ranks_of_one_memory_domain() {
        let servers = |domains: &[u32]| {
            let all = (0..domains.len()).map(|me| local_server(domains, me));
            Vec::from_iter(all.collect::<std::collections::BTreeSet<_>>())
        };
        assert_eq!(servers(&[0; 16]), [0]);
        assert_eq!(servers(&[0; 17]), [0, 9]);
        assert_eq!(servers(&[0, 1].repeat(32)), [0, 1, 32, 33]);
    }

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
