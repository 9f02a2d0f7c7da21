//! Scales and factorises a square matrix until its factors are accurate, and judges if it is singular.

#![forbid(unsafe_code)]

use super::backend::Backend;
use super::condition::{self, WORST_CONDITION};
use super::determinant::Determinant;
use super::refinement::System;
use super::right_side::store_solution;
use super::routines::Form;
use super::scalars::{greatest, scaled, scaling_factor};
use super::square::Factors;
use super::work::Work;
use crate::storage::region::Region;
use crate::values::element::sealed::Double;
use crate::values::error::fieldless;
use crate::values::origin::Fieldless;
use crate::{Error, Float, Patch, Result};
use ndarray::Ix2;

/// 2^900, written as the bits of an `f64`. A right-hand side up to this size leaves its solution room
/// to grow without overflow.
const LARGEST_RIGHT_SIDE: f64 = f64::from_bits((1023 + 900) << 52);

/// A matrix with its factors. Every method is collective.
pub(super) struct Factorized<W> {
    backend: Backend,
    /// The matrix, with its rows multiplied by `row_factors` and its columns by `column_factors`.
    system: System<W>,
    row_factors: Vec<f64>,
    column_factors: Vec<f64>,
    /// The 1-norm of the matrix as it was given.
    norm: f64,
    /// The LU or QR factors of the scaled matrix.
    factors: Factors<W>,
    verdict: Verdict,
    /// Whether LU met a pivot of exactly 0. This is recorded only when QR factors replace the LU factors.
    has_zero_pivot: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Regular,
    Singular,
    /// The factors do not solve the system accurately.
    Unstable,
}

#[derive(Clone, Copy)]
enum Scaling {
    ColumnsFirst,
    RowsFirst,
}

/// Factors that balance rows or columns, given the size of the `largest` element of each.
///
/// If the sizes are already alike and moderate, all factors are 1. Needless scaling would disturb the
/// choice of pivots.
fn balancing_factors(largest: Vec<f64>) -> Vec<f64> {
    const ALIKE_WITHIN: f64 = 16.0;
    const MODERATE: std::ops::Range<f64> = 1e-30..1e30;
    let least = largest.iter().copied().fold(f64::INFINITY, f64::min);
    let is_balanced = |&size: &f64| size <= ALIKE_WITHIN * least && MODERATE.contains(&size);
    if largest.iter().all(is_balanced) {
        vec![1.0; largest.len()]
    } else {
        largest.into_iter().map(scaling_factor).collect()
    }
}

/// Balances the rows of `matrix`, and returns their factors. Collective.
fn balance_rows<W: Double>(matrix: &mut Work<W>) -> Result<Vec<f64>> {
    let factors = balancing_factors(matrix.largest_in_rows()?);
    matrix.scale_rows(&factors);
    Ok(factors)
}

/// Balances the columns of `matrix`, and returns their factors. Collective.
fn balance_columns<W: Double>(matrix: &mut Work<W>) -> Result<Vec<f64>> {
    let factors = balancing_factors(matrix.largest_in_columns()?);
    matrix.scale_columns(&factors);
    Ok(factors)
}

/// The factor for a right-hand side whose largest element has this `size`.
///
/// A small column is raised to near 1, clear of underflow. A large column is lowered no further than
/// to [`LARGEST_RIGHT_SIDE`], because lowering could flush its small elements to zero.
fn right_side_factor(size: f64) -> f64 {
    let to_one = scaling_factor(size);
    let to_limit = (LARGEST_RIGHT_SIDE * to_one).min(1.0);
    to_one.max(to_limit)
}

impl<W: Double> Factorized<W> {
    /// Factorises `a`, which is square and not empty.
    ///
    /// The first attempt is LU with the columns scaled first. If that scaling may have done harm, the
    /// second attempt scales the rows first. If the factors are still unstable, QR factors replace them.
    pub fn new(a: &Patch<impl Float, Ix2>) -> Result<Self> {
        let mut attempt = Self::by_lu(a, Scaling::ColumnsFirst)?;
        let is_scaled = attempt.column_factors.iter().any(|&factor| factor != 1.0);
        if attempt.verdict != Verdict::Regular && is_scaled {
            // Frees the first attempt's matrices before the second attempt allocates its own.
            drop(attempt);
            attempt = Self::by_lu(a, Scaling::RowsFirst)?;
        }
        if attempt.verdict == Verdict::Unstable {
            let pivots = attempt.factors.determinant_factors(&attempt.backend)?;
            attempt.has_zero_pivot = pivots.contains(&W::zeroed());
            attempt.factors = Factors::qr(&attempt.system.matrix)?;
            attempt.verdict = attempt.judge()?;
        }
        Ok(attempt)
    }

