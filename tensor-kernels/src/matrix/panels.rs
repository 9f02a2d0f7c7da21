//! The loops over the panels of one block: packing, prefetching, and calling the kernel.

use super::kernel::{
    self, AHEAD_STARTS, Ahead, COLUMNS, Columns, Rows, Sums, Vector, lanes, most_vectors,
};
use super::pack::{copy_groups, gather_groups, is_contiguous};
use super::shape::Shape;
use super::store::{Scaling, Target};
use super::workspace::{Panel, Workspace};
use crate::number::Number;
use crate::prefetch::{LINE, prefetch_stretch};
use bytemuck::Zeroable;
use pulp::Simd;
use std::ops::Range;

/// The terms that are packed for all panels of a block in turn, while their pages are at hand.
const TERMS_AT_ONCE: usize = 8;

/// One block of each operand, at the offsets that the workspace's tables list.
pub(super) struct Block<'a, T, S> {
    pub simd: S,
    pub shape: &'a Shape,
    pub space: &'a Workspace,
    pub a: *const T,
    pub b: *const T,
    pub c: *mut T,
    pub packed_rows: *mut T,
    pub packed_columns: *mut T,
    pub scaling: Scaling<T>,
}

impl<T: Number, S: Simd> Block<'_, T, S> {
    // A *pitch* is the number of elements from one term to the next in a packed panel.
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

    /// The columns of a panel, counted within the block.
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

    /// Multiplies each panel of rows in turn by all columns.
    ///
    /// # Safety
    /// The operands and the buffers are valid for the tables. If the columns are to be packed, they have been.
    #[inline(always)]
    pub unsafe fn stream_rows(&self) {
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
    /// If the kernel is to make the requests of `column_panel`, this returns them. Otherwise it makes them.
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
                starts: [next_line.wrapping_add(LINE * column_panel); AHEAD_STARTS],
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

    /// Multiplies each panel of columns in turn by all rows.
    ///
    /// # Safety
    /// As for [`stream_rows`](Self::stream_rows). The buffer of rows has room for every panel of the block.
    #[inline(always)]
    pub unsafe fn stream_columns(&self) {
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

    /// Sets `target` to `alpha * rows * columns + beta * target`, with the factors of `self.scaling`.
    ///
    /// # Safety
    /// The panels and their target are this block's, and a packed panel has been filled.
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

    /// A panel of rows, as the kernel reads it. `packed` is the start of the panel's copy, if it has a copy.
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

    /// A panel of columns, as the kernel reads it. A short panel repeats its last column.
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

    /// Packs the terms `range` of a panel into the copy that begins at `to`, unless the panel is read in place.
    ///
    /// # Safety
    /// The panel and the terms are the block's, and `to` has room for the whole panel.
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

    /// Packs every panel of columns.
    ///
    /// # Safety
    /// The factor `b` is valid for the tables, and the buffer of columns has room for all the block's panels.
    #[inline(always)]
    pub unsafe fn pack_columns(&self) {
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
