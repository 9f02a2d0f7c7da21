//! Judges a solution by its backward error, and refines it.

#![forbid(unsafe_code)]

use super::backend::Backend;
use super::routines::Form;
use super::square::Factors;
use super::work::{Work, greatest, size};
use crate::values::element::sealed::Double;
use crate::{Error, Origin, Result};

/// A solution is not refined once it would be exact if each element changed by this fraction.
const EXACT_ENOUGH: f64 = 32.0 * f64::EPSILON;
/// No solution is returned that needs a change of more than this fraction of the matrix's norm.
const WORST_ERROR: f64 = 1024.0 * f64::EPSILON;
const MOST_STEPS: usize = 5;

/// A square matrix in regular blocks, for residuals. Every method is collective.
pub(super) struct System<W> {
    pub matrix: Work<W>,
    sizes: Work<f64>,
    /// The greatest sum of a row's sizes.
    norm: f64,
}

fn sizes<W: Double>(of: &Work<W>) -> Result<Work<f64>> {
    let mut sizes = Work::spread(of.group(), of.dim())?;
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

    fn residual(&self, x: &Work<W>, b: &Work<W>) -> Result<Work<W>> {
        let mut residual = Work::spread_copy(&b.view())?;
        (residual.view_mut()).gemm(-W::UNIT, &self.matrix.view(), &x.view(), W::UNIT)?;
        Ok(residual)
    }

    /// Whether each column of `x` is finite, and solves a system that is near this one in norm.
    pub fn is_solved_by(&self, x: &Work<W>, b: &Work<W>) -> Result<bool> {
        self.is_small(&self.residual(x, b)?, x, b)
    }

    fn is_small(&self, residual: &Work<W>, x: &Work<W>, b: &Work<W>) -> Result<bool> {
        let (x, b) = (x.largest_in_columns()?, b.largest_in_columns()?);
        let mut columns = residual.largest_in_columns()?.into_iter().enumerate();
        Ok(columns.all(|(j, residual)| {
            x[j].is_finite() && residual <= WORST_ERROR * (self.norm * x[j] + b[j])
        }))
    }

    /// The least fraction by which each element of the system must change for `x` to solve it.
    fn elementwise_error(&self, residual: &Work<W>, x: &Work<W>, b: &Work<W>) -> Result<f64> {
        let mut bounds = sizes(b)?;
        (bounds.view_mut()).gemm(1.0, &self.sizes.view(), &sizes(x)?.view(), 1.0)?;
        let fraction =
            |bound: &mut f64, &residual: &W| *bound = size(residual) / bound.max(f64::MIN_POSITIVE);
        bounds
            .view_mut()
            .par_zip_mut_with(&residual.view(), fraction)?;
        bounds.view().norm_max()
    }

    /// The solution for `b`, as a matrix of the backend.
    pub fn solve(&self, backend: &Backend, factors: &Factors<W>, b: &Work<W>) -> Result<Work<W>> {
        let solve = |b: &Work<W>| {
            let mut x = backend.copy_of(&b.view())?;
            factors.solve(backend, Form::Plain, &mut x).map(|()| x)
        };
        let mut x = solve(b)?;
        let mut residual = self.residual(&x, b)?;
        let mut last_error = f64::MAX;
        for _ in 0..MOST_STEPS {
            // Where the exact solution has zeros, this error may stay near 1 however good `x` is.
            let error = self.elementwise_error(&residual, &x, b)?;
            if !(EXACT_ENOUGH..last_error / 2.0).contains(&error) {
                break;
            }
            x.view_mut()
                .scaled_add(W::UNIT, &solve(&residual)?.view())?;
            residual = self.residual(&x, b)?;
            last_error = error;
        }
        match self.is_small(&residual, &x, b)? {
            true => Ok(x),
            false => Err(Error::Inaccurate {
                origin: Origin::here(),
            }),
        }
    }
}
