//! Linear systems, least squares and the inverse.

use super::backend::Backend;
use super::work::{Work, convert, reciprocal, require_finite, scaled, size};
use crate::groups::agreement::fingerprint;
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::element::sealed::{Arithmetic, Double};
use crate::values::error::{refuse, require_square, same_shape};
use crate::{Error, Float, GlobalArray, GlobalArray2, Group, Patch, Result};
use ndarray::{Dimension, Ix2, s};
use rma_engine::Call;

/// Rounding seldom leaves a singular matrix a pivot of exactly 0. So this many random right-hand sides
/// are solved for too, and the size of their solutions estimates the condition number.
const PROBES: usize = 3;
const WORST_CONDITION: f64 = 2e14;

/// Multiplies the rows of `a` by `factors`, and measures them and the columns. Collective.
///
/// Returns the size of the largest element of each row, and the sum of each column's sizes.
fn measure<W: Double>(
    group: &Group,
    a: &mut Work<W>,
    factors: Option<&[f64]>,
) -> Result<[Vec<f64>; 2]> {
    let (m, n) = a.dim();
    let (mut own_rows, mut rows, mut columns) =
        (vec![0.0; a.rows.len()], vec![0.0; m], vec![0.0; n]);
    let mut finite = true;
    a.each_column(|column, rows, cells| {
        if let Some(factors) = factors {
            (cells.iter_mut().zip(rows)).for_each(|(x, &row)| *x = scaled(*x, factors[row]));
        }
        // Separate sums make a loop of vectors.
        let mut sums = [0.0; 8];
        for (cells, largest) in cells
            .chunks(sums.len())
            .zip(own_rows.chunks_mut(sums.len()))
        {
            for ((&x, largest), sum) in cells.iter().zip(largest).zip(&mut sums) {
                *sum += size(x);
                *largest = if size(x) > *largest {
                    size(x)
                } else {
                    *largest
                };
            }
        }
        columns[column] = sums.iter().sum::<f64>();
        finite &= columns[column].is_finite() || cells.iter().all(|&x| size(x).is_finite());
    });
    require_finite(group, finite)?;
    (a.rows.iter().zip(own_rows)).for_each(|(&row, largest)| rows[row] = largest);
    group.all_reduce_slice(&mut rows, f64::max)?;
    group.all_reduce_slice(&mut columns, |a, b| a + b)?;
    Ok([rows, columns])
}

/// Replaces the first rows of `b` with the solution. Its last columns are for the probes. Collective.
fn solve<W: Double>(
    group: &Group,
    backend: &Backend,
    a: &mut Work<W>,
    b: &mut Work<W>,
) -> Result<()> {
    let ((m, n), given) = (a.dim(), b.dim().1 - PROBES);
    // The estimate ignores the columns' units. Scaling does so for the rows', except that it would
    // change a problem of least squares.
    let [rows, mut columns] = measure(group, a, None)?;
    let least = rows.iter().copied().fold(f64::INFINITY, f64::min);
    let uneven = m <= n
        && rows
            .iter()
            .any(|&largest| largest > 16.0 * least || !(1e-100..1e100).contains(&largest));
    let factors: Vec<_> = rows
        .iter()
        .map(|&row| if uneven { reciprocal(row) } else { 1.0 })
        .collect();
    if uneven {
        [_, columns] = measure(group, a, Some(&factors))?;
    }
    let mut finite = true;
    b.each_column(|column, rows, cells| {
        for (x, &row) in cells.iter_mut().zip(rows).take_while(|&(_, &row)| row < m) {
            finite &= size(*x).is_finite();
            *x = match column.checked_sub(given) {
                None => scaled(*x, factors[row]),
                Some(probe) => W::from_parts([
                    fingerprint((row, probe)) as i64 as f64 / 2_f64.powi(62),
                    0.0,
                ]),
            };
        }
    });
    require_finite(group, finite)?;
    group.all_ok(if m == n {
        backend.solve(a, b)
    } else {
        backend.solve_lstsq(a, b)
    })?;
    let mut squares = 0.0;
    b.each_column(|column, rows, cells| {
        let solution = cells
            .iter()
            .zip(rows)
            .take_while(|&(_, &row)| column >= given && row < n);
        squares += solution
            .map(|(&x, &row)| (size(x) * columns[row]).powi(2))
            .sum::<f64>();
    });
    // ScaLAPACK answers a matrix of zeros with zeros.
    match (group.sum(squares)? / PROBES as f64).sqrt() {
        f64::MIN_POSITIVE..WORST_CONDITION => Ok(()),
        _ => Err(Error::Singular),
    }
}

