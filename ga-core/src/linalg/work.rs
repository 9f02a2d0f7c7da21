//! A private copy of a matrix in the form that solvers take: in double precision, and column-major.

use super::scalars::{greater, scaled, scaling_factor, size};
use crate::storage::region::Region;
use crate::values::element::sealed::Double;
use crate::values::error::fieldless;
use crate::values::origin::Fieldless;
use crate::{Float, GlobalArray2, GlobalView, GlobalViewMut, Group, Layout, Patch, Result};
use ndarray::Ix2;
use std::any::TypeId;

/// A distributed working copy of a matrix.
///
/// Other ranks reach its elements only inside collective calls. Between those calls, each rank may
/// therefore use its own part as a plain slice.
pub(super) struct Work<W> {
    /// Global arrays are row-major, so storing the transpose makes the matrix column-major.
    transposed: GlobalArray2<W>,
    /// The indices of the rows in this rank's part, in ascending order.
    pub rows: Vec<usize>,
    /// The indices of the columns in this rank's part, in ascending order.
    pub columns: Vec<usize>,
}

impl<W: Double> Work<W> {
    /// A matrix of zeros whose transpose has the layout `transposed`. Collective.
    pub fn zeros(group: &Group, transposed: Layout<Ix2>) -> Result<Self> {
        let transposed = GlobalArray2::zeros(group, transposed)?;
        let Region { storage, selection } = &transposed.region;
        let mut rows = Vec::new();
        let mut columns = Vec::new();
        if let Some(position) = storage.distribution.position {
            let own_ranges = storage.distribution.ranges(selection, Some(position));
            // The first axis of the transpose runs over the matrix's columns.
            columns.extend(own_ranges[0].iter().cloned().flatten());
            rows.extend(own_ranges[1].iter().cloned().flatten());
        }
        Ok(Work {
            rows,
            columns,
            transposed,
        })
    }

    /// Zeros in regular blocks. Collective.
    pub fn regular_zeros(group: &Group, (rows, columns): (usize, usize)) -> Result<Self> {
        Self::zeros(group, Layout::new((columns, rows)))
    }

    /// A copy of `patch` in regular blocks. Collective.
    pub fn regular_copy(patch: &Patch<impl Float, Ix2>) -> Result<Self> {
        let mut work = Self::regular_zeros(patch.group(), patch.dim())?;
        convert(&mut work.view_mut(), patch)?;
        Ok(work)
    }

