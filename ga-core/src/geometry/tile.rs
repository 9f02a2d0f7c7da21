//! Boxes of indices, and ways to walk them.

#![forbid(unsafe_code)]

use crate::{Axes, MAX_AXES};
use ndarray::Dimension;
use std::ops::Range;

/// A box within a selection.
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
}

/// Steps `index` on in row-major order. After the last it returns false, and starts again.
#[inline]
pub(crate) fn advance(index: &mut [usize], shape: &[usize]) -> bool {
    index.iter_mut().zip(shape).rev().any(|(index, &len)| {
        *index = if *index + 1 < len { *index + 1 } else { 0 };
        *index != 0
    })
}

/// Visits every index of `shape` in row-major order.
#[inline]
pub(crate) fn each_index(shape: &[usize], mut visit: impl FnMut(&Axes<usize>)) {
    let (mut index, mut more) = ([0; MAX_AXES], !shape.contains(&0));
    while more {
        visit(&index);
        more = advance(&mut index, shape);
    }
}

/// The index of element number `at` of `shape`, in row-major order.
pub(crate) fn unravel(mut at: usize, shape: &[usize]) -> Axes<usize> {
    let mut index = [0; MAX_AXES];
    for (index, len) in index.iter_mut().zip(shape).rev() {
        (*index, at) = (at % len, at / len);
    }
    index
}

/// The largest box that starts the row-major `range` of `shape`, which is not empty.
pub(crate) fn first_box(range: &Range<usize>, shape: &[usize]) -> Tile {
    let (first, mut sides, mut left) = (unravel(range.start, shape), [1; MAX_AXES], range.len());
    for (along, &len) in shape.iter().enumerate().rev() {
        sides[along] = left.clamp(1, len - first[along]);
        left = if sides[along] == len { left / len } else { 0 };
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

/// `entries` as an `ndarray` shape or index, whose type allows that many.
pub(crate) fn dimension<D: Dimension>(entries: &[usize]) -> D {
    let mut dimension = D::zeros(entries.len());
    (entries.iter().enumerate()).for_each(|(axis, &entry)| dimension[axis] = entry);
    dimension
}
