//! Algorithms that turn patches into one value, which every rank gets with the same bits.

use super::lanes::{Access, fold_lanes};
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::error::refuse;
use crate::values::summation::Cascade;
use crate::{Element, Float, Patch, Result};
use bytemuck::Pod;
use ndarray::Dimension;
use rma_engine::Call;

/// Joins `term(a, b)` over this rank's elements, where `a` is from the first operand and `b` is from the
/// last. Zero must be neutral for `join`.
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
            total.extend(lane.read(0), lane.read(last), V::zeroed(), &term, &join)
        })?
    };
    let mut total = V::zeroed();
    for mut share in shares {
        total = join(total, share.finish(V::zeroed(), &join));
    }
    Ok(total)
}

/// The greater of two numbers, or NaN if either is NaN.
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
    /// Joins `term` of each element and the same element of `other`, over all ranks.
    ///
    /// With no `other`, `term` gets each element twice.
    fn reduce<V: Pod + Send + Sync>(
        &self,
        name: &'static str,
        other: Option<&Self>,
        term: impl Fn(T, T) -> V + Sync,
        join: impl Fn(V, V) -> V + Sync,
    ) -> Result<V> {
        let operands: &[&Region] = match other {
            Some(other) => &[self.region(), other.region()],
            None => &[self.region()],
        };
        let phase = Phase::open_same_shape(name, operands)?;
        // SAFETY: the phase borrows the operands and has checked their shapes, and both hold `T`.
        let total = phase.own_part(unsafe { own_total(operands, term, &join) });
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
        let count = self.len() as f64;
        Ok(T::from_parts(sum.parts().map(|part| part / count)))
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
        /// Below this norm, squares may have been too small to keep their digits.
        const LEAST_ACCURATE_NORM: f64 = 1e-135;
        /// Scaling by 2 to this power is exact, and brings extreme squares back into range.
        const RESCALING_EXPONENT: i32 = 600;
        let norm_scaled_by = |factor: f64| -> Result<f64> {
            let square = |x: T, _| x.scaled_square(factor);
            let squares = self.reduce("norm_l2", None, square, |a, b| a + b)?;
            Ok(squares.sqrt() / factor)
        };
        // Every rank gets the same bits, so all take the same branch.
        let norm = norm_scaled_by(1.0)?;
        if norm == f64::INFINITY {
            norm_scaled_by(2_f64.powi(-RESCALING_EXPONENT))
        } else if norm < LEAST_ACCURATE_NORM {
            norm_scaled_by(2_f64.powi(RESCALING_EXPONENT))
        } else {
            Ok(norm)
        }
    }

    /// The greatest magnitude, 0 if there are no elements, or NaN if any element is NaN. Collective.
    #[track_caller]
    pub fn norm_max(&self) -> Result<f64> {
        let _call = Call::enter("norm_max");
        self.reduce("norm_max", None, |x, _| x.magnitude(), greater)
    }
}
