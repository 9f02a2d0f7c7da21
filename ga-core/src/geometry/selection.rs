//! Which elements of an array a view names. Bounds are checked here, once.
//!
//! A view's axes need not be the array's. Where both occur, `along` numbers an axis of the view, and
//! `axis` numbers an axis of the array.

#![forbid(unsafe_code)]

use crate::geometry::tile::Tile;
use crate::values::error::{bad_argument, refuse};
use crate::{Axes, Error, MAX_AXES, Origin, Result};
use ndarray::{Dimension, SliceInfoElem};
use std::ops::Range;

/// Takes the place of the array's axis for a view's axis that is new or broadcast. Stepping along
/// such an axis stays on the same element.
pub(crate) const NEW: usize = MAX_AXES;

/// Each axis of the view steps along a different axis of the array. The array's other axes stay fixed.
#[derive(Clone, Copy)]
pub(crate) struct Selection {
    /// The number of the view's axes.
    pub ndim: usize,
    pub shape: Axes<usize>,
    /// For each axis of the view, how far one step moves along the array's axis.
    pub steps: Axes<isize>,
    /// For each axis of the view, the array's axis or [`NEW`].
    pub axes: Axes<u8>,
    /// The array's index of the view's first element, and a spare entry for [`NEW`].
    pub origin: [usize; MAX_AXES + 1],
}

/// The entries of a [`Selection`] for one axis of the view.
struct ViewAxis {
    len: usize,
    step: isize,
    array_axis: usize,
}

/// The indices that a slice picks on one axis.
struct Picked {
    first: usize,
    count: usize,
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
        // The remainder changes no value. It shows the compiler that the result can index `origin`.
        self.axes[along] as usize % (NEW + 1)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Moves `origin`, an index of the array, `by` elements along the view's axis `along`.
    #[inline(always)]
    fn shift(&self, origin: &mut [usize; MAX_AXES + 1], along: usize, by: usize) {
        let index = &mut origin[self.axis(along)];
        *index = index.wrapping_add_signed((by as isize).wrapping_mul(self.steps[along]));
    }

    /// Slices as `ndarray` does, and returns an error where `ndarray` panics.
    #[inline]
    pub fn slice(&self, info: &[SliceInfoElem]) -> Result<Selection> {
        let mut new = Selection { ndim: 0, ..*self };
        // The axis of `self` that the next index or range applies to.
        let mut along = 0;
        for &element in info {
            let new_axis = match element {
                SliceInfoElem::NewAxis => ViewAxis {
                    len: 1,
                    step: 0,
                    array_axis: NEW,
                },
                _ if along == self.ndim => return Err(self.wrong_axes(info)),
                SliceInfoElem::Index(index) => {
                    let index = resolve_index(index, along, self.shape[along])?;
                    self.shift(&mut new.origin, along, index);
                    along += 1;
                    continue;
                }
                SliceInfoElem::Slice { start, end, step } => {
                    let Picked { first, count } = self.pick(along, start, end, step)?;
                    self.shift(&mut new.origin, along, first);
                    let sliced = ViewAxis {
                        len: count,
                        // A step that is never taken may be so large that the product overflows.
                        step: if count > 1 {
                            step * self.steps[along]
                        } else {
                            1
                        },
                        array_axis: self.axis(along),
                    };
                    along += 1;
                    sliced
                }
            };
            if new.ndim == MAX_AXES {
                refuse!("a view has at most {MAX_AXES} axes");
            }
            new.shape[new.ndim] = new_axis.len;
            new.steps[new.ndim] = new_axis.step;
            new.axes[new.ndim] = new_axis.array_axis as u8;
            new.ndim += 1;
        }
        if along != self.ndim {
            return Err(self.wrong_axes(info));
        }
        Ok(new)
    }

