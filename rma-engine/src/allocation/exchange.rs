//! The one exchange that every allocation needs. It tells all members where the slices are, what the
//! allocation is called, and which further steps any member asks for.

use super::ledger::Transaction;
use super::record::Slice;
use crate::Rank;
use bytemuck::{Pod, Zeroable};

/// What a member asks of all members. After the exchange, a field is true if any member set it.
#[derive(Clone, Copy)]
pub(super) struct Requests {
    /// The member has dropped allocations, which must be released before this one is made.
    pub settle_drops: bool,
    /// The member has failed already, or has work left that can fail: its block needs pages, or its
    /// peers may have to map the block's segment.
    pub fallible_steps: bool,
    /// The member has added a segment to its heap.
    pub new_segment: bool,
}

impl Requests {
    const SETTLE_DROPS: u64 = 1;
    const FALLIBLE_STEPS: u64 = 2;
    const NEW_SEGMENT: u64 = 4;

    fn to_bits(self) -> u64 {
        let bit = |is_set: bool, bit: u64| if is_set { bit } else { 0 };
        bit(self.settle_drops, Requests::SETTLE_DROPS)
            | bit(self.fallible_steps, Requests::FALLIBLE_STEPS)
            | bit(self.new_segment, Requests::NEW_SEGMENT)
    }

    fn from_bits(bits: u64) -> Requests {
        Requests {
            settle_drops: bits & Requests::SETTLE_DROPS != 0,
            fallible_steps: bits & Requests::FALLIBLE_STEPS != 0,
            new_segment: bits & Requests::NEW_SEGMENT != 0,
        }
    }
}

/// The first row of the table that is exchanged. A [`Slice`] of each member follows, in a row of the
/// same size.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    requests: u64,
    id: u64,
}

/// A member's rank, and its slice as it was exchanged.
#[derive(Clone, Copy)]
pub(super) struct MemberSlice {
    pub owner: Rank,
    pub slice: Slice,
}

/// What every member knows after the exchange.
pub(super) struct Exchanged {
    pub requests: Requests,
    /// The allocation's name.
    pub id: u64,
    /// By member.
    pub slices: Vec<MemberSlice>,
}

/// Collective. Contributes this rank's requests and slice.
pub(super) fn exchange(transaction: &mut Transaction, requests: Requests, own: Slice) -> Exchanged {
    let me = transaction.collective.members.me;
    let size = transaction.collective.members.ranks.len();

    // The first member names the allocation. No other rank can make the same id from its own count.
    transaction.ledger.attempts += 1;
    let node = &transaction.memory.node;
    let id = transaction.ledger.attempts * node.topology.size() as u64 + u64::from(node.rank.0);
    let header = Header {
        requests: requests.to_bits(),
        id: if me == 0 { id } else { 0 },
    };

    let mut table = vec![Slice::EMPTY; 1 + size];
    table[0] = bytemuck::cast(header);
    table[1 + me] = own;
    transaction.collective.merge(&mut table);

    let header: Header = bytemuck::cast(table[0]);
    let ranks = &transaction.collective.members.ranks;
    let rows = ranks.iter().zip(&table[1..]);
    Exchanged {
        requests: Requests::from_bits(header.requests),
        id: header.id,
        slices: rows
            .map(|(&owner, &slice)| MemberSlice { owner, slice })
            .collect(),
    }
}
