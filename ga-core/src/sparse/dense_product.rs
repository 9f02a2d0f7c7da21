//! The product of a sparse matrix and a dense one, a panel of columns at a time.

use super::matrix::SparseMatrix;
use super::rows::Rows;
use crate::geometry::tile::chunks;
use crate::storage::memory::{self, Memory};
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::error::same_shape;
use crate::values::summation::by_halves;
use crate::{Element, Patch, Result};
use ndarray::Ix2;
use rma_engine::{Call, Handle, Op};
use std::ops::Range;

/// The number of columns in a panel. A panel is a range of a dense matrix's columns.
const WIDTH: usize = 8;
/// The number of rows whose results are transferred at once.
const ROWS: usize = 1 << 12;

/// One row of a panel. The last panel may be narrower, and then uses only the first elements.
type Line<T> = [T; WIDTH];

/// Starts to get or put some rows of a panel.
///
/// # Safety
/// As for [`Storage::start`](crate::storage::Storage::start), with a line at `lines` for each row.
unsafe fn start_transfer<T>(
    panel: &Region,
    op: Op,
    rows: Range<usize>,
    lines: *mut Line<T>,
    handle: &mut Handle,
) -> Result<()> {
    let memory = Memory::dense(lines.cast(), &[rows.len(), WIDTH], size_of::<T>());
    let part = panel.selection.narrowed(0, rows);
    // SAFETY: the panel is no wider than a line.
    unsafe { panel.storage.start(op, &part, &memory, handle) }
}

impl<T: Element> SparseMatrix<T> {
    /// Gets the rows of `panel` that this rank's rows use. `lines` has one line for each slot.
    fn fetch_lines(&self, panel: &Region, lines: &mut [Line<T>]) -> Result<()> {
        assert_eq!(lines.len(), self.rows.columns.len());
        let mut next = lines.as_mut_ptr();
        panel.storage.completing(|handle| {
            for run in self.rows.columns.chunk_by(|a, b| a + 1 == *b) {
                let rows = run[0]..run[0] + run.len();
                // SAFETY: `lines` has a line for each column, and outlives the transfer.
                unsafe { start_transfer(panel, Op::Get, rows, next, handle)? };
                next = next.wrapping_add(run.len());
            }
            Ok(())
        })
    }

    /// One of this rank's rows, counting from 0, times the panel in `lines`.
    fn row_times(&self, row: usize, lines: &[Line<T>]) -> Line<T> {
        let Rows { slots, values, .. } = &self.rows;
        let sum = |entries: Range<usize>| {
            let entries = slots[entries.clone()].iter().zip(&values[entries]);
            entries.fold([T::zeroed(); WIDTH], |sums, (&slot, &value)| {
                let line = &lines[slot as usize];
                std::array::from_fn(|i| sums[i].plus(value.times(line[i])))
            })
        };
        let join = |a: Line<T>, b: Line<T>| std::array::from_fn(|i| a[i].plus(b[i]));
        by_halves(self.rows.span(row), &sum, &join)
    }

    /// Sets this rank's rows of `y` to `alpha * self * x + beta * y`.
    ///
    /// # Safety
    /// `x` and `y` hold `T`, their shapes suit the matrix, and a phase borrows them, `y` mutably.
    unsafe fn multiply_dense(&self, alpha: T, x: &Region, beta: T, y: &Region) -> Result<()> {
        let own = self.local_rows();
        let mut lines = memory::zeros::<Line<T>>(&self.group, self.rows.columns.len())?;
        let mut results = vec![[T::zeroed(); WIDTH]; own.len().min(ROWS)];
        for columns in chunks(0..x.selection.shape[1], WIDTH) {
            let x_panel = x.with(x.selection.narrowed(1, columns.clone()));
            let y_panel = y.with(y.selection.narrowed(1, columns));
            self.fetch_lines(&x_panel, &mut lines)?;
            for rows in chunks(own.clone(), ROWS) {
                let transfer = |op, results: &mut [Line<T>]| {
                    // SAFETY: `results` has a line for each row, and no other rank has these rows.
                    y_panel.storage.completing(|handle| unsafe {
                        start_transfer(&y_panel, op, rows.clone(), results.as_mut_ptr(), handle)
                    })
                };
                let reads_y = beta != T::zeroed();
                if reads_y {
                    transfer(Op::Get, &mut results)?;
                }
                for (result, row) in results.iter_mut().zip(rows.clone()) {
                    let sums = self
                        .row_times(row - own.start, &lines)
                        .map(|sum| alpha.times(sum));
                    *result = if reads_y {
                        std::array::from_fn(|i| sums[i].plus(beta.times(result[i])))
                    } else {
                        sums
                    };
                }
                transfer(Op::Put, &mut results)?;
            }
        }
        Ok(())
    }
}

impl<T: Element> Patch<T, Ix2> {
    /// Sets the matrix to `alpha * a * x + beta * self`, for a sparse `a`. Collective.
    ///
    /// Each rank fetches only the rows of `x` that its rows use, eight columns at a time. If `beta` is 0,
    /// the old elements are not read.
    #[track_caller]
    pub fn spmm(&mut self, alpha: T, a: &SparseMatrix<T>, x: &Self, beta: T) -> Result<()> {
        let _call = Call::enter("spmm");
        let phase = Phase::on(self.group(), "spmm", &[self.region(), x.region()], &a.id)?;
        phase.check_group(&a.group)?;
        let (a_rows, a_columns) = a.dim();
        let (_, width) = x.dim();
        same_shape(&[a_columns, width], x.shape())?;
        same_shape(&[a_rows, width], self.shape())?;
        // SAFETY: both hold `T`, the shapes agree, and the phase borrows them as the signature does.
        phase.finish(unsafe { a.multiply_dense(alpha, x.region(), beta, self.region()) })
    }
}
