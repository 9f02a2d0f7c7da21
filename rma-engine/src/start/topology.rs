//! Which ranks share memory.

#![forbid(unsafe_code)]

use crate::Rank;

/// A "host" is a set of ranks that share memory. Its leader is its lowest rank.
pub(crate) struct Topology {
    /// Each rank's leader, and its seat: its position on its host.
    places: Box<[(Rank, u32)]>,
    /// The number of ranks on this rank's host.
    pub seats: usize,
    pub domain_size: usize,
}

impl Topology {
    /// Global Arrays assumes that domains are consecutive ranks of equal number. So their size is
    /// the greatest that divides every run of consecutive ranks on one host.
    pub fn new(leaders: &[Rank], me: Rank, one_rank_domains: bool) -> Topology {
        let mut seated = vec![0; leaders.len()];
        let mut seat = |leader: Rank| {
            seated[leader.index()] += 1;
            seated[leader.index()] - 1
        };
        let places = leaders
            .iter()
            .map(|&leader| (leader, seat(leader)))
            .collect();
        let runs = leaders.chunk_by(|a, b| a == b).map(<[Rank]>::len);
        let domain_size = runs.fold(usize::from(one_rank_domains), gcd);
        Topology {
            places,
            seats: seated[leaders[me.index()].index()] as usize,
            domain_size,
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.places.len()
    }

    #[inline]
    pub fn leader(&self, rank: Rank) -> Rank {
        self.places[rank.index()].0
    }

    #[inline]
    pub fn seat(&self, rank: Rank) -> usize {
        self.places[rank.index()].1 as usize
    }

    /// The lowest rank that is not on rank 0's host.
    pub fn first_far_rank(&self) -> Option<Rank> {
        self.places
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
    fn domains_never_cross_hosts() {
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
                .map(|host| Rank(placement.find(host).unwrap() as u32))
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
