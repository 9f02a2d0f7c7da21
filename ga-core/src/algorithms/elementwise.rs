//! Algorithms that set each element from the same element of other patches.

use super::assign::assign;
use super::update::{par_update, update};
use crate::storage::phase::Phase;
use crate::{Element, GlobalArray, Group, Layout, Patch, Result};
use bytemuck::Pod;
use ndarray::Dimension;
use rma_engine::Call;

/// # Element-wise algorithms
///
/// Like every collective method, each begins and ends with a sync. The operands must have the same shape
/// and group, but their distributions may differ. A closure runs once for each element, on the element's
/// owner, in any order.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let a = GlobalArray::from_shape_fn(&world, (2, 3), |(i, j)| (3 * i + j) as f64)?;
/// let mut b = GlobalArray::zeros(&world, Layout::new((3, 2)).block_cyclic((1, 1)))?;
/// b.assign(&a.t())?;
/// b.slice_mut(s![.., 0])?.scaled_add(10.0, &a.slice(s![1, ..])?)?;
/// b.mapv_inplace(|x| x + 0.5)?;
/// assert_eq!(b.to_array()?, array![[30.5, 3.5], [41.5, 4.5], [52.5, 5.5]]);
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<T: Pod, D: Dimension> Patch<T, D> {
    /// Sets every element to `value`. Collective.
    #[track_caller]
    pub fn fill(&mut self, value: T) -> Result<()> {
        let _call = Call::enter("fill");
        // Threads share the value as bytes, so that `T` need not be `Sync`.
        let bytes = bytemuck::bytes_of(&value);
        // SAFETY: `self` is borrowed mutably and holds `T`. Other threads only copy bytes.
        unsafe {
            par_update("fill", &[self.region()], &|lane| {
                lane.write::<T>().fill(bytemuck::pod_read_unaligned(bytes))
            })
        }
    }

    /// Copies `source` here. Collective. With `source.t()` it transposes.
    #[track_caller]
    pub fn assign(&mut self, source: &Patch<T, D>) -> Result<()> {
        let _call = Call::enter("assign");
        let phase = Phase::open_same_shape("assign", &[self.region(), source.region()])?;
        // SAFETY: the phase has checked the shapes, both hold `T`, and `self` is borrowed mutably.
        phase.finish(unsafe { assign(self.region(), source.region()) })
    }

    /// A copy in a new array, laid out as by [`GlobalArray::zeros_like`]. Collective.
    ///
    /// The copy of a whole array has the values of its ghost cells too.
    #[track_caller]
    pub fn duplicate(&self) -> Result<GlobalArray<T, D>> {
        let _call = Call::enter("duplicate");
        let mut copy = GlobalArray::zeros_like(self)?;
        if !self.region().is_whole() {
            copy.assign(self)?;
            return Ok(copy);
        }
        let _phase = Phase::open("duplicate", &[self.region()])?;
        let from = &self.region().storage;
        let to = &copy.region.storage;
        let bytes = from.distribution.own_cells() * from.element;
        if bytes != 0 {
            // SAFETY: the arrays are laid out alike, the phase borrows `self`, and no rank has been
            // given the copy.
            unsafe {
                to.own_start()
                    .copy_from_nonoverlapping(from.own_start(), bytes)
            };
        }
        Ok(copy)
    }

    /// Replaces every element `x` with `change(x)`. Collective.
    #[track_caller]
    pub fn mapv_inplace(&mut self, mut change: impl FnMut(T) -> T) -> Result<()> {
        let _call = Call::enter("mapv_inplace");
        // SAFETY: `self` is borrowed mutably, and holds `T`.
        unsafe {
            update("mapv_inplace", &[self.region()], &mut |lane| {
                lane.map(&mut change)
            })
        }
    }

    /// A new array of `map(x)`, laid out as by [`GlobalArray::zeros_like`]. Collective.
    #[track_caller]
    pub fn mapv<U: Pod>(&self, mut map: impl FnMut(T) -> U) -> Result<GlobalArray<U, D>> {
        let _call = Call::enter("mapv");
        let mut mapped = GlobalArray::zeros_like(self)?;
        mapped.zip_mut_with(self, |cell, &x| *cell = map(x))?;
        Ok(mapped)
    }

    /// Calls `change` on each element, with the same element of `other`. Collective.
    #[track_caller]
    pub fn zip_mut_with<U: Pod>(
        &mut self,
        other: &Patch<U, D>,
        mut change: impl FnMut(&mut T, &U),
    ) -> Result<()> {
        let _call = Call::enter("zip_mut_with");
        let operands = [self.region(), other.region()];
        // SAFETY: `self` is borrowed mutably, and the operands hold `T` and `U`.
        unsafe { update("zip_mut_with", &operands, &mut |lane| lane.zip(&mut change)) }
    }

    /// Sets each element to `combine` of the same elements of `a` and `b`. Collective.
    #[track_caller]
    pub fn assign_zip<A: Pod, B: Pod>(
        &mut self,
        a: &Patch<A, D>,
        b: &Patch<B, D>,
        mut combine: impl FnMut(A, B) -> T,
    ) -> Result<()> {
        let _call = Call::enter("assign_zip");
        let operands = [self.region(), a.region(), b.region()];
        // SAFETY: `self` is borrowed mutably, and the operands hold `T`, `A` and `B`.
        unsafe {
            update("assign_zip", &operands, &mut |lane| {
                lane.combine(&mut combine)
            })
        }
    }
}

