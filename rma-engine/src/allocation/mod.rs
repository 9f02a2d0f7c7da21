//! Collective allocations: one slice of global memory on each member of a group.

#![forbid(unsafe_code)]

mod make;
mod release;

mod windows;

mod ledger;

mod audit;
mod table;

mod record;

pub(crate) use record::Record;
pub(crate) use table::{RemoteTable, is_remote};

use crate::collective::Collective;
use crate::heap::{Heap, NodeMemory};
use crate::transport::Network;
use crate::{Address, Error, Result};
use ledger::{Drops, Ledger, Transaction};
use parking_lot::Mutex;
use std::sync::Arc;

/// A rank keeps at most this many freed bytes, and a machine's ranks a sixteenth of its free memory.
const WARM_LIMIT: u64 = 256 << 20;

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
        let share = memory.node.available() / 16 / memory.node.machine.ranks.len() as u64;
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
            .free(Some(record.clone()), false)
    }

    /// Frees the allocation that was [kept](Self::keep) with this rank's slice at `own`.
    pub fn free_kept(
        &self,
        collective: &mut Collective,
        complete: &dyn Fn(),
        own: Address,
    ) -> Result<()> {
        let mut transaction = self.begin(collective, complete);
        let ledger = &transaction.ledger;
        let named = ledger.kept_ids.get(&own).map(|id| ledger.kept[id].clone());
        let unknown = own != 0 && named.is_none();
        transaction.free(named, unknown)
    }

    /// The [kept](Self::keep) allocation in whose slices the members' addresses lie, unless they are 0.
    pub fn find_kept(&self, collective: &mut Collective, within: Address) -> Result<Arc<Record>> {
        let ledger = collective.lock(&self.ledger);
        let before = ledger.kept_ids.range(..=within).next_back();
        let named = before.filter(|&(start, id)| within - start < ledger.kept[id].own_bytes());
        let [id, complement] = named.map_or([0, 0], |(_, &id)| [id, !id]);
        let mut votes = [id, complement, (within != 0 && named.is_none()).into()];
        collective.merge(&mut votes);
        // Two different ids would have left some bit set in both words.
        let agreed = (votes[0] == !votes[1] && votes[2] == 0).then_some(votes[0]);
        (agreed.and_then(|id| ledger.kept.get(&id).cloned()))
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
        let (mut ledger, own) = (self.ledger.lock(), record.own_address());
        // No address names an allocation that is empty everywhere, and it holds no memory.
        if record.slices.iter().all(|slice| slice.len == 0) {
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
        let (slice, rank) = (record.slices[member], record.members.ranks[member]);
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
        audit
            .iter_mut()
            .for_each(|audit| audit.close(heap, |id| self.drops.holds(id)));
        *peak_bytes
    }
}
