//! Looks up the `ARMCI_Group` values of C in the library's table of groups, and adds groups to it.

use crate::call::Call;
use crate::group::GroupEntry;
use crate::interface::{ARMCI_Group, FOLLOWS_DEFAULT_GROUP};
use crate::state::GroupRef;
use mpi::ffi::{self, MPI_Comm};
use rma_engine::{Awaited, Group, Rank, Watch};
use std::borrow::Cow;
use std::ffi::c_int;
use std::sync::atomic::Ordering;

/// The tag of every `MPI_Comm_create_group` that the library calls.
const CREATE_GROUP_TAG: c_int = 1;

impl Call {
    /// The entry of `group`, or `None` if this rank is not a member.
    ///
    /// The value that `ARMCI_Group_free` leaves also gives `None`. Two values end the job instead: an
    /// earlier copy of a freed group, and under ComEx's interface a freed group that has allocations.
    ///
    /// # Safety
    /// `group` points to an `ARMCI_Group`.
    pub unsafe fn group_if_member(self, group: *mut ARMCI_Group) -> Option<GroupRef> {
        // SAFETY: `group` holds an `ARMCI_Group`, of which only the key is used.
        let value = unsafe { self.get("group", group) };
        self.group_by_key(value.key(self))
    }

    /// The entry of `group`. Ends the job if this rank is not a member.
    ///
    /// # Safety
    /// `group` points to an `ARMCI_Group`.
    pub unsafe fn group(self, group: *mut ARMCI_Group) -> GroupRef {
        // SAFETY: `group` holds an `ARMCI_Group`.
        self.require_member(unsafe { self.group_if_member(group) })
    }

    fn require_member(self, entry: Option<GroupRef>) -> GroupRef {
        entry.unwrap_or_else(|| self.fail("this rank is not a member of the group"))
    }

    /// The default group's entry, or `None` if this rank is not a member.
    pub fn default_group_if_member(self) -> Option<GroupRef> {
        self.group_by_key(self.state().default.load(Ordering::Acquire))
    }

    /// The default group's entry. Ends the job if this rank is not a member.
    pub fn default_group(self) -> GroupRef {
        let entry = self.default_group_if_member();
        entry.unwrap_or_else(|| self.fail("this rank is not a member of the default group"))
    }

    /// The group of a barrier, an allocation or a broadcast that names no group.
    #[inline]
    pub fn implied_group(self) -> GroupRef {
        if FOLLOWS_DEFAULT_GROUP {
            self.default_group()
        } else {
            Cow::Borrowed(&self.state().world)
        }
    }

    /// The world rank of a member of `group`. Ends the job if there is no such member.
    pub fn world_rank(self, group: &Group, member: c_int) -> Rank {
        match group.ranks().get(member as usize) {
            Some(&rank) => rank,
            None => self.fail(format_args!(
                "rank {member} does not exist: the group has {} ranks",
                group.size()
            )),
        }
    }

    /// The entry through which to free an allocation of `group`. Global Arrays frees a group before
    /// its arrays, so a freed group will do for as long as it has allocations.
    ///
    /// # Safety
    /// `group` points to an `ARMCI_Group`.
    pub unsafe fn group_for_freeing(self, group: *mut ARMCI_Group) -> GroupRef {
        // SAFETY: `group` holds an `ARMCI_Group`, of which only numbers are used.
        let value = unsafe { self.get("group", group) };
        let key = value.key_even_if_freed(self);
        let freed_entry = self.state().freed_groups.lock().get(&key).cloned();
        match freed_entry {
            Some(entry) => Cow::Owned(entry),
            None => self.require_member(self.group_by_key(value.key(self))),
        }
    }

    /// Records that the allocation `id` was freed through `used`. Another group with the same ranks
    /// may have made the allocation. The entry of a freed group goes with its last allocation.
    pub fn forget_allocation(self, used: &GroupEntry, id: Option<u64>) {
        let state = self.state();
        let was_of_used = used.allocations.lock().remove(id);
        let mut freed_groups = state.freed_groups.lock();
        // Without an id, the maker is unknown, and a wrong guess would take a group's entry too early.
        if !was_of_used && id.is_some() {
            let live_groups = state.groups.read();
            for entry in live_groups.values().chain(freed_groups.values()) {
                entry.allocations.lock().remove(id);
            }
        }
        freed_groups.retain(|_, entry| !entry.allocations.lock().is_empty());
    }

    /// Makes the group of `ranks`. Collective over them, and local for a rank that is not among them.
    pub fn create_group(self, ranks: Vec<Rank>) -> ARMCI_Group {
        let _entered = self.enter();
        let state = self.state();
        if !ranks.contains(&state.runtime.rank()) {
            return ARMCI_Group::of_outsider(ranks);
        }
        let mpi_ranks: Vec<c_int> = ranks.iter().map(|rank| rank.0 as c_int).collect();
        let group = self.unwrap(state.runtime.group(ranks));
        // A rank that waits inside MPI does not yield its core, and a node's leader serves no requests
        // there. So the members first wait for each other in the engine, by a reduction of one byte.
        self.unwrap(group.all_reduce(&mut [0_u8], u8::max));
        let comm = self.create_communicator(state.comm, &mpi_ranks);
        let entry = GroupEntry::new(group, comm);
        state.groups.write().insert(entry.key, entry.clone());
        ARMCI_Group::of(self, &entry)
    }

    /// Makes the communicator of `ranks` of `parent`. Collective over those ranks.
    fn create_communicator(self, parent: MPI_Comm, ranks: &[c_int]) -> MPI_Comm {
        let count = ranks.len() as c_int;
        // SAFETY: the handles are live when used, and `ranks` has `count` entries.
        unsafe {
            let mut parent_group = ffi::RSMPI_GROUP_NULL;
            self.mpi(ffi::MPI_Comm_group(parent, &mut parent_group));
            let mut subgroup = ffi::RSMPI_GROUP_NULL;
            self.mpi(ffi::MPI_Group_incl(
                parent_group,
                count,
                ranks.as_ptr(),
                &mut subgroup,
            ));
            let _entered = self.enter();
            let _watch = Watch::begin(Awaited::Members);
            let mut comm = parent;
            self.mpi(ffi::MPI_Comm_create_group(
                parent,
                subgroup,
                CREATE_GROUP_TAG,
                &mut comm,
            ));
            self.mpi(ffi::MPI_Group_free(&mut parent_group));
            self.mpi(ffi::MPI_Group_free(&mut subgroup));
            comm
        }
    }
}
