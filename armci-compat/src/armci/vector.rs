//! Transfers of lists of segments. A segment here is a run of bytes with its own source and destination.

use super::operation::{Completion, Sides, sides, with_handle};
use crate::call::Call;
use crate::interface::{armci_giov_t, armci_hdl_t};
use crate::pointer::is_on_another_host;
use rma_engine::{IoVector, Op};
use std::ffi::{c_int, c_void};

/// The engine's form of one descriptor.
///
/// # Safety
/// Both of the descriptor's arrays have `ptr_array_len` entries.
#[inline]
unsafe fn read_descriptor(call: Call, op: Op, descriptor: &armci_giov_t) -> IoVector<'_> {
    let bytes = call.count("the count of bytes", descriptor.bytes);
    let len = call.count("ptr_array_len", descriptor.ptr_array_len);
    // SAFETY: the array has `len` pointers, and a pointer has the layout of a `usize`.
    let src = unsafe { call.array("src_ptr_array", descriptor.src_ptr_array.cast(), len) };
    // SAFETY: the array has `len` pointers, and a pointer has the layout of a `usize`.
    let dst = unsafe { call.array("dst_ptr_array", descriptor.dst_ptr_array.cast(), len) };
    let Sides { local, remote } = sides(op, src, dst);
    IoVector {
        bytes,
        local,
        remote,
    }
}

/// Transfers the segments of `len` descriptors.
///
/// # Safety
/// Each array has the length that its descriptor gives, and the local segments last until completion.
unsafe fn run(
    call: Call,
    op: Op,
    iov: *mut armci_giov_t,
    len: c_int,
    proc: c_int,
    completion: Completion,
) -> c_int {
    let runtime = &call.state().runtime;
    // SAFETY: `iov` has `len` descriptors.
    let descriptors =
        unsafe { call.array("iov", iov, call.count("the count of descriptors", len)) };
    let lists: Vec<_> = descriptors
        .iter()
        // SAFETY: each array has the length that its descriptor gives.
        .map(|descriptor| unsafe { read_descriptor(call, op, descriptor) })
        .collect();
    // SAFETY: the local segments last until completion, and a handle is NULL or writable.
    let outcome = unsafe {
        with_handle(call, completion, |handle| {
            runtime.transfer_vectors(op, call.rank(proc), &lists, handle)
        })
    };
    if let Err(error) = outcome {
        refuse_other_hosts(call, op, &lists);
        call.fail(format_args!("{error} ({len} descriptors, proc {proc})"));
    }
    0
}

/// Ends the job if a local segment is on another host, and names it.
#[cold]
fn refuse_other_hosts(call: Call, op: Op, lists: &[IoVector]) {
    let array = sides(op, "src_ptr_array", "dst_ptr_array").local;
    for (list, segments) in lists.iter().enumerate() {
        for (index, &local) in segments.local.iter().enumerate() {
            if is_on_another_host(local) {
                call.refuse_pointer(format_args!("iov[{list}].{array}[{index}]"), local);
            }
        }
    }
}

/// As ARMCI_Put, for lists of segments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_PutV(iov: *mut armci_giov_t, len: c_int, proc: c_int) -> c_int {
    let call = Call("ARMCI_PutV");
    // SAFETY: C passes `len` descriptors with readable sources.
    unsafe { run(call, Op::Put, iov, len, proc, Completion::Blocking) }
}

/// As ARMCI_Get, for lists of segments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_GetV(iov: *mut armci_giov_t, len: c_int, proc: c_int) -> c_int {
    let call = Call("ARMCI_GetV");
    // SAFETY: C passes `len` descriptors with writable destinations.
    unsafe { run(call, Op::Get, iov, len, proc, Completion::Blocking) }
}

/// As ARMCI_Acc, for lists of segments. A destination that is named twice gets both additions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_AccV(
    datatype: c_int,
    scale: *mut c_void,
    iov: *mut armci_giov_t,
    len: c_int,
    proc: c_int,
) -> c_int {
    let call = Call("ARMCI_AccV");
    // SAFETY: C passes a `scale` of that type, and `len` descriptors with readable sources.
    unsafe {
        run(
            call,
            call.accumulate(datatype, scale),
            iov,
            len,
            proc,
            Completion::Blocking,
        )
    }
}

/// As ARMCI_NbPut, for lists of segments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbPutV(
    iov: *mut armci_giov_t,
    len: c_int,
    proc: c_int,
    handle: *mut armci_hdl_t,
) -> c_int {
    let call = Call("ARMCI_NbPutV");
    // SAFETY: C passes a handle, and `len` descriptors whose sources last until completion.
    unsafe {
        run(
            call,
            Op::Put,
            iov,
            len,
            proc,
            Completion::Nonblocking(handle),
        )
    }
}

/// As ARMCI_NbGet, for lists of segments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbGetV(
    iov: *mut armci_giov_t,
    len: c_int,
    proc: c_int,
    handle: *mut armci_hdl_t,
) -> c_int {
    let call = Call("ARMCI_NbGetV");
    // SAFETY: C passes a handle, and `len` descriptors whose destinations last until completion.
    unsafe {
        run(
            call,
            Op::Get,
            iov,
            len,
            proc,
            Completion::Nonblocking(handle),
        )
    }
}

/// As ARMCI_NbAcc, for lists of segments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbAccV(
    datatype: c_int,
    scale: *mut c_void,
    iov: *mut armci_giov_t,
    len: c_int,
    proc: c_int,
    handle: *mut armci_hdl_t,
) -> c_int {
    let call = Call("ARMCI_NbAccV");
    // SAFETY: C passes a typed `scale`, a handle, and `len` lists whose sources outlast completion.
    unsafe {
        run(
            call,
            call.accumulate(datatype, scale),
            iov,
            len,
            proc,
            Completion::Nonblocking(handle),
        )
    }
}