/// # On several threads
///
/// With the feature `rayon`, these methods share each rank's elements among its threads. So do the algorithms
/// that take no closure.
impl<T: Pod + Send, D: Dimension> Patch<T, D> {
    /// [`mapv_inplace`](Self::mapv_inplace), for a closure that threads can share. Collective.
    #[track_caller]
    pub fn par_mapv_inplace(&mut self, change: impl Fn(T) -> T + Sync) -> Result<()> {
        let _call = Call::enter("par_mapv_inplace");
        // SAFETY: `self` is borrowed mutably, and holds `T`, which is `Send`.
        unsafe {
            par_update("par_mapv_inplace", &[self.region()], &|lane| {
                lane.map(&change)
            })
        }
    }

    /// [`zip_mut_with`](Self::zip_mut_with), for a closure that threads can share. Collective.
    #[track_caller]
    pub fn par_zip_mut_with<U: Pod + Sync>(
        &mut self,
        other: &Patch<U, D>,
        change: impl Fn(&mut T, &U) + Sync,
    ) -> Result<()> {
        let _call = Call::enter("par_zip_mut_with");
        let operands = [self.region(), other.region()];
        // SAFETY: `self` is borrowed mutably, and the operands hold `T` and `U`, which threads may use.
        unsafe { par_update("par_zip_mut_with", &operands, &|lane| lane.zip(&change)) }
    }
}

impl<T: Pod, D: Dimension> GlobalArray<T, D> {
    /// An array with `value` in every element. Collective.
    #[track_caller]
    pub fn from_elem(group: &Group, layout: impl Into<Layout<D>>, value: T) -> Result<Self> {
        let _call = Call::enter("from_elem");
        let mut array = Self::unsynced(group, layout.into().plan)?;
        array.fill(value)?;
        Ok(array)
    }
}

impl<T: Element, D: Dimension> Patch<T, D> {
    /// Multiplies every element by `alpha`. Collective.
    #[track_caller]
    pub fn scale(&mut self, alpha: T) -> Result<()> {
        let _call = Call::enter("scale");
        // SAFETY: `self` is borrowed mutably, and holds `T`, which is `Send`.
        unsafe {
            par_update("scale", &[self.region()], &|lane| {
                lane.map(move |x| alpha.times(x))
            })
        }
    }

    /// Adds `alpha * other`. Collective.
    #[track_caller]
    pub fn scaled_add(&mut self, alpha: T, other: &Patch<T, D>) -> Result<()> {
        let _call = Call::enter("scaled_add");
        let add = move |y: &mut T, x: &T| *y = y.plus(alpha.times(*x));
        // SAFETY: `self` is borrowed mutably, and both hold `T`, which threads may use.
        unsafe {
            par_update("scaled_add", &[self.region(), other.region()], &|lane| {
                lane.zip(add)
            })
        }
    }

    /// Sets the patch to `alpha * a + beta * b`. Collective.
    #[track_caller]
    pub fn assign_sum(
        &mut self,
        alpha: T,
        a: &Patch<T, D>,
        beta: T,
        b: &Patch<T, D>,
    ) -> Result<()> {
        let _call = Call::enter("assign_sum");
        let operands = [self.region(), a.region(), b.region()];
        let sum = move |a, b| alpha.times(a).plus(beta.times(b));
        // SAFETY: `self` is borrowed mutably, and all hold `T`, which threads may use.
        unsafe { par_update("assign_sum", &operands, &|lane| lane.combine(sum)) }
    }
}
