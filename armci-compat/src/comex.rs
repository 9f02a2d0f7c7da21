//! The functions that only ComEx's `armci.h` has.

use crate::call::Call;
use crate::interface::ARMCI_Group;
use mpi::ffi::{self, MPI_Comm};
use std::ffi::{c_int, c_long, c_void};

/// A group's communicator, for the application's own messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_group_comm(group: *mut ARMCI_Group) -> MPI_Comm {
    // SAFETY: C passes a group, and MPI never writes its predefined handles.
    unsafe {
        let entry = Call("armci_group_comm").group_if_member(group);
        entry.map_or(ffi::RSMPI_COMM_NULL, |entry| entry.comm)
    }
}

/// Completes this rank's operations on the group's ranks, and on all others.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_GroupFence(_group: *mut ARMCI_Group) {
    Call("ARMCI_GroupFence").fence_all();
}

/// ComEx's description of a block of private memory. ComEx has further fields, which are unused here.
#[repr(C)]
pub struct armci_meminfo_t {
    armci_addr: *mut c_void,
    addr: *mut c_void,
    size: usize,
    /// The world rank that allocated the block.
    cpid: c_int,
}

/// Allocates private memory, as ComEx does: no other rank can attach it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Memget(bytes: usize, info: *mut armci_meminfo_t, _flags: c_int) {
    let call = Call("ARMCI_Memget");
    // SAFETY: `malloc` takes any size.
    let addr = unsafe { libc::malloc(bytes) };
    if addr.is_null() {
        call.fail(format_args!("out of memory: {bytes} bytes wanted"));
    }
    let described = armci_meminfo_t {
        armci_addr: addr,
        addr,
        size: bytes,
        cpid: call.state().runtime.rank().0 as c_int,
    };
    // SAFETY: C passes room for a description.
    unsafe { call.set("meminfo", info, described) }
}

/// The address that the block has on the rank that allocated it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Memat(info: *mut armci_meminfo_t, _offset: c_long) -> *mut c_void {
    // SAFETY: C passes a description.
    unsafe { Call("ARMCI_Memat").get("meminfo", info) }.addr
}

/// Undoes ARMCI_Memat, which maps nothing.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Memdt(_info: *mut armci_meminfo_t, _offset: c_long) {}

/// Frees the block, on the rank that allocated it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Memctl(info: *mut armci_meminfo_t) {
    let call = Call("ARMCI_Memctl");
    // SAFETY: C passes a writable description. If this rank made it, its block came from `malloc`.
    unsafe {
        let mut described = call.get("meminfo", info);
        if described.cpid == call.state().runtime.rank().0 as c_int {
            libc::free(described.addr);
        }
        described.addr = std::ptr::null_mut();
        described.armci_addr = std::ptr::null_mut();
        call.set("meminfo", info, described);
    }
}
