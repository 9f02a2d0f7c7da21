//! Between the `ARMCI_Group` values of C and the library's table of groups.

use crate::call::Call;
use crate::group::GroupEntry;
use mpi::ffi::{self, MPI_Comm};
use rma_engine::{Group, Rank};
use std::borrow::Cow;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// A group, which may be copied. A rank outside it has MPI_COMM_NULL, rank -1 and size 0.
#[repr(C)]
pub struct ARMCI_Group {
    /// For the application's own messages.
    pub comm: MPI_Comm,
    /// This field and the next two are private to the library.
    pub noncoll_pgroup_comm: MPI_Comm,
    pub grp_to_abs: *mut c_int,
    pub abs_to_grp: *mut c_int,
    pub rank: c_int,
    pub size: c_int,
}

/// The world is borrowed, which spares its collectives four atomic operations.
pub type GroupRef = Cow<'static, Arc<GroupEntry>>;

/// The C value for a group, or for one that this rank is not in.
pub fn describe(entry: Option<&GroupEntry>) -> ARMCI_Group {
    // SAFETY: MPI never writes its predefined handles.
    let null = unsafe { ffi::RSMPI_COMM_NULL };
    ARMCI_Group {
        comm: entry.map_or(null, |entry| entry.comm),
        noncoll_pgroup_comm: null,
        grp_to_abs: std::ptr::null_mut(),
        abs_to_grp: std::ptr::without_provenance_mut(entry.map_or(0, |entry| entry.key)),
        rank: entry.map_or(-1, |entry| entry.members.member() as c_int),
        size: entry.map_or(0, |entry| entry.members.size() as c_int),
    }
}

impl Call {
    /// `None` if this rank is not a member.
    ///
    /// # Safety
    /// `group` points to an `ARMCI_Group`.
    pub unsafe fn group_if_member(self, group: *mut ARMCI_Group) -> Option<GroupRef> {
        // SAFETY: `group` holds an `ARMCI_Group`, of which only the key is used.
        self.group_by_key(unsafe { self.get("group", group) }.abs_to_grp.addr())
    }

    /// `None` if this rank is not a member.
    pub fn default_group_if_member(self) -> Option<GroupRef> {
        self.group_by_key(self.state().default.load(Ordering::Acquire))
    }

    fn group_by_key(self, key: usize) -> Option<GroupRef> {
        let state = self.state();
        if key == state.world.key {
            return Some(Cow::Borrowed(&state.world));
        }
        let found = state.groups.read().get(&key).cloned().map(Cow::Owned);
        (key != 0).then(|| {
            found.unwrap_or_else(|| self.fail("the group has been freed, or was never made"))
        })
    }

    /// # Safety
    /// `group` points to an `ARMCI_Group`.
    pub unsafe fn group(self, group: *mut ARMCI_Group) -> GroupRef {
        // SAFETY: `group` holds an `ARMCI_Group`.
        unsafe { self.group_if_member(group) }
            .unwrap_or_else(|| self.fail("this rank is not a member of the group"))
    }

    /// Runs `free` on a group, which may itself have been freed: Global Arrays does that first.
    ///
    /// # Safety
    /// `group` points to an `ARMCI_Group`.
    pub unsafe fn free_in(self, group: *mut ARMCI_Group, free: impl FnOnce(&Group)) {
        // SAFETY: `group` holds an `ARMCI_Group`, of which only numbers are used.
        let (freed_groups, value) = (&self.state().freed_groups, unsafe {
            self.get("group", group)
        });
        let key = value.abs_to_grp.addr().max(value.grp_to_abs.addr());
        let freed = freed_groups.lock().get(&key).cloned();
        // SAFETY: `group` has just been read as an `ARMCI_Group`.
        let entry = freed.map_or_else(|| unsafe { self.group(group) }, Cow::Owned);
        free(&entry.members);
        let left = entry.allocations.load(Ordering::Relaxed).saturating_sub(1);
        entry.allocations.store(left, Ordering::Relaxed);
        if left == 0 {
            freed_groups.lock().remove(&key);
        }
    }

    pub fn default_group(self) -> GroupRef {
        let entry = self.default_group_if_member();
        entry.unwrap_or_else(|| self.fail("this rank is not a member of the default group"))
    }

    /// Makes the group of `ranks`. Collective over them, and local for a rank that is not one.
    pub fn create_group(self, ranks: Vec<Rank>) -> ARMCI_Group {
        let _entered = self.enter();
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
        let entry = GroupEntry::new(group, comm);
        state.groups.write().insert(entry.key, entry.clone());
        describe(Some(&entry))
    }
}