    fn by_lu(a: &Patch<impl Float, Ix2>, scaling: Scaling) -> Result<Self> {
        let backend = Backend::new(a.group(), a.dim());
        let mut matrix = Work::<W>::regular_copy(a)?;
        matrix.require_finite()?;
        let norm = greatest(matrix.column_sums()?);
        let column_factors;
        let row_factors;
        match scaling {
            Scaling::ColumnsFirst => {
                column_factors = balance_columns(&mut matrix)?;
                row_factors = balance_rows(&mut matrix)?;
            }
            Scaling::RowsFirst => {
                row_factors = balance_rows(&mut matrix)?;
                column_factors = balance_columns(&mut matrix)?;
            }
        }
        let mut attempt = Factorized {
            factors: Factors::lu(&backend, &matrix)?,
            system: System::new(matrix)?,
            verdict: Verdict::Unstable,
            has_zero_pivot: false,
            backend,
            row_factors,
            column_factors,
            norm,
        };
        attempt.verdict = attempt.judge()?;
        Ok(attempt)
    }

    /// Tests the factors by solving for random right-hand sides.
    fn judge(&self) -> Result<Verdict> {
        let Factorized {
            backend,
            system,
            factors,
            ..
        } = self;
        let n = system.matrix.nrows();
        let probes = condition::probes::<W>(backend, n)?;
        let mut solutions = probes.duplicate()?;
        factors.solve(backend, Form::Plain, &mut solutions)?;
        if !system.is_solved_by(&solutions, &probes)? {
            return Ok(Verdict::Unstable);
        }
        let sums = system.matrix.column_sums()?;
        if condition::estimate(&solutions, |column| sums[column])? < WORST_CONDITION {
            return Ok(Verdict::Regular);
        }
        // The matrix looks singular in these units. Better units may exist than the ones that the largest
        // elements suggest, so the last test is one that does not depend on units.
        let mut inverse = backend.matrix((n, n))?;
        inverse.view_mut().fill_diag(W::UNIT)?;
        factors.solve(backend, Form::Plain, &mut inverse)?;
        if condition::proves_regular(&system.matrix.view(), &inverse.view())? {
            Ok(Verdict::Regular)
        } else {
            Ok(Verdict::Singular)
        }
    }

    pub fn is_regular(&self) -> bool {
        self.verdict == Verdict::Regular
    }

    /// Sets `x` to the solution for `b`.
    pub fn solve<T: Float>(&self, b: &Patch<T, Ix2>, x: &mut Patch<T, Ix2>) -> Result<()> {
        let mut b = Work::<W>::regular_copy(b)?;
        b.require_finite()?;
        if !self.is_regular() {
            return Err(fieldless(Fieldless::Singular));
        }
        b.scale_rows(&self.row_factors);
        let largest = b.largest_in_columns()?;
        let b_factors: Vec<_> = largest.into_iter().map(right_side_factor).collect();
        b.scale_columns(&b_factors);
        let mut solution = self.system.solve(&self.backend, &self.factors, &b)?;
        // Undoes the scaling of the matrix's columns, and that of the columns of `b`.
        solution.update(|row, column, x| scaled(x, self.column_factors[row] / b_factors[column]));
        store_solution(x, &solution.view())
    }

    pub fn region(&self) -> &Region {
        self.system.matrix.region()
    }

    pub fn rows(&self) -> usize {
        self.row_factors.len()
    }

    pub fn determinant(&self) -> Result<Determinant<W>> {
        if self.has_zero_pivot && !self.is_regular() {
            return Ok(Determinant::of([W::zeroed()], []));
        }
        let divisors = self.row_factors.iter().chain(&self.column_factors);
        let factors = self.factors.determinant_factors(&self.backend)?;
        Ok(Determinant::of(factors, divisors))
    }

    pub fn rcond(&self) -> Result<f64> {
        // Solves for the matrix as it was given, with the factors of the scaled matrix.
        let solver = |form, b: &mut Work<W>| {
            match form {
                Form::Plain => b.scale_rows(&self.row_factors),
                Form::Adjoint => b.scale_rows(&self.column_factors),
            }
            self.factors.solve(&self.backend, form, b)?;
            match form {
                Form::Plain => b.scale_rows(&self.column_factors),
                Form::Adjoint => b.scale_rows(&self.row_factors),
            }
            Ok(())
        };
        match condition::rcond(&self.backend, self.row_factors.len(), self.norm, &solver) {
            // A zero on the diagonal has made a solution infinite.
            Err(Error::NotFinite) => Ok(0.0),
            outcome => outcome,
        }
    }
}
