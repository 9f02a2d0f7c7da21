//! Algorithms that set each element from the same element of other patches.

use super::lanes::{Access, Lane, Order, lanes};
use super::tiles::assign;
use crate::error::same_shape;
use crate::phase::Phase;
use crate::region::Region;
use crate::{Element, GlobalArray, Group, Layout, Patch, Result};
use bytemuck::Pod;
use ndarray::Dimension;
use rma_engine::Call;

impl<'a> Phase<'a> {
    /// Opens a phase, and checks that the operands have one shape.
    pub(super) fn in_step(name: &'static str, operands: &[&'a Region]) -> Result<Phase<'a>> {
        let (phase, shape) = (Phase::open(name, operands)?, operands[0].selection.shape());
        (operands[1..].iter()).try_for_each(|other| same_shape(shape, other.selection.shape()))?;
        Ok(phase)
    }
}

/// # Safety
/// The caller has borrowed the first operand mutably.
unsafe fn update(
    name: &'static str,
    operands: &[&Region],
    kernel: &mut dyn FnMut(&Lane),
) -> Result<()> {
    let _phase = Phase::in_step(name, operands)?;
    // SAFETY: the phase has checked the shapes, and every rank holds the first operand mutably.
    unsafe { lanes(operands, Access::Write, Order::Any, kernel) }
}

/// # Element-wise algorithms
///
/// Like every collective method, each begins and ends with a sync. The operands have one shape and one
/// group, and any distributions. A closure runs once for each element, on its owner, in any order.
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
    fn each(&mut self, name: &'static str, mut change: impl FnMut(T) -> T) -> Result<()> {
        // SAFETY: `self` is borrowed mutably, and holds `T`.
        unsafe {
            update(name, &[self.region()], &mut |lane| {
                lane.write()
                    .iter_mut()
                    .for_each(|cell| *cell = change(*cell));
            })
        }
    }

    fn pairs<U>(
        &mut self,
        name: &'static str,
        other: &Patch<U, D>,
        mut change: impl FnMut(&mut T, &U),
    ) -> Result<()> {
        // SAFETY: `self` is borrowed mutably, and the operands hold `T` and `U`.
        unsafe {
            update(name, &[self.region(), other.region()], &mut |lane| {
                let pairs = lane.write().iter_mut().zip(lane.read(1));
                pairs.for_each(|(cell, other)| change(cell, other));
            })
        }
    }

    /// Sets every element to `value`. Collective.
    #[track_caller]
    pub fn fill(&mut self, value: T) -> Result<()> {
        let _call = Call::enter("fill");
        self.each("fill", move |_| value)
    }

    /// Copies `source` here. Collective. With `source.t()` it transposes.
    #[track_caller]
    pub fn assign(&mut self, source: &Patch<T, D>) -> Result<()> {
        let _call = Call::enter("assign");
        let _phase = Phase::in_step("assign", &[self.region(), source.region()])?;
        // SAFETY: the phase has checked the shapes, both hold `T`, and `self` is borrowed mutably.
        unsafe { assign(self.region(), source.region()) }
    }

    /// A copy in a new array, laid out as by [`GlobalArray::zeros_like`]. Collective.
    ///
    /// That of a whole array has the values of its ghost cells too.
    #[track_caller]
    pub fn duplicate(&self) -> Result<GlobalArray<T, D>> {
        let _call = Call::enter("duplicate");
        let mut copy = GlobalArray::zeros_like(self)?;
        if !self.region().is_whole() {
            return copy.assign(self).map(|()| copy);
        }
        let _phase = Phase::open("duplicate", &[self.region()])?;
        let (from, to) = (&self.region().storage, &copy.region.storage);
        if let bytes @ 1.. = from.distribution.own_cells() * from.element {
            // SAFETY: the arrays are laid out alike, the phase borrows one, and no rank has the other.
            unsafe {
                to.own_start()
                    .copy_from_nonoverlapping(from.own_start(), bytes)
            };
        }
        Ok(copy)
    }

    /// Replaces every element `x` with `change(x)`. Collective.
    #[track_caller]
    pub fn mapv_inplace(&mut self, change: impl FnMut(T) -> T) -> Result<()> {
        let _call = Call::enter("mapv_inplace");
        self.each("mapv_inplace", change)
    }

    /// A new array of `map(x)`, laid out as by [`GlobalArray::zeros_like`]. Collective.
    #[track_caller]
    pub fn mapv<U: Pod>(&self, mut map: impl FnMut(T) -> U) -> Result<GlobalArray<U, D>> {
        let _call = Call::enter("mapv");
        let mut mapped = GlobalArray::zeros_like(self)?;
        mapped.pairs("mapv", self, |cell, &x| *cell = map(x))?;
        Ok(mapped)
    }

    /// Calls `change` on each element, with the same element of `other`. Collective.
    #[track_caller]
    pub fn zip_mut_with<U: Pod>(
        &mut self,
        other: &Patch<U, D>,
        change: impl FnMut(&mut T, &U),
    ) -> Result<()> {
        let _call = Call::enter("zip_mut_with");
        self.pairs("zip_mut_with", other, change)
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
        // SAFETY: `self` is borrowed mutably, and the operands hold `T`, `A` and `B`.
        unsafe {
            update(
                "assign_zip",
                &[self.region(), a.region(), b.region()],
                &mut |lane| {
                    let triples = lane.write().iter_mut().zip(lane.read(1)).zip(lane.read(2));
                    triples.for_each(|((cell, &a), &b)| *cell = combine(a, b));
                },
            )
        }
    }
}

impl<T: Pod, D: Dimension> GlobalArray<T, D> {
    /// An array with `value` in every element. Collective.
    #[track_caller]
    pub fn from_elem(group: &Group, layout: impl Into<Layout<D>>, value: T) -> Result<Self> {
        let _call = Call::enter("from_elem");
        let mut array = Self::unsynced(group, layout.into().plan)?;
        array.fill(value).map(|()| array)
    }
}

impl<T: Element, D: Dimension> Patch<T, D> {
    /// Multiplies every element by `alpha`. Collective.
    #[track_caller]
    pub fn scale(&mut self, alpha: T) -> Result<()> {
        let _call = Call::enter("scale");
        self.each("scale", move |x| alpha.times(x))
    }

    /// Adds `alpha * other`. Collective.
    #[track_caller]
    pub fn scaled_add(&mut self, alpha: T, other: &Patch<T, D>) -> Result<()> {
        let _call = Call::enter("scaled_add");
        self.pairs("scaled_add", other, move |y, &x| {
            *y = y.plus(alpha.times(x))
        })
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
        self.assign_zip(a, b, move |a, b| alpha.times(a).plus(beta.times(b)))
    }
}
