//! Groups of ranks.

use crate::call::{Call, mpi_is_running};
use crate::team::{Team, TeamRef, describe};
use mpi::ffi::{self, MPI_Comm};
use rma_engine::Rank;
use std::ffi::c_int;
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

fn world_rank(call: Call, team: &Team, member: c_int) -> Rank {
    let ranks = team.group.ranks();
    let missing = || {
        call.fail(format_args!(
            "rank {member} does not exist: the group has {} ranks",
            ranks.len()
        ))
    };
    ranks.get(member as usize).copied().unwrap_or_else(missing)
}

unsafe fn create(
    call: Call,
    parent: Option<TeamRef>,
    size: c_int,
    members: *mut c_int,
    out: *mut ARMCI_Group,
) {
    // SAFETY: the C contract.
    let members = unsafe { call.array("the list of ranks", members, call.count("the size", size)) };
    let ranks = parent.into_iter().flat_map(|parent| {
        members
            .iter()
            .map(move |&member| world_rank(call, &parent, member))
    });
    // SAFETY: the C contract.
    unsafe { call.set("the group", out, call.create_team(ranks.collect())) }
}

/// Makes a group from ranks of the default group. Collective over those listed, and local for others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_create(
    size: c_int,
    ranks: *mut c_int,
    group: *mut ARMCI_Group,
) {
    let call = Call("ARMCI_Group_create");
    let parent = call.default_team_if_member();
    // SAFETY: the C contract.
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
    // SAFETY: the C contract.
    unsafe { create(call, call.team_if_member(parent), size, ranks, group) }
}

/// Frees a group. Its allocations live on. If it was the default, the world becomes the default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_free(group: *mut ARMCI_Group) {
    let call = Call("ARMCI_Group_free");
    let mut freed = describe(None);
    // The last Finalize has freed them all.
    if let Some(state) = crate::state::current().filter(|_| mpi_is_running())
        // SAFETY: the C contract.
        && let Some(team) = unsafe { call.team_if_member(group) }.filter(|team| team.key != state.world.key)
    {
        if state.default.load(Ordering::Acquire) == team.key {
            state.default.store(state.world.key, Ordering::Release);
        }
        state.teams.write().remove(&team.key);
        // SAFETY: the communicator is live, and the library's own.
        call.mpi(unsafe { ffi::MPI_Comm_free(&mut { team.comm }) });
        if team.allocations.load(Ordering::Relaxed) != 0 {
            freed.grp_to_abs = std::ptr::without_provenance_mut(team.key);
            state.orphans.lock().insert(team.key, team.into_owned());
        }
    }
    // SAFETY: the C contract.
    unsafe { call.set("the group", group, freed) }
}

/// Stores this process's rank in the group and returns 0, or stores -1 and returns 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_rank(group: *mut ARMCI_Group, rank: *mut c_int) -> c_int {
    let call = Call("ARMCI_Group_rank");
    // SAFETY: the C contract.
    unsafe {
        let mine = call.get("the group", group).rank;
        call.set("rank", rank, mine);
        (mine < 0).into()
    }
}

/// Stores the number of ranks in the group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_size(group: *mut ARMCI_Group, size: *mut c_int) {
    let call = Call("ARMCI_Group_size");
    // SAFETY: the C contract.
    unsafe { call.set("size", size, call.get("the group", group).size) }
}

/// Makes a group the default. Local.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_set_default(group: *mut ARMCI_Group) {
    let call = Call("ARMCI_Group_set_default");
    // SAFETY: the C contract.
    let key = unsafe { call.team_if_member(group) }.map_or(0, |team| team.key);
    call.state().default.store(key, Ordering::Release);
}

/// Stores the default group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_get_default(group: *mut ARMCI_Group) {
    let call = Call("ARMCI_Group_get_default");
    // SAFETY: the C contract.
    unsafe {
        call.set(
            "the group",
            group,
            describe(call.default_team_if_member().as_deref().map(|team| &**team)),
        )
    }
}

/// Stores the group of all ranks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Group_get_world(group: *mut ARMCI_Group) {
    let call = Call("ARMCI_Group_get_world");
    // SAFETY: the C contract.
    unsafe { call.set("the group", group, describe(Some(&call.state().world))) }
}

/// The world rank of a rank of the group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Absolute_id(group: *mut ARMCI_Group, rank: c_int) -> c_int {
    let call = Call("ARMCI_Absolute_id");
    // SAFETY: the C contract.
    world_rank(call, &*unsafe { call.team(group) }, rank).0 as c_int
}
