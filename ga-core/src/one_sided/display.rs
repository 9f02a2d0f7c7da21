//! Printing, in the format of `ndarray`. Only the elements that are shown are fetched.

#![forbid(unsafe_code)]

use crate::Patch;
use bytemuck::Pod;
use ndarray::{IxDyn, SliceInfoElem};
use std::fmt::{self, Formatter};

/// From this many elements, long axes are abridged.
const MANY: usize = 500;

/// Prints as `ndarray` does: in brief if large, unless the format is `{:#}`. One-sided.
impl<T: Pod + fmt::Display, D> fmt::Display for Patch<T, D> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if self.is_empty() {
            return write!(
                out,
                "{}{}",
                "[".repeat(self.ndim()),
                "]".repeat(self.ndim())
            );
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

fn print<T: Pod + fmt::Display>(
    patch: &Patch<T, IxDyn>,
    indent: usize,
    brief: bool,
    out: &mut Formatter,
) -> fmt::Result {
    let (ndim, Some(&len)) = (patch.ndim(), patch.shape().first()) else {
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
    let limit = if ndim > 2 { 6 } else { 11 };
    let (head, tail) = match brief && len > limit {
        true => (limit / 2, len - limit / 2),
        false => (len, len),
    };
    out.write_str("[")?;
    for index in (0..head).chain(tail..len) {
        if index == tail {
            write!(out, "{separator}...")?;
        }
        out.write_str(if index == 0 { "" } else { &separator })?;
        let mut info = vec![SliceInfoElem::from(..); ndim];
        info[0] = index.into();
        let inner = patch.slice(&info[..]).expect("the index is in bounds");
        print(&inner, indent + 1, brief, out)?;
    }
    out.write_str("]")
}
