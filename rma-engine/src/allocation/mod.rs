//! Collective allocations: one slice of global memory on each member of a group.

#![forbid(unsafe_code)]

mod make;
mod release;

mod attempt;

mod budget;

mod exchange;
mod refusal;

mod windows;

mod ledger;

mod audit;
mod table;

mod record;

pub(crate) use record::Record;
pub(crate) use table::{Location, RemoteTable, is_remote};

use crate::collective::Collective;
use crate::heap::{Heap, NodeMemory};
use crate::transport::Network;
use crate::{Address, Error, Result};
use bytemuck::{Pod, Zeroable};
use ledger::{Drops, Ledger, Transaction};
use parking_lot::Mutex;
use record::IdVote;
use std::sync::Arc;

/// A rank keeps at most this many bytes of freed pages for its next allocations.
const WARM_LIMIT: u64 = 256 << 20;

/// Together, the ranks of a machine keep at most its free memory divided by this number.
const WARM_DIVISOR: u64 = 16;

/// What a member says when the group looks for a kept allocation. The members' votes are merged.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FindVote {
    allocation: IdVote,
    /// 1 if the member's address is in no kept allocation.
    unknown_address: u64,
}

/// Each collective method takes `complete`, which completes all of this rank's operations.
pub(crate) struct Allocator {
    memory: Arc<NodeMemory>,
    network: Arc<Network>,
    pub table: Arc<RemoteTable>,
    ledger: Mutex<Ledger>,
    drops: Drops,
}

impl Allocator {
    pub fn new(memory: Arc<NodeMemory>, network: Arc<Network>, checking: bool) -> Allocator {
        let share = memory.node.available() / WARM_DIVISOR / memory.node.machine.ranks.len() as u64;
        let heap = Heap::new(memory.clone(), WARM_LIMIT.min(share) as usize);
        let ledger = Mutex::new(Ledger::new(heap, checking));
        Allocator {
            memory,
            network,
            table: Arc::default(),
            ledger,
            drops: Drops::default(),
        }
    }

    fn begin<'t, 'c>(
        &'t self,
        collective: &'t mut Collective<'c>,
        complete: &'t dyn Fn(),
    ) -> Transaction<'t, 'c> {
        Transaction {
            ledger: collective.lock(&self.ledger),
            collective,
            complete,
            memory: &self.memory,
            network: &self.network,
            table: &self.table,
            drops: &self.drops,
        }
    }

    pub fn allocate(
        &self,
        collective: &mut Collective,
        complete: &dyn Fn(),
        bytes: usize,
    ) -> Result<Arc<Record>> {
        make::allocate(&mut self.begin(collective, complete), bytes)
    }

    pub fn free(
        &self,
        collective: &mut Collective,
        complete: &dyn Fn(),
        record: &Arc<Record>,
    ) -> Result<()> {
        self.begin(collective, complete)
            .free(Some(record.clone()), false)?;
        Ok(())
    }

    /// Frees the allocation that was [kept](Self::keep) with this rank's slice at `own`, and
    /// returns the allocation's id.
    pub fn free_kept(
        &self,
        collective: &mut Collective,
        complete: &dyn Fn(),
        own: Address,
    ) -> Result<Option<u64>> {
        let mut transaction = self.begin(collective, complete);
        let ledger = &transaction.ledger;
        let named = ledger.kept_ids.get(&own).map(|id| ledger.kept[id].clone());
        let unknown_address = own != 0 && named.is_none();
        transaction.free(named, unknown_address)
    }

    /// Collective. Finds a [kept](Self::keep) allocation. Each member passes an address within its own
    /// slice, or 0.
    pub fn find_kept(&self, collective: &mut Collective, within: Address) -> Result<Arc<Record>> {
        let ledger = collective.lock(&self.ledger);
        let nearest_below = ledger.kept_ids.range(..=within).next_back();
        let named = nearest_below
            .filter(|&(start, id)| within - start < ledger.kept[id].own_bytes())
            .map(|(_, &id)| id);
        let mut vote = FindVote {
            allocation: IdVote::new(named),
            unknown_address: (within != 0 && named.is_none()).into(),
        };
        collective.merge(std::slice::from_mut(&mut vote));
        let agreed = if vote.unknown_address == 0 {
            vote.allocation.agreed_id()
        } else {
            None
        };
        agreed
            .and_then(|id| ledger.kept.get(&id).cloned())
            .filter(|record| record.members.same_as(&collective.members))
            .ok_or(Error::Mismatch(
                "the addresses are not of one allocation of this group",
            ))
    }

    /// Collective. No member allocates or releases until the result is dropped.
    pub fn exclude<'a>(&'a self, collective: &mut Collective) -> impl Sized + use<'a> {
        collective.lock(&self.ledger)
    }

    /// Takes over an allocation that the program will name by address. Local.
    pub fn keep(&self, record: Arc<Record>) {
        let mut ledger = self.ledger.lock();
        let own = record.own_address();
        // An allocation that is empty on every member has no address by which to free it later.
        if record.is_empty() {
            return ledger.release(&self.table, &record);
        }
        if own != 0 {
            ledger.kept_ids.insert(own, record.id);
        }
        ledger.kept.insert(record.id, record);
    }

    /// Marks an allocation as dropped by this rank. Local.
    pub fn mark_dropped(&self, record: Arc<Record>) {
        self.drops.add(record);
    }

    /// A barrier, which also releases the allocations that all their members have dropped.
    #[inline]
    pub fn barrier(&self, collective: &mut Collective, complete: &dyn Fn()) {
        if collective.any(self.drops.are_new_to(&collective.members)) {
            self.begin(collective, complete).settle_drops();
        }
        self.memory.drop_stale_registrations();
    }

    /// The start of a member's slice, or 0 if it is empty.
    #[inline]
    pub fn address(&self, record: &Record, member: usize) -> Address {
        let slice = record.slices[member];
        let rank = record.members.ranks[member];
        match record.slot {
            Some(slot) if slice.len != 0 && !self.memory.node.holds(rank) => table::address(slot),
            _ => slice.start as Address,
        }
    }

    pub fn limit_warm_memory(&self, bytes: usize) {
        let heap = &mut self.ledger.lock().heap;
        heap.warm_limit = heap.warm_limit.min(bytes);
    }

    /// At shutdown. Reports what check mode found, and returns the most bytes that were ever live here.
    pub fn close(&self) -> usize {
        let Ledger {
            heap,
            audit,
            peak_bytes,
            ..
        } = &mut *self.ledger.lock();
        if let Some(audit) = audit {
            audit.close(heap, |id| self.drops.holds(id));
        }
        *peak_bytes
    }
}
