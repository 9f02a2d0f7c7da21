//! The product of a sparse matrix and a vector.

use super::matrix::SparseMatrix;
use crate::geometry::tile::chunks;
use crate::groups::threads::{Share, in_shares};
use crate::storage::memory::Memory;
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::error::same_shape;
use crate::{Element, Patch, Result};
use ndarray::Ix1;
use rma_engine::{Call, Op};
use std::ops::Range;
use std::sync::PoisonError;

/// The rows whose results are moved at once.
const ROWS: usize = 1 << 14;

impl<T: Element> SparseMatrix<T> {
    /// Gets the elements of `x` that this rank's rows use.
    fn fetch(&self, x: &Patch<T, Ix1>, fetched: &mut [T]) -> Result<()> {
        let (x, start, mut done) = (x.region(), fetched.as_mut_ptr(), 0);
        x.storage.completing(|handle| {
            for run in &self.runs {
                // SAFETY: `fetched` has a place for each needed column, and outlives the transfer.
                unsafe { x.start_range(Op::Get, run.clone(), start.add(done).cast(), handle)? };
                done += run.len();
            }
            let rest = &self.needed[done..];
            let places = std::ptr::slice_from_raw_parts(start.wrapping_add(done), rest.len());
            // SAFETY: these are the last places in `fetched`, which outlives the transfer.
            unsafe { x.start_list(Op::Get, rest, places, handle) }
        })
    }

    /// Calls `update` with each of `results`, which start at own row `first`, and that row times `x`.
    #[inline]
    fn multiply_rows(&self, first: usize, x: &[T], results: &mut [T], update: impl Fn(&mut T, T)) {
        assert_eq!(x.len(), self.needed.len());
        for (result, ends) in results.iter_mut().zip(self.starts[first..].windows(2)) {
            let entries = self.slots[ends[0]..ends[1]]
                .iter()
                .zip(&self.values[ends[0]..ends[1]]);
            let sum = entries.fold(T::zeroed(), |sum, (&slot, &value)| {
                // SAFETY: every slot is a place in `needed`, which is as long as `x`.
                sum.plus(value.times(unsafe { *x.get_unchecked(slot as usize) }))
            });
            update(result, sum);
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
        let own: Range<usize> = share.of(self.rows.len());
        let mut buffer = vec![T::zeroed(); own.len().min(ROWS)];
        chunks(own, ROWS).try_for_each(|own| {
            let results = &mut buffer[..own.len()];
            let part = y
                .selection
                .narrowed(0, self.rows.start + own.start..self.rows.start + own.end);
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
    /// and regular blocks move least. If `beta` is 0, the old elements are not read.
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
            in_shares(group, a.values.len(), &multiply)
                .into_iter()
                .collect()
        }))
    }
}
