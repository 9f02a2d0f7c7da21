//! Walks over one tile, and stores its sums.

use super::row::{ABSENT, CONTIGUOUS, FIXED, PREFETCH_DISTANCE, Row, STRIDED};
use super::sums::{
    MANY_SUMS, STRIP, Terms, add_rows, add_short_rows, stays_in_registers, sum_rows, sum_short_rows,
};
use crate::number::{Number, update};
use crate::prefetch::prefetch_stretch;
use crate::task::{IN_A, IN_B, Loop, Offsets, Task, Walk, list_offsets, trips};
use pulp::{Simd, WithSimd};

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

/// Computes one tile. `task` has all its loops but `inner`.
///
/// # Safety
/// With `inner` among its loops, `task` meets the contract of [`contract`](crate::contract), and has no
/// empty loop. `A` and `B` say truly how `inner` moves through each factor.
#[inline(always)]
unsafe fn sweep<T: Number, const A: u8, const B: u8>(task: Task<T>, inner: Loop) {
    let (summed, mut kept): (Vec<Loop>, Vec<Loop>) =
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
    // A short row of the only term takes a few cycles, so nothing else may be done for each row.
    let has_short_sums = inner.is_summed() && inner.len < MANY_SUMS && terms.in_a.len() == 1;
    let along_result = if has_short_sums {
        kept.pop().unwrap_or(Loop::ONCE)
    } else {
        inner
    };
    let mut walk = Walk::new(kept);
    let mut strips = [[T::zero(); STRIP]; 2];
    loop {
        let Offsets { a, b, c } = walk.offsets;
        let row = first_row.shifted(a, b);
        let result = task.c.wrapping_byte_offset(c);
        // SAFETY: the walk, the terms and the other loops together stay within the tile.
        unsafe {
            if inner.is_summed() && !has_short_sums {
                update(
                    result,
                    sum_rows(row, &terms).scaled_by(task.alpha),
                    task.beta,
                );
            } else {
                for first in (0..along_result.len).step_by(STRIP) {
                    let at = first as isize;
                    let row = row.shifted(at * along_result.a, at * along_result.b);
                    let len = STRIP.min(along_result.len - first);
                    let sums = if has_short_sums {
                        sum_short_rows(row, along_result, &mut strips[0][..len])
                    } else if stays_in_registers(len) {
                        add_short_rows(row, &terms, &mut strips[0][..len])
                    } else {
                        add_rows(row, &terms, len, &mut strips)
                    };
                    store(
                        sums,
                        result.byte_offset(at * along_result.c),
                        along_result.c,
                        &task,
                    );
                }
            }
        }
        if !walk.advance() {
            return;
        }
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
