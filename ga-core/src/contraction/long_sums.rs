//! Adds up the tiles of one part of the result. A long sum is cut into runs, which are added pairwise.
//!
//! The first run goes straight to the result, and each later run to a dense buffer.

use super::indices::{A, B, C};
use crate::values::summation::Cascade;
use std::mem::{replace, take};
use tensor_kernels::{Buffer, LONGEST_RUN, Loop};

/// The most tiles in a run. Each tile is added to one running sum.
const MOST_TILES: usize = 128;

/// What a product does with the result's old values.
#[derive(Clone, Copy)]
pub(super) enum OldValues {
    Ignored,
    /// Multiplied by the caller's `beta`.
    Scaled,
    Kept,
}

/// The operations that depend on the type of the elements.
pub(super) trait Arithmetic {
    fn element_bytes(&self) -> usize;

    /// Multiplies the factors into the result. `starts` has the first element of `A`, `B` and `C`.
    ///
    /// # Safety
    /// The operands at `starts` are valid for `loops`, and nothing else uses or aliases the result.
    unsafe fn multiply(&self, loops: Vec<Loop>, starts: [*mut u8; 3], old: OldValues);

    /// Adds the elements of `from` to the elements of `to`.
    ///
    /// # Safety
    /// As for `multiply`, with `from` as the only factor and `to` as the result.
    unsafe fn add(&self, loops: Vec<Loop>, from: *const u8, to: *mut u8);
}

/// Where a tile stands among the tiles that add to the same part of the result.
#[derive(Clone, Copy)]
pub(super) struct PlaceInSum {
    pub is_first: bool,
    pub is_last: bool,
}

/// What the current run holds so far.
#[derive(Default)]
struct Run {
    terms: usize,
    tiles: usize,
    /// `None` in the first run.
    buffer: Option<Buffer>,
}

pub(super) struct LongSums<'a> {
    arithmetic: &'a dyn Arithmetic,
    run: Run,
    /// The sums of the completed runs, apart from the first run.
    full_runs: Cascade<Buffer>,
    /// Buffers to use again.
    spare: Vec<Buffer>,
}

impl<'a> LongSums<'a> {
    pub fn new(arithmetic: &'a dyn Arithmetic) -> Self {
        LongSums {
            arithmetic,
            run: Run::default(),
            full_runs: Cascade::default(),
            spare: Vec::new(),
        }
    }

    /// Adds one tile's products. The result's part is complete after its last tile.
    ///
    /// # Safety
    /// As for [`Arithmetic::multiply`]. The tiles of one part come in a row.
    pub unsafe fn add_tile(
        &mut self,
        mut loops: Vec<Loop>,
        starts: [*mut u8; 3],
        place: PlaceInSum,
    ) {
        let arithmetic = self.arithmetic;
        let (summed, kept): (Vec<Loop>, Vec<Loop>) = loops.iter().partition(|each| each.c == 0);
        let terms: usize = summed.iter().map(|each| each.len).product();
        let count: usize = kept.iter().map(|each| each.len).product();
        let mut old = if place.is_first {
            OldValues::Scaled
        } else {
            OldValues::Kept
        };
        if place.is_first {
            self.run = Run::default();
        } else if self.run.terms + terms > LONGEST_RUN || self.run.tiles == MOST_TILES {
            let next = Run {
                buffer: Some(self.spare.pop().unwrap_or_default()),
                ..Run::default()
            };
            if let Some(full) = replace(&mut self.run, next).buffer {
                self.full_runs
                    .push(full, join(arithmetic, count, &mut self.spare));
            }
            old = OldValues::Ignored;
        }
        self.run.terms += terms;
        self.run.tiles += 1;
        let Some(buffer) = &mut self.run.buffer else {
            // SAFETY: the arguments are this function's own, under the same contract.
            return unsafe { arithmetic.multiply(loops, starts, old) };
        };
        let from_buffer = make_result_dense(&mut loops, arithmetic.element_bytes());
        let sums = buffer.reserve(count * arithmetic.element_bytes());
        // SAFETY: the buffer has room for the result's part, and holds the sums of the run so far.
        unsafe { arithmetic.multiply(loops, [starts[A], starts[B], sums], old) };
        if place.is_last {
            let join = join(arithmetic, count, &mut self.spare);
            let mut total = self.full_runs.finish(take(buffer), join);
            // SAFETY: the total has one element for each element of the result's part.
            unsafe { arithmetic.add(from_buffer, total.start(), starts[C]) };
            self.spare.push(total);
        }
    }
}

/// Gives the result dense strides, in its own order. Returns the loops from the dense copy to the result.
fn make_result_dense(loops: &mut [Loop], element_bytes: usize) -> Vec<Loop> {
    loops.sort_by_key(|each| each.c.unsigned_abs());
    let mut dense_stride = element_bytes as isize;
    let mut from_dense = Vec::new();
    for each in loops.iter_mut().filter(|each| each.c != 0) {
        from_dense.push(Loop {
            a: dense_stride,
            b: 0,
            ..*each
        });
        each.c = dense_stride;
        dense_stride *= each.len as isize;
    }
    from_dense
}

/// Adds two buffers of `count` elements, and keeps the buffer that is left over in `spare`.
fn join(
    arithmetic: &dyn Arithmetic,
    count: usize,
    spare: &mut Vec<Buffer>,
) -> impl FnMut(Buffer, Buffer) -> Buffer {
    let stride = arithmetic.element_bytes() as isize;
    let all = Loop {
        len: count,
        a: stride,
        b: 0,
        c: stride,
    };
    move |mut earlier, mut later| {
        // SAFETY: each buffer holds the `count` sums of a run.
        unsafe { arithmetic.add(vec![all], later.start(), earlier.start()) };
        spare.push(later);
        earlier
    }
}
