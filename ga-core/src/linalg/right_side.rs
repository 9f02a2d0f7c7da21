//! Right-hand sides, which are vectors or matrices of columns, and the arrays of their solutions.

#![forbid(unsafe_code)]

use super::work::convert;
use crate::storage::region::Region;
use crate::values::error::{refuse, same_shape};
use crate::{Error, Float, GlobalArray, Origin, Patch, Result};
use ndarray::{Dimension, Ix2};

/// A vector as one column, or a matrix.
fn as_matrix(region: &Region) -> Result<Region> {
    match region.selection.ndim {
        1 => Ok(region.with(region.selection.insert_axis(1)?)),
        2 => Ok(region.clone()),
        ndim => refuse!("a right-hand side has 1 or 2 axes, not {ndim}"),
    }
}

/// Sets its second argument to the solution for its first. Neither is empty.
type Solve<'a, T> = dyn Fn(&Patch<T, Ix2>, &mut Patch<T, Ix2>) -> Result<()> + 'a;

/// The solution for `b` of a matrix of this shape. Collective, in a phase that borrows `b`.
pub(super) fn solve_for<T: Float, D: Dimension>(
    (rows, columns): (usize, usize),
    b: &Patch<T, D>,
    solve: &Solve<T>,
) -> Result<GlobalArray<T, D>> {
    let given = as_matrix(b.region())?;
    same_shape(&[&[rows], &b.shape()[1..]].concat(), b.shape())?;
    let mut shape = b.raw_dim();
    shape[0] = columns;
    let x = match rows == columns {
        true => GlobalArray::zeros_like(b)?,
        false => GlobalArray::zeros(b.group(), shape)?,
    };
    if !b.is_empty() && !x.is_empty() {
        solve(Patch::of(&given), Patch::of_mut(&mut as_matrix(&x.region)?))?;
    }
    Ok(x)
}

/// Copies a solution, unless it is not finite in the type of `to`. Collective.
pub(super) fn deliver<T: Float>(
    to: &mut Patch<T, Ix2>,
    solution: &Patch<impl Float, Ix2>,
) -> Result<()> {
    convert(to, solution)?;
    match to.norm_max()?.is_finite() {
        true => Ok(()),
        false => Err(Error::Inaccurate {
            origin: Origin::here(),
        }),
    }
}
