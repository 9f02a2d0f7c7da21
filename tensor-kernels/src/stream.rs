//! Contractions whose speed is that of memory: sums, permutations, dot products, and products by a vector.
//!
//! The loops are cut into tiles that fit the cache. In a tile, one loop is innermost and becomes vector
//! instructions. That loop runs either along the result or along the sum.

use crate::number::{Number, update};
use crate::prefetch::{prefetch_operand, prefetch_stretch};
use crate::task::{
    IN_A, IN_B, IN_C, Loop, Offsets, Task, Walk, elements, list_offsets, sort_by_memory, trips,
};
use crate::tiling::tile_extents;
use pulp::{Simd, WithSimd};
use std::ops::Range;

/// The bytes of all operands in one tile.
const TILE_BYTES: usize = 256 << 10;
/// The elements of the result that are summed side by side.
const LANE: usize = 128;
/// Along the result, this many terms are summed apart before they join the others, to limit rounding.
const TERMS_IN_A_ROW: usize = 64;
/// Along the sum, the numbers of partial sums for whole and for short stretches.
const WAYS: usize = 32;
const FEW_WAYS: usize = 8;
/// How many bytes ahead of a contiguous row its operand is prefetched. Memory delivers about this many
/// in the time that one request takes.
const LEAD: usize = 4096;

// How the innermost loop moves through a factor. These are numbers because they are generic constants.
const CONTIGUOUS: u8 = 0;
const FIXED: u8 = 1;
const STRIDED: u8 = 2;
const ABSENT: u8 = 3;

/// # Safety
/// As for [`contract`](crate::contract). No loop is empty.
pub(crate) unsafe fn run<T: Number, S: Simd>(simd: S, mut task: Task<T>) {
    let largest = [IN_C, IN_B, IN_A]
        .into_iter()
        .max_by_key(|&stride| elements(&task.loops, stride));
    sort_by_memory(&mut task.loops, largest.unwrap_or(IN_A));
    let inner = take_inner_loop::<T>(&mut task.loops);
    task.loops.push(inner);
    if inner.a == 0 {
        task.swap_factors();
    }
    let extents = tile_extents(&task.loops, TILE_BYTES / size_of::<T>());
    // SAFETY: the arguments are this function's own.
    unsafe { run_tiles(simd, task, &extents, 0) };
}

/// Removes the loop that costs least as the innermost. The costs are rough cycles for each term.
fn take_inner_loop<T>(loops: &mut Vec<Loop>) -> Loop {
    let terms = trips(loops.iter().filter(|each| each.is_summed())) as f64;
    let access = |stride: isize| match stride {
        0 => 0.0,
        _ if stride == size_of::<T>() as isize => 0.15,
        _ => 1.0,
    };
    let cost = |each: &Loop| {
        let start = 12.0 / each.len.min(LANE) as f64;
        let finish = if each.is_summed() {
            20.0
        } else {
            access(each.c)
        };
        access(each.a) + access(each.b) + start + finish / terms
    };
    let cheapest = (0..loops.len()).min_by(|&x, &y| cost(&loops[x]).total_cmp(&cost(&loops[y])));
    cheapest.map_or(Loop::ONCE, |which| loops.remove(which))
}

/// Cuts the loops from number `which` on into their `extents`.
unsafe fn run_tiles<T: Number, S: Simd>(simd: S, task: Task<T>, extents: &[usize], which: usize) {
    let is_cut = |&which: &usize| extents[which] < task.loops[which].len;
    let Some(which) = (which..extents.len()).find(is_cut) else {
        // SAFETY: the task is valid.
        return unsafe { run_tile(simd, task) };
    };
    for part in parts(&task, which, extents[which]) {
        // SAFETY: the part lies within the task.
        unsafe { run_tiles(simd, part, extents, which + 1) };
    }
}

/// Cuts loop number `which` into parts of `extent`, which are to run in order.
fn parts<T: Number>(task: &Task<T>, which: usize, extent: usize) -> impl Iterator<Item = Task<T>> {
    let cut = task.loops[which];
    (0..cut.len).step_by(extent).map(move |first| {
        let mut part = task.part(which, first..cut.len.min(first + extent));
        if cut.is_summed() && first != 0 {
            part.beta = T::one();
        }
        part
    })
}

unsafe fn run_tile<T: Number, S: Simd>(simd: S, task: Task<T>) {
    let inner = task.loops[task.loops.len() - 1];
    // The inner loop meets the lines of a strided operand out of order, so they are all fetched first.
    let is_strided = |stride: isize| stride.unsigned_abs() > size_of::<T>();
    if is_strided(inner.a) {
        prefetch_operand(task.a.start, &task.loops, IN_A);
    }
    if let Some(b) = task.b.filter(|_| is_strided(inner.b)) {
        prefetch_operand(b.start, &task.loops, IN_B);
    }
    if is_strided(inner.c) {
        prefetch_operand(task.c, &task.loops, IN_C);
    }
    simd.vectorize(Tile(task));
}

/// A task that fits the cache, whose last loop is the innermost. Only [`run_tile`] makes one.
struct Tile<T>(Task<T>);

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

/// The products along the innermost loop, for one trip of all other loops.
#[derive(Clone, Copy)]
struct Row<T, const A: u8, const B: u8> {
    a: *const T,
    b: *const T,
    inner: Loop,
    conjugates_a: bool,
    conjugates_b: bool,
}

