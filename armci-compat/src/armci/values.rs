//! Single values: puts, gets and read-modify-writes.

use super::contiguous::run;
use super::operation::Completion;
use crate::call::Call;
use crate::interface::{ARMCI_Rmw_e, armci_hdl_t};
use rma_engine::{Integer, Op, Rmw};
use std::ffi::{c_double, c_float, c_int, c_long, c_void};

/// Puts one value. The put blocks even for the nonblocking calls, since the value lives on this stack.
unsafe fn put<T>(call: Call, mut value: T, dst: *mut c_void, proc: c_int) -> c_int {
    let src = (&raw mut value).cast();
    let bytes = size_of::<T>() as c_int;
    // SAFETY: `value` has that size, and outlives this blocking put.
    unsafe { run(call, Op::Put, src, dst, bytes, proc, Completion::Blocking) }
}

unsafe fn get<T: Default>(call: Call, src: *mut c_void, proc: c_int) -> T {
    let mut value = T::default();
    let dst = (&raw mut value).cast();
    let bytes = size_of::<T>() as c_int;
    // SAFETY: `value` has that size and outlives this blocking get, and any bits are a number.
    unsafe { run(call, Op::Get, src, dst, bytes, proc, Completion::Blocking) };
    value
}

/// Adds `step` to the remote word. With no `step`, replaces the remote word by the local word.
/// Either way the local word gets the remote word's earlier value.
///
/// # Safety
/// `local` holds a `T`.
#[inline(always)]
unsafe fn modify<T: Integer>(
    call: Call,
    step: Option<T>,
    local: *mut c_void,
    remote: *mut c_void,
    proc: c_int,
) {
    let local = call.pointer("ploc", local.cast::<T>());
    // SAFETY: `local` is checked and holds a `T`. The engine checks the remote word.
    unsafe {
        let update = match step {
            Some(step) => Rmw::FetchAdd(step),
            None => Rmw::Swap(local.read_unaligned()),
        };
        let runtime = &call.state().runtime;
        match runtime.read_modify_write(update, call.rank(proc), remote as usize) {
            Ok(old) => local.write_unaligned(old),
            // The braces make copies to print, so that the originals can stay in registers.
            Err(error) => call.fail(format_args!("{error} (prem {:?}, proc {})", { remote }, {
                proc
            })),
        }
    }
}

/// Atomically adds step to *prem on proc, or replaces *prem by *ploc. Stores the earlier value of
/// *prem in *ploc.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Rmw(
    op: c_int,
    ploc: *mut c_void,
    prem: *mut c_void,
    step: c_int,
    proc: c_int,
) -> c_int {
    use ARMCI_Rmw_e::*;
    const OPERATIONS: [ARMCI_Rmw_e; 4] = [
        ARMCI_FETCH_AND_ADD,
        ARMCI_FETCH_AND_ADD_LONG,
        ARMCI_SWAP,
        ARMCI_SWAP_LONG,
    ];
    let call = Call("ARMCI_Rmw");
    // SAFETY: C passes an int or a long at `ploc`, as `op` says.
    unsafe {
        match OPERATIONS.into_iter().find(|&known| known as c_int == op) {
            Some(ARMCI_FETCH_AND_ADD) => modify::<c_int>(call, Some(step), ploc, prem, proc),
            Some(ARMCI_FETCH_AND_ADD_LONG) => {
                modify::<c_long>(call, Some(step.into()), ploc, prem, proc)
            }
            Some(ARMCI_SWAP) => modify::<c_int>(call, None, ploc, prem, proc),
            Some(ARMCI_SWAP_LONG) => modify::<c_long>(call, None, ploc, prem, proc),
            None => call.fail(format_args!("unknown operation {}", { op })),
        }
    }
    0
}

/// Puts an int.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_PutValueInt(value: c_int, dst: *mut c_void, proc: c_int) -> c_int {
    // SAFETY: the engine checks `dst`, and C holds no Rust reference to it.
    unsafe { put(Call("ARMCI_PutValueInt"), value, dst, proc) }
}

/// Puts an int. It is locally complete on return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbPutValueInt(
    value: c_int,
    dst: *mut c_void,
    proc: c_int,
    _handle: *mut armci_hdl_t,
) -> c_int {
    // SAFETY: the engine checks `dst`, and C holds no Rust reference to it.
    unsafe { put(Call("ARMCI_NbPutValueInt"), value, dst, proc) }
}

/// Gets an int.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_GetValueInt(src: *mut c_void, proc: c_int) -> c_int {
    // SAFETY: the engine checks `src`, and C holds no Rust reference to it.
    unsafe { get(Call("ARMCI_GetValueInt"), src, proc) }
}

/// Puts a long.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_PutValueLong(
    value: c_long,
    dst: *mut c_void,
    proc: c_int,
) -> c_int {
    // SAFETY: the engine checks `dst`, and C holds no Rust reference to it.
    unsafe { put(Call("ARMCI_PutValueLong"), value, dst, proc) }
}

/// Puts a long. It is locally complete on return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbPutValueLong(
    value: c_long,
    dst: *mut c_void,
    proc: c_int,
    _handle: *mut armci_hdl_t,
) -> c_int {
    // SAFETY: the engine checks `dst`, and C holds no Rust reference to it.
    unsafe { put(Call("ARMCI_NbPutValueLong"), value, dst, proc) }
}

/// Gets a long.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_GetValueLong(src: *mut c_void, proc: c_int) -> c_long {
    // SAFETY: the engine checks `src`, and C holds no Rust reference to it.
    unsafe { get(Call("ARMCI_GetValueLong"), src, proc) }
}

/// Puts a float.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_PutValueFloat(
    value: c_float,
    dst: *mut c_void,
    proc: c_int,
) -> c_int {
    // SAFETY: the engine checks `dst`, and C holds no Rust reference to it.
    unsafe { put(Call("ARMCI_PutValueFloat"), value, dst, proc) }
}

/// Puts a float. It is locally complete on return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbPutValueFloat(
    value: c_float,
    dst: *mut c_void,
    proc: c_int,
    _handle: *mut armci_hdl_t,
) -> c_int {
    // SAFETY: the engine checks `dst`, and C holds no Rust reference to it.
    unsafe { put(Call("ARMCI_NbPutValueFloat"), value, dst, proc) }
}

/// Gets a float.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_GetValueFloat(src: *mut c_void, proc: c_int) -> c_float {
    // SAFETY: the engine checks `src`, and C holds no Rust reference to it.
    unsafe { get(Call("ARMCI_GetValueFloat"), src, proc) }
}

/// Puts a double.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_PutValueDouble(
    value: c_double,
    dst: *mut c_void,
    proc: c_int,
) -> c_int {
    // SAFETY: the engine checks `dst`, and C holds no Rust reference to it.
    unsafe { put(Call("ARMCI_PutValueDouble"), value, dst, proc) }
}

/// Puts a double. It is locally complete on return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbPutValueDouble(
    value: c_double,
    dst: *mut c_void,
    proc: c_int,
    _handle: *mut armci_hdl_t,
) -> c_int {
    // SAFETY: the engine checks `dst`, and C holds no Rust reference to it.
    unsafe { put(Call("ARMCI_NbPutValueDouble"), value, dst, proc) }
}

/// Gets a double.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_GetValueDouble(src: *mut c_void, proc: c_int) -> c_double {
    // SAFETY: the engine checks `src`, and C holds no Rust reference to it.
    unsafe { get(Call("ARMCI_GetValueDouble"), src, proc) }
}
