//! Algorithms that turn patches into one value, which every rank gets with the same bits.

use super::lanes::{Access, Lane, Order, fold_lanes, lanes};
use crate::geometry::tile::{dimension, unravel};
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::element::is_nan;
use crate::values::error::refuse;
use crate::values::summation::Cascade;
use crate::{Element, Float, Patch, Real, Result};
use bytemuck::{Pod, bytes_of, bytes_of_mut, pod_read_unaligned};
use ndarray::Dimension;
use rma_engine::Call;

/// Joins `term` of this rank's elements of the first and the last operand. Zero is neutral for `join`.
///
/// # Safety
/// A phase borrows the operands, which have one shape and hold `T`.
pub(super) unsafe fn own_total<T: Element, V: Pod + Send + Sync>(
    operands: &[&Region],
    term: impl Fn(T, T) -> V + Sync,
    join: impl Fn(V, V) -> V + Sync,
) -> Result<V> {
    let last = operands.len() - 1;
    // SAFETY: the operands are borrowed and hold `T`, by this function's contract.
    let shares = unsafe {
        fold_lanes(operands, Access::Read, &|total: &mut Cascade<V>, lane| {
            total.extend([lane.read(0), lane.read(last)], V::zeroed(), &term, &join)
        })?
    };
    let totals = (shares.into_iter()).map(|mut share| share.finish(V::zeroed(), &join));
    Ok(totals.fold(V::zeroed(), &join))
}

/// The greater, or NaN if either is.
fn greater(a: f64, b: f64) -> f64 {
    if a < b || b.is_nan() { b } else { a }
}

/// # Reductions
///
/// Every rank gets the same bits. Sums are pairwise, and their rounding depends on the distribution.
/// The norms treat the patch as one long vector.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let a = GlobalArray::from_shape_fn(&world, 2, |i| [3.0, -4.0][i])?;
/// assert_eq!((a.sum()?, a.dot(&a)?, a.norm_l2()?), (-1.0, 25.0, 5.0));
/// assert_eq!(a.min()?, (-4.0, 1));
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<T: Element, D: Dimension> Patch<T, D> {
    /// With no `other`, `term` gets each element twice.
    fn reduce<V: Pod + Send + Sync>(
        &self,
        name: &'static str,
        other: Option<&Self>,
        term: impl Fn(T, T) -> V + Sync,
        join: impl Fn(V, V) -> V + Sync,
    ) -> Result<V> {
        let last = usize::from(other.is_some());
        let operands = &[self.region(), other.unwrap_or(self).region()][..=last];
        let phase = Phase::in_step(name, operands)?;
        // SAFETY: the phase borrows the operands and has checked their shapes, and both hold `T`.
        let total = unsafe { own_total(operands, term, &join)? };
        Ok(phase.close_with(total, &join))
    }

    /// The sum of the elements. Collective.
    #[track_caller]
    pub fn sum(&self) -> Result<T> {
        let _call = Call::enter("sum");
        self.reduce("sum", None, |x, _| x, T::plus)
    }

    /// The mean of the elements. Collective. An empty patch is an error.
    #[track_caller]
    pub fn mean(&self) -> Result<T>
    where
        T: Float,
    {
        let _call = Call::enter("mean");
        let sum = self.reduce("mean", None, |x, _| x, T::plus)?;
        if self.is_empty() {
            refuse!("a patch of shape {:?} has no mean", self.shape());
        }
        Ok(T::from_parts(
            sum.parts().map(|part| part / self.len() as f64),
        ))
    }

    /// The sum of the products of the same elements, for any number of axes. Collective.
    ///
    /// Complex numbers are not conjugated. For a product of matrices, see [`gemm`](Patch::gemm).
    #[track_caller]
    pub fn dot(&self, other: &Self) -> Result<T> {
        let _call = Call::enter("dot");
        self.reduce("dot", Some(other), T::times, T::plus)
    }

    /// [`dot`](Self::dot), with the elements of `self` conjugated. Collective.
    #[track_caller]
    pub fn conj_dot(&self, other: &Self) -> Result<T> {
        let _call = Call::enter("conj_dot");
        self.reduce(
            "conj_dot",
            Some(other),
            |a, b| a.conjugated().times(b),
            T::plus,
        )
    }

    /// The sum of the magnitudes. Collective.
    #[track_caller]
    pub fn norm_l1(&self) -> Result<f64> {
        let _call = Call::enter("norm_l1");
        self.reduce("norm_l1", None, |x, _| x.magnitude(), |a, b| a + b)
    }

    /// The Euclidean or Frobenius norm, even where the squares would overflow or vanish. Collective.
    #[track_caller]
    pub fn norm_l2(&self) -> Result<f64> {
        let _call = Call::enter("norm_l2");
        let scaled = |by: f64| {
            let squares = self.reduce("norm_l2", None, |x, _| x.scaled_square(by), |a, b| a + b);
            squares.map(|squares| squares.sqrt() / by)
        };
        match scaled(1.0)? {
            f64::INFINITY => scaled(2_f64.powi(-600)),
            ..1e-135 => scaled(2_f64.powi(600)),
            norm => Ok(norm),
        }
    }

    /// The greatest magnitude, 0 if there are no elements, or NaN if any is. Collective.
    #[track_caller]
    pub fn norm_max(&self) -> Result<f64> {
        let _call = Call::enter("norm_max");
        self.reduce("norm_max", None, |x, _| x.magnitude(), greater)
    }
}

