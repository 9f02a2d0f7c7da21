//! One operand's part of a tile, and the buffers through which such parts travel.

use super::indices::{C, count};
use crate::geometry::selection::{NEW, Selection};
use crate::geometry::tile::{Tile, try_each_index};
use crate::storage::memory::Memory;
use crate::storage::region::Region;
use crate::{Axes, MAX_AXES, Result};
use rma_engine::{Handle, Op};
use std::ops::Range;
use tensor_kernels::Buffer;

/// A factor needs a buffer for the tile that arrives, and a buffer for the tile that is multiplied.
const BUFFERS_OF_A_FACTOR: usize = 2;
/// The result needs a third buffer, for the part that is on its way to its owners.
const BUFFERS_OF_THE_RESULT: usize = 3;

/// One operand's part of a tile: a band for each of the operand's axes.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub operand: &'a Region,
    pub bands: Axes<&'a [Range<usize>]>,
}

impl Part<'_> {
    /// A *piece* is a box with one range of each band. `which[axis]` is the number of that range.
    fn piece(&self, which: &Axes<usize>) -> Selection {
        let mut tile = Tile::default();
        for (axis, &which) in which[..self.operand.selection.ndim].iter().enumerate() {
            let range = &self.bands[axis][which];
            tile.first[axis] = range.start;
            tile.shape[axis] = range.len();
        }
        self.operand.selection.part(&tile)
    }

    /// The part's own memory, if the part can be used without a copy. A stationary part always can.
    fn in_place(&self, is_stationary: bool) -> Option<Memory> {
        let storage = &self.operand.storage;
        let first_piece = self.piece(&[0; MAX_AXES]);
        let memory = storage.mapped(&first_piece)?;
        // Only in the stationary operand do the later pieces follow the first piece in memory.
        let is_one_piece = self.bands.iter().all(|band| band.len() <= 1);
        if !is_stationary && !is_one_piece {
            return None;
        }
        storage.count_read(&first_piece);
        Some(memory)
    }

    /// Dense memory for the part in `buffer`. The axes keep the order that they have in global memory.
    fn stage_in(&self, buffer: &mut Buffer) -> Memory {
        let all_pieces = Selection {
            shape: self.bands.map(count),
            ..self.operand.selection
        };
        Memory::staging(buffer, &all_pieces, self.operand.storage.element)
    }

    /// Starts a transfer between `memory` and each piece of the part.
    ///
    /// # Safety
    /// `memory` is from [`stage_in`](Self::stage_in), and is left alone until `handle` is complete. A
    /// phase borrows the operand as `op` needs.
    pub unsafe fn start(&self, op: Op, memory: &Memory, handle: &mut Handle) -> Result<()> {
        let selection = &self.operand.selection;
        // A new axis repeats the same elements, so its first range is enough.
        let mut range_counts = [1; MAX_AXES];
        for (axis, band) in self.bands.iter().enumerate() {
            if selection.axis(axis) != NEW {
                range_counts[axis] = band.len();
            }
        }
        try_each_index(&range_counts[..selection.ndim], |which| {
            let values_before: Axes<_> =
                std::array::from_fn(|axis| count(&self.bands[axis][..which[axis]]));
            let piece = self.piece(which).unbroadcast();
            let piece_memory = memory.at(&values_before);
            // SAFETY: the piece lies in the buffer, after the preceding ranges of each band.
            unsafe {
                self.operand
                    .storage
                    .start(op, &piece, &piece_memory, handle)
            }
        })
    }
}

/// A part, with the memory in which the kernels read or write the part.
#[derive(Clone, Copy)]
pub(super) struct PlacedPart<'a> {
    pub part: Part<'a>,
    pub memory: Memory,
}

/// Finds memory for one operand's parts, tile after tile.
pub(super) struct Staging<'a> {
    /// `A`, `B` or `C`.
    operand: usize,
    is_stationary: bool,
    /// They are used in turn. The first buffer holds the newest copy.
    buffers: [Buffer; BUFFERS_OF_THE_RESULT],
    previous: Option<PlacedPart<'a>>,
}

impl<'a> Staging<'a> {
    pub fn new(operand: usize, stationary: usize) -> Self {
        Staging {
            operand,
            is_stationary: operand == stationary,
            buffers: Default::default(),
            previous: None,
        }
    }

    /// Places the operand's part of the next tile. If a factor needs a copy, this starts the gets.
    ///
    /// # Safety
    /// A phase borrows the operand. Every tile but the previous tile has been multiplied. The memory
    /// is not used, and `self` is not dropped, until `arriving` is complete.
    pub unsafe fn place(
        &mut self,
        part: Part<'a>,
        arriving: &mut Handle,
    ) -> Result<PlacedPart<'a>> {
        if let Some(previous) = self.previous
            && previous.part.bands == part.bands
        {
            return Ok(previous);
        }
        let is_result = self.operand == C;
        // Several ranks add to a result that is not stationary, so no rank may write it in place.
        if (self.is_stationary || !is_result)
            && let Some(memory) = part.in_place(self.is_stationary)
        {
            return Ok(*self.previous.insert(PlacedPart { part, memory }));
        }
        let buffers_in_use = if is_result {
            BUFFERS_OF_THE_RESULT
        } else {
            BUFFERS_OF_A_FACTOR
        };
        self.buffers[..buffers_in_use].rotate_left(1);
        let memory = part.stage_in(&mut self.buffers[0]);
        if !is_result {
            // SAFETY: this buffer's last product is finished, and its next product waits for `arriving`.
            unsafe { part.start(Op::Get, &memory, arriving)? };
        }
        Ok(*self.previous.insert(PlacedPart { part, memory }))
    }
}