    /// What `start..end;step` picks on the view's axis `along`. A negative step begins at the end.
    #[inline(always)]
    fn pick(&self, along: usize, start: isize, end: Option<isize>, step: isize) -> Result<Picked> {
        let len = self.shape[along];
        let start = resolve_bound(start, along, len)?;
        let end = match end {
            Some(end) => resolve_bound(end, along, len)?,
            None => len,
        };
        let span = end.saturating_sub(start);
        let count = match step {
            // The usual step needs no division.
            1 => span,
            0 => refuse!("the step on axis {along} is 0"),
            _ => span.div_ceil(step.unsigned_abs()),
        };
        let first = if step < 0 && count > 0 {
            end - 1
        } else {
            start
        };
        Ok(Picked { first, count })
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
            let index = index[along];
            let len = self.shape[along];
            if index >= len {
                return Err(out_of_bounds(along, index as i128, len));
            }
            self.shift(&mut origin, along, index);
        }
        Ok(origin)
    }

    /// The elements of the view that lie in `tile`, which must be in bounds.
    #[inline]
    pub fn part(&self, tile: &Tile) -> Selection {
        let mut part = *self;
        part.shape = tile.shape;
        for along in 0..self.ndim {
            self.shift(&mut part.origin, along, tile.first[along]);
        }
        part
    }

    /// The view whose axis `i` is this view's axis `order[i]`.
    pub fn permuted(&self, order: &Axes<usize>) -> Selection {
        Selection {
            shape: order.map(|along| self.shape[along]),
            steps: order.map(|along| self.steps[along]),
            axes: order.map(|along| self.axes[along]),
            ..*self
        }
    }

    pub fn transposed(&self) -> Selection {
        let reversed = std::array::from_fn(|along| self.ndim.saturating_sub(along + 1));
        self.permuted(&reversed)
    }

    /// The view's axes, from the slowest in memory to the fastest.
    pub fn memory_order(&self) -> Axes<usize> {
        let mut order = std::array::from_fn(|along| along);
        order[..self.ndim].sort_by_key(|&along| self.depth(along));
        order
    }

    /// A key that sorts the view's axes from the slowest in memory to the fastest.
    ///
    /// Axes of at most one element come first, because nothing steps along them. Within each of the
    /// two kinds, new axes come first, and the rest follow in the array's order.
    pub fn depth(&self, along: usize) -> (bool, usize) {
        let is_stepped_along = self.shape[along] > 1;
        let place_in_array = match self.axis(along) {
            NEW => 0,
            axis => axis + 1,
        };
        (is_stepped_along, place_in_array)
    }

    /// The axis along which elements are nearest in global memory.
    pub fn fast_axis(&self) -> usize {
        self.memory_order()[self.ndim.saturating_sub(1)]
    }

    /// The view with its axis `along` cut down to `range`, which must be in bounds.
    pub fn narrowed(&self, along: usize, range: Range<usize>) -> Selection {
        let mut tile = Tile::whole(self.shape());
        tile.set_range(along, range);
        self.part(&tile)
    }

    /// The view with every broadcast axis cut down to length 1, so that no element repeats.
    pub fn unbroadcast(mut self) -> Selection {
        for along in 0..self.ndim {
            if self.axis(along) == NEW {
                self.shape[along] = self.shape[along].min(1);
            }
        }
        self
    }
}

/// A negative index counts from the end. One that reaches before the start wraps to a huge number.
#[inline(always)]
fn from_start(index: isize, len: usize) -> usize {
    let base = if index < 0 { len } else { 0 };
    base.wrapping_add_signed(index)
}

/// Checks the index of an element, and counts it from the start of its axis.
#[inline(always)]
fn resolve_index(index: isize, axis: usize, len: usize) -> Result<usize> {
    let resolved = from_start(index, len);
    if resolved < len {
        Ok(resolved)
    } else {
        Err(out_of_bounds(axis, index as i128, len))
    }
}

/// [`resolve_index`] for an end of a range, which may equal `len`.
#[inline(always)]
fn resolve_bound(bound: isize, axis: usize, len: usize) -> Result<usize> {
    let resolved = from_start(bound, len);
    if resolved <= len {
        Ok(resolved)
    } else {
        Err(out_of_bounds(axis, bound as i128, len))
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
