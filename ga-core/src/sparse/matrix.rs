//! A sparse matrix: each rank keeps a range of rows, compressed.

#![forbid(unsafe_code)]

use super::room::Room;
use super::rows::Rows;
use crate::groups::agreement::fingerprint;
use crate::{Element, Group, Layout, Result};
use ndarray::Ix1;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

/// A run of at least this many consecutive columns is fetched as one range. The columns of shorter runs
/// are fetched by a list of indices.
const LONG_RUN: usize = 64;

/// A sparse matrix, of which each rank of a [`Group`] keeps a range of rows.
///
/// Its entries are fixed once it is made. [`Patch::spmv`](crate::Patch::spmv) multiplies it by a vector,
/// and [`Patch::spmm`](crate::Patch::spmm) by a dense matrix. The rows of one rank may use at most 2^32
/// different columns. If any rank runs short of memory, every rank gets an error.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let rows = (0..4).skip(world.rank()).step_by(world.size());
/// let triplets = rows.flat_map(|i| [(i, i, 2.0), (i, (i + 1) % 4, -1.0)]);
/// let a = SparseMatrix::from_triplets(&world, (4, 4), triplets)?;
/// let x = GlobalArray::from_shape_fn(&world, 4, |i| i as f64)?;
/// let mut y = GlobalArray::zeros(&world, a.row_layout())?;
/// y.spmv(1.0, &a, &x, 0.0)?;
/// assert_eq!(y.to_array()?, array![-1.0, 0.0, 1.0, 6.0]);
/// # Ok::<(), ga_core::Error>(())
/// ```
pub struct SparseMatrix<T> {
    pub(super) group: Group,
    /// The same on every rank, and different for every matrix.
    pub(super) id: u64,
    pub(super) shape: (usize, usize),
    /// The number of entries on all ranks.
    entries: usize,
    /// Where each rank's rows start, and where the last rank's end.
    pub(super) cuts: Vec<usize>,
    pub(super) rows: Rows<T>,
    pub(super) fetches: Fetches,
    /// A buffer for the elements of a vector that the rows use. It is kept between products.
    pub(super) fetched: Mutex<Vec<T>>,
    /// The transpose, once [`Patch::spmv_transposed`](crate::Patch::spmv_transposed) has made it.
    pub(super) transposed: OnceLock<Box<SparseMatrix<T>>>,
}

/// The plan for fetching the elements of a vector that this rank's rows use.
#[derive(Default)]
pub(super) struct Fetches {
    /// Long ranges of slots whose columns are consecutive.
    pub runs: Vec<Range<usize>>,
    /// The slots that are in no long run.
    pub single_slots: Vec<u32>,
    /// The column of each of `single_slots`.
    pub single_columns: Vec<usize>,
}

impl Fetches {
    fn of(columns: &[usize], room: &mut Room) -> Result<Fetches> {
        let mut fetches = Fetches::default();
        let mut first = 0;
        for run in columns.chunk_by(|a, b| a + 1 == *b) {
            let slots = first..first + run.len();
            first = slots.end;
            if run.len() >= LONG_RUN {
                room.push(&mut fetches.runs, slots)?;
                continue;
            }
            for slot in slots {
                room.push(&mut fetches.single_slots, slot as u32)?;
                room.push(&mut fetches.single_columns, columns[slot])?;
            }
        }
        Ok(fetches)
    }
}

impl<T: Element> SparseMatrix<T> {
    /// A matrix of each rank's `rows`. If some ranks have errors instead, all get the first. Collective.
    pub(super) fn from_rows(
        group: &Group,
        shape: (usize, usize),
        cuts: Vec<usize>,
        rows: Result<Rows<T>>,
    ) -> Result<Self> {
        /// The number of matrices that this process has made.
        static MADE: AtomicU64 = AtomicU64::new(0);
        let planned = rows.and_then(|rows| {
            let fetches = Fetches::of(&rows.columns, &mut Room::new(group))?;
            Ok((fetches, rows))
        });
        let (fetches, rows) = group.all_ok(planned)?;
        // No process uses a serial number twice, so the sum of all ranks' hashes identifies the matrix.
        let serial_number = MADE.fetch_add(1, Ordering::Relaxed);
        let own_hash = fingerprint((group.runtime().rank(), serial_number));
        Ok(SparseMatrix {
            group: group.clone(),
            id: group.sum(own_hash)?,
            entries: group.sum(rows.values.len())?,
            fetched: Mutex::default(),
            transposed: OnceLock::new(),
            shape,
            cuts,
            rows,
            fetches,
        })
    }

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
        self.cuts[self.group.rank()]..self.cuts[self.group.rank() + 1]
    }

    /// The layout of a vector that gives each rank the elements of its rows. Local.
    pub fn row_layout(&self) -> Layout<Ix1> {
        let (rows, _) = self.shape;
        Layout::new(rows).cuts([&self.cuts[1..self.group.size()]])
    }

    /// This rank's entries, in row-major order. Local.
    ///
    /// To scale or cut a matrix, map these into [`from_triplets`](Self::from_triplets).
    pub fn local_triplets(&self) -> impl Iterator<Item = (usize, usize, T)> + '_ {
        self.local_rows().enumerate().flat_map(|(local_row, row)| {
            let entries = self.rows.entries(local_row);
            entries.map(move |(column, value)| (row, column, value))
        })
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
