//! Barriers, broadcasts and exchanges.

use super::scope::{SCOPE_ALL, SCOPE_NODE};
use crate::call::Call;
use crate::group::GroupEntry;
use crate::interface::{ARMCI_Group, FOLLOWS_DEFAULT_GROUP};
use mpi::ffi;
use std::ffi::{c_int, c_void};

/// As ARMCI_Barrier. While ARMCI is not running, it is MPI's barrier.
#[unsafe(no_mangle)]
pub extern "C" fn parmci_msg_barrier() {
    let call = Call("armci_msg_barrier");
    let _entered = call.enter();
    match crate::state::current() {
        Some(_) => call.unwrap(call.implied_group().members.sync()),
        // SAFETY: MPI reports it if it is not running.
        None => call.mpi(unsafe { ffi::MPI_Barrier(ffi::RSMPI_COMM_WORLD) }),
    }
}

/// As ARMCI_Barrier, over a group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn parmci_msg_group_barrier(group: *mut ARMCI_Group) {
    let call = Call("armci_msg_group_barrier");
    let _entered = call.enter();
    // SAFETY: C passes a group.
    call.unwrap(unsafe { call.group(group) }.members.sync());
}

unsafe fn broadcast(
    call: Call,
    entry: &GroupEntry,
    scope: c_int,
    buffer: *mut c_void,
    len: c_int,
    root: c_int,
) {
    let _entered = call.enter();
    let Some(group) = call.scope(entry, scope) else {
        return;
    };
    let outside = || {
        call.fail(format_args!(
            "the root, rank {root}, is not among the ranks that take part"
        ))
    };
    let root = group.member_of(call.rank(root)).unwrap_or_else(outside);
    // SAFETY: `buffer` has `len` bytes, which nothing else uses during the call.
    call.unwrap(group.broadcast(root, unsafe {
        call.array_mut("buffer", buffer.cast::<u8>(), call.count("the length", len))
    }));
}

/// For the calls that name no group. ComEx counts their root within the default group, or the domain.
unsafe fn broadcast_implied(
    call: Call,
    scope: c_int,
    buffer: *mut c_void,
    len: c_int,
    mut root: c_int,
) {
    let entry = call.implied_group();
    if FOLLOWS_DEFAULT_GROUP {
        let among = if scope == SCOPE_NODE {
            entry.in_domain()
        } else {
            &entry.members
        };
        root = call.world_rank(among, root).0 as c_int;
    }
    // SAFETY: `buffer` has `len` bytes.
    unsafe { broadcast(call, &entry, scope, buffer, len, root) }
}

/// Copies len bytes from root to the whole world. Here and below, a root is a world rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_bcast(buffer: *mut c_void, len: c_int, root: c_int) {
    let call = Call("armci_msg_bcast");
    // SAFETY: C passes `len` bytes at `buffer`.
    unsafe { broadcast_implied(call, SCOPE_ALL, buffer, len, root) }
}

/// As armci_msg_bcast.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_brdcst(buffer: *mut c_void, len: c_int, root: c_int) {
    let call = Call("armci_msg_brdcst");
    // SAFETY: C passes `len` bytes at `buffer`.
    unsafe { broadcast_implied(call, SCOPE_ALL, buffer, len, root) }
}

/// As armci_msg_bcast, over a scope of the world.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_bcast_scope(
    scope: c_int,
    buffer: *mut c_void,
    len: c_int,
    root: c_int,
) {
    let call = Call("armci_msg_bcast_scope");
    // SAFETY: C passes `len` bytes at `buffer`.
    unsafe { broadcast_implied(call, scope, buffer, len, root) }
}

/// As armci_msg_bcast, over a scope of a group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_group_bcast_scope(
    scope: c_int,
    buffer: *mut c_void,
    len: c_int,
    root: c_int,
    group: *mut ARMCI_Group,
) {
    let call = Call("armci_msg_group_bcast_scope");
    // SAFETY: C passes a group.
    let entry = unsafe { call.group(group) };
    // ComEx counts this root within the domain.
    let root = match cfg!(comex) && scope == SCOPE_NODE {
        true => call.world_rank(entry.in_domain(), root).0 as c_int,
        false => root,
    };
    // SAFETY: C passes `len` bytes at `buffer`.
    unsafe { broadcast(call, &entry, scope, buffer, len, root) }
}

/// Copies len bytes from the first rank of this domain to its others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_clus_brdcst(buffer: *mut c_void, len: c_int) {
    let call = Call("armci_msg_clus_brdcst");
    let world = &call.state().world;
    // SAFETY: C passes `len` bytes at `buffer`.
    unsafe {
        broadcast(
            call,
            world,
            SCOPE_NODE,
            buffer,
            len,
            world.in_domain().ranks()[0].0 as c_int,
        )
    }
}

/// Copies len bytes from root to the group's ranks in this domain, however many they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_grp_clus_brdcst(
    buffer: *mut c_void,
    len: c_int,
    root: c_int,
    _ranks: c_int,
    group: *mut ARMCI_Group,
) {
    let call = Call("armci_grp_clus_brdcst");
    // SAFETY: C passes a group, and `len` bytes at `buffer`.
    unsafe { broadcast(call, &call.group(group), SCOPE_NODE, buffer, len, root) }
}

unsafe fn exchange(call: Call, entry: &GroupEntry, pointers: *mut *mut c_void, n: c_int) {
    let _entered = call.enter();
    let group = &entry.members;
    if call.count("the count", n) != group.size() {
        call.fail(format_args!("{n} pointers for {} ranks", group.size()));
    }
    // SAFETY: there is an entry for each member, and a pointer has the layout of a `usize`.
    let pointers = unsafe { call.array_mut("pointers", pointers.cast::<usize>(), group.size()) };
    pointers.copy_from_slice(&call.unwrap(group.all_gather(&[pointers[group.member()]])));
}

/// Gives every rank of the default group each rank's own entry. The values are not translated: only
/// the addresses that ARMCI_Malloc gave this rank are valid in its transfers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_exchange_address(pointers: *mut *mut c_void, n: c_int) {
    let call = Call("armci_exchange_address");
    // SAFETY: C passes `n` writable pointers.
    unsafe { exchange(call, &call.default_group(), pointers, n) }
}

/// As armci_exchange_address, over a group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_exchange_address_grp(
    pointers: *mut *mut c_void,
    n: c_int,
    group: *mut ARMCI_Group,
) {
    let call = Call("armci_exchange_address_grp");
    // SAFETY: C passes a group, and `n` writable pointers.
    unsafe { exchange(call, &call.group(group), pointers, n) }
}

/// Stores this rank's place in a binary tree over a scope of the world, as world ranks or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_bintree(
    scope: c_int,
    root: *mut c_int,
    up: *mut c_int,
    left: *mut c_int,
    right: *mut c_int,
) {
    let call = Call("armci_msg_bintree");
    let tree = call
        .scope(&call.state().world, scope)
        .map_or([0, -1, -1, -1], |group| {
            let (me, parent) = (
                group.member(),
                group
                    .member()
                    .checked_sub(1)
                    .map_or(usize::MAX, |before| before / 2),
            );
            [0, parent, 2 * me + 1, 2 * me + 2]
                .map(|member| group.ranks().get(member).map_or(-1, |rank| rank.0 as c_int))
        });
    let places = [("root", root), ("up", up), ("left", left), ("right", right)];
    for ((name, place), rank) in places.into_iter().zip(tree) {
        // SAFETY: C passes room for an int in each place.
        unsafe { call.set(name, place, rank) }
    }
}
