//! Who talks to whom in a reduction or a broadcast. A barrier is a reduction.

/// From this many bytes on, each of two partners reduces only half of the data. The bytes that a rank
/// sends then do not grow with the number of ranks.
const HALVE_FROM: usize = 32 << 10;

/// Some ranks, numbered from 0, that can send each other bytes in order.
pub trait Peers {
    fn size(&self) -> usize;
    fn me(&self) -> usize;
    /// Sends to and receives from `peer`, both at once.
    fn exchange(&mut self, peer: usize, send: Option<&[u8]>, receive: Option<&mut [u8]>);
}

/// How to reduce.
pub struct Reduction<'a> {
    /// The size of an element, which is never cut.
    pub unit: usize,
    /// Folds the second run of elements into the first, which is from the lower rank.
    pub combine: &'a dyn Fn(&mut [u8], &[u8]),
    /// At least as long as the data.
    pub scratch: &'a mut [u8],
}

impl Reduction<'_> {
    /// Leaves the same result in `data` on every rank, after about log2(size) exchanges.
    ///
    /// The butterfly needs a power of two of ranks, which are called the core. Each rank beyond the core
    /// hands its data to a rank of the core, and gets the result back from that rank.
    pub fn all(&mut self, peers: &mut impl Peers, data: &mut [u8]) {
        let me = peers.me();
        let core = 1 << peers.size().ilog2();
        if me >= core {
            peers.exchange(me - core, Some(data), None);
            return peers.exchange(me - core, None, Some(data));
        }
        let extra = Some(me + core).filter(|&rank| rank < peers.size());
        if let Some(extra) = extra {
            self.absorb(peers, extra, data);
        }
        self.rounds(peers, 1, core, data);
        if let Some(extra) = extra {
            peers.exchange(extra, Some(data), None);
        }
    }

    /// Leaves the result in `data` on rank 0. The data go up a binomial tree.
    pub fn onto_first(&mut self, peers: &mut impl Peers, data: &mut [u8]) {
        let me = peers.me();
        let size = peers.size();
        for bit in (0..).map(|shift| 1 << shift).take_while(|&bit| bit < size) {
            if me & bit != 0 {
                return peers.exchange(me - bit, Some(data), None);
            } else if me + bit < size {
                self.absorb(peers, me + bit, data);
            }
        }
    }

    /// Receives the data of the rank `higher`, and folds them into `data`.
    fn absorb(&mut self, peers: &mut impl Peers, higher: usize, data: &mut [u8]) {
        peers.exchange(higher, None, Some(&mut self.scratch[..data.len()]));
        self.fold(false, data);
    }

    /// The rounds of the butterfly from `bit` on. In each round, a rank's partner is the rank whose number
    /// differs in `bit`.
    fn rounds(&mut self, peers: &mut impl Peers, bit: usize, core: usize, data: &mut [u8]) {
        if bit == core {
            return;
        }
        let peer = peers.me() ^ bit;
        let is_higher = peers.me() & bit != 0;
        if data.len() < HALVE_FROM.max(2 * self.unit) {
            peers.exchange(peer, Some(data), Some(&mut self.scratch[..data.len()]));
            self.fold(is_higher, data);
            return self.rounds(peers, bit * 2, core, data);
        }
        // Each partner reduces one half through the remaining rounds, and then they swap their results.
        let half_of_elements = data.len() / self.unit / 2;
        let (mut keep, mut give) = data.split_at_mut(half_of_elements * self.unit);
        if is_higher {
            std::mem::swap(&mut keep, &mut give);
        }
        peers.exchange(peer, Some(give), Some(&mut self.scratch[..keep.len()]));
        self.fold(is_higher, keep);
        self.rounds(peers, bit * 2, core, keep);
        peers.exchange(peer, Some(keep), Some(give));
    }

    /// Folds the partner's data, which are in the scratch buffer, into `mine`.
    ///
    /// Both partners put the lower rank's data first, and so compute the same bits.
    fn fold(&mut self, mine_is_higher: bool, mine: &mut [u8]) {
        let theirs = &mut self.scratch[..mine.len()];
        if mine_is_higher {
            (self.combine)(theirs, mine);
            mine.copy_from_slice(theirs);
        } else {
            (self.combine)(mine, theirs);
        }
    }
}

/// Copies `data` from `root` to every rank, down a binomial tree.
pub fn broadcast(peers: &mut impl Peers, root: usize, data: &mut [u8]) {
    let size = peers.size();
    // Positions count from the root. Clearing the lowest set bit of a position gives its parent, and
    // setting any bit below that bit gives a child.
    let position = (peers.me() + size - root) % size;
    let mut bit = size.next_power_of_two();
    if position != 0 {
        bit = 1 << position.trailing_zeros();
        peers.exchange((position - bit + root) % size, None, Some(data));
    }
    while bit > 1 {
        bit /= 2;
        if position + bit < size {
            peers.exchange((position + bit + root) % size, Some(data), None);
        }
    }
}
