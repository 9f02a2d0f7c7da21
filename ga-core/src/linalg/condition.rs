//! How near a matrix is to a singular one. Every function is collective.

#![forbid(unsafe_code)]

use super::backend::Backend;
use super::householder::direction;
use super::routines::Form;
use super::work::{Work, greatest, size};
use crate::groups::agreement::fingerprint;
use crate::values::element::sealed::Double;
use crate::{GlobalArray1, GlobalArray2, Patch, Result};
use ndarray::Ix2;

/// A matrix counts as singular if no choice of units brings its condition number below this.
pub(super) const WORST_CONDITION: f64 = 2e14;

/// Rounding seldom leaves a singular matrix a pivot of exactly 0. So this many random right-hand sides
/// are solved for, and the size of their solutions estimates the condition number.
const PROBES: usize = 3;

/// Random right-hand sides of `n` rows, with elements between -2 and 2.
pub(super) fn probes<W: Double>(backend: &Backend, n: usize) -> Result<Work<W>> {
    let mut probes = backend.matrix((n, PROBES))?;
    probes.update(|row, probe, _| {
        W::from_real(fingerprint((row, probe)) as i64 as f64 / 2_f64.powi(62))
    });
    Ok(probes)
}

/// About the condition number, from the solutions for the probes and the size of each column.
pub(super) fn estimate<W: Double>(
    solutions: &Work<W>,
    column_size: impl Fn(usize) -> f64,
) -> Result<f64> {
    let cells = (solutions.own_columns()).flat_map(|(_, cells)| cells.iter().zip(&solutions.rows));
    let squares: f64 = cells
        .map(|(&x, &row)| (size(x) * column_size(row)).powi(2))
        .sum();
    Ok((solutions.group().sum(squares)? / PROBES as f64).sqrt())
}

/// Whether `inverse` shows that `a` is regular, whatever the units of its rows and columns.
///
/// It does if `|I - a inverse| + |a| |inverse| / WORST_CONDITION` has a spectral radius below 1. The
/// first term proves that an inverse exists. The second is Bauer's condition number for the best units.
pub(super) fn proves_regular<W: Double>(
    a: &Patch<W, Ix2>,
    inverse: &Patch<W, Ix2>,
) -> Result<bool> {
    const ROUNDS: usize = 40;
    let (group, n) = (a.group(), a.dim().0);
    let mut residual = GlobalArray2::<W>::eye(group, n)?;
    residual.gemm(-W::UNIT, a, inverse, W::UNIT)?;
    let residual = residual.mapv(size)?;
    let (a, inverse) = (a.mapv(size)?, inverse.mapv(size)?);
    // A positive vector that the matrix shrinks bounds the radius. This iteration leads to one.
    let mut vector = GlobalArray1::from_elem(group, n, 1.0)?;
    let mut halfway = GlobalArray1::zeros(group, n)?;
    let mut image = GlobalArray1::zeros(group, n)?;
    for _ in 0..ROUNDS {
        halfway.gemv(1.0 / WORST_CONDITION, &inverse, &vector, 0.0)?;
        image.gemv(1.0, &a, &halfway, 0.0)?;
        image.gemv(1.0, &residual, &vector, 1.0)?;
        vector.zip_mut_with(&image, |x, &image| *x = image / *x)?;
        match vector.norm_max()? {
            ..0.9 => return Ok(true),
            ratio if !ratio.is_finite() => break,
            _ => vector.zip_mut_with(&image, |x, &image| *x = 1.0 + 2.0 * image)?,
        }
    }
    Ok(false)
}

/// Replaces a matrix of one column with a solution, for a matrix or for its adjoint.
pub(super) type Solver<'a, W> = dyn Fn(Form, &mut Work<W>) -> Result<()> + 'a;

/// The reciprocal of the condition number in the 1-norm, for a matrix of `n` rows and of that `norm`.
///
/// It is Hager's estimate with Higham's last test, which LAPACK also uses.
pub(super) fn rcond<W: Double>(
    backend: &Backend,
    n: usize,
    norm: f64,
    solver: &Solver<W>,
) -> Result<f64> {
    const ROUNDS: usize = 5;
    let mut work = backend.matrix::<W>((n, 1))?;
    let mut solve = |form, element: &dyn Fn(usize) -> W| -> Result<Vec<W>> {
        work.update(|row, _, _| element(row));
        solver(form, &mut work)?;
        let mut x = vec![W::zeroed(); n];
        (work.rows.iter().zip(work.local())).for_each(|(&row, &value)| x[row] = value);
        backend.group.all_reduce_slice(&mut x, W::plus)?;
        Ok(x)
    };
    let norm_of = |x: &[W]| x.iter().map(|x| x.magnitude()).sum::<f64>();
    let mut x = solve(Form::Plain, &|_| W::from_real(1.0 / n as f64))?;
    let mut largest = norm_of(&x);
    for _ in 0..ROUNDS {
        let slopes = solve(Form::Adjoint, &|row| direction(x[row]))?;
        let steepest =
            (0..n).max_by(|&i, &j| slopes[i].magnitude().total_cmp(&slopes[j].magnitude()));
        x = solve(Form::Plain, &|row| {
            W::from_real(f64::from(Some(row) == steepest))
        })?;
        if norm_of(&x) <= largest {
            break;
        }
        largest = norm_of(&x);
    }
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
