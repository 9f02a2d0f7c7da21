//! Tensor contractions, of which matrix products are the simplest.
//!
//! One operand stays in place. Each rank takes the products that use its own elements of that one, a
//! tile at a time, and fetches the next tiles of the others while it multiplies. If the result is not
//! the one that stays, ranks accumulate into it.

mod driver;
mod indices;
mod kernel;
mod long_sums;
mod pipeline;
pub(crate) mod product;
mod schedule;

use crate::values::error::same_shape;
use crate::{Conjugated, Factor, Float, GlobalArray2, Patch, Result};
use driver::{Product, contract};
use ndarray::{Dimension, Ix1, Ix2};
use rma_engine::Call;

/// # Products
///
/// The operands may have any layouts, and the shapes decide which of them stays in place. If `beta` is
/// 0, the old elements are not read, so they may be NaN. Where the result is the smaller and ranks add
/// their parts to it, the order of those additions, and so the rounding, may differ from run to run.
///
/// A long summed index is cut into runs, which are added pairwise. A run has at most 4096 terms.
impl<T: Float, D: Dimension> Patch<T, D> {
    /// Sets the patch to `alpha` times a contraction of `a` and `b`, plus `beta * self`. Collective.
    ///
    /// `spec` names each axis of `a`, `b` and `self` with a letter, as in NumPy's `einsum`. Letters that
    /// the result lacks are summed over. No operand may repeat a letter. Pass `a.conj()` to conjugate `a`.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let a = GlobalArray::from_elem(&world, (2, 3), 1.0)?;
    /// let b = GlobalArray::from_shape_fn(&world, (3, 4, 5), |(p, _, _)| p as f64)?;
    /// let mut c = GlobalArray::zeros(&world, (5, 2, 4))?;
    /// c.contract("ip,pqr->riq", 2.0, &a, &b, 0.0)?;
    /// assert_eq!(c.get_element((4, 1, 3))?, 6.0);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn contract<A: Dimension, B: Dimension>(
        &mut self,
        spec: &str,
        alpha: T,
        a: &(impl Factor<T, A> + ?Sized),
        b: &(impl Factor<T, B> + ?Sized),
        beta: T,
    ) -> Result<()> {
        let _call = Call::enter("contract");
        let product = Product::new(spec, [alpha, beta], a, b, self);
        let phase = product.open("contract")?;
        // SAFETY: the phase is the product's, and `self` is borrowed mutably.
        unsafe { contract(phase, &product) }
    }
}

impl<T: Float> Patch<T, Ix2> {
    /// Sets the matrix to `alpha * a * b + beta * self`. Collective.
    ///
    /// Pass `a.t()` or `a.adjoint()` to transpose `a`. If `beta` is 0, the old elements are not read, so they may be NaN.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let a = GlobalArray::from_shape_fn(&world, (3, 2), |(i, j)| (i + j) as f64)?;
    /// let mut c = GlobalArray::from_elem(&world, (2, 2), 1.0)?;
    /// c.gemm(2.0, &a.t(), &a, -1.0)?;
    /// assert_eq!(c.to_array()?, array![[9.0, 15.0], [15.0, 27.0]]);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn gemm(
        &mut self,
        alpha: T,
        a: &(impl Factor<T, Ix2> + ?Sized),
        b: &(impl Factor<T, Ix2> + ?Sized),
        beta: T,
    ) -> Result<()> {
        let _call = Call::enter("gemm");
        let product = Product::new("ik,kj->ij", [alpha, beta], a, b, self);
        let phase = product.open("gemm")?;
        let ((m, k), n) = (a.stored().dim(), b.stored().dim().1);
        same_shape(&[k, n], b.stored().shape())?;
        same_shape(&[m, n], self.shape())?;
        // SAFETY: the phase is the product's, and `self` is borrowed mutably.
        unsafe { contract(phase, &product) }
    }

    /// The product `self * other`, in a new array of regular blocks. Collective.
    #[track_caller]
    pub fn matmul(&self, other: &(impl Factor<T, Ix2> + ?Sized)) -> Result<GlobalArray2<T>> {
        let _call = Call::enter("matmul");
        matmul(self, other)
    }
}

impl<T: Float> Conjugated<'_, T, Ix2> {
    /// [`Patch::matmul`]. Collective.
    #[track_caller]
    pub fn matmul(&self, other: &(impl Factor<T, Ix2> + ?Sized)) -> Result<GlobalArray2<T>> {
        let _call = Call::enter("matmul");
        matmul(self, other)
    }
}

fn matmul<T: Float>(
    a: &(impl Factor<T, Ix2> + ?Sized),
    b: &(impl Factor<T, Ix2> + ?Sized),
) -> Result<GlobalArray2<T>> {
    let shape = (a.stored().dim().0, b.stored().dim().1);
    let mut product = GlobalArray2::zeros(a.stored().group(), shape)?;
    product.gemm(T::UNIT, a, b, T::zeroed())?;
    Ok(product)
}

impl<T: Float> Patch<T, Ix1> {
    /// Sets the vector to `alpha * a * x + beta * self`. Collective.
    #[track_caller]
    pub fn gemv(
        &mut self,
        alpha: T,
        a: &(impl Factor<T, Ix2> + ?Sized),
        x: &(impl Factor<T, Ix1> + ?Sized),
        beta: T,
    ) -> Result<()> {
        let _call = Call::enter("gemv");
        let product = Product::new("ik,k->i", [alpha, beta], a, x, self);
        let phase = product.open("gemv")?;
        same_shape(&a.stored().shape()[1..], x.stored().shape())?;
        same_shape(&a.stored().shape()[..1], self.shape())?;
        // SAFETY: the phase is the product's, and `self` is borrowed mutably.
        unsafe { contract(phase, &product) }
    }
}
