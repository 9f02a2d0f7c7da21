//! How near a matrix is to a singular one. Every function is collective.

#![forbid(unsafe_code)]

use super::backend::Backend;
use super::routines::Form;
use super::scalars::{direction, greatest, size};
use super::work::Work;
use crate::groups::agreement::fingerprint;
use crate::values::element::sealed::Double;
use crate::{GlobalArray1, GlobalArray2, Patch, Result};
use ndarray::Ix2;

/// A matrix counts as singular if no choice of units brings its condition number below this.
pub(super) const WORST_CONDITION: f64 = 2e14;

/// The number of probes, which are random right-hand sides.
///
/// Rounding seldom leaves a singular matrix with a pivot of exactly 0. So we solve for the probes, and
/// estimate the condition number from the size of the solutions.
const PROBES: usize = 3;

/// The probes for a matrix of `n` rows, as columns. Their elements are between -2 and 2.
pub(super) fn probes<W: Double>(backend: &Backend, n: usize) -> Result<Work<W>> {
    let mut probes = backend.matrix((n, PROBES))?;
    probes.update(|row, probe, _| {
        // A hash of the position gives the same probes on any number of ranks.
        let random = fingerprint((row, probe)) as i64;
        W::from_real(random as f64 / 2_f64.powi(62))
    });
    Ok(probes)
}

/// A rough condition number, from the `solutions` for the probes.
///
/// `column_size` gives the size of a column of the matrix. Row `i` of a solution multiplies column `i`,
/// so it is weighted by the size of that column.
pub(super) fn estimate<W: Double>(
    solutions: &Work<W>,
    column_size: impl Fn(usize) -> f64,
) -> Result<f64> {
    let mut own_squares = 0.0;
    for (_, cells) in solutions.own_columns() {
        for (&x, &row) in cells.iter().zip(&solutions.rows) {
            own_squares += (size(x) * column_size(row)).powi(2);
        }
    }
    let all_squares = solutions.group().sum(own_squares)?;
    Ok((all_squares / PROBES as f64).sqrt())
}

/// Whether `inverse` shows that `a` is regular, whatever the units of its rows and columns.
///
/// The test is whether the matrix `M = |I - a inverse| + |a| |inverse| / WORST_CONDITION` has a spectral
/// radius below 1. The first term proves that an inverse exists. The radius of `|a| |inverse|` is Bauer's
/// condition number for the best units.
pub(super) fn proves_regular<W: Double>(
    a: &Patch<W, Ix2>,
    inverse: &Patch<W, Ix2>,
) -> Result<bool> {
    const ROUNDS: usize = 40;
    /// A bound on the radius is accepted below this, which leaves a margin under 1.
    const ACCEPTED_RADIUS: f64 = 0.9;
    let group = a.group();
    let (n, _) = a.dim();
    let mut residual = GlobalArray2::<W>::eye(group, n)?;
    residual.gemm(-W::UNIT, a, inverse, W::UNIT)?;
    let residual = residual.mapv(size)?;
    let a = a.mapv(size)?;
    let inverse = inverse.mapv(size)?;

    // For any positive vector, the largest element of `M vector / vector` bounds the radius of `M`.
    // The iteration `vector = 1 + 2 M vector` seeks a vector for which that bound is low.
    let mut vector = GlobalArray1::from_elem(group, n, 1.0)?;
    let mut inverse_times_vector = GlobalArray1::zeros(group, n)?;
    let mut image = GlobalArray1::zeros(group, n)?;
    for _ in 0..ROUNDS {
        // Sets `image` to `M vector`.
        inverse_times_vector.gemv(1.0 / WORST_CONDITION, &inverse, &vector, 0.0)?;
        image.gemv(1.0, &a, &inverse_times_vector, 0.0)?;
        image.gemv(1.0, &residual, &vector, 1.0)?;
        vector.zip_mut_with(&image, |x, &image| *x = image / *x)?;
        let bound = vector.norm_max()?;
        if bound < ACCEPTED_RADIUS {
            return Ok(true);
        }
        if !bound.is_finite() {
            break;
        }
        vector.zip_mut_with(&image, |x, &image| *x = 1.0 + 2.0 * image)?;
    }
    Ok(false)
}

/// Replaces a right-hand side of one column with its solution, for a matrix or for the adjoint.
pub(super) type Solver<'a, W> = dyn Fn(Form, &mut Work<W>) -> Result<()> + 'a;

/// The reciprocal of the condition number in the 1-norm, for a matrix of `n` rows and of that `norm`.
///
/// The norm of the inverse is estimated as in LAPACK, by Hager's method with Higham's last test.
pub(super) fn rcond<W: Double>(
    backend: &Backend,
    n: usize,
    norm: f64,
    solver: &Solver<W>,
) -> Result<f64> {
    const ROUNDS: usize = 5;
    let mut work = backend.matrix::<W>((n, 1))?;
    // Solves for the right-hand side whose rows `element` gives. Every rank gets the whole solution.
    let mut solve = |form, element: &dyn Fn(usize) -> W| -> Result<Vec<W>> {
        work.update(|row, _, _| element(row));
        solver(form, &mut work)?;
        let mut x = vec![W::zeroed(); n];
        for (&row, &value) in work.rows.iter().zip(work.local()) {
            x[row] = value;
        }
        backend.group.all_reduce_slice(&mut x, W::plus)?;
        Ok(x)
    };
    let norm_of = |x: &[W]| x.iter().map(|x| x.magnitude()).sum::<f64>();
    // Hager's method climbs towards the column of the inverse that has the largest norm.
    let mut x = solve(Form::Plain, &|_| W::from_real(1.0 / n as f64))?;
    let mut largest = norm_of(&x);
    for _ in 0..ROUNDS {
        let slopes = solve(Form::Adjoint, &|row| direction(x[row]))?;
        let steepest =
            (0..n).max_by(|&i, &j| slopes[i].magnitude().total_cmp(&slopes[j].magnitude()));
        let unit_vector = |row| W::from_real(if Some(row) == steepest { 1.0 } else { 0.0 });
        x = solve(Form::Plain, &unit_vector)?;
        if norm_of(&x) <= largest {
            break;
        }
        largest = norm_of(&x);
    }
    // Higham's test catches matrices that mislead the climb. Its right-hand side alternates in sign
    // and grows from 1 to 2, so the norm of that vector is `1.5 n`.
    let alternating = |row: usize| {
        let sign = if row.is_multiple_of(2) { 1.0 } else { -1.0 };
        W::from_real(sign * (1.0 + row as f64 / (n - 1).max(1) as f64))
    };
    let last_test = norm_of(&solve(Form::Plain, &alternating)?) / (1.5 * n as f64);
    let condition = norm * greatest([largest, last_test]);
    Ok(if condition > 0.0 {
        1.0 / condition
    } else {
        0.0
    })
}
