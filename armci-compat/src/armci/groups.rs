//! Groups of ranks.

use crate::call::{Call, mpi_is_running};
use crate::group::NO_KEY;
use crate::interface::ARMCI_Group;
use crate::state::{GroupRef, State};
use mpi::ffi;
use std::ffi::c_int;
use std::sync::atomic::Ordering;

/// Makes a group from members of `parent`, and stores it at `out`. A rank that is not in the parent
/// passes `None`, and gets an empty group.
///
/// # Safety
/// `members` has `size` entries, and `out` has room for a group.
unsafe fn create(
    call: Call,
    parent: Option<GroupRef>,
    size: c_int,
    members: *mut c_int,
    out: *mut ARMCI_Group,
) {
    // SAFETY: `members` has `size` ranks, which are read before `out` is written.
    let members = unsafe { call.array("ranks", members, call.count("the size", size)) };
    let mut ranks = Vec::new();
    if let Some(parent) = parent {
        for &member in members {
            ranks.push(call.world_rank(&parent.members, member));
        }
    }
    let created = call.create_group(ranks);
    // SAFETY: `out` has room for a group.
    unsafe { call.set("group", out, created) }
}

/// Takes a live group out of the table, and frees its communicator. Returns the value that the
/// application's `ARMCI_Group` gets.
fn remove_group(call: Call, state: &State, entry: GroupRef) -> ARMCI_Group {
    if state.default.load(Ordering::Acquire) == entry.key {
        state.default.store(state.world.key, Ordering::Release);
    }
    state.groups.write().remove(&entry.key);
    let mut comm = entry.comm;
    // SAFETY: the communicator is live, and the library's own.
    call.mpi(unsafe { ffi::MPI_Comm_free(&mut comm) });
    if entry.allocations.lock().is_empty() {
        return ARMCI_Group::null();
    }
    // The group's allocations outlive it, and freeing them needs its members.
    let freed = ARMCI_Group::of_freed(call, entry.key);
    state
        .freed_groups
        .lock()
        .insert(entry.key, entry.into_owned());
    freed
}

/// Makes a group from ranks of the default group. Collective over the listed ranks, and local for others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_create(
    size: c_int,
    ranks: *mut c_int,
    group: *mut ARMCI_Group,
) {
    let call = Call("ARMCI_Group_create");
    let parent = call.default_group_if_member();
    // SAFETY: C passes `size` ranks, and room for a group.
    unsafe { create(call, parent, size, ranks, group) }
}

/// As ARMCI_Group_create, from ranks of parent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_create_child(
    size: c_int,
    ranks: *mut c_int,
    group: *mut ARMCI_Group,
    parent: *mut ARMCI_Group,
) {
    let call = Call("ARMCI_Group_create_child");
    let parent = call.pointer("parent", parent);
    // SAFETY: C passes `size` ranks, a group at `parent`, and room for one at `group`.
    unsafe { create(call, call.group_if_member(parent), size, ranks, group) }
}

/// Frees a group. Its allocations live on. If it was the default, the world becomes the default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_free(group: *mut ARMCI_Group) {
    let call = Call("ARMCI_Group_free");
    let mut freed = ARMCI_Group::null();
    // After the last Finalize there is no state, and every group has been freed already.
    if let Some(state) = crate::state::current()
        && mpi_is_running()
    {
        // SAFETY: C passes a group.
        let entry = unsafe { call.group_if_member(group) };
        if let Some(entry) = entry
            && entry.key != state.world.key
        {
            freed = remove_group(call, state, entry);
        }
    }
    // SAFETY: the group that C passes is readable and writable.
    unsafe {
        call.get("group", group).forget_outsider();
        call.set("group", group, freed)
    }
}

/// Stores this process's rank in the group and returns 0, or stores -1 and returns 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_rank(group: *mut ARMCI_Group, rank: *mut c_int) -> c_int {
    let call = Call("ARMCI_Group_rank");
    // SAFETY: C passes a group, and room for an int.
    unsafe {
        let mine = call.get("group", group).position(call).rank;
        call.set("rank", rank, mine);
        (mine < 0).into()
    }
}

/// Stores the number of ranks in the group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_size(group: *mut ARMCI_Group, size: *mut c_int) {
    let call = Call("ARMCI_Group_size");
    // SAFETY: C passes a group, and room for an int.
    unsafe {
        let position = call.get("group", group).position(call);
        call.set("size", size, position.size)
    }
}

/// Makes a group the default. Local.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_set_default(group: *mut ARMCI_Group) {
    let call = Call("ARMCI_Group_set_default");
    // SAFETY: C passes a group.
    let entry = unsafe { call.group_if_member(group) };
    let key = entry.map_or(NO_KEY, |entry| entry.key);
    call.state().default.store(key, Ordering::Release);
}

/// Stores the default group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_get_default(group: *mut ARMCI_Group) {
    let call = Call("ARMCI_Group_get_default");
    let default = match call.default_group_if_member() {
        Some(entry) => ARMCI_Group::of(call, &entry),
        None => ARMCI_Group::null(),
    };
    // SAFETY: C passes room for a group.
    unsafe { call.set("group", group, default) }
}

/// Stores the group of all ranks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_get_world(group: *mut ARMCI_Group) {
    let call = Call("ARMCI_Group_get_world");
    let world = ARMCI_Group::of(call, &call.state().world);
    // SAFETY: C passes room for a group.
    unsafe { call.set("group", group, world) }
}

/// The world rank of a rank of the group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Absolute_id(group: *mut ARMCI_Group, rank: c_int) -> c_int {
    let call = Call("ARMCI_Absolute_id");
    // SAFETY: C passes a group.
    let value = unsafe { call.get("group", group) };
    if let Some(world_rank) = value.rank_from_outside(rank) {
        return world_rank.0 as c_int;
    }
    // SAFETY: C passes a group.
    let entry = unsafe { call.group(group) };
    call.world_rank(&entry.members, rank).0 as c_int
}
