//! An entry of the table of groups. Callers copy an `ARMCI_Group`, so it holds only an entry's key.

use mpi::ffi::MPI_Comm;
use rma_engine::Group;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

pub struct GroupEntry {
    /// Never 0 and never reused, so a stale copy of a group is recognised.
    pub key: usize,
    pub members: Group,
    /// For the application's own messages.
    pub comm: MPI_Comm,
    /// How many allocations it has made and not freed.
    pub allocations: AtomicUsize,
    in_domain: OnceLock<Group>,
    masters: OnceLock<Option<Group>>,
}

// SAFETY: an MPI handle belongs to no thread.
unsafe impl Send for GroupEntry {}
// SAFETY: the handle is only copied out, and every other field is `Sync`.
unsafe impl Sync for GroupEntry {}

impl GroupEntry {
    pub fn new(members: Group, comm: MPI_Comm) -> Arc<GroupEntry> {
        static MADE: AtomicUsize = AtomicUsize::new(1);
        let key = MADE.fetch_add(1, Ordering::Relaxed);
        Arc::new(GroupEntry {
            key,
            members,
            comm,
            allocations: AtomicUsize::new(0),
            in_domain: OnceLock::new(),
            masters: OnceLock::new(),
        })
    }

    fn select(&self, mut wanted: impl FnMut(usize) -> bool) -> Option<Group> {
        let runtime = self.members.runtime();
        let ranks = self
            .members
            .ranks()
            .iter()
            .filter(|rank| wanted(rank.index() / runtime.domain_size()));
        runtime.group(ranks.copied().collect::<Vec<_>>()).ok()
    }

    /// The members in this rank's domain.
    pub fn in_domain(&self) -> &Group {
        let runtime = self.members.runtime();
        let mine = runtime.rank().index() / runtime.domain_size();
        self.in_domain.get_or_init(|| {
            self.select(|domain| domain == mine)
                .expect("this rank is one")
        })
    }

    /// The first member in each domain, if this rank is one of them.
    pub fn masters(&self) -> Option<&Group> {
        let mut seen = std::collections::BTreeSet::new();
        self.masters
            .get_or_init(|| self.select(|domain| seen.insert(domain)))
            .as_ref()
    }
}
