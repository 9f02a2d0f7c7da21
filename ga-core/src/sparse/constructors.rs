//! Making sparse matrices: from triplets, from compressed rows, and from each other.

#![forbid(unsafe_code)]

use super::assembly::Assembly;
use super::matrix::SparseMatrix;
use super::room::Room;
use super::rows::Rows;
use crate::geometry::distribution::Plan;
use crate::geometry::tile::chunks;
use crate::storage::phase::Phase;
use crate::values::error::{refuse, same_shape};
use crate::{Element, Error, Group, Result};
use rma_engine::Call;
use std::fmt::Display;

/// Where each rank's part of a vector of regular blocks starts, and where the last ends.
pub(super) fn regular_cuts(group: &Group, len: usize) -> Result<Vec<usize>> {
    let distribution =
        Plan::regular(&[len]).resolve(group.size(), group.rank(), size_of::<usize>())?;
    let extents = &distribution.axes[0].extents;
    Ok(cuts_of(
        (0..group.size()).map(|rank| extents.get(rank).copied().unwrap_or(0)),
    ))
}

fn cuts_of(lens: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut cuts = vec![0];
    (lens.into_iter()).for_each(|len| cuts.push(cuts[cuts.len() - 1] + len));
    cuts
}

/// Checks where lines start among `count` entries, and gives `visit` each line and each of its entries.
pub(super) fn each_compressed<I: Copy + TryInto<usize> + Display>(
    starts: &[I],
    count: usize,
    mut visit: impl FnMut(usize, usize) -> Result<()>,
) -> Result<()> {
    let Some(&first) = starts.first() else {
        refuse!("the index pointer is empty, and must be one longer than the rows");
    };
    let first = index(first)?;
    let mut done = 0;
    for (line, &end) in starts[1..].iter().enumerate() {
        let Some(end) = (index(end)?.checked_sub(first)).filter(|end| (done..=count).contains(end))
        else {
            refuse!(
                "the index pointer must ascend over {count} entries from {first}, but has {end} after {}",
                first + done
            );
        };
        (done..end).try_for_each(|entry| visit(line, entry))?;
        done = end;
    }
    if done != count {
        refuse!("the index pointer covers {done} entries, but there are {count}");
    }
    Ok(())
}

#[inline]
pub(super) fn index<I: Copy + TryInto<usize> + Display>(value: I) -> Result<usize> {
    match value.try_into() {
        Ok(index) => Ok(index),
        Err(_) => refuse!("{value} is no index of a sparse matrix"),
    }
}

impl<T: Element> SparseMatrix<T> {
    /// Every rank gives its own entries to `fill`. Collective.
    pub(super) fn assemble(
        group: &Group,
        shape: (usize, usize),
        cuts: Vec<usize>,
        fill: impl FnOnce(&mut Assembly<T>) -> Result<()>,
    ) -> Result<Self> {
        let filled = Assembly::new(group, shape)
            .and_then(|mut assembly| fill(&mut assembly).map(|()| assembly));
        group.all_ok(filled)?.finish(cuts)
    }

    /// A matrix of `shape` from every rank's `(row, column, value)`, in any rows. Collective.
    ///
    /// Values at one place are added. The rows are cut as a vector's regular blocks are. A rank that runs
    /// out of memory draws no more triplets.
    #[track_caller]
    pub fn from_triplets(
        group: &Group,
        shape: (usize, usize),
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        let _call = Call::enter("from_triplets");
        // They are drawn first, as doing so may take collective calls or a task counter.
        let mut triplets = triplets.into_iter();
        let filled = Assembly::new(group, shape).and_then(|mut assembly| {
            assembly.expect(triplets.size_hint().0);
            triplets.try_for_each(|(row, column, value)| assembly.add(row, column, value))?;
            Ok(assembly)
        });
        if let Err(Error::OutOfBounds { .. }) = filled {
            triplets.for_each(drop);
        }
        let _phase = Phase::on(group, "from_triplets", &[], &(shape, T::NUMPY))?;
        let cuts = regular_cuts(group, shape.0)?;
        group.all_ok(filled)?.finish(cuts)
    }

    /// A matrix of `columns` columns from each rank's compressed rows, which it keeps. Collective.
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
        let cuts = cuts_of(group.all_gather(indptr.len().saturating_sub(1))?);
        let first = cuts[group.rank()];
        Self::assemble(group, (cuts[group.size()], columns), cuts, |assembly| {
            same_shape(&[indices.len()], &[data.len()])?;
            each_compressed(indptr, data.len(), |row, at| {
                assembly.add(first + row, index(indices[at])?, data[at])
            })
        })
    }

    /// Visits this rank's entries. Their columns are looked up a batch at a time, so that the
    /// processor waits for many cache lines at once.
    #[inline]
    fn each_entry(&self, mut visit: impl FnMut(usize, usize, T) -> Result<()>) -> Result<()> {
        const BATCH: usize = 1 << 14;
        let Rows {
            starts,
            slots,
            values,
            columns,
        } = &self.rows;
        let (first_row, mut row) = (self.local_rows().start, 0);
        let mut batch = Vec::new();
        for entries in chunks(0..slots.len(), BATCH) {
            batch.clear();
            batch.extend(
                slots[entries.clone()]
                    .iter()
                    .map(|&slot| columns[slot as usize]),
            );
            for (entry, &column) in entries.zip(&batch) {
                while starts[row + 1] == entry {
                    row += 1;
                }
                visit(first_row + row, column, values[entry])?;
            }
        }
        Ok(())
    }

    /// The transpose, in rows that are cut as a vector's regular blocks are. Collective.
    #[track_caller]
    pub fn transpose(&self) -> Result<Self> {
        let _call = Call::enter("transpose");
        let (group, (rows, columns)) = (&self.group, self.shape);
        let _phase = Phase::on(group, "transpose", &[], &self.id)?;
        let cuts = regular_cuts(group, columns)?;
        if group.size() == 1 && u32::try_from(self.nnz()).is_ok() {
            let transposed = self.rows.transposed(columns, &mut Room::new(group));
            return Self::from_rows(group, (columns, rows), cuts, transposed);
        }
        Self::assemble(group, (columns, rows), cuts, |assembly| {
            assembly.expect(self.rows.values.len());
            self.each_entry(|row, column, value| assembly.add(column, row, value))
        })
    }

    /// A copy whose rows are cut so that the ranks have about equally many entries. Collective.
    ///
    /// A row counts as one entry more than it has. [`row_layout`](Self::row_layout) suits its vectors.
    #[track_caller]
    pub fn balanced(&self) -> Result<Self> {
        let _call = Call::enter("balanced");
        let (group, own) = (&self.group, self.local_rows());
        let _phase = Phase::on(group, "balanced", &[], &self.id)?;
        let weights = cuts_of(group.all_gather(self.rows.values.len() + own.len())?);
        let (before, total) = (weights[group.rank()], weights[group.size()]);
        // A row goes to the rank in whose share its middle lies.
        let mut lens = vec![0; group.size()];
        for row in 0..own.len() {
            let span = self.rows.span(row);
            let middle = before + row + span.start + span.len() / 2;
            lens[(middle as u128 * group.size() as u128 / total as u128) as usize] += 1;
        }
        group.all_reduce_slice(&mut lens, |a, b| a + b)?;
        Self::assemble(group, self.shape, cuts_of(lens), |assembly| {
            self.each_entry(|row, column, value| assembly.add(row, column, value))
        })
    }
}
