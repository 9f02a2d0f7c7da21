//! Reading the description of a patch: rows of bytes at regular distances.
//!
//! C describes a patch by `counts` and `strides`. `counts[0]` is the bytes in a row. Level `i` repeats
//! all that lies below it `counts[i + 1]` times, at a distance of `strides[i]` bytes.

use crate::call::Call;
use rma_engine::{Level, MAX_LEVELS};
use std::ffi::c_int;

/// One of C's arrays of strides.
#[derive(Clone, Copy)]
pub(super) struct Strides {
    /// The argument's name, for messages.
    name: &'static str,
    first: *mut c_int,
}

impl Strides {
    #[inline(always)]
    pub(super) fn new(name: &'static str, first: *mut c_int) -> Strides {
        Strides { name, first }
    }

    /// # Safety
    /// `index` is below the number of levels.
    #[inline(always)]
    pub(super) unsafe fn read(self, call: Call, index: usize) -> isize {
        // SAFETY: the pointer is checked, and the array has an entry for each level.
        unsafe { call.pointer(self.name, self.first).add(index).read() as isize }
    }
}

/// How often level `index` repeats.
///
/// # Safety
/// `counts` has been checked, and `index` is below the number of levels.
#[inline(always)]
pub(super) unsafe fn read_count(call: Call, counts: *mut c_int, index: usize) -> usize {
    // SAFETY: `counts` has one entry for the row, and then one for each level.
    call.count("a count", unsafe { counts.add(index + 1).read() })
}

/// Checks the number of levels, and calls `level_at` for each level in turn. The entries after the
/// first `levels` are only filler.
pub(super) fn all_levels(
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
