//! A private copy of a matrix in the form that solvers take: in double precision, and column-major.

use crate::storage::region::Region;
use crate::values::element::sealed::Double;
use crate::values::error::fieldless;
use crate::values::origin::Fieldless;
use crate::{Float, GlobalArray2, GlobalView, GlobalViewMut, Group, Layout, Patch, Result};
use ndarray::Ix2;
use std::any::TypeId;

/// Other ranks reach it only inside collective calls, so between those each rank has its part alone.
pub(super) struct Work<W> {
    transposed: GlobalArray2<W>,
    /// The rows and the columns of this rank's part.
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
}

impl<W: Double> Work<W> {
    /// Zeros, with the layout of the transpose. Collective.
    pub fn zeros(group: &Group, transposed: Layout<Ix2>) -> Result<Self> {
        let transposed = GlobalArray2::zeros(group, transposed)?;
        let Region { storage, selection } = &transposed.region;
        let own = (storage.distribution.position)
            .map(|own| storage.distribution.ranges(selection, Some(own)));
        let indices = |axis: usize| {
            own.iter()
                .flat_map(|own| own[axis].clone())
                .flatten()
                .collect()
        };
        Ok(Work {
            rows: indices(1),
            columns: indices(0),
            transposed,
        })
    }

    /// Zeros in regular blocks. Collective.
    pub fn spread(group: &Group, (rows, columns): (usize, usize)) -> Result<Self> {
        Self::zeros(group, Layout::new((columns, rows)))
    }

    /// A copy of `patch` in regular blocks. Collective.
    pub fn spread_copy(patch: &Patch<impl Float, Ix2>) -> Result<Self> {
        let mut work = Self::spread(patch.group(), patch.dim())?;
        convert(&mut work.view_mut(), patch)?;
        Ok(work)
    }

    /// Collective.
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
        (self.columns.iter().copied()).zip(self.local().chunks(self.rows.len().max(1)))
    }

    /// Visits each column of this rank's part: its index, its rows' indices and its elements.
    pub fn each_column(&mut self, mut visit: impl FnMut(usize, &[usize], &mut [W])) {
        let (rows, columns) = (self.rows.clone(), self.columns.clone());
        for (column, cells) in columns
            .into_iter()
            .zip(self.local_mut().chunks_mut(rows.len().max(1)))
        {
            visit(column, &rows, cells);
        }
    }

    /// Replaces each own element with `change` of its row, its column and itself.
    pub fn update(&mut self, change: impl Fn(usize, usize, W) -> W) {
        self.each_column(|column, rows, cells| {
            (cells.iter_mut().zip(rows)).for_each(|(x, &row)| *x = change(row, column, *x));
        });
    }

    pub fn scale_rows(&mut self, factors: &[f64]) {
        self.update(|row, _, x| scaled(x, factors[row]));
    }

    pub fn scale_columns(&mut self, factors: &[f64]) {
        self.update(|_, column, x| scaled(x, factors[column]));
    }

    /// For each column, `join` of `term` of its elements, from 0. Collective.
    fn fold_columns(
        &self,
        term: impl Fn(W) -> f64,
        join: impl Fn(f64, f64) -> f64,
    ) -> Result<Vec<f64>> {
        let mut totals = vec![0.0; self.dim().1];
        for (column, cells) in self.own_columns() {
            // Separate totals make a loop of vectors.
            let mut ways = [0.0; 8];
            for cells in cells.chunks(ways.len()) {
                (ways.iter_mut().zip(cells)).for_each(|(way, &x)| *way = join(*way, term(x)));
            }
            totals[column] = ways.into_iter().fold(0.0, &join);
        }
        self.group().all_reduce_slice(&mut totals, join)?;
        Ok(totals)
    }

    /// For each row, `join` of the [`size`] of its elements, from 0. Collective.
    fn fold_rows(&self, join: impl Fn(f64, f64) -> f64) -> Result<Vec<f64>> {
        let mut own = vec![0.0; self.rows.len()];
        for (_, cells) in self.own_columns() {
            (own.iter_mut().zip(cells)).for_each(|(total, &x)| *total = join(*total, size(x)));
        }
        let mut totals = vec![0.0; self.dim().0];
        (self.rows.iter().zip(own)).for_each(|(&row, total)| totals[row] = total);
        self.group().all_reduce_slice(&mut totals, join)?;
        Ok(totals)
    }

    /// The size of each column's largest element, or NaN if it has one. Collective.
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
        let factors: Vec<_> = self
            .largest_in_columns()?
            .into_iter()
            .map(reciprocal)
            .collect();
        self.scale_columns(&factors);
        Ok(factors)
    }

    /// The diagonal of a square matrix, on every rank. Collective.
    pub fn diagonal(&self) -> Result<Vec<W>> {
        let mut diagonal = vec![W::zeroed(); self.dim().1];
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

/// Copies between precisions. Collective.
pub(super) fn convert<T: Float, U: Float>(
    to: &mut Patch<T, Ix2>,
    from: &Patch<U, Ix2>,
) -> Result<()> {
    match TypeId::of::<T>() == TypeId::of::<U>() {
        true => to.assign(Patch::of(from.region())),
        false => to.par_zip_mut_with(from, |to, from| *to = T::from_parts(from.parts())),
    }
}

/// Within a factor of 1.5 of the magnitude, and quick. It is NaN if either part is.
#[inline]
pub(super) fn size<W: Double>(x: W) -> f64 {
    let [re, im] = x.parts();
    re.abs() + im.abs()
}

/// The greater, or NaN if either is.
#[inline]
pub(super) fn greater(a: f64, b: f64) -> f64 {
    if (a < b) | b.is_nan() { b } else { a }
}

pub(super) fn greatest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, greater)
}

#[inline]
pub(super) fn scaled<W: Double>(x: W, factor: f64) -> W {
    W::from_parts(x.parts().map(|part| part * factor))
}

/// A power of two that brings `size` near 1, and so rounds nothing.
pub(super) fn reciprocal(size: f64) -> f64 {
    match size {
        0.0 => 1.0,
        _ => 2_f64.powi(-size.log2().clamp(-1000.0, 1000.0) as i32),
    }
}

pub(super) fn require_finite<W: Double>(values: &[W]) -> Result<()> {
    let is_finite = |x: &W| x.parts().iter().all(|part| part.is_finite());
    match values.iter().fold(true, |all, x| all & is_finite(x)) {
        true => Ok(()),
        false => Err(fieldless(Fieldless::NotFinite)),
    }
}
