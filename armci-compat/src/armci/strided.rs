//! Transfers of patches: rows of bytes at regular distances.

use super::contiguous::put_then_set_flag;
use super::operation::{Completion, Sides, out_of_line, sides};
use super::patch::{Strides, all_levels, read_count};
use crate::call::Call;
use crate::interface::armci_hdl_t;
use rma_engine::{Level, Op, Shape};
use std::ffi::{c_int, c_void};

/// The source and the destination of a strided transfer, as C passes them.
#[derive(Clone, Copy)]
struct Patches {
    src: *mut c_void,
    src_strides: *mut c_int,
    dst: *mut c_void,
    dst_strides: *mut c_int,
    counts: *mut c_int,
    levels: c_int,
}

/// Transfers a patch. The quick path is inlined into each exported function.
///
/// # Safety
/// The arrays have an entry for each level, and the local patch lasts until completion.
#[inline(always)]
unsafe fn run(call: Call, op: Op, patches: Patches, proc: c_int, completion: Completion) -> c_int {
    let Patches {
        src,
        src_strides,
        dst,
        dst_strides,
        counts,
        levels,
    } = patches;
    let src_strides = Strides::new("src_strides", src_strides);
    let dst_strides = Strides::new("dst_strides", dst_strides);
    let Sides { local, remote } = sides(op, src_strides, dst_strides);
    // SAFETY: the arrays have an entry for each level, and the local patch lasts until completion.
    unsafe {
        let row = call.count("count[0]", call.get("counts", counts));
        let level_at = move |index| read_level(call, index, counts, local, remote);
        // One and two dimensions are by far the commonest, and get code of their own.
        let done = match levels {
            0 => call.try_transfer(op, src, dst, Shape::bytes(row), proc),
            1 => {
                let levels = &[level_at(0)];
                call.try_transfer(op, src, dst, Shape { row, levels }, proc)
            }
            _ => false,
        };
        if done {
            return 0;
        }
        out_of_line(move || {
            let levels = &all_levels(call, levels, level_at)[..levels as usize];
            call.transfer(op, src, dst, Shape { row, levels }, proc, completion)
        })
    }
}

/// # Safety
/// `counts` has been checked, and `index` is below the number of levels.
#[inline(always)]
unsafe fn read_level(
    call: Call,
    index: usize,
    counts: *mut c_int,
    local: Strides,
    remote: Strides,
) -> Level {
    // SAFETY: each array has an entry for level `index`.
    unsafe {
        Level {
            count: read_count(call, counts, index),
            local: local.read(call, index),
            remote: remote.read(call, index),
        }
    }
}

/// As ARMCI_Put, for a patch. counts[0] and the strides are bytes, and there are up to 8 levels.
/// The remote patch lies in one allocation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_PutS(
    src: *mut c_void,
    src_strides: *mut c_int,
    dst: *mut c_void,
    dst_strides: *mut c_int,
    counts: *mut c_int,
    levels: c_int,
    proc: c_int,
) -> c_int {
    let call = Call("ARMCI_PutS");
    let patches = Patches {
        src,
        src_strides,
        dst,
        dst_strides,
        counts,
        levels,
    };
    // SAFETY: C passes arrays of `levels` levels that describe a readable patch at `src`.
    unsafe { run(call, Op::Put, patches, proc, Completion::Blocking) }
}

/// As ARMCI_Get, for a patch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_GetS(
    src: *mut c_void,
    src_strides: *mut c_int,
    dst: *mut c_void,
    dst_strides: *mut c_int,
    counts: *mut c_int,
    levels: c_int,
    proc: c_int,
) -> c_int {
    let call = Call("ARMCI_GetS");
    let patches = Patches {
        src,
        src_strides,
        dst,
        dst_strides,
        counts,
        levels,
    };
    // SAFETY: C passes arrays of `levels` levels that describe a writable patch at `dst`.
    unsafe { run(call, Op::Get, patches, proc, Completion::Blocking) }
}

