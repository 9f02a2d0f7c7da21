//! Tensor contractions, of which matrix products are the simplest.
//!
//! One operand, the *stationary* operand, stays in place. Each rank computes the products that use its
//! own elements of that operand, a *tile* at a time. While a rank multiplies a tile, it fetches the
//! other operands' parts of the next tile. If the result is not stationary, ranks accumulate into it.

mod diagonal;
mod driver;
mod indices;
mod long_sums;
mod parts;
mod pipeline;
mod schedule;

pub(crate) use diagonal::take_diagonal;
pub(crate) use driver::{Input, Product, open};

use crate::values::error::same_shape;
use crate::{Conjugated, Equation, Factor, Float, GlobalArray2, Patch, Result};
use ndarray::{Ix1, Ix2};
use rma_engine::Call;

/// # Matrix products
///
/// They follow the rules of [contractions](#contractions).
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
        let inputs = [Input::of(a), Input::of(b)];
        let phase = open("gemm", "ik,kj->ij", Some(self.region()), &inputs)?;
        let (rows, terms) = a.stored().dim();
        let (_, columns) = b.stored().dim();
        same_shape(&[terms, columns], b.stored().shape())?;
        same_shape(&[rows, columns], self.shape())?;
        let product = Product {
            equation: &Equation::parse("ik,kj->ij")?,
            alpha,
            inputs: &inputs,
            beta,
            result: self.region(),
        };
        // SAFETY: the phase is on these operands, their shapes fit, and `self` is borrowed mutably.
        unsafe { product.run(phase) }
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
    let (rows, _) = a.stored().dim();
    let (_, columns) = b.stored().dim();
    let mut product = GlobalArray2::zeros(a.stored().group(), (rows, columns))?;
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
        let inputs = [Input::of(a), Input::of(x)];
        let phase = open("gemv", "ik,k->i", Some(self.region()), &inputs)?;
        let (rows, columns) = a.stored().dim();
        same_shape(&[columns], x.stored().shape())?;
        same_shape(&[rows], self.shape())?;
        let product = Product {
            equation: &Equation::parse("ik,k->i")?,
            alpha,
            inputs: &inputs,
            beta,
            result: self.region(),
        };
        // SAFETY: the phase is on these operands, their shapes fit, and `self` is borrowed mutably.
        unsafe { product.run(phase) }
    }
}
