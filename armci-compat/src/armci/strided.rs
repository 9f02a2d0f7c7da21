//! Transfers of patches: rows of bytes at regular distances.
//!
//! C describes a patch by `counts` and `strides`. `counts[0]` is the bytes in a row. Level `i` repeats
//! all that lies below it `counts[i + 1]` times, at a distance of `strides[i]` bytes.

use super::contiguous::put_then_set_flag;
use super::operation::{Completion, Sides, out_of_line, sides};
use crate::call::Call;
use crate::interface::armci_hdl_t;
use rma_engine::{Level, MAX_LEVELS, Op, Shape, copy_local};
use std::ffi::{c_char, c_int, c_void};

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

/// One of C's arrays of strides.
#[derive(Clone, Copy)]
struct Strides {
    /// The argument's name, for messages.
    name: &'static str,
    first: *mut c_int,
}

impl Strides {
    #[inline(always)]
    fn new(name: &'static str, first: *mut c_int) -> Strides {
        Strides { name, first }
    }

    /// # Safety
    /// `index` is below the number of levels.
    #[inline(always)]
    unsafe fn read(self, call: Call, index: usize) -> isize {
        // SAFETY: the pointer is checked, and the array has an entry for each level.
        unsafe { call.pointer(self.name, self.first).add(index).read() as isize }
    }
}

/// How often level `index` repeats.
///
/// # Safety
/// `counts` has been checked, and `index` is below the number of levels.
#[inline(always)]
unsafe fn read_count(call: Call, counts: *mut c_int, index: usize) -> usize {
    // SAFETY: `counts` has one entry for the row, and then one for each level.
    call.count("a count", unsafe { counts.add(index + 1).read() })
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

/// Checks the number of levels, and calls `level_at` for each level in turn. The entries after the
/// first `levels` are only filler.
fn all_levels(
    call: Call,
    levels: c_int,
    mut level_at: impl FnMut(usize) -> Level,
) -> [Level; MAX_LEVELS] {
    if call.count("the number of stride levels", levels) > MAX_LEVELS {
        call.fail(format_args!(
            "{levels} stride levels: the limit is {MAX_LEVELS}"
        ));
    }
    std::array::from_fn(|index| {
        if index < levels as usize {
            level_at(index)
        } else {
            Level::default()
        }
    })
}

#[derive(Clone, Copy)]
enum Direction {
    PatchToBuffer,
    BufferToPatch,
}

/// Copies between a patch of local memory and a contiguous buffer.
///
/// # Safety
/// The arrays have an entry for each level, and `buffer` has the size of the patch.
unsafe fn copy_patch(
    call: Call,
    direction: Direction,
    patch: *mut c_void,
    levels: c_int,
    strides: *mut c_int,
    counts: *mut c_int,
    buffer: *mut c_char,
) {
    let strides = Strides::new("strides", strides);
    // SAFETY: `counts` has at least the entry for the row.
    let row = call.count("count[0]", unsafe { call.get("counts", counts) });
    // The buffer has no gaps, so its stride at a level is the size of all that lies below the level.
    let mut bytes_below = row as isize;
    let all = all_levels(call, levels, |index| {
        // SAFETY: `counts` has been checked, and `index` is below the number of levels.
        let count = unsafe { read_count(call, counts, index) };
        // SAFETY: `index` is below the number of levels.
        let patch_stride = unsafe { strides.read(call, index) };
        let buffer_stride = bytes_below;
        bytes_below = bytes_below.saturating_mul(count as isize);
        // `copy_local` takes the local stride for its source, and the remote one for its destination.
        match direction {
            Direction::PatchToBuffer => Level {
                count,
                local: patch_stride,
                remote: buffer_stride,
            },
            Direction::BufferToPatch => Level {
                count,
                local: buffer_stride,
                remote: patch_stride,
            },
        }
    });
    let shape = Shape {
        row,
        levels: &all[..levels as usize],
    };
    let buffer = call.pointer_or_null("buffer", buffer.cast::<u8>());
    let patch = call.pointer_or_null("patch", patch.cast::<u8>());
    // SAFETY: `shape` describes the patch, and `buffer` has the size of the patch.
    call.unwrap(unsafe {
        match direction {
            Direction::PatchToBuffer => copy_local(patch, buffer, shape),
            Direction::BufferToPatch => copy_local(buffer, patch, shape),
        }
    });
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

/// Packs a patch of local memory into a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_write_strided(
    patch: *mut c_void,
    levels: c_int,
    strides: *mut c_int,
    counts: *mut c_int,
    buffer: *mut c_char,
) {
    let call = Call("armci_write_strided");
    let direction = Direction::PatchToBuffer;
    // SAFETY: C passes a readable patch, and a `buffer` with room for all its bytes.
    unsafe { copy_patch(call, direction, patch, levels, strides, counts, buffer) }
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
    let call = Call("armci_read_strided");
    let direction = Direction::BufferToPatch;
    // SAFETY: C passes a writable patch, and a `buffer` that holds all its bytes.
    unsafe { copy_patch(call, direction, patch, levels, strides, counts, buffer) }
}
