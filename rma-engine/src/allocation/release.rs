//! Releasing allocations, once every member is known to have finished with them.

use super::ledger::Transaction;
use super::record::Record;
use crate::{Error, Result};
use std::sync::Arc;

impl Transaction<'_, '_> {
    /// Frees the allocation that the members name. One whose slice is empty need not name it.
    pub fn free(&mut self, named: Option<Arc<Record>>, unknown: bool) -> Result<()> {
        (self.complete)();
        let foreign = named
            .as_ref()
            .is_some_and(|record| !record.members.same_as(&self.collective.members));
        let [id, complement] = named
            .as_ref()
            .map_or([0, 0], |record| [record.id, !record.id]);
        let shrink = self.shrink_votes(named.as_ref().map_or(0, |record| record.own_bytes()));
        let mut votes = [id, complement, unknown.into(), foreign.into(), shrink];
        self.collective.merge(&mut votes);
        let problem = match votes {
            [_, _, 1, ..] => "a member passed an unknown address: no allocation starts there",
            [_, _, _, 1, _] => "the allocation was made by another group",
            [0, ..] => return Ok(()),
            // Two different ids would have left some bit set in both words.
            [id, complement, .., shrink] if id == !complement => {
                let record = named.unwrap_or_else(|| self.ledger.kept[&id].clone());
                self.ledger.release(self.table, &record);
                self.shrink(shrink);
                return Ok(());
            }
            _ => "the members named different allocations",
        };
        Err(Error::Mismatch(problem))
    }

    /// Releases each allocation that all of its members have dropped, if they are all in this group.
    pub fn settle_drops(&mut self) {
        let members = self.collective.members.clone();
        let (mine, size) = (self.drops.offer_to(&members), members.ranks.len());
        (self.complete)();

        // Each allocation's first member proposes it, and then all count who has dropped it.
        let first_here = mine.iter().filter(|record| record.members.me == 0);
        let proposed: Vec<u64> = first_here.map(|record| record.id).collect();
        let mut counts = vec![0_u32; size + 1];
        counts[members.me] = proposed.len() as u32;
        counts[size] = self.shrink_votes(mine.iter().map(|record| record.own_bytes()).sum()) as u32;
        self.collective.merge(&mut counts);
        let sum = |counts: &[u32]| counts.iter().map(|&count| count as usize).sum::<usize>();
        let mut ids = vec![0; sum(&counts[..size])];
        ids[sum(&counts[..members.me])..][..proposed.len()].copy_from_slice(&proposed);
        self.collective.merge(&mut ids);
        let find = |id: &u64| Some(&mine[mine.binary_search_by_key(id, |record| record.id).ok()?]);
        let mut dropped_by: Vec<u32> = ids.iter().map(|id| find(id).is_some().into()).collect();
        self.collective.reduce(&mut dropped_by, |a, b| a + b);

        for (id, count) in ids.iter().zip(dropped_by) {
            if let Some(record) =
                find(id).filter(|record| record.members.ranks.len() == count as usize)
            {
                self.ledger.release(self.table, record);
                self.drops.remove(*id);
            }
        }
        // Smaller groups may never meet again. All ranks visit their arenas in one order.
        let arenas = self
            .ledger
            .arenas
            .values()
            .map(|arena| arena.members.clone());
        for within in arenas
            .filter(|theirs| theirs.is_within(&members))
            .collect::<Vec<_>>()
        {
            *self.collective.members.to_mut() = within;
            self.shrink(counts[size].into());
        }
        self.collective.members = members;
    }
}
