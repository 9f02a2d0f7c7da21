//! Transfers of segments at addresses of their own.

use super::handles::armci_hdl_t;
use super::operation::{Completion, sides, with_handle};
use crate::call::Call;
use rma_engine::{Op, Segments};
use std::ffi::{c_int, c_void};

/// Segments of one size. The descriptor and its arrays are free to reuse once the call returns.
#[repr(C)]
pub struct armci_giov_t {
    pub src_ptr_array: *mut *mut c_void,
    pub dst_ptr_array: *mut *mut c_void,
    /// The size of each segment.
    pub bytes: c_int,
    /// The number of segments.
    pub ptr_array_len: c_int,
}

unsafe fn run(
    call: Call,
    op: Op,
    iov: *mut armci_giov_t,
    len: c_int,
    proc: c_int,
    completion: Completion,
) -> c_int {
    let runtime = &call.state().runtime;
    // SAFETY: the C contract. A pointer has the layout of a `usize`.
    let outcome = unsafe {
        let descriptors = call.array("iov", iov, call.count("the count of descriptors", len));
        let segments = |list: &armci_giov_t| {
            let (bytes, len) = (
                call.count("the count of bytes", list.bytes),
                call.count("ptr_array_len", list.ptr_array_len),
            );
            let src = call.array("src_ptr_array", list.src_ptr_array.cast(), len);
            let (local, remote) = sides(
                op,
                src,
                call.array("dst_ptr_array", list.dst_ptr_array.cast(), len),
            );
            Segments {
                bytes,
                local,
                remote,
            }
        };
        let lists: Vec<_> = descriptors.iter().map(segments).collect();
        with_handle(completion, |handle| {
            runtime.transfer_segments(op, call.rank(proc), &lists, handle)
        })
    };
    outcome.unwrap_or_else(|error| {
        call.fail(format_args!("{error} ({len} descriptors, proc {proc})"))
    });
    0
}

/// As ARMCI_Put, for lists of segments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_PutV(iov: *mut armci_giov_t, len: c_int, proc: c_int) -> c_int {
    let call = Call("ARMCI_PutV");
    // SAFETY: the C contract.
    unsafe { run(call, Op::Put, iov, len, proc, None) }
}

/// As ARMCI_Get, for lists of segments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_GetV(iov: *mut armci_giov_t, len: c_int, proc: c_int) -> c_int {
    let call = Call("ARMCI_GetV");
    // SAFETY: the C contract.
    unsafe { run(call, Op::Get, iov, len, proc, None) }
}

/// As ARMCI_Acc, for lists of segments. A destination that is named twice gets both.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_AccV(
    datatype: c_int,
    scale: *mut c_void,
    iov: *mut armci_giov_t,
    len: c_int,
    proc: c_int,
) -> c_int {
    let call = Call("ARMCI_AccV");
    // SAFETY: the C contract.
    unsafe { run(call, call.accumulate(datatype, scale), iov, len, proc, None) }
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
    // SAFETY: the C contract.
    unsafe { run(call, Op::Put, iov, len, proc, Some(handle)) }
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
    // SAFETY: the C contract.
    unsafe { run(call, Op::Get, iov, len, proc, Some(handle)) }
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
    // SAFETY: the C contract.
    unsafe {
        run(
            call,
            call.accumulate(datatype, scale),
            iov,
            len,
            proc,
            Some(handle),
        )
    }
}
