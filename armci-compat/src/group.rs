//! What lies behind an `ARMCI_Group`. Callers copy those, so each holds only a key to one of these.

use crate::armci::ARMCI_Group;
use crate::call::Call;
use mpi::ffi::{self, MPI_Comm};
use rma_engine::{Group, Rank};
use std::borrow::Cow;
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

pub struct Team {
    /// Never 0 and never reused, so a stale copy of a group is recognised.
    pub key: usize,
    pub group: Group,
    /// For the application's own messages.
    pub comm: MPI_Comm,
    /// How many allocations it has made and not freed.
    pub allocations: AtomicUsize,
    in_domain: OnceLock<Group>,
    masters: OnceLock<Option<Group>>,
}

/// The world is borrowed, which spares its collectives four atomic operations.
pub type TeamRef = Cow<'static, Arc<Team>>;

// SAFETY: an MPI handle belongs to no thread.
unsafe impl Send for Team {}
// SAFETY: as above.
unsafe impl Sync for Team {}

impl Team {
    pub fn new(group: Group, comm: MPI_Comm) -> Arc<Team> {
        static MADE: AtomicUsize = AtomicUsize::new(1);
        let key = MADE.fetch_add(1, Ordering::Relaxed);
        Arc::new(Team {
            key,
            group,
            comm,
            allocations: AtomicUsize::new(0),
            in_domain: OnceLock::new(),
            masters: OnceLock::new(),
        })
    }

    fn select(&self, mut wanted: impl FnMut(usize) -> bool) -> Option<Group> {
        let runtime = self.group.runtime();
        let ranks = self
            .group
            .ranks()
            .iter()
            .filter(|rank| wanted(rank.index() / runtime.domain_size()));
        runtime.group(ranks.copied().collect::<Vec<_>>()).ok()
    }

    /// The members in this rank's domain.
    pub fn in_domain(&self) -> &Group {
        let runtime = self.group.runtime();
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

/// The C value for a group, or for one that this rank is not in.
pub fn describe(team: Option<&Team>) -> ARMCI_Group {
    // SAFETY: a constant.
    let null = unsafe { ffi::RSMPI_COMM_NULL };
    ARMCI_Group {
        comm: team.map_or(null, |team| team.comm),
        noncoll_pgroup_comm: null,
        grp_to_abs: std::ptr::null_mut(),
        abs_to_grp: std::ptr::without_provenance_mut(team.map_or(0, |team| team.key)),
        rank: team.map_or(-1, |team| team.group.member() as c_int),
        size: team.map_or(0, |team| team.group.size() as c_int),
    }
}

impl Call {
    /// `None` if this rank is not a member.
    ///
    /// # Safety
    /// The C contract.
    pub unsafe fn team_if_member(self, group: *mut ARMCI_Group) -> Option<TeamRef> {
        // SAFETY: the caller's contract.
        self.team_of(unsafe { self.get("the group", group) }.abs_to_grp.addr())
    }

    /// `None` if this rank is not a member.
    pub fn default_team_if_member(self) -> Option<TeamRef> {
        self.team_of(self.state().default.load(Ordering::Acquire))
    }

    fn team_of(self, key: usize) -> Option<TeamRef> {
        let state = self.state();
        if key == state.world.key {
            return Some(Cow::Borrowed(&state.world));
        }
        let found = state.teams.read().get(&key).cloned().map(Cow::Owned);
        (key != 0).then(|| {
            found.unwrap_or_else(|| self.fail("the group has been freed, or was never made"))
        })
    }

    /// # Safety
    /// The C contract.
    pub unsafe fn team(self, group: *mut ARMCI_Group) -> TeamRef {
        // SAFETY: the caller's contract.
        unsafe { self.team_if_member(group) }
            .unwrap_or_else(|| self.fail("this rank is not a member of the group"))
    }

    /// Runs `free` on a group, which may itself have been freed: Global Arrays does that first.
    ///
    /// # Safety
    /// The C contract.
    pub unsafe fn free_in(self, group: *mut ARMCI_Group, free: impl FnOnce(&Group)) {
        // SAFETY: the caller's contract.
        let (orphans, value) = (&self.state().orphans, unsafe {
            self.get("the group", group)
        });
        let key = value.abs_to_grp.addr().max(value.grp_to_abs.addr());
        let orphan = orphans.lock().get(&key).cloned();
        // SAFETY: as above.
        let team = orphan.map_or_else(|| unsafe { self.team(group) }, Cow::Owned);
        free(&team.group);
        let left = team.allocations.load(Ordering::Relaxed).saturating_sub(1);
        team.allocations.store(left, Ordering::Relaxed);
        if left == 0 {
            orphans.lock().remove(&key);
        }
    }

    pub fn default_team(self) -> TeamRef {
        let team = self.default_team_if_member();
        team.unwrap_or_else(|| self.fail("this rank is not a member of the default group"))
    }

    /// Makes the group of `ranks`. Collective over them, and local for a rank that is not one.
    pub fn create_team(self, ranks: Vec<Rank>) -> ARMCI_Group {
        let state = self.state();
        if !ranks.contains(&state.runtime.rank()) {
            return describe(None);
        }
        let listed: Vec<c_int> = ranks.iter().map(|rank| rank.0 as c_int).collect();
        let group = self.unwrap(state.runtime.group(ranks));
        // MPI's wait neither yields nor, for the leader, serves, so the members meet here first.
        self.unwrap(group.all_reduce(&mut [0_u8], u8::max));
        // SAFETY: the handles are live when used, and the list has the length given.
        let comm = unsafe {
            let (mut all, mut some, mut comm) =
                (ffi::RSMPI_GROUP_NULL, ffi::RSMPI_GROUP_NULL, state.comm);
            self.mpi(ffi::MPI_Comm_group(state.comm, &mut all));
            self.mpi(ffi::MPI_Group_incl(
                all,
                listed.len() as c_int,
                listed.as_ptr(),
                &mut some,
            ));
            self.mpi(ffi::MPI_Comm_create_group(state.comm, some, 1, &mut comm));
            self.mpi(ffi::MPI_Group_free(&mut all));
            self.mpi(ffi::MPI_Group_free(&mut some));
            comm
        };
        let team = Team::new(group, comm);
        state.teams.write().insert(team.key, team.clone());
        describe(Some(&team))
    }
}
