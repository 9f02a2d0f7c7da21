//! Tensor contractions, of which matrix products are the simplest.
//!
//! One operand stays in place. Each rank takes the products that use its own elements of that one, a
//! tile at a time, and fetches the next tiles of the others while it multiplies. If the result is not
//! the one that stays, ranks accumulate into it.

mod indices;
mod kernel;
mod pipeline;
pub(crate) mod product;
mod schedule;

use crate::algorithms::update_lanes;
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::error::same_shape;
use crate::{Float, GlobalArray2, Patch, Result};
use indices::{C, Contraction};
use ndarray::{Dimension, Ix1, Ix2};
use product::product;
use rma_engine::{Call, Op};

/// `c = alpha * a * b + beta * c`, for operands `[a, b, c]`.
///
/// # Safety
/// They hold `T`, and `phase` borrows them, `c` mutably.
unsafe fn contract<T: Float>(
    phase: Phase,
    spec: &str,
    operands: [&Region; 3],
    [alpha, beta]: [T; 2],
) -> Result<()> {
    let (contraction, zero) = (Contraction::new(spec, operands)?, T::zeroed());
    // SAFETY: `c` holds `T`, and the phase borrows it mutably.
    let scale = || unsafe {
        update_lanes(&[operands[C]], &|lane| match beta == zero {
            true => lane.write().fill(zero),
            false => lane.write().iter_mut().for_each(|x| *x = beta.times(*x)),
        })
    };
    if contraction.indices.iter().any(|index| index.len == 0) {
        return phase.finish(scale());
    }
    let stationary = contraction.choose_stationary();
    if stationary != C {
        phase.step(scale())?;
    }
    let beta = if stationary == C { beta } else { zero };
    let multiply = |sizes, first, matrices: [kernel::Matrix; 3]| {
        let element = size_of::<T>() as isize;
        let matrices =
            matrices.map(|(start, down, across)| (start.cast(), down / element, across / element));
        // SAFETY: the kernel passes matrices of these sizes, and only this rank has its `c`.
        unsafe { product(sizes, [alpha, if first { beta } else { T::UNIT }], matrices) }
    };
    let kernel = kernel::Kernel::new(&multiply, size_of::<T>(), beta == zero);
    // SAFETY: the phase borrows the operands, no index is empty, and `c` is scaled unless it stays.
    phase.finish(unsafe {
        pipeline::run(
            &contraction,
            stationary,
            kernel,
            Op::Accumulate(T::UNIT.as_scale()),
        )
    })
}

/// # Products
///
/// The operands may have any layouts, and the shapes decide which of them stays in place. If `beta` is
/// 0, the old elements are not read, so they may be NaN. Where the result is the smaller and ranks add
/// their parts to it, the order of those additions, and so the rounding, may differ from run to run.
impl<T: Float, D: Dimension> Patch<T, D> {
    /// Sets the patch to `alpha` times a contraction of `a` and `b`, plus `beta * self`. Collective.
    ///
    /// `spec` names each axis of `a`, `b` and `self` with a letter, as in NumPy's `einsum`. Letters that
    /// the result lacks are summed over. No operand may repeat a letter. Nothing is conjugated.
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
        a: &Patch<T, A>,
        b: &Patch<T, B>,
        beta: T,
    ) -> Result<()> {
        let _call = Call::enter("contract");
        let [a, b, c] = [a.region(), b.region(), self.region()];
        let phase = Phase::on(self.group(), "contract", &[c, a, b], &spec)?;
        // SAFETY: all hold `T`, and the phase borrows them as the signature does.
        unsafe { contract(phase, spec, [a, b, c], [alpha, beta]) }
    }
}

impl<T: Float> Patch<T, Ix2> {
    /// Sets the matrix to `alpha * a * b + beta * self`. Collective. Pass `a.t()` to transpose `a`.
    ///
    /// If `beta` is 0, the old elements are not read, so they may be NaN.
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
    pub fn gemm(&mut self, alpha: T, a: &Self, b: &Self, beta: T) -> Result<()> {
        let _call = Call::enter("gemm");
        let phase = Phase::open("gemm", &[self.region(), a.region(), b.region()])?;
        let ((m, k), n) = (a.dim(), b.dim().1);
        same_shape(&[k, n], b.shape())?;
        same_shape(&[m, n], self.shape())?;
        // SAFETY: all hold `T`, and the phase borrows them as the signature does.
        unsafe {
            contract(
                phase,
                "ik,kj->ij",
                [a, b, self].map(Patch::region),
                [alpha, beta],
            )
        }
    }

    /// The product `self * other`, in a new array of regular blocks. Collective.
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Result<GlobalArray2<T>> {
        let _call = Call::enter("matmul");
        let mut product = GlobalArray2::zeros(self.group(), (self.dim().0, other.dim().1))?;
        product.gemm(T::UNIT, self, other, T::zeroed())?;
        Ok(product)
    }
}

impl<T: Float> Patch<T, Ix1> {
    /// Sets the vector to `alpha * a * x + beta * self`. Collective.
    #[track_caller]
    pub fn gemv(&mut self, alpha: T, a: &Patch<T, Ix2>, x: &Self, beta: T) -> Result<()> {
        let _call = Call::enter("gemv");
        let phase = Phase::open("gemv", &[self.region(), a.region(), x.region()])?;
        same_shape(&a.shape()[1..], x.shape())?;
        same_shape(&a.shape()[..1], self.shape())?;
        // SAFETY: all hold `T`, and the phase borrows them as the signature does.
        unsafe {
            contract(
                phase,
                "ik,k->i",
                [a.region(), x.region(), self.region()],
                [alpha, beta],
            )
        }
    }
}