/// A vector as one column, or a matrix.
fn as_matrix(region: &Region) -> Result<Region> {
    match region.selection.ndim {
        1 => Ok(region.with(region.selection.insert_axis(1)?)),
        2 => Ok(region.clone()),
        ndim => refuse!("a right-hand side has 1 or 2 axes, not {ndim}"),
    }
}

/// # Linear systems
///
/// `b` is a vector, or a matrix of columns. A matrix is [`Error::Singular`] if an estimate of its
/// condition number passes 2e14, whatever the units of its columns and, unless it is tall, of its rows.
/// As with [`eigh`](Patch::eigh), the work is done on copies in double precision.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let mut a = GlobalArray::from_shape_fn(&world, (2, 2), |(i, j)| [[2.0, 1.0], [0.0, 4.0]][i][j])?;
/// let b = GlobalArray::from_elem(&world, 2, 4.0)?;
/// assert_eq!(a.solve(&b)?.to_array()?, array![1.5, 1.0]);
/// a.fill(1.0)?;
/// assert!(matches!(a.solve(&b), Err(ga_core::Error::Singular)));
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<T: Float> Patch<T, Ix2> {
    /// The `x` with `self x = b`, for a square matrix, by LU with partial pivoting. Collective.
    #[track_caller]
    pub fn solve<D: Dimension>(&self, b: &Patch<T, D>) -> Result<GlobalArray<T, D>> {
        let _call = Call::enter("solve");
        let _phase = Phase::open("solve", &[self.region(), b.region()])?;
        require_square(self.shape())?;
        self.solve_for(b)
    }

    /// The `x` that makes `self x - b` least, by QR. Collective. The matrix has full rank.
    ///
    /// If it has more columns than rows, this is the solution of least norm.
    #[track_caller]
    pub fn solve_lstsq<D: Dimension>(&self, b: &Patch<T, D>) -> Result<GlobalArray<T, D>> {
        let _call = Call::enter("solve_lstsq");
        let _phase = Phase::open("solve_lstsq", &[self.region(), b.region()])?;
        self.solve_for(b)
    }

    /// The inverse of a square matrix. Collective.
    #[track_caller]
    pub fn inverse(&self) -> Result<GlobalArray2<T>> {
        let _call = Call::enter("inverse");
        let _phase = Phase::open("inverse", &[self.region()])?;
        require_square(self.shape())?;
        self.solve_with(self.dim().0, &|b| b.fill_diag(T::Double::UNIT), || {
            GlobalArray::zeros_like(self)
        })
    }

    fn solve_for<D: Dimension>(&self, b: &Patch<T, D>) -> Result<GlobalArray<T, D>> {
        let ((m, n), columns, mut shape) = (self.dim(), as_matrix(b.region())?, b.raw_dim());
        same_shape(&[&[m], &b.shape()[1..]].concat(), b.shape())?;
        shape[0] = n;
        let result = || {
            if m == n {
                GlobalArray::zeros_like(b)
            } else {
                GlobalArray::zeros(self.group(), shape)
            }
        };
        let columns = Self::of(&columns);
        self.solve_with(columns.dim().1, &|b| convert(b, columns), result)
    }

    fn solve_with<D: Dimension>(
        &self,
        columns: usize,
        fill: &Fill<T::Double>,
        result: impl FnOnce() -> Result<GlobalArray<T, D>>,
    ) -> Result<GlobalArray<T, D>> {
        if self.is_empty() {
            return result();
        }
        let ((m, n), backend) = (self.dim(), Backend::new(self.group(), self.dim())?);
        let mut a = backend.matrix((m, n))?;
        let mut b = backend.matrix((m.max(n), columns + PROBES))?;
        convert(&mut a.view_mut(), self)?;
        fill(&mut *b.view_mut().slice_mut(s![..m, ..columns])?)?;
        solve(self.group(), &backend, &mut a, &mut b)?;
        drop(a);
        let x = result()?;
        let mut target = as_matrix(&x.region)?;
        convert(
            Self::of_mut(&mut target),
            &*b.view().slice(s![..n, ..columns])?,
        )?;
        Ok(x)
    }
}

/// Writes the right-hand sides.
type Fill<'a, W> = dyn Fn(&mut Patch<W, Ix2>) -> Result<()> + 'a;
