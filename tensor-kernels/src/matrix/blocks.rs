//! The loops around the kernel, for one matrix product.

use super::kernel::{
    self, Ahead, COLUMNS, Columns, Rows, Sums, VECTORS, Vector, lanes, most_vectors,
};
use super::pack::{Buffer, copy_groups, gather_groups, is_contiguous};
use super::shape::{Shape, Side, Streamed};
use super::store::{Scaling, Target};
use crate::number::Number;
use crate::prefetch::{LINE, prefetch_stretch};
use crate::task::{IN_A, IN_B, IN_C, Stride, Task, list_offsets};
use bytemuck::Zeroable;
use pulp::Simd;
use std::ops::Range;

/// The terms that are packed for all panels of a block in turn, while their pages are at hand.
const TERMS_AT_ONCE: usize = 8;

/// The offsets of one block's rows, columns or terms, in the two operands that share them.
#[derive(Default)]
struct Table {
    range: Range<usize>,
    first: Vec<isize>,
    second: Vec<isize>,
}

impl Table {
    /// Moves on to the block that begins at `start`. Returns whether that is another block.
    #[inline(always)]
    fn list(&mut self, side: &Side, start: usize, first: Stride, second: Stride) -> bool {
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
struct Panel {
    /// Counted within the block.
    rows: Range<usize>,
    vectors: usize,
    /// For each vector of rows, whether it is whole and contiguous in the factor, and in the result.
    contiguous_in_a: [bool; VECTORS],
    contiguous_in_c: [bool; VECTORS],
    is_packed: bool,
}

/// What a thread keeps from one product to the next.
#[derive(Default)]
pub(super) struct Workspace {
    /// In `a` and `c`.
    rows: Table,
    /// In `b` and `c`.
    columns: Table,
    /// In `a` and `b`.
    terms: Table,
    panels: Vec<Panel>,
    packed_rows: Buffer,
    packed_columns: Buffer,
    /// The offset of each term in a packed panel.
    packed_row_terms: Vec<isize>,
    packed_column_terms: Vec<isize>,
}

impl Workspace {
    /// Comes before a product of another shape.
    pub fn forget_offsets(&mut self) {
        for table in [&mut self.rows, &mut self.columns, &mut self.terms] {
            table.range = 0..0;
        }
    }

    /// Cuts the block's rows into panels of nearly equal height, because a low panel is slow.
    #[inline(always)]
    fn list_panels<T: Number, S: Simd>(&mut self, packs_all: bool) {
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
        .reserve::<T>(packed_row_count * shape.terms.block);
    let packed_columns = space
        .packed_columns
        .reserve::<T>(packed_column_count * shape.terms.block);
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

#[inline(always)]
fn list_multiples(list: &mut Vec<isize>, count: usize, step: usize) {
    list.clear();
    list.extend((0..count).map(|index| (index * step) as isize));
}

/// One block of each operand. Its unsafe methods need the operands and the buffers to be valid for the
/// workspace's tables.
struct Block<'a, T, S> {
    simd: S,
    shape: &'a Shape,
    space: &'a Workspace,
    a: *const T,
    b: *const T,
    c: *mut T,
    packed_rows: *mut T,
    packed_columns: *mut T,
    scaling: Scaling<T>,
}

impl<T: Number, S: Simd> Block<'_, T, S> {
    const ROW_PITCH: usize = most_vectors::<S>() * lanes::<T, S>();
    const COLUMN_PITCH: usize = COLUMNS / T::PARTS;

    #[inline(always)]
    fn term_count(&self) -> usize {
        self.space.terms.range.len()
    }

    #[inline(always)]
    fn column_panels(&self) -> usize {
        self.space.columns.range.len().div_ceil(Self::COLUMN_PITCH)
    }

    #[inline(always)]
    fn columns_of(&self, panel: usize) -> Range<usize> {
        let first = panel * Self::COLUMN_PITCH;
        first
            ..self
                .space
                .columns
                .range
                .len()
                .min(first + Self::COLUMN_PITCH)
    }

    /// Each panel of rows in turn meets all columns.
    #[inline(always)]
    unsafe fn stream_rows(&self) {
        let mut sums = Sums::<T::Real, S>::zeroed();
        let offsets = &self.space.rows.first;
        for panel in &self.space.panels {
            // After the block's last panel, the next rows most likely follow in memory.
            let next_row = offsets.get(panel.rows.end).copied();
            let next_row = next_row.unwrap_or(offsets[panel.rows.end - 1]);
            // The line of the next panel's first byte may hold this panel's last bytes too.
            let next_line = self
                .a
                .cast::<u8>()
                .wrapping_offset(next_row)
                .wrapping_add(LINE - 1);
            // SAFETY: the panels are the block's, and the buffer has room for one panel of rows.
            unsafe {
                self.pack_rows(panel, 0..self.term_count(), self.packed_rows);
                let rows = self.rows(panel, self.packed_rows);
                for column_panel in 0..self.column_panels() {
                    let ahead = self.prefetch_rows(next_line, column_panel);
                    let ahead = ahead.as_ref();
                    let columns = self.columns(column_panel);
                    let target = self.target(panel, column_panel);
                    self.multiply(&rows, &columns, ahead, &target, &mut sums);
                }
            }
        }
    }

    /// Spreads the requests for the next panel of rows, from `next_line` on, over the panels of columns.
    /// Returns the share of `column_panel` if the kernel is to make those requests.
    #[inline(always)]
    fn prefetch_rows(&self, next_line: *const u8, column_panel: usize) -> Option<Ahead<'_>> {
        /// With more panels than this, a share is small enough to ask for at once.
        const FEW_PANELS: usize = 4;
        let terms = &self.space.terms.first;
        let panels = self.column_panels();
        if !self.shape.prefetches {
            return None;
        }
        if panels <= FEW_PANELS {
            // The kernel asks for two lines of each term, so two calls cover a panel.
            return (column_panel < 2).then(|| Ahead {
                starts: [next_line.wrapping_add(LINE * column_panel); 8],
                terms,
            });
        }
        let share = column_panel * terms.len() / panels..(column_panel + 1) * terms.len() / panels;
        for &term in &terms[share] {
            prefetch_stretch(
                next_line.wrapping_offset(term),
                Self::ROW_PITCH * size_of::<T>(),
            );
        }
        None
    }

    /// Each panel of columns in turn meets all rows.
    #[inline(always)]
    unsafe fn stream_columns(&self) {
        let mut sums = Sums::<T::Real, S>::zeroed();
        let panels = &self.space.panels;
        let place = |panel: usize| {
            (self.packed_rows).wrapping_add(panel * Self::ROW_PITCH * self.term_count())
        };
        for first in (0..self.term_count()).step_by(TERMS_AT_ONCE) {
            let terms = first..self.term_count().min(first + TERMS_AT_ONCE);
            for (number, panel) in panels.iter().enumerate() {
                // SAFETY: the buffer has room for every panel of the block.
                unsafe { self.pack_rows(panel, terms.clone(), place(number)) };
            }
        }
        for column_panel in 0..self.column_panels() {
            let columns = self.columns(column_panel);
            let next = self.columns((column_panel + 1) % self.column_panels());
            let ahead = Ahead {
                starts: std::array::from_fn(|turn| next.starts[turn % COLUMNS]),
                terms: next.terms,
            };
            for (number, panel) in panels.iter().enumerate() {
                let ahead = (self.shape.prefetches && number == 0).then_some(&ahead);
                let rows = self.rows(panel, place(number));
                let target = self.target(panel, column_panel);
                // SAFETY: the panels are the block's, and are packed if they need to be.
                unsafe { self.multiply(&rows, &columns, ahead, &target, &mut sums) };
            }
        }
    }

    #[inline(always)]
    unsafe fn multiply(
        &self,
        rows: &Rows,
        columns: &Columns,
        ahead: Option<&Ahead>,
        target: &Target<T>,
        sums: &mut Sums<T::Real, S>,
    ) {
        target.prefetch::<S>();
        // SAFETY: the caller passes panels of this block, and their target.
        unsafe {
            kernel::multiply::<T::Real, S>(self.simd, rows, columns, ahead, sums);
            target.store(self.simd, sums, self.scaling);
        }
    }

    /// `packed` is where the panel is, if it is packed.
    #[inline(always)]
    fn rows(&self, panel: &Panel, packed: *const T) -> Rows<'_> {
        let in_place = self
            .a
            .wrapping_byte_offset(self.space.rows.first[panel.rows.start]);
        let (start, terms) = match panel.is_packed {
            true => (packed, &self.space.packed_row_terms),
            false => (in_place, &self.space.terms.first),
        };
        Rows {
            start: start.cast(),
            vectors: panel.vectors,
            terms,
        }
    }

