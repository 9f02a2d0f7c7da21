//! The tables of offsets and the buffers for the current block of a matrix product.

#![forbid(unsafe_code)]

use super::kernel::{VECTORS, lanes, most_vectors};
use super::pack::is_contiguous;
use super::shape::Side;
use crate::buffer::Buffer;
use crate::number::Number;
use crate::task::{Stride, list_offsets};
use pulp::Simd;
use std::ops::Range;

/// The offsets of one block's rows, columns or terms, in the two operands that share them.
#[derive(Default)]
pub(super) struct Table {
    pub range: Range<usize>,
    /// The offsets in the first of the two operands. [`Workspace`] names the operands of each table.
    pub first: Vec<isize>,
    pub second: Vec<isize>,
}

impl Table {
    /// Moves on to the block that begins at `start`. Returns whether the block has changed.
    #[inline(always)]
    pub fn list(&mut self, side: &Side, start: usize, first: Stride, second: Stride) -> bool {
        let range = start..side.len.min(start + side.block);
        let is_new = range != self.range;
        if is_new {
            list_offsets(&side.loops, first, range.clone(), &mut self.first);
            list_offsets(&side.loops, second, range.clone(), &mut self.second);
            self.range = range;
        }
        is_new
    }
}

/// A panel of rows.
pub(super) struct Panel {
    /// Counted within the block.
    pub rows: Range<usize>,
    pub vectors: usize,
    /// For each vector of rows, whether it is whole and contiguous in the factor, and in the result.
    pub contiguous_in_a: [bool; VECTORS],
    pub contiguous_in_c: [bool; VECTORS],
    /// Whether the kernel reads a packed copy of the rows, and not the factor itself.
    pub is_packed: bool,
}

/// What a thread keeps from one product to the next.
#[derive(Default)]
pub(super) struct Workspace {
    /// In `a` and `c`.
    pub rows: Table,
    /// In `b` and `c`.
    pub columns: Table,
    /// In `a` and `b`.
    pub terms: Table,
    pub panels: Vec<Panel>,
    pub packed_rows: Buffer,
    pub packed_columns: Buffer,
    /// The offset of each term in a packed panel.
    pub packed_row_terms: Vec<isize>,
    pub packed_column_terms: Vec<isize>,
}

impl Workspace {
    /// Call this before a product of another shape, because the tables are valid for one shape only.
    pub fn forget_offsets(&mut self) {
        for table in [&mut self.rows, &mut self.columns, &mut self.terms] {
            table.range = 0..0;
        }
    }

    /// Cuts the block's rows into panels of nearly equal height, because a panel of few rows is slow.
    #[inline(always)]
    pub fn list_panels<T: Number, S: Simd>(&mut self, packs_all: bool) {
        let lanes = lanes::<T, S>();
        let len = self.rows.range.len();
        let mut vectors_left = len.div_ceil(lanes);
        let mut start = 0;
        self.panels.clear();
        for panels_left in (1..=vectors_left.div_ceil(most_vectors::<S>())).rev() {
            let vectors = vectors_left.div_ceil(panels_left);
            let rows = start..len.min(start + vectors * lanes);
            let in_a = &self.rows.first[rows.clone()];
            let in_c = &self.rows.second[rows.clone()];
            let mut panel = Panel {
                is_packed: packs_all || rows.len() % lanes != 0 || !is_contiguous::<T>(in_a),
                rows,
                vectors,
                contiguous_in_a: [false; VECTORS],
                contiguous_in_c: [false; VECTORS],
            };
            let whole_vectors = in_a.chunks_exact(lanes).zip(in_c.chunks_exact(lanes));
            for (vector, (in_a, in_c)) in whole_vectors.enumerate() {
                panel.contiguous_in_a[vector] = is_contiguous::<T>(in_a);
                panel.contiguous_in_c[vector] = is_contiguous::<T>(in_c);
            }
            vectors_left -= vectors;
            start = panel.rows.end;
            self.panels.push(panel);
        }
    }
}
