//! The vectorised loops over one tile. Their exact shape decides whether the compiler uses vectors.

use super::row::{ABSENT, CONTIGUOUS, FIXED, PREFETCH_DISTANCE, Row, STRIDED};
use crate::number::{Number, update};
use crate::prefetch::prefetch_stretch;
use crate::task::{IN_A, IN_B, Loop, Offsets, Task, Walk, list_offsets, trips};
use pulp::{Simd, WithSimd};
use std::ops::Range;

/// An innermost loop along the result is cut into *strips* of this many elements, which are summed
/// side by side.
pub(super) const STRIP: usize = 128;
/// In a strip, each run of this many terms is summed apart before it joins the total, to limit rounding.
const TERMS_IN_A_RUN: usize = 64;
/// An innermost loop along the sum keeps this many partial sums, so that its additions are independent.
const MANY_SUMS: usize = 32;
/// The number of partial sums for the end of a row, which is too short for `MANY_SUMS`.
const FEW_SUMS: usize = 8;

/// A task that fits the cache, whose last loop is the innermost. Only `run_tile` makes a `Tile`,
/// and its caller vouches for the task.
pub(super) struct Tile<T>(pub Task<T>);

impl<T: Number> WithSimd for Tile<T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Tile(mut task) = self;
        let inner = task.loops.pop().expect("a tile has its inner loop");
        let element = size_of::<T>() as isize;
        // SAFETY: the tile lies within a valid task, and each arm names the strides that it has.
        unsafe {
            match (inner.a == element, task.b.is_some()) {
                (true, false) => sweep::<T, CONTIGUOUS, ABSENT>(task, inner),
                (false, false) => sweep::<T, STRIDED, ABSENT>(task, inner),
                (true, true) if inner.b == 0 => sweep::<T, CONTIGUOUS, FIXED>(task, inner),
                (true, true) if inner.b == element => {
                    sweep::<T, CONTIGUOUS, CONTIGUOUS>(task, inner)
                }
                (_, true) => sweep::<T, STRIDED, STRIDED>(task, inner),
            }
        }
    }
}

/// The offsets of the factors in each trip of the summed loops, apart from the innermost loop.
#[derive(Default)]
struct Terms {
    in_a: Vec<isize>,
    in_b: Vec<isize>,
}

/// Computes one tile. `task` has all its loops but `inner`.
///
/// # Safety
/// With `inner` among its loops, `task` meets the contract of [`contract`](crate::contract), and has no
/// empty loop. `A` and `B` say truly how `inner` moves through each factor.
#[inline(always)]
unsafe fn sweep<T: Number, const A: u8, const B: u8>(task: Task<T>, inner: Loop) {
    let (summed, kept): (Vec<Loop>, Vec<Loop>) =
        task.loops.iter().partition(|each| each.is_summed());
    let mut terms = Terms::default();
    list_offsets(&summed, IN_A, 0..trips(&summed), &mut terms.in_a);
    list_offsets(&summed, IN_B, 0..trips(&summed), &mut terms.in_b);
    let b = task.b.unwrap_or(task.a);
    let first_row = Row::<T, A, B> {
        a: task.a.start,
        b: b.start,
        inner,
        conjugates_a: task.a.conjugated,
        conjugates_b: b.conjugated,
    };
    let mut walk = Walk::new(kept);
    let mut strips = [[T::zero(); STRIP]; 2];
    loop {
        let Offsets { a, b, c } = walk.offsets;
        let row = first_row.shifted(a, b);
        let result = task.c.wrapping_byte_offset(c);
        // SAFETY: the walk, the terms and the inner loop together stay within the tile.
        unsafe {
            if inner.is_summed() {
                update(
                    result,
                    sum_rows(row, &terms).scaled_by(task.alpha),
                    task.beta,
                );
            } else {
                for first in (0..inner.len).step_by(STRIP) {
                    let at = first as isize;
                    let row = row.shifted(at * inner.a, at * inner.b);
                    let sums = add_rows(row, &terms, STRIP.min(inner.len - first), &mut strips);
                    store(sums, result.byte_offset(at * inner.c), inner.c, &task);
                }
            }
        }
        if !walk.advance() {
            return;
        }
    }
}

