//! Scales and factorises a square matrix until its factors are accurate, and judges if it is singular.

#![forbid(unsafe_code)]

use super::backend::Backend;
use super::condition::{self, WORST_CONDITION};
use super::determinant::Determinant;
use super::refinement::System;
use super::right_side::deliver;
use super::routines::Form;
use super::square::Factors;
use super::work::{Work, greatest, reciprocal, scaled};
use crate::storage::region::Region;
use crate::values::element::sealed::Double;
use crate::values::error::fieldless;
use crate::values::origin::Fieldless;
use crate::{Error, Float, Patch, Result};
use ndarray::Ix2;

/// 2^900. A right-hand side up to this size leaves its solution room to grow.
const LARGEST: f64 = f64::from_bits((1023 + 900) << 52);

/// A matrix with its factors. Every method is collective.
pub(super) struct Factorized<W> {
    backend: Backend,
    /// The matrix, multiplied by the factors below.
    system: System<W>,
    row_factors: Vec<f64>,
    column_factors: Vec<f64>,
    /// The 1-norm of the matrix as it was given.
    norm: f64,
    factors: Factors<W>,
    verdict: Verdict,
    /// Whether LU met a pivot of exactly 0.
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

/// Factors for rows or columns with these largest elements. Even ones are left as they are, so that
/// scaling does not disturb the choice of pivots.
fn evening(largest: Vec<f64>) -> Vec<f64> {
    let least = largest.iter().copied().fold(f64::INFINITY, f64::min);
    let is_even = |&size: &f64| size <= 16.0 * least && (1e-30..1e30).contains(&size);
    match largest.iter().all(is_even) {
        true => vec![1.0; largest.len()],
        false => largest.into_iter().map(reciprocal).collect(),
    }
}

impl<W: Double> Factorized<W> {
    /// `a` is square and not empty.
    pub fn new(a: &Patch<impl Float, Ix2>) -> Result<Self> {
        let mut attempt = Self::by_lu(a, Scaling::ColumnsFirst)?;
        let is_scaled = attempt.column_factors.iter().any(|&factor| factor != 1.0);
        if attempt.verdict != Verdict::Regular && is_scaled {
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
        let mut matrix = Work::<W>::spread_copy(a)?;
        matrix.require_finite()?;
        let norm = greatest(matrix.column_sums()?);
        let scale_rows = |matrix: &mut Work<W>| -> Result<_> {
            let factors = evening(matrix.largest_in_rows()?);
            matrix.scale_rows(&factors);
            Ok(factors)
        };
        let early_rows = matches!(scaling, Scaling::RowsFirst).then(|| scale_rows(&mut matrix));
        let column_factors = evening(matrix.largest_in_columns()?);
        matrix.scale_columns(&column_factors);
        let row_factors = early_rows.unwrap_or_else(|| scale_rows(&mut matrix))?;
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

    fn judge(&self) -> Result<Verdict> {
        let Factorized {
            backend,
            system,
            factors,
            ..
        } = self;
        let n = system.matrix.dim().0;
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
        // Better units may exist than any that the largest elements suggest.
        let mut inverse = backend.matrix((n, n))?;
        inverse.view_mut().fill_diag(W::UNIT)?;
        factors.solve(backend, Form::Plain, &mut inverse)?;
        Ok(
            match condition::proves_regular(&system.matrix.view(), &inverse.view())? {
                true => Verdict::Regular,
                false => Verdict::Singular,
            },
        )
    }

    pub fn is_regular(&self) -> bool {
        self.verdict == Verdict::Regular
    }

    pub fn solve<T: Float>(&self, b: &Patch<T, Ix2>, x: &mut Patch<T, Ix2>) -> Result<()> {
        let mut b = Work::<W>::spread_copy(b)?;
        b.require_finite()?;
        if !self.is_regular() {
            return Err(fieldless(Fieldless::Singular));
        }
        b.scale_rows(&self.row_factors);
        // A column is lifted clear of underflow, but lowered no more than it must be, as that could
        // flush its small elements.
        let clear = |size: f64| reciprocal(size).max((LARGEST * reciprocal(size)).min(1.0));
        let factors: Vec<_> = b.largest_in_columns()?.into_iter().map(clear).collect();
        b.scale_columns(&factors);
        let mut solution = self.system.solve(&self.backend, &self.factors, &b)?;
        solution.update(|row, column, x| scaled(x, self.column_factors[row] / factors[column]));
        deliver(x, &solution.view())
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
        Ok(Determinant::of(
            self.factors.determinant_factors(&self.backend)?,
            divisors,
        ))
    }

    pub fn rcond(&self) -> Result<f64> {
        let solver = |form, b: &mut Work<W>| {
            let (before, after) = match form {
                Form::Plain => (&self.row_factors, &self.column_factors),
                Form::Adjoint => (&self.column_factors, &self.row_factors),
            };
            b.scale_rows(before);
            self.factors.solve(&self.backend, form, b)?;
            b.scale_rows(after);
            Ok(())
        };
        match condition::rcond(&self.backend, self.row_factors.len(), self.norm, &solver) {
            // A zero on the diagonal has made a solution infinite.
            Err(Error::NotFinite) => Ok(0.0),
            outcome => outcome,
        }
    }
}
