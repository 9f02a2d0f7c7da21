//! Copies between a patch of local memory and a contiguous buffer.

use super::patch::{Strides, all_levels, read_count};
use crate::call::Call;
use rma_engine::{Level, Shape, copy_local};
use std::ffi::{c_char, c_int, c_void};

#[derive(Clone, Copy)]
enum Direction {
    PatchToBuffer,
    BufferToPatch,
}

/// Copies between a patch of local memory and a contiguous buffer.
///
/// # Safety
/// `strides` has `levels` entries. `counts` has `levels + 1`, of which the first is a row's bytes.
/// `buffer` has the size of the patch.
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