/// As ARMCI_Acc, for a patch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_AccS(
    datatype: c_int,
    scale: *mut c_void,
    src: *mut c_void,
    src_strides: *mut c_int,
    dst: *mut c_void,
    dst_strides: *mut c_int,
    counts: *mut c_int,
    levels: c_int,
    proc: c_int,
) -> c_int {
    let call = Call("ARMCI_AccS");
    let patches = Patches {
        src,
        src_strides,
        dst,
        dst_strides,
        counts,
        levels,
    };
    // SAFETY: C passes a `scale` of that type, and arrays that describe a patch at `src`.
    unsafe {
        run(
            call,
            call.accumulate(datatype, scale),
            patches,
            proc,
            Completion::Blocking,
        )
    }
}

/// As ARMCI_NbPut, for a patch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbPutS(
    src: *mut c_void,
    src_strides: *mut c_int,
    dst: *mut c_void,
    dst_strides: *mut c_int,
    counts: *mut c_int,
    levels: c_int,
    proc: c_int,
    handle: *mut armci_hdl_t,
) -> c_int {
    let call = Call("ARMCI_NbPutS");
    let patches = Patches {
        src,
        src_strides,
        dst,
        dst_strides,
        counts,
        levels,
    };
    // SAFETY: C passes a handle or NULL, and keeps the patch at `src` until completion.
    unsafe {
        run(
            call,
            Op::Put,
            patches,
            proc,
            Completion::Nonblocking(handle),
        )
    }
}

/// As ARMCI_NbGet, for a patch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbGetS(
    src: *mut c_void,
    src_strides: *mut c_int,
    dst: *mut c_void,
    dst_strides: *mut c_int,
    counts: *mut c_int,
    levels: c_int,
    proc: c_int,
    handle: *mut armci_hdl_t,
) -> c_int {
    let call = Call("ARMCI_NbGetS");
    let patches = Patches {
        src,
        src_strides,
        dst,
        dst_strides,
        counts,
        levels,
    };
    // SAFETY: C passes a handle or NULL, and leaves the patch at `dst` alone until completion.
    unsafe {
        run(
            call,
            Op::Get,
            patches,
            proc,
            Completion::Nonblocking(handle),
        )
    }
}

/// As ARMCI_NbAcc, for a patch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_NbAccS(
    datatype: c_int,
    scale: *mut c_void,
    src: *mut c_void,
    src_strides: *mut c_int,
    dst: *mut c_void,
    dst_strides: *mut c_int,
    counts: *mut c_int,
    levels: c_int,
    proc: c_int,
    handle: *mut armci_hdl_t,
) -> c_int {
    let call = Call("ARMCI_NbAccS");
    let patches = Patches {
        src,
        src_strides,
        dst,
        dst_strides,
        counts,
        levels,
    };
    // SAFETY: C passes a typed `scale`, a handle, and a patch at `src` that lasts until completion.
    unsafe {
        run(
            call,
            call.accumulate(datatype, scale),
            patches,
            proc,
            Completion::Nonblocking(handle),
        )
    }
}

/// As ARMCI_Put_flag, for a patch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_PutS_flag(
    src: *mut c_void,
    src_strides: *mut c_int,
    dst: *mut c_void,
    dst_strides: *mut c_int,
    counts: *mut c_int,
    levels: c_int,
    flag: *mut c_int,
    value: c_int,
    proc: c_int,
) -> c_int {
    let call = Call("ARMCI_PutS_flag");
    let patches = Patches {
        src,
        src_strides,
        dst,
        dst_strides,
        counts,
        levels,
    };
    // SAFETY: C passes arrays of `levels` levels that describe a readable patch at `src`.
    unsafe {
        put_then_set_flag(call, flag, value, proc, || {
            run(call, Op::Put, patches, proc, Completion::Blocking)
        })
    }
}
