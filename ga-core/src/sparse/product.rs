//! The product of a sparse matrix and a vector.

use super::matrix::{Fetches, SparseMatrix};
use super::rows::Rows;
use crate::geometry::tile::chunks;
use crate::groups::threads::{Share, in_shares};
use crate::storage::memory::{self, Memory};
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::error::same_shape;
use crate::values::summation::by_halves;
use crate::{Element, Patch, Result};
use ndarray::Ix1;
use rma_engine::{Call, Op};
use std::ops::Range;
use std::sync::PoisonError;

/// The number of rows whose results are transferred at once.
const ROWS: usize = 1 << 14;

impl<T: Element> SparseMatrix<T> {
    /// Gets the elements of `x` that this rank's rows use, into `fetched` in the order of their slots.
    ///
    /// The elements that are fetched singly arrive in extra space at the end of `fetched`, and are then
    /// copied to their slots.
    fn fetch(&self, x: &Patch<T, Ix1>, fetched: &mut Vec<T>) -> Result<()> {
        let Fetches {
            runs,
            single_slots,
            single_columns,
        } = &self.fetches;
        let x = x.region();
        let columns = &self.rows.columns;
        let buffer_len = columns.len() + single_columns.len();
        if fetched.len() != buffer_len {
            *fetched = memory::zeros(&self.group, buffer_len)?;
        }
        let (by_slot, singles) = fetched.split_at_mut(columns.len());
        let start = by_slot.as_mut_ptr();
        x.storage.completing(|handle| {
            for slots in runs {
                let run = columns[slots.start]..columns[slots.start] + slots.len();
                // SAFETY: `by_slot` has a place for each slot, and outlives the transfer.
                unsafe { x.start_range(Op::Get, run, start.add(slots.start).cast(), handle)? };
            }
            // SAFETY: `singles` has a place for each of these columns, and outlives the transfer.
            unsafe { x.start_list(Op::Get, single_columns, &raw mut *singles, handle) }
        })?;
        for (&slot, value) in single_slots.iter().zip(singles) {
            by_slot[slot as usize] = *value;
        }
        Ok(())
    }

    /// Calls `update(result, row times x)` for each of `results`, which belong to consecutive rows.
    ///
    /// `first` is the first of those rows, counting from this rank's first row. `x` is indexed by slot.
    #[inline]
    fn multiply_rows(&self, first: usize, x: &[T], results: &mut [T], update: impl Fn(&mut T, T)) {
        let Rows {
            starts,
            slots,
            values,
            columns,
        } = &self.rows;
        assert!(x.len() >= columns.len());
        let sum = |entries: Range<usize>| {
            let entries = slots[entries.clone()].iter().zip(&values[entries]);
            entries.fold(T::zeroed(), |sum, (&slot, &value)| {
                // SAFETY: every slot is a place in `columns`, and `x` is no shorter.
                sum.plus(value.times(unsafe { *x.get_unchecked(slot as usize) }))
            })
        };
        for (result, ends) in results.iter_mut().zip(starts[first..].windows(2)) {
            update(result, by_halves(ends[0]..ends[1], &sum, &T::plus));
        }
    }

    /// Sets one thread's `share` of this rank's rows of `y` to `alpha * self * x + beta * y`.
    ///
    /// # Safety
    /// `y` holds `T`, and has as many elements as the matrix has rows. A phase borrows `y` mutably. No
    /// other call has the same `share`.
    unsafe fn multiply(&self, share: Share, alpha: T, x: &[T], beta: T, y: &Region) -> Result<()> {
        let first_row = self.local_rows().start;
        let share_rows = share.of(self.local_rows().len());
        let mut buffer = vec![T::zeroed(); share_rows.len().min(ROWS)];
        for rows in chunks(share_rows, ROWS) {
            let results = &mut buffer[..rows.len()];
            let global_rows = first_row + rows.start..first_row + rows.end;
            let part = y.selection.narrowed(0, global_rows);
            let transfer = |op, results: &mut [T]| {
                let memory =
                    Memory::dense(results.as_mut_ptr().cast(), part.shape(), size_of::<T>());
                // SAFETY: `results` has the part's length, and no other rank or thread has these rows.
                unsafe { y.storage.transfer(op, &part, &memory) }
            };
            if beta == T::zeroed() {
                self.multiply_rows(rows.start, x, results, |y, sum| *y = alpha.times(sum));
            } else {
                transfer(Op::Get, results)?;
                self.multiply_rows(rows.start, x, results, |y, sum| {
                    *y = alpha.times(sum).plus(beta.times(*y))
                });
            }
            transfer(Op::Put, results)?;
        }
        Ok(())
    }
}

impl<T: Element> Patch<T, Ix1> {
    /// Sets the vector to `alpha * a * x + beta * self`, for a sparse `a`. Collective.
    ///
    /// Each rank fetches only the elements of `x` that its rows use. The vectors may have any layouts,
    /// but [`SparseMatrix::row_layout`] moves the least data. If `beta` is 0, the old elements are not read.
    #[track_caller]
    pub fn spmv(&mut self, alpha: T, a: &SparseMatrix<T>, x: &Self, beta: T) -> Result<()> {
        let _call = Call::enter("spmv");
        let group = self.group();
        let y = self.region();
        let phase = Phase::on(group, "spmv", &[y, x.region()], &a.id)?;
        phase.check_group(&a.group)?;
        let (rows, columns) = a.dim();
        same_shape(&[columns], x.shape())?;
        same_shape(&[rows], self.shape())?;
        let fetched = &mut *a.fetched.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = a.fetch(x, fetched).and_then(|()| {
            // SAFETY: the shapes agree, the phase borrows `self` mutably, and each share comes once.
            let multiply = |share| unsafe { a.multiply(share, alpha, fetched, beta, y) };
            let outcomes = in_shares(group, a.rows.values.len(), &multiply);
            outcomes.into_iter().collect()
        });
        phase.finish(outcome)
    }

    /// [`spmv`](Self::spmv) by the transpose of `a`, which is not conjugated. Collective.
    ///
    /// The first call makes that transpose, and `a` keeps it.
    #[track_caller]
    pub fn spmv_transposed(
        &mut self,
        alpha: T,
        a: &SparseMatrix<T>,
        x: &Self,
        beta: T,
    ) -> Result<()> {
        let _call = Call::enter("spmv_transposed");
        let transposed = match a.transposed.get() {
            Some(transposed) => transposed,
            None => {
                let transposed = Box::new(a.transpose()?);
                a.transposed.get_or_init(|| transposed)
            }
        };
        self.spmv(alpha, transposed, x, beta)
    }
}
