//! Bands of rows of a tall matrix, each of which one rank factorises by itself.
//!
//! The QR factorisation of a band leaves a square triangle. The "stack" is the matrix of all those
//! triangles, one below another. It has the same `R` as the tall matrix, and far fewer rows.

#![deny(unsafe_code)]

use super::gathered::faer_threads;
use super::householder;
use super::routines::Form;
use super::work::require_finite;
use crate::groups::threads::Share;
use crate::storage::memory;
use crate::values::element::sealed::Double;
use crate::{Float, GlobalArray2, Group, Layout, Patch, Result};
use faer::{MatMut, MatRef};
use ndarray::{ArrayView2, Ix2, ShapeBuilder, s};
use std::ops::Range;

/// The most rows of a band, unless the matrix has many columns. The limit keeps a band in the cache,
/// and keeps its sums short.
pub(super) const BAND_ROWS: usize = 4096;

/// How a tall matrix is cut into bands. Each rank has a range of consecutive bands.
pub(super) struct Bands {
    group: Group,
    rows: usize,
    columns: usize,
    pub count: usize,
}

/// The `Q = I - V T Vᴴ` of one band. Both matrices are column-major.
pub(super) struct Band<W> {
    number: usize,
    v: Vec<W>,
    t: Vec<W>,
}

impl Bands {
    /// Each band has at least twice as many rows as columns, so the stack is at most half as tall as
    /// the matrix.
    pub fn new(group: &Group, (rows, columns): (usize, usize)) -> Bands {
        let tallest_band = BAND_ROWS.max(8 * columns);
        let fewest_bands = rows.div_ceil(tallest_band);
        let count = if fewest_bands > group.size() {
            // Every rank gets the same number of bands.
            fewest_bands.next_multiple_of(group.size())
        } else {
            // Every rank gets one band, as far as the rows suffice.
            group.size().min(rows / (2 * columns))
        };
        Bands {
            group: group.clone(),
            rows,
            columns,
            count,
        }
    }

    /// The numbers of the bands that `rank` factorises.
    pub fn of_rank(&self, rank: usize) -> Range<usize> {
        Share::new(rank, self.group.size()).of(self.count)
    }

    /// A band's rows in the tall matrix.
    pub fn rows(&self, band: usize) -> Range<usize> {
        Share::new(band, self.count).of(self.rows)
    }

    /// The rows of a band's triangle in the stack.
    pub fn stacked_rows(&self, band: usize) -> Range<usize> {
        band * self.columns..(band + 1) * self.columns
    }

    /// A matrix of zeros with `width` columns, in which each rank owns the rows of its bands. Collective.
    ///
    /// `rows_of_band` is [`rows`](Self::rows) or [`stacked_rows`](Self::stacked_rows).
    pub fn zeros<W: Double>(
        &self,
        rows_of_band: impl Fn(usize) -> Range<usize>,
        width: usize,
    ) -> Result<GlobalArray2<W>> {
        let mut row_cuts = Vec::new();
        for rank in 0..self.group.size() - 1 {
            let last_band = self.of_rank(rank).end - 1;
            row_cuts.push(rows_of_band(last_band).end);
        }
        let height = rows_of_band(self.count - 1).end;
        let layout = Layout::new((height, width)).cuts([row_cuts, Vec::new()]);
        GlobalArray2::zeros(&self.group, layout)
    }
}

/// A column-major matrix of `height` rows, with some `rows` of `from` at its top and zeros below. One-sided.
fn get_rows<W: Double>(
    from: &Patch<impl Float, Ix2>,
    rows: Range<usize>,
    height: usize,
) -> Result<Vec<W>> {
    let values = from.get(s![rows, ..])?;
    let mut cells = memory::zeros(from.group(), height * values.ncols())?;
    for (column_cells, column) in cells.chunks_mut(height).zip(values.columns()) {
        for (cell, x) in column_cells.iter_mut().zip(column) {
            *cell = W::from_parts(x.parts());
        }
    }
    Ok(cells)
}

/// Sets some `rows` of `to` from the top of the column-major matrix `cells`. One-sided.
fn put_rows<W: Double>(to: &mut Patch<W, Ix2>, rows: Range<usize>, cells: &[W]) -> Result<()> {
    let (_, width) = to.dim();
    let height = cells.len() / width;
    let matrix =
        ArrayView2::from_shape((height, width).f(), cells).expect("the columns have one length");
    to.put(s![rows.clone(), ..], &matrix.slice(s![..rows.len(), ..]))
}

impl<W: Double> Band<W> {
    /// Factorises the band `number` of `a`, and puts its triangle in `stack`. One-sided.
    pub fn new(
        a: &Patch<impl Float, Ix2>,
        bands: &Bands,
        number: usize,
        stack: &mut Patch<W, Ix2>,
    ) -> Result<Self> {
        let height = bands.rows(number).len();
        let n = bands.columns;
        let mut v = get_rows(a, bands.rows(number), height)?;
        require_finite(&v)?;
        let mut r = memory::zeros(a.group(), n * n)?;
        let mut t = memory::zeros(a.group(), n * n)?;
        householder::factorize(
            MatMut::from_column_major_slice_mut(&mut v, height, n),
            MatMut::from_column_major_slice_mut(&mut r, n, n),
            MatMut::from_column_major_slice_mut(&mut t, n, n),
            faer_threads(),
        );
        put_rows(stack, bands.stacked_rows(number), &r)?;
        Ok(Band { number, v, t })
    }

    /// Multiplies this band's rows of `from` by its `Q`, and puts the product in `to`. One-sided.
    ///
    /// The plain form leads from the rows of the stack to those of the tall matrix. The adjoint leads back.
    pub fn reflect(
        &self,
        bands: &Bands,
        form: Form,
        from: &Patch<impl Float, Ix2>,
        to: &mut Patch<W, Ix2>,
    ) -> Result<()> {
        let height = bands.rows(self.number).len();
        let n = bands.columns;
        let (_, width) = from.dim();
        let from_rows = match form {
            Form::Plain => bands.stacked_rows(self.number),
            Form::Adjoint => bands.rows(self.number),
        };
        let to_rows = match form {
            Form::Plain => bands.rows(self.number),
            Form::Adjoint => bands.stacked_rows(self.number),
        };
        let mut cells = get_rows(from, from_rows, height)?;
        require_finite(&cells)?;
        householder::reflect(
            MatRef::from_column_major_slice(&self.v, height, n),
            MatRef::from_column_major_slice(&self.t, n, n),
            form,
            MatMut::from_column_major_slice_mut(&mut cells, height, width),
            faer_threads(),
        );
        put_rows(to, to_rows, &cells)
    }
}
