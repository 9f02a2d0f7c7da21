//! Transfers of rows at regular distances.

use super::contiguous::flagged;
use super::operation::{Completion, out_of_line, sides};
use crate::call::Call;
use crate::interface::armci_hdl_t;
use rma_engine::{Level, MAX_LEVELS, Op, Shape, copy_local};
use std::ffi::{c_char, c_int, c_void};

/// One side of a transfer: where it starts, and its strides.
type Side = (*mut c_void, *mut c_int);

/// An array of strides, with its name.
type Strides = (&'static str, *mut c_int);

#[inline(always)]
unsafe fn run(
    call: Call,
    op: Op,
    src: Side,
    dst: Side,
    (counts, levels): (*mut c_int, c_int),
    proc: c_int,
    completion: Completion,
) -> c_int {
    let (local, remote) = sides(op, ("src_strides", src.1), ("dst_strides", dst.1));
    // SAFETY: the arrays have an entry for each level, and the local patch lasts until completion.
    unsafe {
        let row = call.count("count[0]", call.get("counts", counts));
        let level = move |index| level(call, index, counts, local, remote);
        // One and two dimensions are by far the commonest, and get code of their own.
        let done = match levels {
            0 => call.try_transfer(op, src.0, dst.0, Shape::bytes(row), proc),
            1 => {
                let levels = &[level(0)];
                call.try_transfer(op, src.0, dst.0, Shape { row, levels }, proc)
            }
            _ => false,
        };
        if done {
            return 0;
        }
        out_of_line(move || {
            let levels = &all_levels(call, levels, level)[..levels as usize];
            call.transfer(op, src.0, dst.0, Shape { row, levels }, proc, completion)
        })
    }
}

#[inline(always)]
unsafe fn level(
    call: Call,
    index: usize,
    counts: *mut c_int,
    local: Strides,
    remote: Strides,
) -> Level {
    // SAFETY: `index` is below the number of levels. `counts` was checked, and has one entry more.
    unsafe {
        let stride =
            |(name, strides): Strides| call.pointer(name, strides).add(index).read() as isize;
        Level {
            count: call.count("a count", counts.add(index + 1).read()),
            local: stride(local),
            remote: stride(remote),
        }
    }
}

fn all_levels(
    call: Call,
    levels: c_int,
    mut level: impl FnMut(usize) -> Level,
) -> [Level; MAX_LEVELS] {
    if call.count("the number of stride levels", levels) > MAX_LEVELS {
        call.fail(format_args!(
            "{levels} stride levels: the limit is {MAX_LEVELS}"
        ));
    }
    std::array::from_fn(|index| {
        if index < levels as usize {
            level(index)
        } else {
            Level::default()
        }
    })
}

/// Copies between a patch of local memory and a contiguous buffer: into the buffer for a get.
unsafe fn pack(
    call: Call,
    op: Op,
    (patch, strides): Side,
    counts: *mut c_int,
    levels: c_int,
    buffer: *mut c_char,
) {
    // SAFETY: the arrays have an entry for each level, and `buffer` has the size of the patch.
    unsafe {
        let row = call.count("count[0]", call.get("counts", counts));
        let mut dense = row as isize;
        let all = all_levels(call, levels, |index| {
            let Level {
                count,
                remote: stride,
                ..
            } = level(
                call,
                index,
                counts,
                ("strides", strides),
                ("strides", strides),
            );
            let (local, remote) = sides(op, dense, stride);
            dense = dense.saturating_mul(count as isize);
            Level {
                count,
                local,
                remote,
            }
        });
        let buffer = call.pointer_or_null("buffer", buffer.cast::<u8>());
        let (from, to) = sides(op, buffer, call.pointer_or_null("patch", patch.cast()));
        call.unwrap(copy_local(
            from,
            to,
            Shape {
                row,
                levels: &all[..levels as usize],
            },
        ));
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
    // SAFETY: C passes arrays of `levels` levels that describe a readable patch at `src`.
    unsafe {
        run(
            call,
            Op::Put,
            (src, src_strides),
            (dst, dst_strides),
            (counts, levels),
            proc,
            None,
        )
    }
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
    // SAFETY: C passes arrays of `levels` levels that describe a writable patch at `dst`.
    unsafe {
        run(
            call,
            Op::Get,
            (src, src_strides),
            (dst, dst_strides),
            (counts, levels),
            proc,
            None,
        )
    }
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
    // SAFETY: C passes a `scale` of that type, and arrays that describe a patch at `src`.
    unsafe {
        run(
            call,
            call.accumulate(datatype, scale),
            (src, src_strides),
            (dst, dst_strides),
            (counts, levels),
            proc,
            None,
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
    // SAFETY: C passes a handle or NULL, and keeps the patch at `src` until completion.
    unsafe {
        run(
            call,
            Op::Put,
            (src, src_strides),
            (dst, dst_strides),
            (counts, levels),
            proc,
            Some(handle),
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
    // SAFETY: C passes a handle or NULL, and leaves the patch at `dst` alone until completion.
    unsafe {
        run(
            call,
            Op::Get,
            (src, src_strides),
            (dst, dst_strides),
            (counts, levels),
            proc,
            Some(handle),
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
    // SAFETY: C passes a typed `scale`, a handle, and a patch at `src` that lasts until completion.
    unsafe {
        run(
            call,
            call.accumulate(datatype, scale),
            (src, src_strides),
            (dst, dst_strides),
            (counts, levels),
            proc,
            Some(handle),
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
    // SAFETY: C passes arrays of `levels` levels that describe a readable patch at `src`.
    unsafe {
        flagged(call, flag, value, proc, || {
            run(
                call,
                Op::Put,
                (src, src_strides),
                (dst, dst_strides),
                (counts, levels),
                proc,
                None,
            )
        })
    }
}

/// Packs a patch of local memory into a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_write_strided(
    patch: *mut c_void,
    levels: c_int,
    strides: *mut c_int,
    counts: *mut c_int,
    buffer: *mut c_char,
) {
    // SAFETY: C passes a readable patch, and a `buffer` with room for all its bytes.
    unsafe {
        pack(
            Call("armci_write_strided"),
            Op::Get,
            (patch, strides),
            counts,
            levels,
            buffer,
        )
    }
}

/// Unpacks a buffer into a patch of local memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_read_strided(
    patch: *mut c_void,
    levels: c_int,
    strides: *mut c_int,
    counts: *mut c_int,
    buffer: *mut c_char,
) {
    // SAFETY: C passes a writable patch, and a `buffer` that holds all its bytes.
    unsafe {
        pack(
            Call("armci_read_strided"),
            Op::Put,
            (patch, strides),
            counts,
            levels,
            buffer,
        )
    }
}
