//! Which elements of an array a view names. Bounds are checked here, once.

#![forbid(unsafe_code)]

use crate::geometry::tile::Tile;
use crate::values::error::{bad_argument, refuse};
use crate::{Axes, Error, MAX_AXES, Origin, Result};
use ndarray::{Dimension, SliceInfoElem};
use std::ops::Range;

/// Stands for the array's axis under a new or a broadcast axis, whose elements are all the same one.
pub(crate) const NEW: usize = MAX_AXES;

/// Each axis of the view steps along a different axis of the array. The others stay fixed.
#[derive(Clone, Copy)]
pub(crate) struct Selection {
    pub ndim: usize,
    pub shape: Axes<usize>,
    pub steps: Axes<isize>,
    pub axes: Axes<u8>,
    /// The array's index of the view's first element, and a spare entry for [`NEW`].
    pub origin: [usize; MAX_AXES + 1],
}

impl Selection {
    pub fn whole(shape: &[usize]) -> Selection {
        Selection {
            ndim: shape.len(),
            shape: std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0)),
            steps: [1; MAX_AXES],
            axes: std::array::from_fn(|axis| axis as u8),
            origin: [0; MAX_AXES + 1],
        }
    }

    #[inline(always)]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.ndim]
    }

    /// The array's axis under the view's axis `along`.
    #[inline(always)]
    pub fn axis(&self, along: usize) -> usize {
        self.axes[along] as usize % (NEW + 1)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    #[inline(always)]
    fn shift(&self, origin: &mut [usize; MAX_AXES + 1], along: usize, by: usize) {
        let index = &mut origin[self.axis(along)];
        *index = index.wrapping_add_signed((by as isize).wrapping_mul(self.steps[along]));
    }

    /// Slices as `ndarray` does, and fails where that panics.
    #[inline]
    pub fn slice(&self, info: &[SliceInfoElem]) -> Result<Selection> {
        let (mut new, mut along) = (Selection { ndim: 0, ..*self }, 0);
        for &element in info {
            let (len, step, axis) = match element {
                SliceInfoElem::NewAxis => (1, 0, NEW),
                _ if along == self.ndim => return Err(self.wrong_axes(info)),
                SliceInfoElem::Index(index) => {
                    let index = absolute(index, along, self.shape[along], false)?;
                    self.shift(&mut new.origin, along, index);
                    along += 1;
                    continue;
                }
                SliceInfoElem::Slice { start, end, step } => {
                    let bound = |index| absolute(index, along, self.shape[along], true);
                    let (start, end) = (bound(start)?, end.map_or(Ok(self.shape[along]), bound)?);
                    let len = match (end.saturating_sub(start), step) {
                        (span, 1) => span,
                        (_, 0) => refuse!("the step on axis {along} is 0"),
                        (span, _) => span.div_ceil(step.unsigned_abs()),
                    };
                    let first = if step < 0 && len > 0 { end - 1 } else { start };
                    self.shift(&mut new.origin, along, first);
                    let step = if len > 1 { step * self.steps[along] } else { 1 };
                    along += 1;
                    (len, step, self.axis(along - 1))
                }
            };
            if new.ndim == MAX_AXES {
                refuse!("a view has at most {MAX_AXES} axes");
            }
            (new.shape[new.ndim], new.steps[new.ndim]) = (len, step);
            new.axes[new.ndim] = axis as u8;
            new.ndim += 1;
        }
        if along != self.ndim {
            return Err(self.wrong_axes(info));
        }
        Ok(new)
    }

    #[cold]
    fn wrong_axes(&self, info: &[SliceInfoElem]) -> Error {
        let given = info.iter().filter(|each| !each.is_new_axis()).count();
        wrong_axes("slice", given, self.ndim)
    }

    /// The array's index of the view's element `index`.
    #[inline(always)]
    pub fn element<D: Dimension>(&self, index: &D) -> Result<[usize; MAX_AXES + 1]> {
        if index.ndim() != self.ndim {
            return Err(wrong_axes("index", index.ndim(), self.ndim));
        }
        let mut origin = self.origin;
        for along in 0..index.ndim() {
            let (index, len) = (index[along], self.shape[along]);
            if index >= len {
                return Err(out_of_bounds(along, index as i128, len));
            }
            self.shift(&mut origin, along, index);
        }
        Ok(origin)
    }

    /// `tile` is in bounds.
    #[inline]
    pub fn part(&self, tile: &Tile) -> Selection {
        let mut part = *self;
        part.shape = tile.shape;
        (0..self.ndim).for_each(|along| self.shift(&mut part.origin, along, tile.first[along]));
        part
    }

    /// The view whose axis `i` is this one's axis `order[i]`.
    pub fn permuted(&self, order: &Axes<usize>) -> Selection {
        Selection {
            shape: order.map(|along| self.shape[along]),
            steps: order.map(|along| self.steps[along]),
            axes: order.map(|along| self.axes[along]),
            ..*self
        }
    }

    pub fn transposed(&self) -> Selection {
        self.permuted(&std::array::from_fn(|i| self.ndim.saturating_sub(i + 1)))
    }

    /// The view's axes, from the slowest in memory to the fastest.
    pub fn memory_order(&self) -> Axes<usize> {
        let mut order = std::array::from_fn(|along| along);
        order[..self.ndim].sort_by_key(|&along| self.depth(along));
        order
    }

    /// Greater for an axis that is faster in memory.
    pub fn depth(&self, along: usize) -> (bool, usize) {
        (self.shape[along] > 1, (self.axis(along) + 1) % (NEW + 1))
    }

    /// The axis along which elements are nearest in global memory.
    pub fn fast_axis(&self) -> usize {
        self.memory_order()[self.ndim.saturating_sub(1)]
    }

    /// `range` is in bounds.
    pub fn narrowed(&self, along: usize, range: Range<usize>) -> Selection {
        let mut tile = Tile::whole(self.shape());
        (tile.first[along], tile.shape[along]) = (range.start, range.len());
        self.part(&tile)
    }

    /// With each element once.
    pub fn unbroadcast(mut self) -> Selection {
        for along in 0..self.ndim {
            if self.axis(along) == NEW {
                self.shape[along] = self.shape[along].min(1);
            }
        }
        self
    }
}

/// A negative index counts from the end. A `bound` of a range may equal `len`.
#[inline(always)]
fn absolute(index: isize, axis: usize, len: usize, bound: bool) -> Result<usize> {
    let absolute = if index < 0 { len } else { 0 }.wrapping_add_signed(index);
    match absolute < len + usize::from(bound) {
        true => Ok(absolute),
        false => Err(out_of_bounds(axis, index as i128, len)),
    }
}

#[cold]
pub(crate) fn out_of_bounds(axis: usize, index: i128, len: usize) -> Error {
    let origin = Origin::here();
    Error::OutOfBounds {
        axis,
        index,
        len,
        origin,
    }
}

#[cold]
pub(crate) fn wrong_axes(what: &str, given: usize, ndim: usize) -> Error {
    bad_argument(format!("the {what} has {given} axes, not {ndim}"))
}
