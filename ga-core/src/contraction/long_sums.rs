//! Adds up the tiles of one part of the result. A long sum is cut into runs, which are added pairwise.

use super::indices::{A, B, C, Contraction, Role};
use super::kernel::{Kernel, Loop, Old, Packing, fuse};
use crate::geometry::tile::chunks;
use crate::storage::memory::{self, Buffer};
use crate::values::summation::Cascade;

/// The terms of a run where `gemm` keeps many partial sums: for a matrix, or along contiguous memory.
const LONG_RUN: usize = 4096;
/// The terms of a run where it adds each to one sum.
const SHORT_RUN: usize = 128;

/// Adds this many elements of the second buffer to those of the first.
type Add<'a> = dyn Fn(*mut u8, *const u8, usize) + 'a;

/// Where a tile stands among those of its part of the result.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub first: bool,
    pub last: bool,
}

pub(super) struct LongSums<'a> {
    kernel: Kernel<'a>,
    add: &'a Add<'a>,
    /// What the first product does with the result's old values.
    first_old: Old,
    /// Whether the sums have more terms than a run.
    is_long: bool,
    gives_vectors: bool,
    /// The sums of the latest `terms`, dense.
    latest: Buffer,
    terms: usize,
    earlier: Cascade<Buffer>,
    spare: Vec<Buffer>,
}

impl<'a> LongSums<'a> {
    pub fn new(
        contraction: &Contraction,
        kernel: Kernel<'a>,
        add: &'a Add<'a>,
        first_old: Old,
    ) -> Self {
        let total = |role| {
            let indices = contraction
                .indices
                .iter()
                .filter(|index| index.role == role);
            indices.fold(1_usize, |all, index| all.saturating_mul(index.len))
        };
        let gives_vectors = total(Role::Row).min(total(Role::Column)) == 1;
        LongSums {
            kernel,
            add,
            first_old,
            is_long: total(Role::Summed) > if gives_vectors { SHORT_RUN } else { LONG_RUN },
            gives_vectors,
            latest: Buffer::default(),
            terms: 0,
            earlier: Cascade::default(),
            spare: Vec::new(),
        }
    }

    /// Adds one tile's products. The result's part is complete after its last tile.
    ///
    /// # Safety
    /// As for [`Kernel::run`]. The tiles of one part come in a row.
    pub unsafe fn run(&mut self, mut loops: Vec<Loop>, starts: [*mut u8; 3], turn: Turn) {
        let mut old = if turn.first {
            self.first_old
        } else {
            Old::Kept
        };
        if !self.is_long {
            // SAFETY: the arguments are this function's own, under the same contract.
            return unsafe { self.kernel.run(loops, starts, old) };
        }
        let element = self.kernel.element;
        loops.retain(|each| each.len > 1);
        let mut result = Packing::new(&mut loops, C, starts[C], &mut self.latest, element);
        if old == Old::Scaled {
            // SAFETY: the buffer has room for the result's part.
            unsafe { memory::copy(&result.given, &result.packed, result.shape(), element) };
        }
        let count = result.shape().iter().product::<usize>();
        let longest = longest_summed(&mut loops);
        let whole = loops[longest];
        let others = loops.iter().filter(|each| each.role == Role::Summed);
        let other_terms = others.map(|each| each.len).product::<usize>() / whole.len;
        let contiguous = [A, B].map(|factor| whole.stride(factor)) == [element as isize; 2];
        let run = if self.gives_vectors && !contiguous {
            SHORT_RUN
        } else {
            LONG_RUN
        };
        for range in chunks(0..whole.len, (run / other_terms).max(1)) {
            let terms = range.len() * other_terms;
            if self.terms != 0 && self.terms + terms > run {
                let full =
                    std::mem::replace(&mut self.latest, self.spare.pop().unwrap_or_default());
                self.earlier
                    .push(full, join(self.add, count, &mut self.spare));
                result.packed.start = self.latest.reserve(count * element);
                (self.terms, old) = (0, Old::Ignored);
            }
            loops[longest].len = range.len();
            let start_of = |factor: usize| {
                starts[factor].wrapping_offset(range.start as isize * whole.stride(factor))
            };
            // SAFETY: these are some of the tile's terms, and the buffer has room for the result's part.
            unsafe {
                (self.kernel).run(
                    loops.clone(),
                    [start_of(A), start_of(B), result.packed.start],
                    old,
                )
            };
            self.terms += terms;
            old = Old::Kept;
        }
        if turn.last {
            let latest = std::mem::take(&mut self.latest);
            self.latest = (self.earlier).finish(latest, join(self.add, count, &mut self.spare));
            self.terms = 0;
            result.packed.start = self.latest.start();
            // SAFETY: the buffer holds the result's part.
            unsafe { memory::copy(&result.packed, &result.given, result.shape(), element) };
        }
    }
}

/// Fuses the loops, and finds the longest summed one. A tile with one term gets a loop of that length.
fn longest_summed(loops: &mut Vec<Loop>) -> usize {
    fuse(loops);
    let summed = (0..loops.len()).filter(|&i| loops[i].role == Role::Summed);
    summed.max_by_key(|&i| loops[i].len).unwrap_or_else(|| {
        loops.push(Loop {
            role: Role::Summed,
            len: 1,
            strides: [None; 3],
        });
        loops.len() - 1
    })
}

/// Adds two buffers of `count` elements, and keeps the one that is left over in `spare`.
fn join(add: &Add, count: usize, spare: &mut Vec<Buffer>) -> impl FnMut(Buffer, Buffer) -> Buffer {
    move |mut earlier, mut later| {
        add(earlier.start(), later.start(), count);
        spare.push(later);
        earlier
    }
}