    #[inline(always)]
    fn columns(&self, panel: usize) -> Columns<'_> {
        let range = self.columns_of(panel);
        let packed = self
            .packed_columns
            .wrapping_add(range.start * self.term_count());
        let mut starts = [std::ptr::null(); COLUMNS];
        for (real_column, start) in starts.iter_mut().enumerate() {
            let column = (real_column / T::PARTS).min(range.len() - 1);
            let element = match self.shape.packs_columns {
                true => packed.wrapping_add(column).cast_const(),
                false => self
                    .b
                    .wrapping_byte_offset(self.space.columns.first[range.start + column]),
            };
            *start = element
                .cast::<T::Real>()
                .wrapping_add(real_column % T::PARTS)
                .cast();
        }
        Columns {
            starts,
            count: range.len() * T::PARTS,
            terms: match self.shape.packs_columns {
                true => &self.space.packed_column_terms,
                false => &self.space.terms.second,
            },
        }
    }

    #[inline(always)]
    fn target(&self, panel: &Panel, column_panel: usize) -> Target<'_, T> {
        Target {
            start: self.c,
            rows: &self.space.rows.second[panel.rows.clone()],
            columns: &self.space.columns.second[self.columns_of(column_panel)],
            is_contiguous: panel.contiguous_in_c,
        }
    }

    /// Packs the terms `range` of a panel that begins at `to`, unless it is read in place.
    #[inline(always)]
    unsafe fn pack_rows(&self, panel: &Panel, range: Range<usize>, to: *mut T) {
        if !panel.is_packed {
            return;
        }
        let lanes = lanes::<T, S>();
        let to = to.wrapping_add(range.start * Self::ROW_PITCH);
        let terms = &self.space.terms.first[range];
        let vectors = self.space.rows.first[panel.rows.clone()].chunks(lanes);
        for (vector, rows) in vectors.enumerate() {
            let to = to.wrapping_add(vector * lanes);
            // SAFETY: the rows and terms are the block's, and the caller has room for the panel.
            unsafe {
                if panel.contiguous_in_a[vector] {
                    let from = self.a.wrapping_byte_offset(rows[0]);
                    copy_groups::<T, Vector<T::Real, S>>(from, terms, to, Self::ROW_PITCH);
                } else {
                    gather_groups(self.a, rows, lanes, terms, to, Self::ROW_PITCH);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn pack_columns(&self) {
        let pitch = Self::COLUMN_PITCH;
        let all_terms = self.space.terms.second.chunks(TERMS_AT_ONCE);
        for (first_term, terms) in (0..).step_by(TERMS_AT_ONCE).zip(all_terms) {
            for (panel, columns) in self.space.columns.first.chunks(pitch).enumerate() {
                let to = (self.packed_columns)
                    .wrapping_add((panel * self.term_count() + first_term) * pitch);
                // SAFETY: the columns and terms are the block's, and the buffer has room for all its panels.
                unsafe {
                    if columns.len() == pitch && is_contiguous::<T>(columns) {
                        let from = self.b.wrapping_byte_offset(columns[0]);
                        copy_groups::<T, [T::Real; COLUMNS]>(from, terms, to, pitch);
                    } else {
                        gather_groups(self.b, columns, pitch, terms, to, pitch);
                    }
                }
            }
        }
    }
}
