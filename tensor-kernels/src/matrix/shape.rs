//! How a task is laid onto the kernel: which factor gives the rows, and what is packed.

#![forbid(unsafe_code)]

use super::kernel::{COLUMNS, fits_a_vector, lanes, most_vectors};
use crate::number::Number;
use crate::prefetch::LINE;
use crate::task::{IN_A, IN_B, IN_C, Loop, Stride, Task, sort_by_memory, trips};
use pulp::Simd;

/// The bytes of one column in a block. The six columns of a panel stay in the first-level cache.
const COLUMN_BYTES: usize = 3072;
/// The bytes of the block that stays in the second-level cache, for each byte of a vector. Processors
/// with wider vectors have larger caches.
const BLOCK_BYTES_PER_VECTOR_BYTE: usize = 6 << 10;
/// The most rows or columns in a block.
const LONGEST_SIDE: usize = 1536;
/// A factor that spans no more bytes than this stays in the cache, so packing gains nothing.
const COMPACT_BYTES: usize = 64 << 10;
/// The fewest neighbouring elements that are worth reading as a stretch.
const SHORTEST_STRETCH: usize = 8;

/// The factor whose panels pass by once, while a block of the other factor stays in the cache.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Streamed {
    Rows,
    Columns,
}

pub(super) struct Shape {
    pub batches: Vec<Loop>,
    pub rows: Side,
    pub columns: Side,
    pub terms: Side,
    pub streamed: Streamed,
    /// Whether to pack even those panels of rows that are contiguous.
    pub packs_rows: bool,
    pub packs_columns: bool,
    /// Whether to prefetch the streamed factor's next panel. That factor must span more than
    /// `COMPACT_BYTES`. Streamed rows must also be contiguous, and streamed columns be read in place.
    pub prefetches: bool,
    /// The bytes of each factor if it is compact and has no gaps, and otherwise 0. They are prefetched at once.
    pub dense_bytes_of_a: usize,
    pub dense_bytes_of_b: usize,
}

/// The rows, the columns or the terms.
pub(super) struct Side {
    pub loops: Vec<Loop>,
    pub len: usize,
    /// The length in one block.
    pub block: usize,
}

fn is_row(each: &Loop) -> bool {
    each.c != 0 && each.b == 0
}

fn is_column(each: &Loop) -> bool {
    each.c != 0 && each.a == 0 && each.b != 0
}

fn is_batch(each: &Loop) -> bool {
    each.c != 0 && each.a != 0 && each.b != 0
}

/// The rows, columns or terms that the loops of `role` make together.
fn count(loops: &[Loop], role: fn(&Loop) -> bool) -> usize {
    trips(loops.iter().filter(|each| role(each)))
}

/// The length of the loop of `role` in which the operand is contiguous, or 1.
fn contiguous_len<T>(loops: &[Loop], role: fn(&Loop) -> bool, stride: Stride) -> usize {
    let is_contiguous = |each: &&Loop| role(each) && stride(each) == size_of::<T>() as isize;
    loops.iter().find(is_contiguous).map_or(1, |each| each.len)
}

/// Whether the task's matrices are large enough to repay the kernel.
pub(crate) fn suits<T: Number, S: Simd>(task: &Task<T>) -> bool {
    /// The fewest multiplications in one matrix product that repay the kernel.
    const LEAST_PRODUCTS: usize = 1 << 8;
    const LEAST_PRODUCTS_IN_CONTIGUOUS_BATCH: usize = 1 << 14;
    const LONG_STRETCH: usize = 32;
    let rows = count(&task.loops, is_row);
    let columns = count(&task.loops, is_column);
    let terms = count(&task.loops, Loop::is_summed);
    // Streaming makes vectors along a contiguous batch, whereas the kernel would gather each element.
    let batch_is_contiguous = [IN_A, IN_B, IN_C]
        .into_iter()
        .all(|stride| contiguous_len::<T>(&task.loops, is_batch, stride) >= SHORTEST_STRETCH);
    let least_products = if batch_is_contiguous {
        LEAST_PRODUCTS_IN_CONTIGUOUS_BATCH
    } else {
        LEAST_PRODUCTS
    };
    let products = rows.saturating_mul(columns).saturating_mul(terms);
    // An outer product only writes, and streaming writes a long stretch in order.
    let has_long_stretches = contiguous_len::<T>(&task.loops, |_| true, IN_C) >= LONG_STRETCH;
    let is_streamed_outer_product = terms == 1 && has_long_stretches;
    let is_product = task.b.is_some() && rows.min(columns) > 1 && !is_streamed_outer_product;
    is_product && products >= least_products && fits_a_vector::<T, S>()
}

/// Rough cycles for one product, if `a` gives the rows.
fn cost<T: Number, S: Simd>(loops: &[Loop]) -> f64 {
    /// Cycles for one multiply-add of a vector.
    const MULTIPLY_ADD: f64 = 0.5;
    /// A panel of fewer vectors takes as long as a panel of this many.
    const LEAST_VECTORS: f64 = 1.6;
    /// Cycles to move any element, and the further cycles to store a scattered element.
    const MOVE: f64 = 0.2;
    const SCATTERED_STORE: f64 = 1.5;
    let lanes = lanes::<T, S>();
    let rows = count(loops, is_row);
    let columns = count(loops, is_column) as f64;
    let terms = count(loops, Loop::is_summed) as f64;
    let vectors = rows.div_ceil(lanes) as f64;
    // The share of elements that are moved singly, because they lie in no whole contiguous vector.
    let scattered =
        |role, stride| (lanes as f64 / contiguous_len::<T>(loops, role, stride) as f64).min(1.0);
    let rows = rows as f64;
    let multiplying = MULTIPLY_ADD * vectors.max(LEAST_VECTORS) * columns * terms * T::PARTS as f64;
    let passes_over_result = (terms * size_of::<T>() as f64 / COLUMN_BYTES as f64).ceil();
    let storing =
        rows * columns * passes_over_result * (MOVE + SCATTERED_STORE * scattered(is_row, IN_C));
    let packing_rows = rows * terms * (MOVE + scattered(is_row, IN_A));
    let packing_columns = columns * terms * scattered(Loop::is_summed, IN_B);
    multiplying + storing + packing_rows + packing_columns
}

