//! Between the `ARMCI_Group` values of C and the library's table of groups.

use crate::call::Call;
use crate::group::GroupEntry;
use crate::interface::{ARMCI_Group, FOLLOWS_DEFAULT_GROUP};
use crate::state::GroupRef;
use mpi::ffi;
use rma_engine::{Awaited, Group, Rank, Watch};
use std::borrow::Cow;
use std::ffi::c_int;
use std::sync::atomic::Ordering;

impl Call {
    /// `None` if this rank is not a member.
    ///
    /// # Safety
    /// `group` points to an `ARMCI_Group`.
    pub unsafe fn group_if_member(self, group: *mut ARMCI_Group) -> Option<GroupRef> {
        // SAFETY: `group` holds an `ARMCI_Group`, of which only the key is used.
        self.group_by_key(unsafe { self.get("group", group) }.key(self))
    }

    /// `None` if this rank is not a member.
    pub fn default_group_if_member(self) -> Option<GroupRef> {
        self.group_by_key(self.state().default.load(Ordering::Acquire))
    }

    /// The group of a barrier, an allocation or a broadcast that names none.
    #[inline]
    pub fn implied_group(self) -> GroupRef {
        match FOLLOWS_DEFAULT_GROUP {
            true => self.default_group(),
            false => Cow::Borrowed(&self.state().world),
        }
    }

    pub fn world_rank(self, group: &Group, member: c_int) -> Rank {
        let missing = || {
            self.fail(format_args!(
                "rank {member} does not exist: the group has {} ranks",
                group.size()
            ))
        };
        group
            .ranks()
            .get(member as usize)
            .copied()
            .unwrap_or_else(missing)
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
        let key = value.any_key(self);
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
            return ARMCI_Group::of_outsider(self, ranks);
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
            let (_entered, _watch) = (self.enter(), Watch::begin(Awaited::Members));
            self.mpi(ffi::MPI_Comm_create_group(state.comm, some, 1, &mut comm));
            self.mpi(ffi::MPI_Group_free(&mut all));
            self.mpi(ffi::MPI_Group_free(&mut some));
            comm
        };
        let entry = GroupEntry::new(group, comm);
        state.groups.write().insert(entry.key, entry.clone());
        ARMCI_Group::of(self, Some(&entry))
    }
}
