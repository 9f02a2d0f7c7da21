//! Transfers of one run of bytes.

use super::operation::{Completion, out_of_line};
use crate::call::Call;
use crate::interface::armci_hdl_t;
use rma_engine::{Op, Shape};
use std::ffi::{c_int, c_void};

/// Transfers `bytes` bytes. The quick path is inlined into each exported function.
///
/// # Safety
/// The local side has `bytes` bytes until completion, and a handle is NULL or writable.
#[inline(always)]
pub unsafe fn run(
    call: Call,
    op: Op,
    src: *mut c_void,
    dst: *mut c_void,
    bytes: c_int,
    proc: c_int,
    completion: Completion,
) -> c_int {
    let bytes = call.count("the count of bytes", bytes);
    // SAFETY: the local side has `bytes` bytes until completion. The engine checks the remote side.
    unsafe {
        if call.try_transfer(op, src, dst, Shape::bytes(bytes), proc) {
            return 0;
        }
        out_of_line(move || call.transfer(op, src, dst, Shape::bytes(bytes), proc, completion))
    }
}

/// Runs `put`, and then sets a flag at the same target. The flag's address is checked first, so that
/// a bad flag ends the job before any data move.
pub unsafe fn put_then_set_flag(
    call: Call,
    flag: *mut c_int,
    mut value: c_int,
    proc: c_int,
    put: impl FnOnce() -> c_int,
) -> c_int {
    let runtime = &call.state().runtime;
    // SAFETY: the check reads the records of the target, and not the flag itself.
    let checked = unsafe { runtime.check(call.rank(proc), flag as usize, size_of::<c_int>()) };
    if let Err(error) = checked {
        call.fail(format_args!("the flag: {error}"));
    }
    put();
    // Blocking operations on one target take effect in order, so the flag lands after the data.
    let src = (&raw mut value).cast();
    let bytes = size_of::<c_int>() as c_int;
    // SAFETY: `value` is one int and outlives this blocking put, whose target is checked.
    unsafe {
        run(
            call,
            Op::Put,
            src,
            flag.cast(),
            bytes,
            proc,
            Completion::Blocking,
        )
    }
}

/// Copies bytes to the global memory of proc, a world rank. On return, src is free to reuse.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Put(
    src: *mut c_void,
    dst: *mut c_void,
    bytes: c_int,
    proc: c_int,
) -> c_int {
    let call = Call("ARMCI_Put");
    // SAFETY: C passes `bytes` readable bytes at `src`.
    unsafe { run(call, Op::Put, src, dst, bytes, proc, Completion::Blocking) }
}

/// Copies bytes from the global memory of proc.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Get(
    src: *mut c_void,
    dst: *mut c_void,
    bytes: c_int,
    proc: c_int,
) -> c_int {
    let call = Call("ARMCI_Get");
    // SAFETY: C passes `bytes` writable bytes at `dst`.
    unsafe { run(call, Op::Get, src, dst, bytes, proc, Completion::Blocking) }
}

/// Adds scale times src to dst on proc, atomically for each element.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Acc(
    datatype: c_int,
    scale: *mut c_void,
    src: *mut c_void,
    dst: *mut c_void,
    bytes: c_int,
    proc: c_int,
) -> c_int {
    let call = Call("ARMCI_Acc");
    // SAFETY: C passes a `scale` of that type, and `bytes` bytes at `src`.
    unsafe {
        run(
            call,
            call.accumulate(datatype, scale),
            src,
            dst,
            bytes,
            proc,
            Completion::Blocking,
        )
    }
}

/// As ARMCI_Put, but src is in use until the handle is complete.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbPut(
    src: *mut c_void,
    dst: *mut c_void,
    bytes: c_int,
    proc: c_int,
    handle: *mut armci_hdl_t,
) -> c_int {
    let call = Call("ARMCI_NbPut");
    // SAFETY: C passes a handle or NULL, and keeps `bytes` bytes at `src` until completion.
    unsafe {
        run(
            call,
            Op::Put,
            src,
            dst,
            bytes,
            proc,
            Completion::Nonblocking(handle),
        )
    }
}

/// As ARMCI_Get, but dst is ready only once the handle is complete.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbGet(
    src: *mut c_void,
    dst: *mut c_void,
    bytes: c_int,
    proc: c_int,
    handle: *mut armci_hdl_t,
) -> c_int {
    let call = Call("ARMCI_NbGet");
    // SAFETY: C passes a handle or NULL, and leaves `bytes` bytes at `dst` alone until completion.
    unsafe {
        run(
            call,
            Op::Get,
            src,
            dst,
            bytes,
            proc,
            Completion::Nonblocking(handle),
        )
    }
}

/// As ARMCI_Acc, but src is in use until the handle is complete.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbAcc(
    datatype: c_int,
    scale: *mut c_void,
    src: *mut c_void,
    dst: *mut c_void,
    bytes: c_int,
    proc: c_int,
    handle: *mut armci_hdl_t,
) -> c_int {
    let call = Call("ARMCI_NbAcc");
    // SAFETY: C passes a `scale` of that type, a handle, and `bytes` at `src` until completion.
    unsafe {
        run(
            call,
            call.accumulate(datatype, scale),
            src,
            dst,
            bytes,
            proc,
            Completion::Nonblocking(handle),
        )
    }
}

/// As ARMCI_Put, and once the data have landed, sets a flag in the global memory of proc.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Put_flag(
    src: *mut c_void,
    dst: *mut c_void,
    bytes: c_int,
    flag: *mut c_int,
    value: c_int,
    proc: c_int,
) -> c_int {
    let call = Call("ARMCI_Put_flag");
    // SAFETY: C passes `bytes` readable bytes at `src`.
    unsafe {
        put_then_set_flag(call, flag, value, proc, || {
            run(call, Op::Put, src, dst, bytes, proc, Completion::Blocking)
        })
    }
}
