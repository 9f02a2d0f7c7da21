//! `armcix.h`: ARMCI-MPI's extensions, and one of ours.

use crate::call::Call;
use crate::interface::ARMCI_Group;
use crate::mutex_set::MutexSet;
use rma_engine::{Rank, Route};
use std::ffi::{c_char, c_int};

/// A set of mutexes.
pub struct armcix_mutex_hdl_s;

/// A set of mutexes, of which a program may have many.
pub type armcix_mutex_hdl_t = *mut armcix_mutex_hdl_s;

/// Splits a group by colour, and orders each part by key. Collective over parent. A negative colour
/// leaves this rank out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ARMCIX_Group_split(
    parent: *mut ARMCI_Group,
    color: c_int,
    key: c_int,
    group: *mut ARMCI_Group,
) -> c_int {
    let call = Call("ARMCIX_Group_split");
    let _entered = call.enter();
    // SAFETY: C passes a group at `parent`.
    let parent = unsafe { call.group(call.pointer("parent", parent)) };
    let choices = call.unwrap(parent.members.all_gather(&[[color, key]]));

    struct Candidate {
        key: c_int,
        rank: Rank,
    }
    let mut same_color = Vec::new();
    for (&[their_color, key], &rank) in choices.iter().zip(parent.members.ranks()) {
        if color >= 0 && their_color == color {
            same_color.push(Candidate { key, rank });
        }
    }
    // The sort is stable, so ranks with equal keys keep the order that they have in the parent.
    same_color.sort_by_key(|candidate| candidate.key);
    let ranks = same_color.iter().map(|candidate| candidate.rank).collect();
    let created = call.create_group(ranks);
    // SAFETY: C passes room for a group.
    unsafe { call.set("group", group, created) };
    0
}

/// Makes a group with the same ranks and a communicator of its own. Collective over parent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ARMCIX_Group_dup(
    parent: *mut ARMCI_Group,
    group: *mut ARMCI_Group,
) -> c_int {
    let call = Call("ARMCIX_Group_dup");
    // SAFETY: C passes a group at `parent`.
    let parent = unsafe { call.group(call.pointer("parent", parent)) };
    let created = call.create_group(parent.members.ranks().to_vec());
    // SAFETY: C passes room for a group.
    unsafe { call.set("group", group, created) };
    0
}

/// As ARMCI_Create_mutexes, over a group. Returns NULL on every member if the mutexes do not fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ARMCIX_Create_mutexes_hdl(
    count: c_int,
    group: *mut ARMCI_Group,
) -> armcix_mutex_hdl_t {
    let call = Call("ARMCIX_Create_mutexes_hdl");
    // SAFETY: C passes a group.
    let entry = unsafe { call.group(group) };
    call.create_mutexes(&entry.members, count).cast()
}

/// Frees a set. Collective over its group.
#[unsafe(no_mangle)]
pub extern "C" fn ARMCIX_Destroy_mutexes_hdl(set: armcix_mutex_hdl_t) -> c_int {
    Call("ARMCIX_Destroy_mutexes_hdl").destroy_mutexes(set.cast())
}

/// As ARMCI_Lock. proc is a world rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ARMCIX_Lock_hdl(set: armcix_mutex_hdl_t, mutex: c_int, proc: c_int) {
    // SAFETY: C passes NULL, or a set that it has not destroyed.
    unsafe { Call("ARMCIX_Lock_hdl").on_mutex(set.cast(), mutex, proc, MutexSet::lock) }
}

/// Takes the mutex and returns 0 if it is free, and otherwise returns 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ARMCIX_Trylock_hdl(
    set: armcix_mutex_hdl_t,
    mutex: c_int,
    proc: c_int,
) -> c_int {
    let call = Call("ARMCIX_Trylock_hdl");
    // SAFETY: C passes NULL, or a set that it has not destroyed.
    let taken = unsafe { call.on_mutex(set.cast(), mutex, proc, MutexSet::try_lock) };
    if taken { 0 } else { 1 }
}

/// As ARMCI_Unlock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ARMCIX_Unlock_hdl(set: armcix_mutex_hdl_t, mutex: c_int, proc: c_int) {
    let call = Call("ARMCIX_Unlock_hdl");
    let unlock = |set: &MutexSet, owner, index| set.unlock(&call.state().runtime, owner, index);
    // SAFETY: C passes NULL, or a set that it has not destroyed.
    unsafe { call.on_mutex(set.cast(), mutex, proc, unlock) }
}

/// Lets pending operations advance. On the rma route, a rank that spins on a flag should call it.
#[unsafe(no_mangle)]
pub extern "C" fn ARMCIX_Progress() {
    Call("ARMCIX_Progress").state().runtime.progress();
}

/// How puts and gets reach proc: "shared", "served" or "rma". Only where ARMCI_GA_RS is defined.
#[unsafe(no_mangle)]
pub extern "C" fn ARMCIX_Route(proc: c_int) -> *const c_char {
    let call = Call("ARMCIX_Route");
    let name = match call.unwrap(call.state().runtime.route(call.rank(proc))) {
        Route::Shared => c"shared",
        Route::Served => c"served",
        _ => c"rma",
    };
    name.as_ptr()
}
