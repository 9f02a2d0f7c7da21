//! Reductions along one axis.

use super::axis_kernels::{InOrder, Pairwise};
use super::slabs::{Slab, by_result, by_source};
use crate::geometry::selection::NEW;
use crate::storage::memory;
use crate::storage::phase::Phase;
use crate::values::element::is_nan;
use crate::values::error::refuse;
use crate::{Element, Float, GlobalArray, Patch, Real, Result};
use bytemuck::Pod;
use ndarray::{ArrayView1, ArrayView3, Axis, RemoveAxis};
use rma_engine::Call;

/// # Reductions along an axis
///
/// Each returns a new array of regular blocks, which lacks that axis. Sums are pairwise.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let a = GlobalArray::from_shape_fn(&world, (2, 3), |(i, j)| (3 * i + j) as f64)?;
/// assert_eq!(a.sum_axis(Axis(0))?.to_array()?, array![3.0, 5.0, 7.0]);
/// assert_eq!(a.max_axis(Axis(1))?.to_array()?, array![2.0, 5.0]);
/// assert_eq!(a.map_axis(Axis(1), |row| row.var(1.0))?.to_array()?, array![1.0, 1.0]);
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<T: Pod, D: RemoveAxis> Patch<T, D> {
    /// The phase of a reduction along `axis`.
    fn open_phase(&self, name: &'static str, axis: Axis) -> Result<Phase<'_>> {
        Phase::on(self.group(), name, &[self.region()], &axis)
    }

    /// Checks `axis`, and makes an array without that axis, with `init` in every element.
    fn new_result<U: Pod>(&self, axis: Axis, init: U) -> Result<GlobalArray<U, D::Smaller>> {
        self.region().selection.len_of(axis)?;
        let shape = self.raw_dim().remove_axis(axis);
        GlobalArray::from_elem(self.group(), shape, init)
    }

    /// Folds each lane along `axis`, from `init` and in ascending order. Collective.
    #[track_caller]
    pub fn fold_axis<U: Pod>(
        &self,
        axis: Axis,
        init: U,
        mut fold: impl FnMut(&U, &T) -> U,
    ) -> Result<GlobalArray<U, D::Smaller>> {
        let _call = Call::enter("fold_axis");
        let phase = self.open_phase("fold_axis", axis)?;
        let result = self.new_result(axis, init)?;
        let mut kernel = InOrder::new(init, |results: &mut [U], values: &[T], slab: Slab| {
            slab.fold(results, values, 0..slab.len, |result, x| fold(&result, &x))
        });
        // SAFETY: the phase borrows `self`, which holds `T`. No rank has been given the result, which
        // holds `U`.
        phase.finish(unsafe { by_result(self.region(), &result.region, axis.0, &mut kernel) })?;
        Ok(result)
    }

    /// Turns each lane along `axis` into one value. Collective. A lane must fit in one rank's memory.
    #[track_caller]
    pub fn map_axis<U: Pod>(
        &self,
        axis: Axis,
        mut map: impl FnMut(ArrayView1<T>) -> U,
    ) -> Result<GlobalArray<U, D::Smaller>> {
        let _call = Call::enter("map_axis");
        let phase = self.open_phase("map_axis", axis)?;
        let result = self.new_result(axis, U::zeroed())?;
        let lane_fits = memory::check_room(self.group(), self.shape()[axis.0] * size_of::<T>());
        let update = |results: &mut [U], values: &[T], Slab { outer, len, inner }| {
            let values = ArrayView3::from_shape((outer, len, inner), values);
            let values = values.expect("the values have the slab's shape");
            for (result, lane) in results.iter_mut().zip(values.lanes(Axis(1))) {
                *result = map(lane);
            }
        };
        let mut kernel = InOrder::new(U::zeroed(), update).on_whole_lanes();
        let outcome = lane_fits.and_then(|()| {
            // SAFETY: the phase borrows `self`, which holds `T`. No rank has been given the result,
            // which holds `U`.
            unsafe { by_result(self.region(), &result.region, axis.0, &mut kernel) }
        });
        phase.finish(outcome)?;
        Ok(result)
    }

    /// Joins each lane along `axis`. `identity` is the neutral value of `join`.
    ///
    /// Each rank first reduces the elements that it owns, so that only partial results move between
    /// ranks. That is why `join` must be associative and commutative.
    fn reduce_axis(
        &self,
        name: &'static str,
        axis: Axis,
        identity: T,
        join: impl Fn(T, T) -> T,
    ) -> Result<GlobalArray<T, D::Smaller>> {
        let phase = self.open_phase(name, axis)?;
        let result = self.new_result(axis, identity)?;
        let source = self.region();
        let needs_an_element = name != "sum_axis";
        if needs_an_element && self.shape()[axis.0] == 0 {
            refuse!("axis {} is empty, so it has no {name}", axis.0);
        }
        let mut kernel = Pairwise::new(identity, join);
        // A lane has one partial result for each part of the grid along the axis.
        let parts = match source.selection.axis(axis.0) {
            NEW => 1,
            array_axis => source.storage.distribution.axes[array_axis].parts(),
        };
        if parts == 1 {
            // The partial results are already the final ones.
            let with_axis = result.region.selection.insert_axis(axis.0)?;
            let target = result.region.with(with_axis);
            // SAFETY: the phase borrows `self`, and no rank has been given the result.
            phase.finish(unsafe { by_source(source, &target, axis.0, &mut kernel) })?;
            return Ok(result);
        }
        let mut partial_shape = self.raw_dim();
        partial_shape[axis.0] = parts;
        let partial = GlobalArray::from_elem(self.group(), partial_shape, identity)?;
        // SAFETY: the phase borrows `self`, and no rank is given `partial`.
        phase.step(unsafe { by_source(source, &partial.region, axis.0, &mut kernel) })?;
        // SAFETY: every rank has finished writing `partial`, and none has been given the result.
        phase.finish(unsafe { by_result(&partial.region, &result.region, axis.0, &mut kernel) })?;
        Ok(result)
    }
}

impl<T: Element, D: RemoveAxis> Patch<T, D> {
    /// The sums along `axis`. Collective.
    #[track_caller]
    pub fn sum_axis(&self, axis: Axis) -> Result<GlobalArray<T, D::Smaller>> {
        let _call = Call::enter("sum_axis");
        self.reduce_axis("sum_axis", axis, T::zeroed(), T::plus)
    }

    /// The means along `axis`, which is not empty. Collective.
    #[track_caller]
    pub fn mean_axis(&self, axis: Axis) -> Result<GlobalArray<T, D::Smaller>>
    where
        T: Float,
    {
        let _call = Call::enter("mean_axis");
        let mut sums = self.reduce_axis("mean_axis", axis, T::zeroed(), T::plus)?;
        let count = self.shape()[axis.0] as f64;
        sums.mapv_inplace(|sum| T::from_parts(sum.parts().map(|part| part / count)))?;
        Ok(sums)
    }

    /// The least elements along `axis`, which is not empty. Collective. A NaN wins.
    #[track_caller]
    pub fn min_axis(&self, axis: Axis) -> Result<GlobalArray<T, D::Smaller>>
    where
        T: Real,
    {
        let _call = Call::enter("min_axis");
        // For an integer type, the infinity saturates to the greatest integer.
        let greatest = T::from_parts([f64::INFINITY; 2]);
        self.reduce_axis("min_axis", axis, greatest, |a, b| {
            if b < a || is_nan(b) { b } else { a }
        })
    }

    /// The greatest elements along `axis`, which is not empty. Collective. A NaN wins.
    #[track_caller]
    pub fn max_axis(&self, axis: Axis) -> Result<GlobalArray<T, D::Smaller>>
    where
        T: Real,
    {
        let _call = Call::enter("max_axis");
        // For an integer type, the infinity saturates to the least integer.
        let least = T::from_parts([f64::NEG_INFINITY; 2]);
        self.reduce_axis("max_axis", axis, least, |a, b| {
            if b > a || is_nan(b) { b } else { a }
        })
    }
}