impl<T: Number, const A: u8, const B: u8> Row<T, A, B> {
    #[inline(always)]
    fn shifted(mut self, a: isize, b: isize) -> Self {
        self.a = self.a.wrapping_byte_offset(a);
        self.b = self.b.wrapping_byte_offset(b);
        self
    }

    /// Asks for the memory that lies some way after the elements `range`, which is most likely needed next.
    #[inline(always)]
    fn prefetch(&self, range: Range<usize>) {
        let bytes = range.len() * size_of::<T>();
        for (start, access) in [(self.a, A), (self.b, B)] {
            if access == CONTIGUOUS {
                prefetch_stretch(
                    start.wrapping_add(range.start).wrapping_byte_add(LEAD),
                    bytes,
                );
            }
        }
    }

    /// # Safety
    /// The row has an element number `index`.
    #[inline(always)]
    unsafe fn product(&self, index: usize) -> T {
        // SAFETY: the element exists in each factor that is present.
        unsafe {
            let a = match A {
                CONTIGUOUS => *self.a.add(index),
                _ => *self.a.byte_offset(index as isize * self.inner.a),
            };
            let a = a.conjugate_if(self.conjugates_a);
            let b = match B {
                ABSENT => return a,
                CONTIGUOUS => *self.b.add(index),
                FIXED => *self.b,
                _ => *self.b.byte_offset(index as isize * self.inner.b),
            };
            a * b.conjugate_if(self.conjugates_b)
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
    let mut lanes = [[T::zero(); LANE]; 2];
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
                for first in (0..inner.len).step_by(LANE) {
                    let at = first as isize;
                    let row = row.shifted(at * inner.a, at * inner.b);
                    let sums = add_rows(row, &terms, LANE.min(inner.len - first), &mut lanes);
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
#[inline(always)]
unsafe fn sum_rows<T: Number, const A: u8, const B: u8>(row: Row<T, A, B>, terms: &Terms) -> T {
    let len = row.inner.len;
    let end_of_many = len / WAYS * WAYS;
    let end_of_few = len / FEW_WAYS * FEW_WAYS;
    let mut many = [T::zero(); WAYS];
    let mut few = [T::zero(); FEW_WAYS];
    let mut rest = T::zero();
    for (&in_a, &in_b) in terms.in_a.iter().zip(&terms.in_b) {
        let row = row.shifted(in_a, in_b);
        // SAFETY: every index is below `len`.
        unsafe {
            add_in_ways(&mut many, row, 0..end_of_many);
            add_in_ways(&mut few, row, end_of_many..end_of_few);
            let mut rest_of_row = T::zero();
            for index in end_of_few..len {
                rest_of_row += row.product(index);
            }
            rest += rest_of_row;
        }
    }
    // Without this, the compiler shapes the loops above for the additions below, and loses the vectors.
    let (many, mut few) = std::hint::black_box((many, few));
    for (way, sum) in few.iter_mut().enumerate() {
        *sum += (many[way] + many[way + 8]) + (many[way + 16] + many[way + 24]);
    }
    ((few[0] + few[4]) + (few[1] + few[5])) + ((few[2] + few[6]) + (few[3] + few[7])) + rest
}

/// Deals the products `range` out to `sums`, whose number divides the range's length.
#[inline(always)]
unsafe fn add_in_ways<T: Number, const A: u8, const B: u8, const N: usize>(
    sums: &mut [T; N],
    row: Row<T, A, B>,
    range: Range<usize>,
) {
    let mut first = range.start;
    while first < range.end {
        row.prefetch(first..first + N);
        for (way, sum) in sums.iter_mut().enumerate() {
            // SAFETY: the index lies in `range`.
            *sum += unsafe { row.product(first + way) };
        }
        first += N;
    }
}

/// The first `len` products of the rows of all terms, added element by element.
#[inline(always)]
unsafe fn add_rows<'a, T: Number, const A: u8, const B: u8>(
    row: Row<T, A, B>,
    terms: &Terms,
    len: usize,
    [total, recent]: &'a mut [[T; LANE]; 2],
) -> &'a [T] {
    let total = &mut total[..len];
    let recent = &mut recent[..len];
    for (term, (&in_a, &in_b)) in terms.in_a.iter().zip(&terms.in_b).enumerate() {
        let row = row.shifted(in_a, in_b);
        row.prefetch(0..len);
        let starts_afresh = term % TERMS_IN_A_ROW == 0;
        if term == TERMS_IN_A_ROW {
            total.copy_from_slice(recent);
        } else if starts_afresh && term != 0 {
            add_to(total, recent);
        }
        for (index, sum) in recent.iter_mut().enumerate() {
            // SAFETY: the index is below `len`.
            let product = unsafe { row.product(index) };
            *sum = if starts_afresh {
                product
            } else {
                *sum + product
            };
        }
    }
    if terms.in_a.len() > TERMS_IN_A_ROW {
        add_to(recent, total);
    }
    recent
}

#[inline(always)]
fn add_to<T: Number>(sums: &mut [T], more: &[T]) {
    for (sum, &more) in sums.iter_mut().zip(more) {
        *sum += more;
    }
}

/// Scales `sums`, and adds them to the result's elements from `start` on.
#[inline(always)]
unsafe fn store<T: Number>(sums: &[T], start: *mut T, stride: isize, task: &Task<T>) {
    let Task { alpha, beta, .. } = *task;
    // SAFETY: the result has an element for each sum.
    unsafe {
        let element = size_of::<T>() as isize;
        if stride == element {
            prefetch_stretch(start.wrapping_byte_add(LEAD), size_of_val(sums));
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
