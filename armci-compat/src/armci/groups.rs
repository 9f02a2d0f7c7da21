//! Groups of ranks.

use crate::call::{Call, mpi_is_running};
use crate::interface::ARMCI_Group;
use crate::state::GroupRef;
use mpi::ffi;
use std::ffi::c_int;
use std::sync::atomic::Ordering;

unsafe fn create(
    call: Call,
    parent: Option<GroupRef>,
    size: c_int,
    members: *mut c_int,
    out: *mut ARMCI_Group,
) {
    // SAFETY: `members` has `size` ranks, which are read before `out` is written.
    let members = unsafe { call.array("ranks", members, call.count("the size", size)) };
    let ranks = parent.into_iter().flat_map(|parent| {
        members
            .iter()
            .map(move |&member| call.world_rank(&parent.members, member))
    });
    // SAFETY: `out` has room for a group.
    unsafe { call.set("group", out, call.create_group(ranks.collect())) }
}

/// Makes a group from ranks of the default group. Collective over those listed, and local for others.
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
    let mut freed = ARMCI_Group::of(call, None);
    // The last Finalize has freed them all.
    if let Some(state) = crate::state::current().filter(|_| mpi_is_running())
        // SAFETY: C passes a group.
        && let Some(entry) = unsafe { call.group_if_member(group) }.filter(|entry| entry.key != state.world.key)
    {
        if state.default.load(Ordering::Acquire) == entry.key {
            state.default.store(state.world.key, Ordering::Release);
        }
        state.groups.write().remove(&entry.key);
        // SAFETY: the communicator is live, and the library's own.
        call.mpi(unsafe { ffi::MPI_Comm_free(&mut { entry.comm }) });
        if entry.allocations.load(Ordering::Relaxed) != 0 {
            freed = ARMCI_Group::of_freed(call, entry.key);
            state
                .freed_groups
                .lock()
                .insert(entry.key, entry.into_owned());
        }
    }
    // SAFETY: the group that C passes is readable and writable.
    unsafe {
        call.get("group", group).forget();
        call.set("group", group, freed)
    }
}

/// Stores this process's rank in the group and returns 0, or stores -1 and returns 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_rank(group: *mut ARMCI_Group, rank: *mut c_int) -> c_int {
    let call = Call("ARMCI_Group_rank");
    // SAFETY: C passes a group, and room for an int.
    unsafe {
        let mine = call.get("group", group).rank_and_size(call).0;
        call.set("rank", rank, mine);
        (mine < 0).into()
    }
}

/// Stores the number of ranks in the group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_size(group: *mut ARMCI_Group, size: *mut c_int) {
    let call = Call("ARMCI_Group_size");
    // SAFETY: C passes a group, and room for an int.
    unsafe { call.set("size", size, call.get("group", group).rank_and_size(call).1) }
}

/// Makes a group the default. Local.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_set_default(group: *mut ARMCI_Group) {
    let call = Call("ARMCI_Group_set_default");
    // SAFETY: C passes a group.
    let key = unsafe { call.group_if_member(group) }.map_or(0, |entry| entry.key);
    call.state().default.store(key, Ordering::Release);
}

/// Stores the default group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_get_default(group: *mut ARMCI_Group) {
    let call = Call("ARMCI_Group_get_default");
    // SAFETY: C passes room for a group.
    unsafe {
        call.set(
            "group",
            group,
            ARMCI_Group::of(
                call,
                call.default_group_if_member()
                    .as_deref()
                    .map(|entry| &**entry),
            ),
        )
    }
}

/// Stores the group of all ranks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_get_world(group: *mut ARMCI_Group) {
    let call = Call("ARMCI_Group_get_world");
    // SAFETY: C passes room for a group.
    unsafe {
        call.set(
            "group",
            group,
            ARMCI_Group::of(call, Some(&call.state().world)),
        )
    }
}

/// The world rank of a rank of the group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Absolute_id(group: *mut ARMCI_Group, rank: c_int) -> c_int {
    let call = Call("ARMCI_Absolute_id");
    // SAFETY: C passes a group.
    let found = unsafe {
        let outside = call.get("group", group).rank_from_outside(rank);
        outside.unwrap_or_else(|| call.world_rank(&call.group(group).members, rank))
    };
    found.0 as c_int
}
