//! Cutting a piece into tiles that fit a cache, and copying patches in any order of axes.

use crate::memory::{self, Buffer, Memory};
use crate::region::Region;
use crate::selection::{Selection, Tile, each_index};
use crate::storage::Storage;
use crate::{MAX_AXES, Result};
use rma_engine::Op;

const TILE_BYTES: usize = 512 << 10;

impl Selection {
    /// The axis along which elements are nearest in global memory.
    pub(super) fn fast_axis(&self) -> usize {
        self.memory_order()[self.ndim.saturating_sub(1)]
    }
}

/// Visits tiles that cover `shape`, long on both `fast` axes, until one fails.
pub(super) fn tiles(
    shape: &[usize],
    element: usize,
    fast: [usize; 2],
    visit: &mut dyn FnMut(Tile) -> Result<()>,
) -> Result<()> {
    let (mut sides, budget) = ([1; MAX_AXES], (TILE_BYTES / element).max(1));
    let first_claim = (fast[0] != fast[1]).then_some((fast[1], budget.isqrt()));
    let others = [fast[0], fast[1]].into_iter().chain((0..shape.len()).rev());
    for (along, most) in first_claim
        .into_iter()
        .chain(others.map(|along| (along, budget)))
    {
        sides[along] = 1;
        let room = budget / sides.iter().product::<usize>();
        sides[along] = shape.get(along).map_or(1, |&len| len.min(most).min(room));
    }
    let counts: [_; MAX_AXES] =
        std::array::from_fn(|i| shape.get(i).map_or(1, |len| len.div_ceil(sides[i])));
    let mut outcome = Ok(());
    each_index(&counts[..shape.len()], |index| {
        let mut tile = Tile::default();
        for (along, &len) in shape.iter().enumerate() {
            tile.first[along] = index[along] * sides[along];
            tile.shape[along] = sides[along].min(len - tile.first[along]);
        }
        if outcome.is_ok() {
            outcome = visit(tile);
        }
    });
    outcome
}

impl Storage {
    /// Gets a tile. One that must be transposed travels in its own order, and is turned here.
    ///
    /// # Safety
    /// As for [`Storage::transfer`], inside a phase that borrows this array.
    pub(super) unsafe fn fetch(
        &self,
        tile: &Selection,
        to: &Memory,
        spare: &mut Buffer,
    ) -> Result<()> {
        let (shape, element) = (tile.shape(), self.element);
        // SAFETY: the caller's contract, and `spare` has room for the tile.
        unsafe {
            let from = match self.mapped(tile) {
                Some(from) => {
                    self.count_read(tile);
                    from
                }
                None if to.fast_axis(shape, element) == Some(tile.fast_axis()) => {
                    return self.transfer(Op::Get, tile, to);
                }
                None => {
                    let staged = Memory::like(spare.reserve(tile.len() * element), tile, element);
                    self.transfer(Op::Get, tile, &staged).map(|()| staged)?
                }
            };
            memory::copy(&from, to, shape, element);
        }
        Ok(())
    }
}

/// Copies `from` into this rank's pieces of `to`.
///
/// # Safety
/// The shapes and element types are equal, and a phase borrows `to` mutably and `from`.
pub(super) unsafe fn assign(to: &Region, from: &Region) -> Result<()> {
    let fast = [to, from].map(|region| region.selection.fast_axis());
    let (storage, mut spare) = (&from.storage, Buffer::default());
    storage.completing(|handle| {
        to.storage
            .try_own_pieces(&to.selection, &mut |piece, memory| {
                let piece = from.selection.part(&piece);
                if fast[0] == fast[1] {
                    // SAFETY: the caller's contract.
                    return unsafe { storage.start(Op::Get, &piece, &memory, handle) };
                }
                // SAFETY: the caller's contract.
                tiles(piece.shape(), storage.element, fast, &mut |tile| unsafe {
                    storage.fetch(&piece.part(&tile), &memory.at(&tile.first), &mut spare)
                })
            })
    })
}