/// The sum of all products in the rows of all terms.
///
/// # Safety
/// At the offsets of each term, the whole row lies within the factors.
#[inline(always)]
unsafe fn sum_rows<T: Number, const A: u8, const B: u8>(row: Row<T, A, B>, terms: &Terms) -> T {
    let len = row.inner.len;
    let end_of_many = len / MANY_SUMS * MANY_SUMS;
    let end_of_few = len / FEW_SUMS * FEW_SUMS;
    let mut many = [T::zero(); MANY_SUMS];
    let mut few = [T::zero(); FEW_SUMS];
    let mut rest = T::zero();
    for (&in_a, &in_b) in terms.in_a.iter().zip(&terms.in_b) {
        let row = row.shifted(in_a, in_b);
        // SAFETY: every index is below `len`.
        unsafe {
            add_to_partial_sums(&mut many, row, 0..end_of_many);
            add_to_partial_sums(&mut few, row, end_of_many..end_of_few);
            let mut rest_of_row = T::zero();
            for index in end_of_few..len {
                rest_of_row += row.product(index);
            }
            rest += rest_of_row;
        }
    }
    // Without this, the compiler shapes the loops above for the additions below, and loses the vectors.
    let (many, mut few) = std::hint::black_box((many, few));
    // The partial sums are added pairwise.
    for (number, sum) in few.iter_mut().enumerate() {
        *sum += (many[number] + many[number + 8]) + (many[number + 16] + many[number + 24]);
    }
    ((few[0] + few[4]) + (few[1] + few[5])) + ((few[2] + few[6]) + (few[3] + few[7])) + rest
}

/// Deals the products `range` out to the `N` partial `sums` in turn.
///
/// # Safety
/// The row has an element for each index in `range`, and `N` divides the length of `range`.
#[inline(always)]
unsafe fn add_to_partial_sums<T: Number, const A: u8, const B: u8, const N: usize>(
    sums: &mut [T; N],
    row: Row<T, A, B>,
    range: Range<usize>,
) {
    let mut first = range.start;
    while first < range.end {
        row.prefetch(first..first + N);
        for (number, sum) in sums.iter_mut().enumerate() {
            // SAFETY: the index lies in `range`.
            *sum += unsafe { row.product(first + number) };
        }
        first += N;
    }
}

/// The first `len` products of the rows of all terms, added element by element.
///
/// `run_sums` holds the sums of the current run of terms, and `total` the sums of the completed runs.
///
/// # Safety
/// At the offsets of each term, the row's first `len` elements lie within the factors.
#[inline(always)]
unsafe fn add_rows<'a, T: Number, const A: u8, const B: u8>(
    row: Row<T, A, B>,
    terms: &Terms,
    len: usize,
    [total, run_sums]: &'a mut [[T; STRIP]; 2],
) -> &'a [T] {
    let total = &mut total[..len];
    let run_sums = &mut run_sums[..len];
    for (term, (&in_a, &in_b)) in terms.in_a.iter().zip(&terms.in_b).enumerate() {
        let row = row.shifted(in_a, in_b);
        row.prefetch(0..len);
        let begins_a_run = term % TERMS_IN_A_RUN == 0;
        if term == TERMS_IN_A_RUN {
            total.copy_from_slice(run_sums);
        } else if begins_a_run && term != 0 {
            add_to(total, run_sums);
        }
        for (index, sum) in run_sums.iter_mut().enumerate() {
            // SAFETY: the index is below `len`.
            let product = unsafe { row.product(index) };
            *sum = if begins_a_run {
                product
            } else {
                *sum + product
            };
        }
    }
    if terms.in_a.len() > TERMS_IN_A_RUN {
        add_to(run_sums, total);
    }
    run_sums
}

#[inline(always)]
fn add_to<T: Number>(sums: &mut [T], more: &[T]) {
    for (sum, &more) in sums.iter_mut().zip(more) {
        *sum += more;
    }
}

/// Scales `sums`, and adds them to the result's elements from `start` on.
///
/// # Safety
/// The result has an element for each sum, `stride` bytes apart, and nothing else uses those elements.
#[inline(always)]
unsafe fn store<T: Number>(sums: &[T], start: *mut T, stride: isize, task: &Task<T>) {
    let Task { alpha, beta, .. } = *task;
    // SAFETY: the result has an element for each sum.
    unsafe {
        let element = size_of::<T>() as isize;
        if stride == element {
            prefetch_stretch(
                start.wrapping_byte_add(PREFETCH_DISTANCE),
                size_of_val(sums),
            );
        }
        // Each arm has constants, so that the compiler makes it a loop with no branches.
        match (stride == element, beta.is_zero()) {
            (true, true) => store_each(sums, start, element, alpha, T::zero()),
            (false, true) => store_each(sums, start, stride, alpha, T::zero()),
            (true, false) => store_each(sums, start, element, alpha, beta),
            (false, false) => store_each(sums, start, stride, alpha, beta),
        }
    }
}

/// The loop of [`store`].
///
/// # Safety
/// The result has an element for each sum, `stride` bytes apart, and nothing else uses those elements.
#[inline(always)]
unsafe fn store_each<T: Number>(sums: &[T], start: *mut T, stride: isize, alpha: T, beta: T) {
    for (index, &sum) in sums.iter().enumerate() {
        // SAFETY: the result has an element for each sum.
        unsafe {
            update(
                start.byte_offset(index as isize * stride),
                sum.scaled_by(alpha),
                beta,
            )
        };
    }
}
