//! Barriers, broadcasts and exchanges.

use super::scope::{SCOPE_ALL, SCOPE_NODE};
use crate::call::Call;
use crate::group::GroupEntry;
use crate::interface::ARMCI_Group;
use mpi::ffi;
use rma_engine::Group;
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
    let entry = unsafe { call.group(group) };
    call.unwrap(entry.members.sync());
}

/// Copies `len` bytes from `root`, a world rank, to a scope of a group. Collective over the scope.
///
/// # Safety
/// `buffer` has `len` bytes.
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
    let Some(root_member) = group.member_of(call.rank(root)) else {
        call.fail(format_args!(
            "the root, rank {root}, is not among the ranks that take part"
        ))
    };
    let len = call.count("the length", len);
    // SAFETY: `buffer` has `len` bytes, which nothing else uses during the call.
    let buffer = unsafe { call.array_mut("buffer", buffer.cast::<u8>(), len) };
    call.unwrap(group.broadcast(root_member, buffer));
}

/// Whether a broadcast's caller passed a group, or left the library to choose one.
#[derive(Clone, Copy, PartialEq)]
enum GroupArgument {
    Named,
    Implied,
}

/// The world rank of the `root` that a caller passed to a broadcast over a scope of `entry`.
///
/// In ARMCI-MPI's interface a root is always a world rank. In ComEx's, it is a position in the domain
/// for `SCOPE_NODE`. For the other scopes it is a position in an implied group, but a world rank if
/// the caller names the group.
fn world_root(
    call: Call,
    entry: &GroupEntry,
    argument: GroupArgument,
    scope: c_int,
    root: c_int,
) -> c_int {
    if !cfg!(comex) {
        return root;
    }
    let counted_within = if scope == SCOPE_NODE {
        entry.in_domain()
    } else if argument == GroupArgument::Implied {
        &entry.members
    } else {
        return root;
    };
    call.world_rank(counted_within, root).0 as c_int
}

/// A broadcast for the calls that name no group.
///
/// # Safety
/// `buffer` has `len` bytes.
unsafe fn broadcast_implied(
    call: Call,
    scope: c_int,
    buffer: *mut c_void,
    len: c_int,
    root: c_int,
) {
    let entry = call.implied_group();
    let root = world_root(call, &entry, GroupArgument::Implied, scope, root);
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
    let root = world_root(call, &entry, GroupArgument::Named, scope, root);
    // SAFETY: C passes `len` bytes at `buffer`.
    unsafe { broadcast(call, &entry, scope, buffer, len, root) }
}

/// Copies len bytes from the first rank of this domain to the domain's other ranks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_clus_brdcst(buffer: *mut c_void, len: c_int) {
    let call = Call("armci_msg_clus_brdcst");
    let world = &call.state().world;
    let first_in_domain = world.in_domain().ranks()[0].0 as c_int;
    // SAFETY: C passes `len` bytes at `buffer`.
    unsafe { broadcast(call, world, SCOPE_NODE, buffer, len, first_in_domain) }
}

/// Copies len bytes from root to the group's ranks in this domain. The count of ranks is ignored.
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

/// Fills `pointers` with the entry that each member has at its own position. Collective.
///
/// # Safety
/// `pointers` has `n` writable entries.
unsafe fn exchange(call: Call, entry: &GroupEntry, pointers: *mut *mut c_void, n: c_int) {
    let _entered = call.enter();
    let group = &entry.members;
    if call.count("the count", n) != group.size() {
        call.fail(format_args!("{n} pointers for {} ranks", group.size()));
    }
    // SAFETY: there is an entry for each member, and a pointer has the layout of a `usize`.
    let pointers = unsafe { call.array_mut("pointers", pointers.cast::<usize>(), group.size()) };
    let own = pointers[group.member()];
    let gathered = call.unwrap(group.all_gather(&[own]));
    pointers.copy_from_slice(&gathered);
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

/// A rank's relatives in a binary tree, as world ranks.
struct TreePlace {
    root: c_int,
    parent: c_int,
    left: c_int,
    right: c_int,
}

/// Stands for a parent or a child that does not exist.
const NO_RANK: c_int = -1;

impl TreePlace {
    /// For a rank that is not in the scope.
    fn outside() -> TreePlace {
        TreePlace {
            root: 0,
            parent: NO_RANK,
            left: NO_RANK,
            right: NO_RANK,
        }
    }

    /// The tree is laid out as a binary heap: member `m` has the children `2m + 1` and `2m + 2`.
    fn within(group: &Group) -> TreePlace {
        let world_rank = |member: usize| match group.ranks().get(member) {
            Some(rank) => rank.0 as c_int,
            None => NO_RANK,
        };
        let me = group.member();
        TreePlace {
            root: world_rank(0),
            parent: if me == 0 {
                NO_RANK
            } else {
                world_rank((me - 1) / 2)
            },
            left: world_rank(2 * me + 1),
            right: world_rank(2 * me + 2),
        }
    }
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
    let place = match call.scope(&call.state().world, scope) {
        Some(group) => TreePlace::within(group),
        None => TreePlace::outside(),
    };
    // SAFETY: C passes room for an int at each pointer.
    unsafe {
        call.set("root", root, place.root);
        call.set("up", up, place.parent);
        call.set("left", left, place.left);
        call.set("right", right, place.right);
    }
}