impl Side {
    /// The loops of `role` in the order of the `leading` operand. The other operand's fastest loop comes
    /// second, so that its cache lines are used up soon.
    fn new(loops: &[Loop], role: fn(&Loop) -> bool, leading: Stride, other: Stride) -> Side {
        let mut loops: Vec<Loop> = loops.iter().copied().filter(role).collect();
        sort_by_memory(&mut loops, leading);
        if let [outer @ .., inner] = &mut loops[..] {
            let step = |each: &Loop| other(each).unsigned_abs();
            let is_fastest =
                |each: &Loop| (1..LINE).contains(&step(each)) && step(each) < step(inner);
            if let Some(fastest) = outer.iter().rposition(is_fastest) {
                outer[fastest..].rotate_left(1);
            }
        }
        let len = trips(&loops);
        Side {
            loops,
            len,
            block: len,
        }
    }

    /// Cuts the side into equal blocks of about `most`, each a multiple of `unit`.
    fn limit_block(&mut self, most: usize, unit: usize) {
        let blocks = self.len.div_ceil(most.max(unit));
        self.block = self.len.div_ceil(blocks).next_multiple_of(unit);
    }

    /// The bytes from an operand's first element on this side to its last.
    fn span(&self, stride: Stride) -> usize {
        let spans = (self.loops.iter()).map(|each| (each.len - 1) * stride(each).unsigned_abs());
        spans.sum()
    }
}

impl Shape {
    /// Chooses the shape for `task`. This exchanges the task's factors if that is faster.
    pub fn choose<T: Number, S: Simd>(task: &mut Task<T>) -> Shape {
        let cost_as_given = cost::<T, S>(&task.loops);
        task.swap_factors();
        if cost::<T, S>(&task.loops) >= cost_as_given {
            task.swap_factors();
        }
        let loops = &task.loops[..];
        let row_count = count(loops, is_row);
        let column_count = count(loops, is_column);
        let term_count = count(loops, Loop::is_summed);
        // Of the two operands that share a side, the larger one leads. The result counts twice.
        let mut rows = if term_count > 2 * column_count {
            Side::new(loops, is_row, IN_A, IN_C)
        } else {
            Side::new(loops, is_row, IN_C, IN_A)
        };
        let mut columns = if term_count > 2 * row_count {
            Side::new(loops, is_column, IN_B, IN_C)
        } else {
            Side::new(loops, is_column, IN_C, IN_B)
        };
        let rows_are_contiguous = contiguous_len::<T>(loops, is_row, IN_A) > 1;
        let mut terms = if row_count > column_count && !rows_are_contiguous {
            Side::new(loops, Loop::is_summed, IN_A, IN_B)
        } else {
            Side::new(loops, Loop::is_summed, IN_B, IN_A)
        };
        let mut batches: Vec<Loop> = loops.iter().copied().filter(is_batch).collect();
        sort_by_memory(&mut batches, IN_C);

        terms.limit_block(COLUMN_BYTES / size_of::<T>(), 1);
        let block_bytes = BLOCK_BYTES_PER_VECTOR_BYTE * size_of::<S::f64s>().max(32);
        let longest_in_cache = (block_bytes / size_of::<T>() / terms.block).min(LONGEST_SIDE);
        let streamed = if columns.len <= longest_in_cache && rows.len > columns.len {
            Streamed::Rows
        } else {
            Streamed::Columns
        };
        let panel_rows = most_vectors::<S>() * lanes::<T, S>();
        let panel_columns = COLUMNS / T::PARTS;
        match streamed {
            Streamed::Rows => rows.limit_block(LONGEST_SIDE, panel_rows),
            Streamed::Columns => rows.limit_block(longest_in_cache, panel_rows),
        }
        columns.limit_block(LONGEST_SIDE, panel_columns);

        let a_is_compact = rows.span(IN_A) + terms.span(IN_A) <= COMPACT_BYTES;
        let b_is_compact = columns.span(IN_B) + terms.span(IN_B) <= COMPACT_BYTES;
        let fastest_term = terms.loops.last().unwrap_or(&Loop::ONCE);
        let b_is_dense =
            fastest_term.len >= SHORTEST_STRETCH && fastest_term.b.unsigned_abs() <= LINE;
        let packs_columns = !b_is_compact && !b_is_dense;
        let dense_bytes = |side: &Side, stride: Stride| {
            let bytes = side.len * terms.len * size_of::<T>();
            let is_dense = side.span(stride) + terms.span(stride) + size_of::<T>() == bytes;
            if is_dense && bytes <= COMPACT_BYTES {
                bytes
            } else {
                0
            }
        };
        Shape {
            dense_bytes_of_a: dense_bytes(&rows, IN_A),
            dense_bytes_of_b: dense_bytes(&columns, IN_B),
            packs_rows: !a_is_compact && columns.len > 2 * panel_columns,
            packs_columns,
            prefetches: match streamed {
                Streamed::Rows => !a_is_compact && rows_are_contiguous,
                Streamed::Columns => !b_is_compact && !packs_columns,
            },
            streamed,
            batches,
            rows,
            columns,
            terms,
        }
    }
}
