//! The loops over the blocks of one matrix product.

use super::kernel::{COLUMNS, lanes, most_vectors};
use super::panels::Block;
use super::shape::{Shape, Streamed};
use super::store::Scaling;
use super::workspace::Workspace;
use crate::number::Number;
use crate::prefetch::prefetch_stretch;
use crate::task::{IN_A, IN_B, IN_C, Task};
use pulp::Simd;

/// Computes one matrix product, block by block.
///
/// # Safety
/// `task` is valid for the rows, columns and terms of `shape`. The workspace has no offsets of another shape.
#[inline(always)]
pub(super) unsafe fn multiply<T: Number, S: Simd>(
    simd: S,
    task: &Task<T>,
    shape: &Shape,
    space: &mut Workspace,
) {
    let b = task.b.expect("a matrix product has two factors");
    prefetch_stretch(task.a.start, shape.dense_bytes_of_a);
    prefetch_stretch(b.start, shape.dense_bytes_of_b);
    let row_pitch = most_vectors::<S>() * lanes::<T, S>();
    let column_pitch = COLUMNS / T::PARTS;
    let packed_row_count = match shape.streamed {
        Streamed::Rows => row_pitch,
        Streamed::Columns => shape.rows.block,
    };
    let packed_column_count = if shape.packs_columns {
        shape.columns.block
    } else {
        0
    };
    let packed_rows = space
        .packed_rows
        .reserve(packed_row_count * shape.terms.block * size_of::<T>())
        .cast::<T>();
    let packed_columns = space
        .packed_columns
        .reserve(packed_column_count * shape.terms.block * size_of::<T>())
        .cast::<T>();
    for first_column in (0..shape.columns.len).step_by(shape.columns.block) {
        space.columns.list(&shape.columns, first_column, IN_B, IN_C);
        for first_term in (0..shape.terms.len).step_by(shape.terms.block) {
            if space.terms.list(&shape.terms, first_term, IN_A, IN_B) {
                let count = space.terms.range.len();
                list_multiples(
                    &mut space.packed_row_terms,
                    count,
                    row_pitch * size_of::<T>(),
                );
                list_multiples(
                    &mut space.packed_column_terms,
                    count,
                    column_pitch * size_of::<T>(),
                );
            }
            for first_row in (0..shape.rows.len).step_by(shape.rows.block) {
                if space.rows.list(&shape.rows, first_row, IN_A, IN_C) {
                    space.list_panels::<T, S>(shape.packs_rows);
                }
                let block = Block {
                    simd,
                    shape,
                    space,
                    a: task.a.start,
                    b: b.start,
                    c: task.c,
                    packed_rows,
                    packed_columns,
                    scaling: Scaling {
                        alpha: task.alpha,
                        // The first block of terms scales the result, and later blocks add to the result.
                        beta: if first_term == 0 { task.beta } else { T::one() },
                        conjugates_rows: task.a.conjugated,
                        conjugates_columns: b.conjugated,
                    },
                };
                // SAFETY: the tables list a block of the task, and the buffers have room for its panels.
                unsafe {
                    if shape.packs_columns && first_row == 0 {
                        block.pack_columns();
                    }
                    match shape.streamed {
                        Streamed::Rows => block.stream_rows(),
                        Streamed::Columns => block.stream_columns(),
                    }
                }
            }
        }
    }
}

/// Sets `list` to the first `count` multiples of `step`, from 0 on.
#[inline(always)]
fn list_multiples(list: &mut Vec<isize>, count: usize, step: usize) {
    list.clear();
    list.extend((0..count).map(|index| (index * step) as isize));
}
