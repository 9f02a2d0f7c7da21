//! This rank's account of allocations, and a collective's hold on it.

use super::audit::{Audit, QUARANTINED};
use super::record::Record;
use super::table::RemoteTable;
use crate::collective::{Collective, Members};
use crate::heap::{Arena, Heap, HeapOffset, NodeMemory};
use crate::transport::Network;
use crate::{Address, Rank};
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub(super) struct Ledger {
    pub heap: Heap,
    /// The attempts at an allocation that this rank has joined. Ids are made from this count.
    pub attempts: u64,
    /// The kept allocations, by id. The program has given them to the runtime, and names them by address.
    pub kept: BTreeMap<u64, Arc<Record>>,
    /// The ids of the kept allocations, by the address of this rank's slice, unless that is empty.
    pub kept_ids: BTreeMap<Address, u64>,
    /// The arenas that are in windows, by their members.
    pub arenas: BTreeMap<Vec<Rank>, WindowedArena>,
    /// Present only in check mode.
    pub audit: Option<Audit>,
    /// The bytes in this rank's live slices.
    bytes: usize,
    /// The greatest value that `bytes` has had.
    pub peak_bytes: usize,
}

pub(super) struct WindowedArena {
    pub number: Arena,
    pub members: Arc<Members>,
    /// For each round, the start of this rank's segment.
    pub segments: BTreeMap<u32, HeapOffset>,
}

/// One collective that changes the ledger.
pub(super) struct Transaction<'t, 'c> {
    pub collective: &'t mut Collective<'c>,
    pub ledger: MutexGuard<'t, Ledger>,
    /// Completes all of this rank's one-sided operations.
    pub complete: &'t dyn Fn(),
    pub memory: &'t NodeMemory,
    pub network: &'t Network,
    pub table: &'t RemoteTable,
    pub drops: &'t Drops,
}

impl Ledger {
    pub fn new(heap: Heap, checking: bool) -> Ledger {
        Ledger {
            heap,
            attempts: 0,
            kept: BTreeMap::new(),
            kept_ids: BTreeMap::new(),
            arenas: BTreeMap::new(),
            audit: checking.then(Audit::default),
            bytes: 0,
            peak_bytes: 0,
        }
    }

    /// Accounts for a new allocation. If it spans nodes, it also gets a slot in `table`.
    pub fn enter(&mut self, table: &RemoteTable, record: Record) -> Arc<Record> {
        self.bytes += record.own_bytes();
        self.peak_bytes = self.peak_bytes.max(self.bytes);
        if let Some(audit) = &mut self.audit {
            audit.enter(&record);
        }
        if !record.members.spans_nodes() {
            return Arc::new(record);
        }
        let resting_slots = if self.audit.is_some() { QUARANTINED } else { 0 };
        table.enter(record, resting_slots)
    }

    /// Takes out an allocation that no member uses any more.
    pub fn release(&mut self, table: &RemoteTable, record: &Record) {
        if let Some(slot) = record.slot {
            table.vacate(slot);
        }
        if self.kept.remove(&record.id).is_some() {
            self.kept_ids.remove(&record.own_address());
        }
        let bytes = record.own_bytes();
        self.bytes -= bytes;
        if let Some(audit) = &mut self.audit {
            audit.quarantine(&mut self.heap, record);
        } else if bytes != 0 {
            self.heap.give(record.own, bytes);
        }
    }

    /// Gives the heap every block that check mode has kept out of use.
    pub fn empty_quarantine(&mut self) {
        if let Some(audit) = &mut self.audit {
            audit.empty(&mut self.heap);
        }
    }
}

/// The allocations that this rank has dropped, and other members may still be using.
#[derive(Default)]
pub(super) struct Drops {
    state: Mutex<Dropped>,
    /// Whether `state` has any record. A barrier reads this without taking the lock.
    any: AtomicBool,
}

#[derive(Default)]
struct Dropped {
    records: BTreeMap<u64, Arc<Record>>,
    /// The fingerprints of the groups that have tried to release the records since the latest drop.
    offered_to: Vec<u64>,
}

impl Drops {
    pub fn add(&self, record: Arc<Record>) {
        let mut state = self.state.lock();
        state.records.insert(record.id, record);
        state.offered_to.clear();
        self.any.store(true, Ordering::Relaxed);
    }

    pub fn holds(&self, id: u64) -> bool {
        self.state.lock().records.contains_key(&id)
    }

    /// Whether this rank has dropped anything since this group last tried to release drops.
    #[inline]
    pub fn are_new_to(&self, group: &Members) -> bool {
        self.any.load(Ordering::Relaxed)
            && !self.state.lock().offered_to.contains(&group.fingerprint)
    }

    /// The dropped allocations whose members are all in `group`, sorted by id. The drops then no longer
    /// count as [new](Self::are_new_to) to the group.
    pub fn offer_to(&self, group: &Members) -> Vec<Arc<Record>> {
        let mut state = self.state.lock();
        if !state.records.is_empty() && !state.offered_to.contains(&group.fingerprint) {
            state.offered_to.push(group.fingerprint);
        }
        let records = state.records.values();
        records
            .filter(|record| record.members.is_within(group))
            .cloned()
            .collect()
    }

    pub fn remove(&self, id: u64) {
        let mut state = self.state.lock();
        state.records.remove(&id);
        self.any.store(!state.records.is_empty(), Ordering::Relaxed);
    }
}