    /// A copy with the same layout. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        Ok(Work {
            transposed: self.transposed.duplicate()?,
            rows: self.rows.clone(),
            columns: self.columns.clone(),
        })
    }

    pub fn group(&self) -> &Group {
        self.transposed.group()
    }

    pub fn region(&self) -> &Region {
        self.transposed.region()
    }

    pub fn view(&self) -> GlobalView<'_, W, Ix2> {
        self.transposed.t()
    }

    pub fn view_mut(&mut self) -> GlobalViewMut<'_, W, Ix2> {
        self.transposed.t_mut()
    }

    pub fn dim(&self) -> (usize, usize) {
        let (columns, rows) = self.transposed.dim();
        (rows, columns)
    }

    /// The number of rows of the whole matrix.
    pub fn nrows(&self) -> usize {
        let (rows, _) = self.dim();
        rows
    }

    /// The number of columns of the whole matrix.
    pub fn ncols(&self) -> usize {
        let (_, columns) = self.dim();
        columns
    }

    fn cells(&self) -> *mut [W] {
        let storage = &self.region().storage;
        match storage.distribution.own_cells() {
            0 => &mut [],
            cells => std::ptr::slice_from_raw_parts_mut(storage.own_start().cast(), cells),
        }
    }

    /// This rank's part, one column after another.
    pub fn local(&self) -> &[W] {
        // SAFETY: these are this rank's cells. Other ranks write to them only inside a collective call
        // that borrows `self` mutably.
        unsafe { &*self.cells() }
    }

    /// [`local`](Self::local), for writing.
    pub fn local_mut(&mut self) -> &mut [W] {
        // SAFETY: these are this rank's cells. No rank reaches them outside a collective call, which
        // cannot start while `self` is borrowed.
        unsafe { &mut *self.cells() }
    }

    /// Each column of this rank's part, with its index.
    pub fn own_columns(&self) -> impl Iterator<Item = (usize, &[W])> {
        let cells_by_column = self.local().chunks(self.rows.len().max(1));
        self.columns.iter().copied().zip(cells_by_column)
    }

    /// Calls `visit(column, rows, elements)` for each column of this rank's part.
    pub fn each_column(&mut self, mut visit: impl FnMut(usize, &[usize], &mut [W])) {
        let rows = self.rows.clone();
        let columns = self.columns.clone();
        let cells_by_column = self.local_mut().chunks_mut(rows.len().max(1));
        for (column, cells) in columns.into_iter().zip(cells_by_column) {
            visit(column, &rows, cells);
        }
    }

    /// Replaces each element `x` of this rank's part with `change(row, column, x)`.
    pub fn update(&mut self, change: impl Fn(usize, usize, W) -> W) {
        self.each_column(|column, rows, cells| {
            for (x, &row) in cells.iter_mut().zip(rows) {
                *x = change(row, column, *x);
            }
        });
    }

    pub fn scale_rows(&mut self, factors: &[f64]) {
        self.update(|row, _, x| scaled(x, factors[row]));
    }

    pub fn scale_columns(&mut self, factors: &[f64]) {
        self.update(|_, column, x| scaled(x, factors[column]));
    }

    /// Combines the `term`s of each column's elements with `join`, starting from 0. Collective.
    fn fold_columns(
        &self,
        term: impl Fn(W) -> f64,
        join: impl Fn(f64, f64) -> f64,
    ) -> Result<Vec<f64>> {
        let mut totals = vec![0.0; self.ncols()];
        for (column, cells) in self.own_columns() {
            // Independent partial totals let the compiler use vector instructions.
            let mut partials = [0.0; 8];
            for chunk in cells.chunks(partials.len()) {
                for (partial, &x) in partials.iter_mut().zip(chunk) {
                    *partial = join(*partial, term(x));
                }
            }
            totals[column] = partials.into_iter().fold(0.0, &join);
        }
        self.group().all_reduce_slice(&mut totals, join)?;
        Ok(totals)
    }

    /// Combines the [`size`]s of each row's elements with `join`, starting from 0. Collective.
    fn fold_rows(&self, join: impl Fn(f64, f64) -> f64) -> Result<Vec<f64>> {
        let mut own = vec![0.0; self.rows.len()];
        for (_, cells) in self.own_columns() {
            for (total, &x) in own.iter_mut().zip(cells) {
                *total = join(*total, size(x));
            }
        }
        let mut totals = vec![0.0; self.nrows()];
        for (&row, total) in self.rows.iter().zip(own) {
            totals[row] = total;
        }
        self.group().all_reduce_slice(&mut totals, join)?;
        Ok(totals)
    }

    /// The size of each column's largest element, or NaN if the column holds a NaN. Collective.
    pub fn largest_in_columns(&self) -> Result<Vec<f64>> {
        self.fold_columns(size, greater)
    }

    /// The size of each row's largest element. Collective.
    pub fn largest_in_rows(&self) -> Result<Vec<f64>> {
        self.fold_rows(greater)
    }

    /// The sum of each column's magnitudes. Collective.
    pub fn column_sums(&self) -> Result<Vec<f64>> {
        self.fold_columns(W::magnitude, |a, b| a + b)
    }

    /// The sum of each row's sizes. Collective.
    pub fn row_sums(&self) -> Result<Vec<f64>> {
        self.fold_rows(|a, b| a + b)
    }

    /// Brings each column's largest element near 1, and returns the factors. Collective.
    pub fn normalize_columns(&mut self) -> Result<Vec<f64>> {
        let largest = self.largest_in_columns()?;
        let factors: Vec<_> = largest.into_iter().map(scaling_factor).collect();
        self.scale_columns(&factors);
        Ok(factors)
    }

    /// The diagonal of a square matrix, on every rank. Collective.
    pub fn diagonal(&self) -> Result<Vec<W>> {
        let mut diagonal = vec![W::zeroed(); self.ncols()];
        for (column, cells) in self.own_columns() {
            if let Ok(at) = self.rows.binary_search(&column) {
                diagonal[column] = cells[at];
            }
        }
        self.group().all_reduce_slice(&mut diagonal, W::plus)?;
        Ok(diagonal)
    }

    /// Gives every rank an error unless all elements are finite. Collective.
    pub fn require_finite(&self) -> Result<()> {
        self.group().all_ok(require_finite(self.local()))
    }
}

/// Copies `from` to `to`, and converts the elements if their precisions differ. Collective.
pub(super) fn convert<T: Float, U: Float>(
    to: &mut Patch<T, Ix2>,
    from: &Patch<U, Ix2>,
) -> Result<()> {
    if TypeId::of::<T>() == TypeId::of::<U>() {
        to.assign(Patch::of(from.region()))
    } else {
        to.par_zip_mut_with(from, |to, from| *to = T::from_parts(from.parts()))
    }
}

/// Gives an error unless all `values` are finite. Local.
pub(super) fn require_finite<W: Double>(values: &[W]) -> Result<()> {
    // The loop has no early exit, so that the compiler can use vector instructions.
    let mut all_finite = true;
    for x in values {
        all_finite &= x.parts().iter().all(|part| part.is_finite());
    }
    if !all_finite {
        return Err(fieldless(Fieldless::NotFinite));
    }
    Ok(())
}
