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

/// Consecutive columns are fetched as a range from this many, and otherwise from a list.
const LONG_RUN: usize = 64;

/// A sparse matrix, of which each rank of a [`Group`] keeps a range of rows.
///
/// Its entries are fixed once it is made. [`Patch::spmv`](crate::Patch::spmv) multiplies a vector by it,
/// and [`Patch::spmm`](crate::Patch::spmm) a matrix. The rows of one rank may use at most 2^32 different
/// columns. Where memory runs short, every rank gets an error.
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
    entries: usize,
    /// Where each rank's rows start, and where the last rank's end.
    pub(super) cuts: Vec<usize>,
    pub(super) rows: Rows<T>,
    pub(super) fetches: Fetches,
    /// Room for a vector's elements at the columns that the rows use.
    pub(super) fetched: Mutex<Vec<T>>,
    pub(super) transposed: OnceLock<Box<SparseMatrix<T>>>,
}

/// How a vector's elements at the columns of some rows are fetched.
#[derive(Default)]
pub(super) struct Fetches {
    /// Slots whose columns are consecutive.
    pub runs: Vec<Range<usize>>,
    /// The other slots, and their columns.
    pub single_slots: Vec<u32>,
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
    /// From each rank's `rows`, or the first rank's error. Collective.
    pub(super) fn from_rows(
        group: &Group,
        shape: (usize, usize),
        cuts: Vec<usize>,
        rows: Result<Rows<T>>,
    ) -> Result<Self> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let planned =
            rows.and_then(|rows| Ok((Fetches::of(&rows.columns, &mut Room::new(group))?, rows)));
        let (fetches, rows) = group.all_ok(planned)?;
        let share = fingerprint((group.runtime().rank(), MADE.fetch_add(1, Ordering::Relaxed)));
        Ok(SparseMatrix {
            group: group.clone(),
            id: group.sum(share)?,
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
        Layout::new(self.shape.0).cuts([&self.cuts[1..self.group.size()]])
    }

    /// This rank's entries, in row-major order. Local.
    ///
    /// To scale or cut a matrix, map these into [`from_triplets`](Self::from_triplets).
    pub fn local_triplets(&self) -> impl Iterator<Item = (usize, usize, T)> + '_ {
        (self.local_rows().enumerate()).flat_map(|(own, row)| {
            (self.rows.entries(own)).map(move |(column, value)| (row, column, value))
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
