//! Making sparse matrices: from triplets, from compressed rows, and from each other.

#![forbid(unsafe_code)]

use super::assembly::Assembly;
use super::compressed::{each_compressed, to_index};
use super::cuts::{cuts_of, regular_cuts};
use super::matrix::SparseMatrix;
use super::room::Room;
use super::rows::Rows;
use crate::geometry::tile::chunks;
use crate::storage::phase::Phase;
use crate::values::error::same_shape;
use crate::{Element, Error, Group, Result};
use rma_engine::Call;
use std::fmt::Display;

impl<T: Element> SparseMatrix<T> {
    /// A matrix of the entries that `fill` adds on each rank, which may lie in any rows. Collective.
    pub(super) fn assemble(
        group: &Group,
        shape: (usize, usize),
        cuts: Vec<usize>,
        fill: impl FnOnce(&mut Assembly<T>) -> Result<()>,
    ) -> Result<Self> {
        let filled = Assembly::filled_by(group, shape, fill);
        group.all_ok(filled)?.finish(cuts)
    }

    /// A matrix of `shape` from every rank's `(row, column, value)`, in any rows. Collective.
    ///
    /// Values for the same element are added. The rows are divided as a vector's regular blocks are. A rank
    /// that runs out of memory takes no more triplets from its iterator.
    #[track_caller]
    pub fn from_triplets(
        group: &Group,
        shape: (usize, usize),
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        let _call = Call::enter("from_triplets");
        // The triplets are taken before the phase opens, because the iterator may itself make collective
        // calls or use a task counter.
        let mut triplets = triplets.into_iter();
        let filled = Assembly::filled_by(group, shape, |assembly| {
            let (least_count, _) = triplets.size_hint();
            assembly.reserve_evenly(least_count);
            triplets.try_for_each(|(row, column, value)| assembly.add(row, column, value))
        });
        if let Err(Error::OutOfBounds { .. }) = filled {
            // The iterator runs to its end, because the other ranks may wait in its collective calls.
            triplets.for_each(drop);
        }
        let _phase = Phase::on(group, "from_triplets", &[], &(shape, T::NUMPY))?;
        let (rows, _) = shape;
        let cuts = regular_cuts(group, rows)?;
        group.all_ok(filled)?.finish(cuts)
    }

    /// A matrix of `columns` columns from compressed rows. Each rank keeps the rows it gives. Collective.
    ///
    /// Rank 0 has the first rows, and so on. The arguments are those of SciPy's `csr_matrix`, and
    /// `indptr` may start from any number. A row's columns may be in any order, and may repeat.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let a = SparseMatrix::from_csr(&world, 3, &[0, 2, 3], &[2, 0, 1], &[5.0, 6.0, 7.0])?;
    /// assert_eq!((a.dim(), a.local_rows().len()), ((2 * world.size(), 3), 2));
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn from_csr<I: Copy + TryInto<usize> + Display, J: Copy + TryInto<usize> + Display>(
        group: &Group,
        columns: usize,
        indptr: &[I],
        indices: &[J],
        data: &[T],
    ) -> Result<Self> {
        let _call = Call::enter("from_csr");
        let _phase = Phase::on(group, "from_csr", &[], &(columns, T::NUMPY))?;
        let own_rows = indptr.len().saturating_sub(1);
        let cuts = cuts_of(group.all_gather(own_rows)?);
        let first_row = cuts[group.rank()];
        let shape = (cuts[group.size()], columns);
        Self::assemble(group, shape, cuts, |assembly| {
            same_shape(&[indices.len()], &[data.len()])?;
            each_compressed(indptr, data.len(), |row, entry| {
                assembly.add(first_row + row, to_index(indices[entry])?, data[entry])
            })
        })
    }

    /// Calls `visit(row, column, value)` for each of this rank's entries.
    ///
    /// The columns are looked up a batch at a time, so that the processor waits for many cache lines at once.
    #[inline]
    fn each_entry(&self, mut visit: impl FnMut(usize, usize, T) -> Result<()>) -> Result<()> {
        const BATCH: usize = 1 << 14;
        let Rows {
            starts,
            slots,
            values,
            columns,
        } = &self.rows;
        let first_row = self.local_rows().start;
        let mut row = 0;
        let mut batch_columns = Vec::new();
        for entries in chunks(0..slots.len(), BATCH) {
            let batch_slots = &slots[entries.clone()];
            batch_columns.clear();
            batch_columns.extend(batch_slots.iter().map(|&slot| columns[slot as usize]));
            for (entry, &column) in entries.zip(&batch_columns) {
                // Passes the rows that end here, some of which may be empty.
                while starts[row + 1] == entry {
                    row += 1;
                }
                visit(first_row + row, column, values[entry])?;
            }
        }
        Ok(())
    }

    /// The transpose, whose rows are divided as a vector's regular blocks are. Collective.
    #[track_caller]
    pub fn transpose(&self) -> Result<Self> {
        let _call = Call::enter("transpose");
        let group = &self.group;
        let (rows, columns) = self.shape;
        let _phase = Phase::on(group, "transpose", &[], &self.id)?;
        let cuts = regular_cuts(group, columns)?;
        if group.size() == 1 && u32::try_from(self.nnz()).is_ok() {
            let transposed = self.rows.transposed(columns, &mut Room::new(group));
            return Self::from_rows(group, (columns, rows), cuts, transposed);
        }
        Self::assemble(group, (columns, rows), cuts, |assembly| {
            assembly.reserve_evenly(self.rows.values.len());
            self.each_entry(|row, column, value| assembly.add(column, row, value))
        })
    }

    /// A copy whose rows are cut so that the ranks have about equally many entries. Collective.
    ///
    /// Each row counts as one extra entry. Give the copy's vectors its [`row_layout`](Self::row_layout).
    #[track_caller]
    pub fn balanced(&self) -> Result<Self> {
        let _call = Call::enter("balanced");
        let group = &self.group;
        let own_rows = self.local_rows().len();
        let _phase = Phase::on(group, "balanced", &[], &self.id)?;
        // The weight of some rows is their number plus the number of their entries.
        let own_weight = self.rows.values.len() + own_rows;
        let weight_cuts = cuts_of(group.all_gather(own_weight)?);
        let weight_before = weight_cuts[group.rank()];
        let total_weight = weight_cuts[group.size()];

        // Each rank gets an equal share of the weight. A row goes to the rank whose share holds its middle.
        let mut rows_by_rank = vec![0; group.size()];
        for row in 0..own_rows {
            let span = self.rows.span(row);
            let middle = weight_before + row + span.start + span.len() / 2;
            let rank = middle as u128 * group.size() as u128 / total_weight as u128;
            rows_by_rank[rank as usize] += 1;
        }
        group.all_reduce_slice(&mut rows_by_rank, |a, b| a + b)?;
        Self::assemble(group, self.shape, cuts_of(rows_by_rank), |assembly| {
            self.each_entry(|row, column, value| assembly.add(row, column, value))
        })
    }
}
