//! A sparse matrix: each rank keeps a range of rows, compressed.

#![forbid(unsafe_code)]

use crate::{Element, Group};
use std::ops::Range;
use std::sync::Mutex;

/// A sparse matrix whose rows are spread over a [`Group`], as a vector's regular blocks are.
///
/// Its entries are fixed once it is made. [`Patch::spmv`](crate::Patch::spmv) multiplies by it.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let rows = (0..4).skip(world.rank()).step_by(world.size());
/// let triplets = rows.flat_map(|i| [(i, i, 2.0), (i, (i + 1) % 4, -1.0)]);
/// let a = SparseMatrix::from_triplets(&world, (4, 4), triplets)?;
/// let x = GlobalArray::from_shape_fn(&world, 4, |i| i as f64)?;
/// let mut y = GlobalArray::zeros(&world, 4)?;
/// y.spmv(1.0, &a, &x, 0.0)?;
/// assert_eq!(y.to_array()?, array![-1.0, 0.0, 1.0, 6.0]);
/// # Ok::<(), ga_core::Error>(())
/// ```
pub struct SparseMatrix<T> {
    pub(super) group: Group,
    /// The same on every rank, and different for every matrix.
    pub(super) id: u64,
    pub(super) shape: (usize, usize),
    pub(super) entries: usize,
    pub(super) rows: Range<usize>,
    /// Where each own row starts in `slots` and `values`, and where the last ends.
    pub(super) starts: Vec<usize>,
    /// Each entry's place in `needed`.
    pub(super) slots: Vec<u32>,
    pub(super) values: Vec<T>,
    /// The columns that own rows use: those of each of `runs`, and then the others.
    pub(super) needed: Vec<usize>,
    pub(super) runs: Vec<Range<usize>>,
    /// Room for a vector's elements at `needed`.
    pub(super) fetched: Mutex<Vec<T>>,
}

impl<T: Element> SparseMatrix<T> {
    /// The numbers of rows and columns. Local.
    pub fn dim(&self) -> (usize, usize) {
        self.shape
    }

    /// The number of entries on all ranks, those that hold 0 included. Local.
    pub fn nnz(&self) -> usize {
        self.entries
    }

    /// The rows that this rank keeps. Local.
    pub fn local_rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    /// This rank's entries, in row-major order. Local.
    ///
    /// To transpose, scale or cut a matrix, map these into [`from_triplets`](Self::from_triplets).
    pub fn local_triplets(&self) -> impl Iterator<Item = (usize, usize, T)> + '_ {
        self.local_rows().flat_map(|row| self.row(row))
    }

    pub(super) fn row(&self, row: usize) -> impl Iterator<Item = (usize, usize, T)> + '_ {
        let ends = &self.starts[row - self.rows.start..];
        (ends[0]..ends[1]).map(move |i| (row, self.needed[self.slots[i] as usize], self.values[i]))
    }
}

impl<T> std::fmt::Debug for SparseMatrix<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            out,
            "SparseMatrix({:?}, {} entries) on {:?}",
            self.shape, self.entries, self.group
        )
    }
}
