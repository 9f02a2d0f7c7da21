//! Boxes of indices, and ways to walk them.

#![forbid(unsafe_code)]

use crate::{Axes, MAX_AXES, Result};
use ndarray::Dimension;
use std::ops::Range;

/// A box within a selection: the index of its first element, and its length on each axis.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tile {
    pub first: Axes<usize>,
    pub shape: Axes<usize>,
}

impl Tile {
    pub fn whole(shape: &[usize]) -> Tile {
        let mut tile = Tile::default();
        tile.shape[..shape.len()].copy_from_slice(shape);
        tile
    }

    /// The tile's indices on one axis.
    #[inline]
    pub fn range(&self, along: usize) -> Range<usize> {
        self.first[along]..self.first[along] + self.shape[along]
    }

    #[inline]
    pub fn set_range(&mut self, along: usize, range: Range<usize>) {
        self.first[along] = range.start;
        self.shape[along] = range.len();
    }
}

/// Moves `index` to the next index of `shape` in row-major order. After the last index it returns
/// false, and goes back to the first.
#[inline]
pub(crate) fn advance(index: &mut [usize], shape: &[usize]) -> bool {
    for (entry, &len) in index.iter_mut().zip(shape).rev() {
        if *entry + 1 < len {
            *entry += 1;
            return true;
        }
        *entry = 0;
    }
    false
}

/// Visits every index of `shape` in row-major order.
#[inline]
pub(crate) fn each_index(shape: &[usize], mut visit: impl FnMut(&Axes<usize>)) {
    let mut index = [0; MAX_AXES];
    let mut more = !shape.contains(&0);
    while more {
        visit(&index);
        more = advance(&mut index, shape);
    }
}

/// [`each_index`] that stops at the first error.
#[inline]
pub(crate) fn try_each_index(
    shape: &[usize],
    mut visit: impl FnMut(&Axes<usize>) -> Result<()>,
) -> Result<()> {
    let mut index = [0; MAX_AXES];
    let mut more = !shape.contains(&0);
    while more {
        visit(&index)?;
        more = advance(&mut index, shape);
    }
    Ok(())
}

/// The index of the element of `shape` that has this `number` in row-major order.
pub(crate) fn unravel(mut number: usize, shape: &[usize]) -> Axes<usize> {
    let mut index = [0; MAX_AXES];
    for (entry, len) in index.iter_mut().zip(shape).rev() {
        *entry = number % len;
        number /= len;
    }
    index
}

/// The leading axes of `shape` that are left when its last axes are merged into runs of `run_len`
/// elements. Each index of the result starts one run.
pub(crate) fn outer_axes(shape: &[usize], run_len: usize) -> &[usize] {
    for outer in 0..shape.len() {
        if shape[outer..].iter().product::<usize>() == run_len {
            return &shape[..outer];
        }
    }
    shape
}

/// The largest box whose elements are the first elements of `range`.
///
/// `range` numbers the elements of `shape` in row-major order, and must not be empty.
pub(crate) fn first_box(range: &Range<usize>, shape: &[usize]) -> Tile {
    let first = unravel(range.start, shape);
    let mut sides = [1; MAX_AXES];
    // How many steps along the current axis the range has room for.
    let mut room = range.len();
    for (along, &len) in shape.iter().enumerate().rev() {
        sides[along] = room.clamp(1, len - first[along]);
        // The box can grow along a slower axis only if it spans the whole of this axis.
        room = if sides[along] == len { room / len } else { 0 };
    }
    Tile {
        first,
        shape: sides,
    }
}

/// `range` in pieces of at most `most`.
pub(crate) fn chunks(range: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range
        .step_by(most)
        .map(move |start| start..end.min(start + most))
}

/// `entries` as an `ndarray` shape or index, whose type `D` must allow that many axes.
pub(crate) fn dimension<D: Dimension>(entries: &[usize]) -> D {
    let mut dimension = D::zeros(entries.len());
    for (axis, &entry) in entries.iter().enumerate() {
        dimension[axis] = entry;
    }
    dimension
}
