//! Checks and walks the index arrays of SciPy's compressed formats.
//!
//! A "line" is a row in a format of compressed rows, and a column in a format of compressed columns.

#![forbid(unsafe_code)]

use crate::Result;
use crate::values::error::refuse;
use std::fmt::Display;

/// Calls `visit(line, entry)` for each of `count` entries, and checks `starts` on the way.
///
/// `starts` is SciPy's index pointer: where each line starts, followed by where the last line ends. It
/// may count from any number, but the lines and entries that `visit` gets count from 0.
pub(super) fn each_compressed<I: Copy + TryInto<usize> + Display>(
    starts: &[I],
    count: usize,
    mut visit: impl FnMut(usize, usize) -> Result<()>,
) -> Result<()> {
    let Some((&first, ends)) = starts.split_first() else {
        refuse!("the index pointer is empty, and must be one longer than the rows");
    };
    let first = to_index(first)?;
    let mut done = 0;
    for (line, &end) in ends.iter().enumerate() {
        let line_end = match to_index(end)?.checked_sub(first) {
            Some(line_end) if (done..=count).contains(&line_end) => line_end,
            _ => refuse!(
                "the index pointer must ascend over {count} entries from {first}, but has {end} after {}",
                first + done
            ),
        };
        for entry in done..line_end {
            visit(line, entry)?;
        }
        done = line_end;
    }
    if done != count {
        refuse!("the index pointer covers {done} entries, but there are {count}");
    }
    Ok(())
}

/// Converts an integer of the caller's type to an index, unless it is negative or too large.
#[inline]
pub(super) fn to_index<I: Copy + TryInto<usize> + Display>(value: I) -> Result<usize> {
    match value.try_into() {
        Ok(index) => Ok(index),
        Err(_) => refuse!("{value} is no index of a sparse matrix"),
    }
}
