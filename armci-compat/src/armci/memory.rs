//! Allocating and freeing.

use crate::call::Call;
use crate::group::GroupEntry;
use crate::interface::{ARMCI_Group, FOLLOWS_DEFAULT_GROUP};
use rma_engine::Error;
use std::ffi::{c_char, c_int, c_long, c_void};
use std::sync::atomic::{Ordering, fence};

/// A size in bytes.
pub type armci_size_t = c_long;

/// The alignment of `ARMCI_Malloc_local`'s memory, in bytes.
const LOCAL_ALIGNMENT: usize = 64;

/// Allocates on every member of a group. Returns 0, or 1 if the memory does not fit. Collective.
///
/// # Safety
/// `addresses` has room for a pointer for each member.
unsafe fn allocate(
    call: Call,
    entry: &GroupEntry,
    addresses: *mut *mut c_void,
    bytes: armci_size_t,
) -> c_int {
    let _entered = call.enter();
    let state = call.state();
    let group = &entry.members;
    // SAFETY: `addresses` has an entry for each member, and the caller is waiting.
    let addresses = unsafe { call.array_mut("ptrs", addresses, group.size()) };
    state.expects_plain_init.store(false, Ordering::Relaxed);
    match group.allocate(call.count("the size", bytes)) {
        Ok(allocation) => {
            for (member, address) in addresses.iter_mut().enumerate() {
                *address = allocation.address(member) as *mut c_void;
            }
            entry.allocations.lock().add(allocation.raw_id());
            if FOLLOWS_DEFAULT_GROUP && entry.key == state.world.key && bytes != 0 {
                state
                    .world_allocations
                    .lock()
                    .insert(allocation.address(group.member()));
            }
            // The application owns the memory from here on, and frees it by its address.
            allocation.into_raw();
            0
        }
        Err(error @ (Error::OutOfMemory { .. } | Error::Resource { .. })) => {
            call.report(format_args!("{error} (this rank asked for {bytes} bytes)"));
            addresses.fill(std::ptr::null_mut());
            1
        }
        Err(error) => call.fail(error),
    }
}

/// Frees the allocation in which this rank has the address `own`. Collective over the group.
fn free(call: Call, entry: &GroupEntry, own: *mut c_void) {
    let _entered = call.enter();
    if FOLLOWS_DEFAULT_GROUP {
        call.state().world_allocations.lock().remove(&own.addr());
    }
    match entry.members.free_raw_and_identify(own as usize) {
        Ok(id) => call.forget_allocation(entry, id),
        Err(error) => {
            // An address on another host gets a message of its own.
            call.pointer_or_null("ptr", own);
            call.fail(format_args!("{error} (this rank passed {own:?})"));
        }
    }
}

/// Allocates on every rank, and stores each rank's address, or NULL for size 0. Collective over the
/// world. If the memory does not fit, every rank prints why and returns nonzero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Malloc(ptrs: *mut *mut c_void, bytes: armci_size_t) -> c_int {
    let call = Call("ARMCI_Malloc");
    // SAFETY: C passes room for a pointer for each rank of the world.
    unsafe { allocate(call, &call.implied_group(), ptrs, bytes) }
}

/// As ARMCI_Malloc, over a group, whose ranks index the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Malloc_group(
    ptrs: *mut *mut c_void,
    bytes: armci_size_t,
    group: *mut ARMCI_Group,
) -> c_int {
    let call = Call("ARMCI_Malloc_group");
    // SAFETY: C passes a group.
    let entry = unsafe { call.group(group) };
    // SAFETY: C passes room for a pointer for each member.
    unsafe { allocate(call, &entry, ptrs, bytes) }
}

/// Frees an allocation, which each rank names by its own address, even NULL. Collective over the world.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Free(ptr: *mut c_void) -> c_int {
    let call = Call("ARMCI_Free");
    let state = call.state();
    // Global Arrays frees the world's arrays by this call, whichever group is the default.
    if !FOLLOWS_DEFAULT_GROUP || state.world_allocations.lock().contains(&ptr.addr()) {
        free(call, &state.world, ptr);
    } else {
        free(call, &call.default_group(), ptr);
    }
    0
}

/// As ARMCI_Free, over the group that made the allocation, or over any group with the same ranks.
/// The group that made the allocation may have been freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Free_group(ptr: *mut c_void, group: *mut ARMCI_Group) -> c_int {
    let call = Call("ARMCI_Free_group");
    // SAFETY: C passes a group, which may have been freed.
    let entry = unsafe { call.group_for_freeing(group) };
    free(call, &entry, ptr);
    0
}

/// As ARMCI_Malloc. There is one kind of memory, so the device is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Malloc_memdev(
    ptrs: *mut *mut c_void,
    bytes: armci_size_t,
    _device: *const c_char,
) -> c_int {
    let _entered = Call("ARMCI_Malloc_memdev").enter();
    // SAFETY: C passes room for a pointer for each rank of the world.
    unsafe { PARMCI_Malloc(ptrs, bytes) }
}

/// As ARMCI_Malloc_group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Malloc_group_memdev(
    ptrs: *mut *mut c_void,
    bytes: armci_size_t,
    group: *mut ARMCI_Group,
    _device: *const c_char,
) -> c_int {
    let _entered = Call("ARMCI_Malloc_group_memdev").enter();
    // SAFETY: C passes a group, and room for a pointer for each member.
    unsafe { PARMCI_Malloc_group(ptrs, bytes, group) }
}

/// As ARMCI_Free.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Free_memdev(ptr: *mut c_void) -> c_int {
    let _entered = Call("ARMCI_Free_memdev").enter();
    PARMCI_Free(ptr)
}

/// Private memory, aligned to 64 bytes, or NULL. Any other memory serves as well in transfers.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Malloc_local(bytes: armci_size_t) -> *mut c_void {
    let call = Call("ARMCI_Malloc_local");
    let size = call.count("the size", bytes);
    let mut memory = std::ptr::null_mut();
    // SAFETY: `memory` is a valid place, and is left NULL on failure.
    let error = unsafe { libc::posix_memalign(&mut memory, LOCAL_ALIGNMENT, size) };
    if error != 0 {
        call.report(format_args!("out of memory: {bytes} bytes wanted"));
    }
    memory
}

/// Frees what ARMCI_Malloc_local gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Free_local(ptr: *mut c_void) -> c_int {
    // SAFETY: C passes NULL, or a live block from the `posix_memalign` above.
    unsafe { libc::free(Call("ARMCI_Free_local").pointer_or_null("ptr", ptr)) };
    0
}

/// Begins direct access to this rank's own global memory: completes its operations on itself.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Access_begin(_ptr: *mut c_void) {
    let call = Call("ARMCI_Access_begin");
    let runtime = &call.state().runtime;
    call.unwrap(runtime.fence(runtime.rank()));
    fence(Ordering::SeqCst);
}

/// Ends direct access, and exposes its stores.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Access_end(_ptr: *mut c_void) {
    fence(Ordering::SeqCst);
}

/// Copies bytes within this process. The two sides may overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Copy(src: *mut c_void, dst: *mut c_void, bytes: c_int) {
    let call = Call("ARMCI_Copy");
    let bytes = call.count("the size", bytes);
    if bytes != 0 {
        let dst = call.pointer("dst", dst);
        let src = call.pointer("src", src);
        // SAFETY: C passes `bytes` bytes on each side, and `copy_from` allows overlap.
        unsafe { dst.copy_from(src, bytes) }
    }
}
