//! Releasing allocations, once every member is known to have finished with them.

use super::ledger::Transaction;
use super::record::{IdVote, Record};
use super::windows::ShrinkVotes;
use crate::{Error, Result};
use bytemuck::{Pod, Zeroable};
use std::sync::Arc;

/// What a member says when the group frees an allocation. The members' votes are merged.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FreeVote {
    allocation: IdVote,
    /// 1 if no allocation starts at the member's address.
    unknown_address: u64,
    /// 1 if the member's allocation was made by another group.
    other_group: u64,
    /// The bits of [`ShrinkVotes`].
    shrink: u64,
}

/// The dropped allocations that the members propose to release.
struct Proposals {
    ids: Vec<u64>,
    shrink: ShrinkVotes,
}

impl Transaction<'_, '_> {
    /// Collective. Frees the allocation that the members name. A member whose slice is empty need not
    /// name it. `unknown_address` says that this rank was given an address that names no allocation.
    ///
    /// Returns the allocation's id, or `None` if no member named an allocation.
    pub fn free(
        &mut self,
        named: Option<Arc<Record>>,
        unknown_address: bool,
    ) -> Result<Option<u64>> {
        (self.complete)();
        let other_group = named
            .as_ref()
            .is_some_and(|record| !record.members.same_as(&self.collective.members));
        let own_bytes = named.as_ref().map_or(0, |record| record.own_bytes());
        let mut vote = FreeVote {
            allocation: IdVote::new(named.as_ref().map(|record| record.id)),
            unknown_address: unknown_address.into(),
            other_group: other_group.into(),
            shrink: self.shrink_votes(own_bytes).to_bits().into(),
        };
        self.collective.merge(std::slice::from_mut(&mut vote));

        if vote.unknown_address != 0 {
            return Err(Error::Mismatch(
                "a member passed an unknown address: no allocation starts there",
            ));
        }
        if vote.other_group != 0 {
            return Err(Error::Mismatch("the allocation was made by another group"));
        }
        if vote.allocation.names_nothing() {
            return Ok(None);
        }
        let Some(id) = vote.allocation.agreed_id() else {
            return Err(Error::Mismatch("the members named different allocations"));
        };
        let record = named.unwrap_or_else(|| self.ledger.kept[&id].clone());
        self.ledger.release(self.table, &record);
        self.shrink(ShrinkVotes::from_bits(vote.shrink as u32));
        Ok(Some(id))
    }

    /// Collective. Releases each allocation that all of its members have dropped, if those members
    /// are all in this group.
    pub fn settle_drops(&mut self) {
        let dropped_here = self.drops.offer_to(&self.collective.members);
        (self.complete)();
        let proposals = self.exchange_proposals(&dropped_here);

        // For each proposal, count the members that have dropped the allocation.
        let find = |id: &u64| {
            let index = dropped_here
                .binary_search_by_key(id, |record| record.id)
                .ok()?;
            Some(&dropped_here[index])
        };
        let mut dropped_by: Vec<u32> = proposals
            .ids
            .iter()
            .map(|id| find(id).is_some().into())
            .collect();
        self.collective.reduce(&mut dropped_by, |a, b| a + b);

        for (id, count) in proposals.ids.iter().zip(dropped_by) {
            if let Some(record) = find(id)
                && record.members.ranks.len() == count as usize
            {
                self.ledger.release(self.table, record);
                self.drops.remove(*id);
            }
        }
        self.shrink_arenas_within_group(proposals.shrink);
    }

    /// Collective. A dropped allocation is proposed by its first member, so it is listed once.
    fn exchange_proposals(&mut self, dropped_here: &[Arc<Record>]) -> Proposals {
        let me = self.collective.members.me;
        let size = self.collective.members.ranks.len();
        let own_ids: Vec<u64> = dropped_here
            .iter()
            .filter(|record| record.members.me == 0)
            .map(|record| record.id)
            .collect();
        let dropped_bytes = dropped_here.iter().map(|record| record.own_bytes()).sum();

        // The first message has each member's number of proposals, and then the votes on shrinking.
        let mut message = vec![0_u32; size + 1];
        message[me] = own_ids.len() as u32;
        message[size] = self.shrink_votes(dropped_bytes).to_bits();
        self.collective.merge(&mut message);
        let counts = &message[..size];
        let shrink = ShrinkVotes::from_bits(message[size]);

        // The second message has the ids, in the order of the members.
        let sum = |counts: &[u32]| counts.iter().map(|&count| count as usize).sum::<usize>();
        let mut ids = vec![0; sum(counts)];
        let own_start = sum(&counts[..me]);
        ids[own_start..][..own_ids.len()].copy_from_slice(&own_ids);
        self.collective.merge(&mut ids);
        Proposals { ids, shrink }
    }

    /// Collective. Shrinks the arena of this group, and also the arenas of the smaller groups within
    /// it, because those groups may never call another collective.
    fn shrink_arenas_within_group(&mut self, votes: ShrinkVotes) {
        let whole_group = self.collective.members.clone();
        // The map is sorted by members, so all ranks visit their common arenas in the same order.
        let groups: Vec<_> = (self.ledger.arenas.values())
            .map(|arena| arena.members.clone())
            .filter(|members| members.is_within(&whole_group))
            .collect();
        for members in groups {
            *self.collective.members.to_mut() = members;
            self.shrink(votes);
        }
        self.collective.members = whole_group;
    }
}
