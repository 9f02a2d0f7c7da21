//! Right-hand sides, which are vectors or matrices of columns, and the arrays of their solutions.

#![forbid(unsafe_code)]

use super::work::convert;
use crate::storage::region::Region;
use crate::values::error::{refuse, same_shape};
use crate::{Error, Float, GlobalArray, Origin, Patch, Result};
use ndarray::{Dimension, Ix2};

/// Views a vector as a matrix of one column. A matrix stays as it is.
fn as_matrix(region: &Region) -> Result<Region> {
    match region.selection.ndim {
        1 => Ok(region.with(region.selection.insert_axis(1)?)),
        2 => Ok(region.clone()),
        ndim => refuse!("a right-hand side has 1 or 2 axes, not {ndim}"),
    }
}

/// A function `solve(b, x)` that sets `x` to the solution for `b`. Neither matrix is empty.
type Solve<'a, T> = dyn Fn(&Patch<T, Ix2>, &mut Patch<T, Ix2>) -> Result<()> + 'a;

/// Makes the array of the solution for `b` and a matrix of this shape, and has `solve` fill it.
/// Collective. The caller has opened a phase that borrows `b`.
pub(super) fn solve_for<T: Float, D: Dimension>(
    (rows, columns): (usize, usize),
    b: &Patch<T, D>,
    solve: &Solve<T>,
) -> Result<GlobalArray<T, D>> {
    let b_matrix = as_matrix(b.region())?;
    let mut expected_shape = b.shape().to_vec();
    expected_shape[0] = rows;
    same_shape(&expected_shape, b.shape())?;

    let x = if rows == columns {
        GlobalArray::zeros_like(b)?
    } else {
        let mut x_shape = b.raw_dim();
        x_shape[0] = columns;
        GlobalArray::zeros(b.group(), x_shape)?
    };
    if !b.is_empty() && !x.is_empty() {
        let mut x_matrix = as_matrix(&x.region)?;
        solve(Patch::of(&b_matrix), Patch::of_mut(&mut x_matrix))?;
    }
    Ok(x)
}

/// Copies a solution to `to`, and gives an error if it is not finite in that type. Collective.
pub(super) fn store_solution<T: Float>(
    to: &mut Patch<T, Ix2>,
    solution: &Patch<impl Float, Ix2>,
) -> Result<()> {
    convert(to, solution)?;
    if !to.norm_max()?.is_finite() {
        return Err(Error::Inaccurate {
            origin: Origin::here(),
        });
    }
    Ok(())
}
