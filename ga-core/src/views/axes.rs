//! Views that reorder, drop, repeat or split axes. All are local, and copy nothing.

#![forbid(unsafe_code)]

use crate::geometry::selection::{NEW, Selection, out_of_bounds};
use crate::values::error::{overflow, refuse};
use crate::{GlobalView, GlobalViewMut, MAX_AXES, Patch, Result};
use ndarray::{Axis, Dimension, IntoDimension, RemoveAxis, SliceInfoElem};
use rma_engine::Call;

impl Selection {
    /// The length of an axis, or an error if there is no such axis.
    pub(crate) fn len_of(&self, Axis(axis): Axis) -> Result<usize> {
        match self.shape().get(axis) {
            Some(&len) => Ok(len),
            None => refuse!("axis {axis} does not exist: there are {} axes", self.ndim),
        }
    }

    /// The view with a new axis of length 1, which becomes axis number `at`.
    pub(crate) fn insert_axis(&self, at: usize) -> Result<Selection> {
        let mut info = vec![SliceInfoElem::from(..); self.ndim];
        info.insert(at, SliceInfoElem::NewAxis);
        self.slice(&info)
    }

    fn index_axis(&self, axis: Axis, index: usize) -> Result<Selection> {
        let len = self.len_of(axis)?;
        if index >= len {
            return Err(out_of_bounds(axis.0, index as i128, len));
        }
        let mut info = vec![SliceInfoElem::from(..); self.ndim];
        info[axis.0] = index.into();
        self.slice(&info)
    }

    fn permuted_axes(&self, axes: &[usize]) -> Result<Selection> {
        if axes.len() != self.ndim || !(0..self.ndim).all(|axis| axes.contains(&axis)) {
            refuse!("{axes:?} does not list each of {} axes once", self.ndim);
        }
        let mut order = [0; MAX_AXES];
        order[..axes.len()].copy_from_slice(axes);
        Ok(self.permuted(&order))
    }

    fn split_at(&self, axis: Axis, index: usize) -> Result<[Selection; 2]> {
        let len = self.len_of(axis)?;
        if index > len {
            return Err(out_of_bounds(axis.0, index as i128, len));
        }
        Ok([0..index, index..len].map(|range| self.narrowed(axis.0, range)))
    }

    fn broadcast(&self, shape: &[usize], element_bytes: usize) -> Result<Selection> {
        if shape.len() > MAX_AXES {
            refuse!("a view has at most {MAX_AXES} axes");
        }
        // The shapes are matched from their last axes, as in NumPy.
        let mut lens = self.shape().iter().rev().zip(shape.iter().rev());
        if shape.len() < self.ndim || lens.any(|(old, new)| *old != 1 && old != new) {
            refuse!("shape {:?} cannot be broadcast to {shape:?}", self.shape());
        }
        // A copy of the view must have a size that fits. An empty axis counts as 1, as in a new array.
        let mut bytes = element_bytes;
        for &len in shape {
            bytes = bytes.saturating_mul(len.max(1));
        }
        if bytes > isize::MAX as usize {
            return Err(overflow(shape, element_bytes));
        }
        let mut new = *self;
        while new.ndim < shape.len() {
            new = new.insert_axis(0)?;
        }
        for (along, &len) in shape.iter().enumerate() {
            if new.shape[along] != len {
                new.shape[along] = len;
                new.steps[along] = 0;
                new.axes[along] = NEW as u8;
            }
        }
        Ok(new)
    }
}

/// # Axes
///
/// Each follows the method of `ndarray` with the same name, and gives an error where `ndarray` panics.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let mut a = GlobalArray::from_shape_fn(&world, (2, 3), |(i, j)| (3 * i + j) as i32)?;
/// let (first, mut rest) = a.split_at_mut(Axis(1), 1)?;
/// rest.scaled_add(-1, &*first.broadcast((2, 2))?)?;
/// assert_eq!(a.index_axis(Axis(0), 1)?.to_array()?, array![3, 1, 2]);
/// assert_eq!(a.permuted_axes([1, 0])?.dim(), (3, 2));
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<T, D: Dimension> Patch<T, D> {
    /// The view whose axis `i` is this patch's axis `axes[i]`. Local.
    #[track_caller]
    pub fn permuted_axes(&self, axes: impl IntoDimension<Dim = D>) -> Result<GlobalView<'_, T, D>> {
        let _call = Call::enter("permuted_axes");
        let axes = axes.into_dimension().as_array_view().to_vec();
        Ok(self.view_of(self.region().selection.permuted_axes(&axes)?))
    }

    /// [`permuted_axes`](Self::permuted_axes), for writing. Local.
    #[track_caller]
    pub fn permuted_axes_mut(
        &mut self,
        axes: impl IntoDimension<Dim = D>,
    ) -> Result<GlobalViewMut<'_, T, D>> {
        let _call = Call::enter("permuted_axes_mut");
        self.permuted_axes(axes).map(GlobalView::assume_mut)
    }

    /// The part at `index` of `axis`, without that axis. Local.
    #[track_caller]
    pub fn index_axis(&self, axis: Axis, index: usize) -> Result<GlobalView<'_, T, D::Smaller>>
    where
        D: RemoveAxis,
    {
        let _call = Call::enter("index_axis");
        Ok(self.view_of(self.region().selection.index_axis(axis, index)?))
    }

    /// [`index_axis`](Self::index_axis), for writing. Local.
    #[track_caller]
    pub fn index_axis_mut(
        &mut self,
        axis: Axis,
        index: usize,
    ) -> Result<GlobalViewMut<'_, T, D::Smaller>>
    where
        D: RemoveAxis,
    {
        let _call = Call::enter("index_axis_mut");
        self.index_axis(axis, index).map(GlobalView::assume_mut)
    }

    /// Splits `axis` into the part before `index` and the part from `index` on. Local.
    ///
    /// Both parts are writable, so either can be computed from the other.
    #[track_caller]
    pub fn split_at_mut(
        &mut self,
        axis: Axis,
        index: usize,
    ) -> Result<(GlobalViewMut<'_, T, D>, GlobalViewMut<'_, T, D>)> {
        let _call = Call::enter("split_at_mut");
        let [before, after] = self.region().selection.split_at(axis, index)?;
        let before = self.view_of(before).assume_mut();
        let after = self.view_of(after).assume_mut();
        Ok((before, after))
    }

    /// A view of `shape` that repeats the patch along new first axes, and along axes of length 1.
    /// Local.
    ///
    /// No other method broadcasts by itself.
    #[track_caller]
    pub fn broadcast<E: IntoDimension>(&self, shape: E) -> Result<GlobalView<'_, T, E::Dim>> {
        let _call = Call::enter("broadcast");
        let shape = shape.into_dimension().as_array_view().to_vec();
        Ok(self.view_of(self.region().selection.broadcast(&shape, size_of::<T>())?))
    }
}
