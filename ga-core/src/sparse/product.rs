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

/// The rows whose results are moved at once.
const ROWS: usize = 1 << 14;

impl<T: Element> SparseMatrix<T> {
    /// Gets the elements of `x` that this rank's rows use. The singles arrive at the end of `fetched`.
    fn fetch(&self, x: &Patch<T, Ix1>, fetched: &mut Vec<T>) -> Result<()> {
        let Fetches {
            runs,
            single_slots,
            single_columns,
        } = &self.fetches;
        let (x, columns) = (x.region(), &self.rows.columns);
        if fetched.len() != columns.len() + single_columns.len() {
            *fetched = memory::zeros(&self.group, columns.len() + single_columns.len())?;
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
        (single_slots.iter().zip(singles))
            .for_each(|(&slot, value)| by_slot[slot as usize] = *value);
        Ok(())
    }

    /// Calls `update` with each of `results`, which start at own row `first`, and that row times `x`.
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

    /// # Safety
    /// `y` holds `T` and has the matrix's rows, a phase borrows it mutably, and `share` is taken once.
    unsafe fn multiply(
        &self,
        share: Share,
        [alpha, beta]: [T; 2],
        x: &[T],
        y: &Region,
    ) -> Result<()> {
        let first_row = self.local_rows().start;
        let own = share.of(self.local_rows().len());
        let mut buffer = vec![T::zeroed(); own.len().min(ROWS)];
        chunks(own, ROWS).try_for_each(|own| {
            let results = &mut buffer[..own.len()];
            let part = y
                .selection
                .narrowed(0, first_row + own.start..first_row + own.end);
            let transfer = |op, results: &mut [T]| {
                let memory =
                    Memory::dense(results.as_mut_ptr().cast(), part.shape(), size_of::<T>());
                // SAFETY: `results` has the part's length, and no other rank or thread has these rows.
                unsafe { y.storage.transfer(op, &part, &memory) }
            };
            if beta == T::zeroed() {
                self.multiply_rows(own.start, x, results, |y, sum| *y = alpha.times(sum));
            } else {
                transfer(Op::Get, results)?;
                self.multiply_rows(own.start, x, results, |y, sum| {
                    *y = alpha.times(sum).plus(beta.times(*y))
                });
            }
            transfer(Op::Put, results)
        })
    }
}

impl<T: Element> Patch<T, Ix1> {
    /// Sets the vector to `alpha * a * x + beta * self`, for a sparse `a`. Collective.
    ///
    /// Each rank fetches only the elements of `x` that its rows use. The vectors may have any layouts,
    /// and [`SparseMatrix::row_layout`] moves least. If `beta` is 0, the old elements are not read.
    #[track_caller]
    pub fn spmv(&mut self, alpha: T, a: &SparseMatrix<T>, x: &Self, beta: T) -> Result<()> {
        let _call = Call::enter("spmv");
        let (group, y) = (self.group(), self.region());
        let phase = Phase::on(group, "spmv", &[y, x.region()], &a.id)?;
        phase.check_group(&a.group)?;
        same_shape(&[a.dim().1], x.shape())?;
        same_shape(&[a.dim().0], self.shape())?;
        let fetched = &mut *a.fetched.lock().unwrap_or_else(PoisonError::into_inner);
        phase.finish(a.fetch(x, fetched).and_then(|()| {
            // SAFETY: the shapes agree, the phase borrows `self` mutably, and each share comes once.
            let multiply = |share| unsafe { a.multiply(share, [alpha, beta], fetched, y) };
            in_shares(group, a.rows.values.len(), &multiply)
                .into_iter()
                .collect()
        }))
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
