//! Completing operations: by handle, by target, or all.

use crate::call::Call;
use crate::interface::armci_hdl_t;
use rma_engine::Handle;
use std::ffi::c_int;

impl armci_hdl_t {
    /// # Safety
    /// `handle` points to a handle, or is NULL, which names no operation.
    #[inline(always)]
    pub(super) unsafe fn read(call: Call, handle: *mut Self) -> Handle {
        if call.pointer_or_null("handle", handle).is_null() {
            Handle::default()
        } else {
            // SAFETY: the pointer is checked, and any bits are a valid handle.
            unsafe { handle.read_unaligned() }.handle()
        }
    }

    /// # Safety
    /// As for `read`.
    #[inline(always)]
    pub(super) unsafe fn write(call: Call, handle: *mut Self, value: Handle) {
        if !call.pointer_or_null("handle", handle).is_null() {
            // SAFETY: the pointer is checked, and has room for a handle.
            unsafe { handle.write_unaligned(Self::of(value)) }
        }
    }
}

/// Makes a handle name no operation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_INIT_HANDLE(handle: *mut armci_hdl_t) {
    // SAFETY: C passes a writable handle, or NULL.
    unsafe { armci_hdl_t::write(Call("ARMCI_INIT_HANDLE"), handle, Handle::default()) }
}

/// Lets a handle take many operations. Every handle already can, so this does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_SET_AGGREGATE_HANDLE(_handle: *mut armci_hdl_t) {}

/// Undoes ARMCI_SET_AGGREGATE_HANDLE, so this also does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_UNSET_AGGREGATE_HANDLE(_handle: *mut armci_hdl_t) {}

/// Waits until the handle's operations, and no others, are locally complete.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Wait(handle: *mut armci_hdl_t) -> c_int {
    let call = Call("ARMCI_Wait");
    let runtime = &call.state().runtime;
    // SAFETY: C passes a readable handle, or NULL.
    let handle = unsafe { armci_hdl_t::read(call, handle) };
    call.unwrap(runtime.wait(handle));
    0
}

/// Returns 0 if the handle's operations are locally complete. Otherwise advances them, and returns 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Test(handle: *mut armci_hdl_t) -> c_int {
    let call = Call("ARMCI_Test");
    let runtime = &call.state().runtime;
    // SAFETY: C passes a readable handle, or NULL.
    let handle = unsafe { armci_hdl_t::read(call, handle) };
    let is_complete = call.unwrap(runtime.test(handle));
    if is_complete { 0 } else { 1 }
}

/// Completes this rank's operations on proc, those with a NULL handle too.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_WaitProc(proc: c_int) -> c_int {
    let call = Call("ARMCI_WaitProc");
    call.unwrap(call.state().runtime.fence(call.rank(proc)));
    0
}

/// Completes all of this rank's operations.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_WaitAll() -> c_int {
    Call("ARMCI_WaitAll").fence_all();
    0
}

/// Returns once this rank's operations on proc have taken effect there.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Fence(proc: c_int) {
    let call = Call("ARMCI_Fence");
    call.unwrap(call.state().runtime.fence(call.rank(proc)));
}

/// As ARMCI_Fence, for every target.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_AllFence() {
    Call("ARMCI_AllFence").fence_all();
}

/// ARMCI_AllFence, and a barrier over the world. It also publishes direct stores.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Barrier() {
    let call = Call("ARMCI_Barrier");
    let _entered = call.enter();
    call.unwrap(call.implied_group().members.sync());
}
