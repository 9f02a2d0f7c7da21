//! An entry of the table of groups.
//!
//! C programs copy an `ARMCI_Group` freely, so that value cannot own anything. It holds an entry's key.

use mpi::ffi::MPI_Comm;
use parking_lot::Mutex;
use rma_engine::Group;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

/// Stands in for the key of any group that this rank is not in. No entry has this key.
pub const NO_KEY: usize = 0;

/// The allocations that a group has made, and that are not yet freed.
#[derive(Default)]
pub struct Allocations {
    ids: BTreeSet<u64>,
    /// How many have no id, because they are empty on every member.
    without_id: usize,
}

impl Allocations {
    pub fn add(&mut self, id: Option<u64>) {
        match id {
            Some(id) => _ = self.ids.insert(id),
            None => self.without_id += 1,
        }
    }

    /// Returns whether the group had such an allocation.
    pub fn remove(&mut self, id: Option<u64>) -> bool {
        match id {
            Some(id) => self.ids.remove(&id),
            None if self.without_id == 0 => false,
            None => {
                self.without_id -= 1;
                true
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty() && self.without_id == 0
    }
}

/// A group that this rank is a member of.
pub struct GroupEntry {
    /// Keys are never reused, so a stale copy of a group is recognised.
    pub key: usize,
    pub members: Group,
    /// For the application's own messages.
    pub comm: MPI_Comm,
    pub allocations: Mutex<Allocations>,
    /// The result of [`in_domain`](Self::in_domain), from its first call on.
    in_domain: OnceLock<Group>,
    /// The result of [`masters`](Self::masters), from its first call on.
    masters: OnceLock<Option<Group>>,
}

// SAFETY: an MPI handle belongs to no thread.
unsafe impl Send for GroupEntry {}
// SAFETY: the handle is only copied out, and every other field is `Sync`.
unsafe impl Sync for GroupEntry {}

impl GroupEntry {
    pub fn new(members: Group, comm: MPI_Comm) -> Arc<GroupEntry> {
        static NEXT_KEY: AtomicUsize = AtomicUsize::new(NO_KEY + 1);
        let key = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
        Arc::new(GroupEntry {
            key,
            members,
            comm,
            allocations: Mutex::default(),
            in_domain: OnceLock::new(),
            masters: OnceLock::new(),
        })
    }

    /// The members for whose domain `keep` returns true, or `None` if this rank is not among them.
    /// `keep` is called once for each member, in order.
    fn subgroup_by_domain(&self, mut keep: impl FnMut(usize) -> bool) -> Option<Group> {
        let runtime = self.members.runtime();
        let mut kept = Vec::new();
        for &rank in self.members.ranks() {
            let domain = rank.index() / runtime.domain_size();
            if keep(domain) {
                kept.push(rank);
            }
        }
        runtime.group(kept).ok()
    }

    /// The members in this rank's domain.
    pub fn in_domain(&self) -> &Group {
        let runtime = self.members.runtime();
        let own_domain = runtime.rank().index() / runtime.domain_size();
        self.in_domain.get_or_init(|| {
            self.subgroup_by_domain(|domain| domain == own_domain)
                .expect("this rank is one")
        })
    }

    /// The first member in each domain, if this rank is one of them.
    pub fn masters(&self) -> Option<&Group> {
        let masters = self.masters.get_or_init(|| {
            let mut seen_domains = BTreeSet::new();
            // `insert` returns true only for the first member of a domain.
            self.subgroup_by_domain(|domain| seen_domains.insert(domain))
        });
        masters.as_ref()
    }
}
