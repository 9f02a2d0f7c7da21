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
    /// Counts allocations, to name them.
    pub made: u64,
    /// Those that the program names by address, by id, and their ids by this rank's address.
    pub kept: BTreeMap<u64, Arc<Record>>,
    pub kept_ids: BTreeMap<Address, u64>,
    /// The arenas that are in windows, by their members.
    pub arenas: BTreeMap<Vec<Rank>, WindowedArena>,
    /// In check mode.
    pub audit: Option<Audit>,
    /// The bytes in this rank's live slices, and the most there have been.
    bytes: usize,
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
    pub complete: &'t dyn Fn(),
    pub memory: &'t NodeMemory,
    pub network: &'t Network,
    pub table: &'t RemoteTable,
    pub drops: &'t Drops,
}

impl Ledger {
    pub fn new(heap: Heap, checking: bool) -> Ledger {
        let ((kept, kept_ids, arenas), audit) = (Default::default(), checking.then(Audit::default));
        Ledger {
            heap,
            made: 0,
            kept,
            kept_ids,
            arenas,
            audit,
            bytes: 0,
            peak_bytes: 0,
        }
    }

    pub fn enter(&mut self, table: &RemoteTable, record: Record) -> Arc<Record> {
        self.bytes += record.own_bytes();
        self.peak_bytes = self.peak_bytes.max(self.bytes);
        self.audit.iter_mut().for_each(|audit| audit.enter(&record));
        match record.members.spans_nodes() {
            true => table.enter(record, self.audit.as_ref().map_or(0, |_| QUARANTINED)),
            false => Arc::new(record),
        }
    }

    /// Takes out an allocation that no member uses any more.
    pub fn release(&mut self, table: &RemoteTable, record: &Record) {
        record.slot.inspect(|&slot| table.vacate(slot));
        if self.kept.remove(&record.id).is_some() {
            self.kept_ids.remove(&record.own_address());
        }
        self.bytes -= record.own_bytes();
        match (&mut self.audit, record.own_bytes()) {
            (Some(audit), _) => audit.quarantine(&mut self.heap, record),
            (None, 0) => {}
            (None, bytes) => self.heap.give(record.own, bytes),
        }
    }

    /// Gives the heap every block that check mode has kept out of use.
    pub fn empty_quarantine(&mut self) {
        self.audit
            .iter_mut()
            .for_each(|audit| audit.empty(&mut self.heap));
    }
}

/// The allocations that this rank has dropped, and other members may still be using.
#[derive(Default)]
pub(super) struct Drops {
    state: Mutex<Dropped>,
    any: AtomicBool,
}

#[derive(Default)]
struct Dropped {
    records: BTreeMap<u64, Arc<Record>>,
    /// The fingerprints of the groups that have tried to release them since the latest drop.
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

    /// Those whose members are all in `group`, by id.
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
