//! Printing, in the format of `ndarray`. Only the elements that are shown are fetched.

#![forbid(unsafe_code)]

use crate::Patch;
use bytemuck::Pod;
use ndarray::{IxDyn, SliceInfoElem};
use std::fmt::{self, Formatter};

/// From this many elements, long axes are abridged.
const MANY: usize = 500;
/// In an abridged array, the last two axes are shown whole up to this length.
const LONGEST_MATRIX_AXIS: usize = 11;
/// In an abridged array, every other axis is shown whole up to this length.
const LONGEST_OUTER_AXIS: usize = 6;

/// Prints as `ndarray` does: in brief if large, unless the format is `{:#}`. One-sided.
impl<T: Pod + fmt::Display, D> fmt::Display for Patch<T, D> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if self.is_empty() {
            let opening = "[".repeat(self.ndim());
            let closing = "]".repeat(self.ndim());
            return write!(out, "{opening}{closing}");
        }
        let brief = !out.alternate() && self.len() >= MANY;
        print(Patch::<T, IxDyn>::of(self.region()), 1, brief, out)
    }
}

/// Says which patch this is, and fetches nothing. Local.
impl<T, D> fmt::Debug for Patch<T, D> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{} on {:?}", self.region(), self.group())
    }
}

/// Prints each index of the first axis in turn. New lines start with `indent` spaces.
fn print<T: Pod + fmt::Display>(
    patch: &Patch<T, IxDyn>,
    indent: usize,
    brief: bool,
    out: &mut Formatter,
) -> fmt::Result {
    let ndim = patch.ndim();
    let Some(&len) = patch.shape().first() else {
        return match patch.get_element(IxDyn(&[])) {
            Ok(element) => element.fmt(out),
            // `fmt::Error` would make `println!` panic, and say nothing of the cause.
            Err(error) => write!(out, "<{error}>"),
        };
    };
    let separator = match ndim {
        1 => ", ".into(),
        _ => format!(",{}{}", "\n".repeat(ndim - 1), " ".repeat(indent)),
    };
    let longest = if ndim > 2 {
        LONGEST_OUTER_AXIS
    } else {
        LONGEST_MATRIX_AXIS
    };
    let omitted = if brief && len > longest {
        longest / 2..len - longest / 2
    } else {
        len..len
    };
    out.write_str("[")?;
    for index in (0..omitted.start).chain(omitted.end..len) {
        if index == omitted.end {
            write!(out, "{separator}...")?;
        }
        if index != 0 {
            out.write_str(&separator)?;
        }
        let mut info = vec![SliceInfoElem::from(..); ndim];
        info[0] = index.into();
        let inner = patch.slice(&info[..]).expect("the index is in bounds");
        print(&inner, indent + 1, brief, out)?;
    }
    out.write_str("]")
}
