//! The inner loops of reductions along an axis.

use super::slabs::{Kernel, Slab};
use crate::values::summation::{Cascade, IN_A_ROW};
use bytemuck::{Pod, cast_slice};
use std::marker::PhantomData;
use std::ops::Range;

impl Slab {
    /// The slab's elements, which begin at `start`.
    ///
    /// # Safety
    /// As for [`Kernel::add`], with `T` as the type, and for as long as the slice is used.
    unsafe fn values<'a, T>(self, start: *const u8) -> &'a [T] {
        // SAFETY: `start` is aligned and holds this many elements, by this function's contract.
        unsafe { std::slice::from_raw_parts(start.cast(), self.outer * self.len * self.inner) }
    }

    /// Folds the `values` at the indices `along` of the middle axis into `results`, in ascending order.
    #[inline]
    pub fn fold<T: Copy, U: Copy>(
        self,
        results: &mut [U],
        values: &[T],
        along: Range<usize>,
        mut fold: impl FnMut(U, T) -> U,
    ) {
        let planes = values.chunks((self.len * self.inner).max(1));
        for (results, plane) in results.chunks_mut(self.inner).zip(planes) {
            let rows = &plane[along.start * self.inner..along.end * self.inner];
            for row in rows.chunks(self.inner) {
                for (result, &x) in results.iter_mut().zip(row) {
                    *result = fold(*result, x);
                }
            }
        }
    }
}

/// Gives each slab to a closure, which updates the results in place.
pub(super) struct InOrder<T, U, F> {
    init: U,
    update: F,
    whole_lanes: bool,
    results: Vec<U>,
    values: PhantomData<T>,
}

impl<T, U, F: FnMut(&mut [U], &[T], Slab)> InOrder<T, U, F> {
    pub fn new(init: U, update: F) -> Self {
        InOrder {
            init,
            update,
            whole_lanes: false,
            results: Vec::new(),
            values: PhantomData,
        }
    }

    pub fn on_whole_lanes(self) -> Self {
        InOrder {
            whole_lanes: true,
            ..self
        }
    }
}

impl<T, U: Pod, F: FnMut(&mut [U], &[T], Slab)> Kernel for InOrder<T, U, F> {
    fn needs_whole_lanes(&self) -> bool {
        self.whole_lanes
    }

    fn begin(&mut self, count: usize) {
        self.results.clear();
        self.results.resize(count, self.init);
    }

    unsafe fn add(&mut self, values: *const u8, slab: Slab) {
        // SAFETY: the kernel's type is `T`, and the slice ends with this call.
        (self.update)(&mut self.results, unsafe { slab.values(values) }, slab)
    }

    fn finish(&mut self) -> &[u8] {
        cast_slice(&self.results)
    }
}

/// Joins values pairwise. `join` is associative and commutative.
pub(super) struct Pairwise<T, J> {
    identity: T,
    join: J,
    /// For each result, the total of its latest terms.
    latest: Vec<T>,
    /// How many terms each total in `latest` holds. At most [`IN_A_ROW`].
    terms: usize,
    /// The lists of totals that have been set aside.
    earlier: Cascade<Vec<T>>,
    /// Lists that can be used again, to save allocations.
    spare: Vec<Vec<T>>,
    /// Totals one long contiguous lane. It is empty between lanes.
    in_lane: Cascade<T>,
}

impl<T: Pod, J: Fn(T, T) -> T> Pairwise<T, J> {
    pub fn new(identity: T, join: J) -> Self {
        Pairwise {
            identity,
            join,
            latest: Vec::new(),
            terms: 0,
            earlier: Cascade::default(),
            spare: Vec::new(),
            in_lane: Cascade::default(),
        }
    }

    /// If the latest totals can take no more terms, moves them to `earlier` and starts new totals.
    fn make_room(&mut self) {
        if self.terms == IN_A_ROW {
            let empty = self.spare.pop().unwrap_or_default();
            let full = std::mem::replace(&mut self.latest, empty);
            self.begin(full.len());
            self.earlier
                .push(full, join_rows(&self.join, &mut self.spare));
        }
    }

    /// Adds values in which each lane is `len` contiguous elements. A lane's total counts as one term.
    fn add_lanes(&mut self, values: &[T], len: usize) {
        self.make_room();
        for (result, lane) in self.latest.iter_mut().zip(values.chunks(len)) {
            let total = if len <= IN_A_ROW {
                lane.iter().copied().fold(self.identity, &self.join)
            } else {
                self.in_lane
                    .extend(lane, lane, self.identity, |x, _| x, &self.join);
                self.in_lane.finish(self.identity, &self.join)
            };
            *result = (self.join)(*result, total);
        }
        self.terms += 1;
    }
}

/// A function that joins two lists of totals element by element. It reuses the first list for the
/// result, and keeps the second in `spare`.
fn join_rows<T: Copy>(
    join: &impl Fn(T, T) -> T,
    spare: &mut Vec<Vec<T>>,
) -> impl FnMut(Vec<T>, Vec<T>) -> Vec<T> {
    move |mut earlier, later| {
        for (total, &x) in earlier.iter_mut().zip(&later) {
            *total = join(*total, x);
        }
        spare.push(later);
        earlier
    }
}

impl<T: Pod, J: Fn(T, T) -> T> Kernel for Pairwise<T, J> {
    fn begin(&mut self, count: usize) {
        self.latest.clear();
        self.latest.resize(count, self.identity);
        self.terms = 0;
    }

    unsafe fn add(&mut self, values: *const u8, slab: Slab) {
        // SAFETY: the kernel's type is `T`, and the slice ends with this call.
        let values = unsafe { slab.values(values) };
        if slab.inner == 1 && slab.len != 0 {
            return self.add_lanes(values, slab.len);
        }
        let mut done = 0;
        while done < slab.len {
            self.make_room();
            let count = (slab.len - done).min(IN_A_ROW - self.terms);
            slab.fold(&mut self.latest, values, done..done + count, &self.join);
            self.terms += count;
            done += count;
        }
    }

    fn finish(&mut self) -> &[u8] {
        let latest = std::mem::take(&mut self.latest);
        self.latest = self
            .earlier
            .finish(latest, join_rows(&self.join, &mut self.spare));
        cast_slice(&self.latest)
    }
}