/// Stands for the position of an element that has not been found.
const NOWHERE: u64 = u64::MAX;

impl<T: Real, D: Dimension> Patch<T, D> {
    /// The least element and its index. Collective.
    ///
    /// As in NumPy, a NaN wins, and a tie goes to the first in row-major order. An empty patch is an error.
    #[track_caller]
    pub fn min(&self) -> Result<(T, D::Pattern)> {
        let _call = Call::enter("min");
        self.extreme("min", |a, b| a < b)
    }

    /// The greatest element and its index, by the rules of [`min`](Self::min). Collective.
    #[track_caller]
    pub fn max(&self) -> Result<(T, D::Pattern)> {
        let _call = Call::enter("max");
        self.extreme("max", |a, b| a > b)
    }

    fn extreme(
        &self,
        name: &'static str,
        beyond: impl Fn(T, T) -> bool,
    ) -> Result<(T, D::Pattern)> {
        let phase = Phase::open(name, &[self.region()])?;
        if self.is_empty() {
            refuse!("a patch of shape {:?} has no {name}", self.shape());
        }
        let beats = |a: T, b: T| beyond(a, b) || is_nan(a) && !is_nan(b);
        // A candidate is the bits of an element, and its row-major position.
        let value = |[bits, _]: [u64; 2]| pod_read_unaligned(&bytes_of(&bits)[..size_of::<T>()]);
        let better = |a: [u64; 2], b: [u64; 2]| {
            let (early, late) = if a[1] < b[1] { (a, b) } else { (b, a) };
            if late[1] != NOWHERE && beats(value(late), value(early)) {
                late
            } else {
                early
            }
        };
        let mut best = [0, NOWHERE];
        let mut search = |lane: &Lane| {
            // SAFETY: the operand holds `T`.
            let values = unsafe { lane.read::<T>(0) }.iter().copied().zip(lane.at..);
            if let Some((found, at)) = values.reduce(|a, b| if beats(b.0, a.0) { b } else { a }) {
                let mut bits = 0;
                bytes_of_mut(&mut bits)[..size_of::<T>()].copy_from_slice(bytes_of(&found));
                best = better(best, [bits, at as u64]);
            }
        };
        // SAFETY: the phase borrows the patch, which is only read.
        unsafe { lanes(&[self.region()], Access::Read, Order::RowMajor, &mut search)? };
        let best = phase.close_with(best, &better);
        let index = unravel(best[1] as usize, self.shape());
        Ok((
            value(best),
            dimension::<D>(&index[..self.ndim()]).into_pattern(),
        ))
    }
}
