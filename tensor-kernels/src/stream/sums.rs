//! Adds up the products of rows. The exact shape of these loops decides whether the compiler uses vectors.

use super::row::Row;
use crate::number::Number;
use crate::task::Loop;
use std::ops::Range;

/// An innermost loop along the result is cut into *strips* of this many elements, which are summed
/// side by side.
pub(super) const STRIP: usize = 128;
/// In a strip, each run of this many terms is summed apart before it joins the total, to limit rounding.
const TERMS_IN_A_RUN: usize = 64;
/// An innermost loop along the sum keeps this many partial sums, so that its additions are independent.
pub(super) const MANY_SUMS: usize = 32;
/// The number of partial sums for the end of a row, which is too short for `MANY_SUMS`.
pub(super) const FEW_SUMS: usize = 8;

/// Whether a strip of this length is a few whole groups of sums, which are then kept in registers.
#[inline(always)]
pub(super) fn stays_in_registers(len: usize) -> bool {
    len < MANY_SUMS && len.is_multiple_of(FEW_SUMS)
}

/// The offsets of the factors in each trip of the summed loops, apart from the innermost loop.
#[derive(Default)]
pub(super) struct Terms {
    pub in_a: Vec<isize>,
    pub in_b: Vec<isize>,
}

/// Sets each of `sums` to the sum of one row's products. The loop `across` leads from row to row.
///
/// # Safety
/// There is a row for each sum, and it lies within the factors.
#[inline(always)]
pub(super) unsafe fn sum_short_rows<T: Number, const A: u8, const B: u8>(
    mut row: Row<T, A, B>,
    across: Loop,
    sums: &mut [T],
) -> &[T] {
    let len = row.inner.len;
    let end_of_few = len / FEW_SUMS * FEW_SUMS;
    for sum in sums.iter_mut() {
        let mut total = T::zero();
        row.prefetch(0..len);
        // SAFETY: every index is below `len`.
        unsafe {
            for first in (0..end_of_few).step_by(FEW_SUMS) {
                let mut halves = [T::zero(); FEW_SUMS / 2];
                for (number, half) in halves.iter_mut().enumerate() {
                    *half =
                        row.product(first + number) + row.product(first + number + FEW_SUMS / 2);
                }
                total += (halves[0] + halves[2]) + (halves[1] + halves[3]);
            }
            for index in end_of_few..len {
                total += row.product(index);
            }
        }
        *sum = total;
        row = row.shifted(across.a, across.b);
    }
    sums
}

/// [`add_rows`] for a strip that [stays in registers](stays_in_registers).
///
/// # Safety
/// At the offsets of each term, the row has an element for each of `sums`.
#[inline(always)]
pub(super) unsafe fn add_short_rows<'a, T: Number, const A: u8, const B: u8>(
    row: Row<T, A, B>,
    terms: &Terms,
    sums: &'a mut [T],
) -> &'a [T] {
    let (groups, _) = sums.as_chunks_mut::<FEW_SUMS>();
    for (number, group) in groups.iter_mut().enumerate() {
        let elements = number * FEW_SUMS..(number + 1) * FEW_SUMS;
        let mut total = [T::zero(); FEW_SUMS];
        let runs_in_a = terms.in_a.chunks(TERMS_IN_A_RUN);
        for (in_a, in_b) in runs_in_a.zip(terms.in_b.chunks(TERMS_IN_A_RUN)) {
            let mut run_sums = [T::zero(); FEW_SUMS];
            for (&in_a, &in_b) in in_a.iter().zip(in_b) {
                // SAFETY: the row has the elements of this group of sums.
                unsafe {
                    add_to_partial_sums(&mut run_sums, row.shifted(in_a, in_b), elements.clone())
                };
            }
            add_to(&mut total, &run_sums);
        }
        *group = total;
    }
    sums
}

/// The sum of all products in the rows of all terms.
///
/// # Safety
/// At the offsets of each term, the whole row lies within the factors.
#[inline(always)]
pub(super) unsafe fn sum_rows<T: Number, const A: u8, const B: u8>(
    row: Row<T, A, B>,
    terms: &Terms,
) -> T {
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
pub(super) unsafe fn add_rows<'a, T: Number, const A: u8, const B: u8>(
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
