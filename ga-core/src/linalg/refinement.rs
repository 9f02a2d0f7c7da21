//! Judges a solution by its backward error, and refines it.

#![forbid(unsafe_code)]

use super::backend::Backend;
use super::routines::Form;
use super::scalars::{greatest, size};
use super::square::Factors;
use super::work::Work;
use crate::values::element::sealed::Double;
use crate::{Error, Origin, Result};

/// Refinement stops once the solution is exact for a system whose elements each differ from the given
/// ones by less than this fraction.
const EXACT_ENOUGH: f64 = 32.0 * f64::EPSILON;
/// A solution is refused unless it is exact for a system that differs from the given system by at most
/// this fraction in norm.
const WORST_ERROR: f64 = 1024.0 * f64::EPSILON;
const MOST_STEPS: usize = 5;

/// A square matrix in regular blocks, kept for computing residuals. Every method is collective.
pub(super) struct System<W> {
    pub matrix: Work<W>,
    /// The [`size`] of each element of the matrix.
    sizes: Work<f64>,
    /// The greatest sum of a row's sizes.
    norm: f64,
}

/// The [`size`] of each element, in regular blocks. Collective.
fn sizes<W: Double>(of: &Work<W>) -> Result<Work<f64>> {
    let mut sizes = Work::regular_zeros(of.group(), of.dim())?;
    sizes
        .view_mut()
        .par_zip_mut_with(&of.view(), |to, &x| *to = size(x))?;
    Ok(sizes)
}

impl<W: Double> System<W> {
    pub fn new(matrix: Work<W>) -> Result<Self> {
        Ok(System {
            sizes: sizes(&matrix)?,
            norm: greatest(matrix.row_sums()?),
            matrix,
        })
    }

    /// `b - matrix * x`.
    fn residual(&self, x: &Work<W>, b: &Work<W>) -> Result<Work<W>> {
        let mut residual = Work::regular_copy(&b.view())?;
        residual
            .view_mut()
            .gemm(-W::UNIT, &self.matrix.view(), &x.view(), W::UNIT)?;
        Ok(residual)
    }

    /// Whether each column of `x` is finite, and solves a system that is near this one in norm.
    pub fn is_solved_by(&self, x: &Work<W>, b: &Work<W>) -> Result<bool> {
        self.is_small(&self.residual(x, b)?, x, b)
    }

    /// [`is_solved_by`](Self::is_solved_by), for a `residual` that is already known.
    fn is_small(&self, residual: &Work<W>, x: &Work<W>, b: &Work<W>) -> Result<bool> {
        let x_sizes = x.largest_in_columns()?;
        let b_sizes = b.largest_in_columns()?;
        let residual_sizes = residual.largest_in_columns()?;
        let is_small = |column: usize| {
            let limit = WORST_ERROR * (self.norm * x_sizes[column] + b_sizes[column]);
            x_sizes[column].is_finite() && residual_sizes[column] <= limit
        };
        Ok((0..residual_sizes.len()).all(is_small))
    }

    /// The least fraction by which each element of the system must change for `x` to solve it.
    ///
    /// That is the largest element of `|residual| / (|matrix| |x| + |b|)`.
    fn elementwise_error(&self, residual: &Work<W>, x: &Work<W>, b: &Work<W>) -> Result<f64> {
        let mut bounds = sizes(b)?;
        bounds
            .view_mut()
            .gemm(1.0, &self.sizes.view(), &sizes(x)?.view(), 1.0)?;
        let fraction =
            |bound: &mut f64, &residual: &W| *bound = size(residual) / bound.max(f64::MIN_POSITIVE);
        bounds
            .view_mut()
            .par_zip_mut_with(&residual.view(), fraction)?;
        bounds.view().norm_max()
    }

    /// The refined solution for `b`, in the backend's layout.
    pub fn solve(&self, backend: &Backend, factors: &Factors<W>, b: &Work<W>) -> Result<Work<W>> {
        let solve = |b: &Work<W>| -> Result<Work<W>> {
            let mut x = backend.copy_of(&b.view())?;
            factors.solve(backend, Form::Plain, &mut x)?;
            Ok(x)
        };
        let mut x = solve(b)?;
        let mut residual = self.residual(&x, b)?;
        let mut last_error = f64::MAX;
        for _ in 0..MOST_STEPS {
            // Where the exact solution has zeros, this error may stay near 1 however good `x` is. So
            // refinement also stops once a step fails to halve the error.
            let error = self.elementwise_error(&residual, &x, b)?;
            let is_worth_a_step = (EXACT_ENOUGH..last_error / 2.0).contains(&error);
            if !is_worth_a_step {
                break;
            }
            x.view_mut()
                .scaled_add(W::UNIT, &solve(&residual)?.view())?;
            residual = self.residual(&x, b)?;
            last_error = error;
        }
        if !self.is_small(&residual, &x, b)? {
            return Err(Error::Inaccurate {
                origin: Origin::here(),
            });
        }
        Ok(x)
    }
}
