//! Cutting a piece into tiles that fit a cache, and copying patches in any order of axes.

use crate::geometry::selection::Selection;
use crate::geometry::tile::{Tile, each_index};
use crate::groups::threads::{Share, in_shares};
use crate::one_sided::InFlight;
use crate::storage::Storage;
use crate::storage::memory::{self, Buffer, Memory};
use crate::storage::region::Region;
use crate::{MAX_AXES, Result};
use rma_engine::{Handle, Op};
use std::collections::VecDeque;

const TILE_BYTES: usize = 512 << 10;

/// Visits tiles that cover `shape`, long on both `fast` axes, until one fails.
pub(super) fn tiles(
    shape: &[usize],
    element: usize,
    fast: [usize; 2],
    visit: &mut dyn FnMut(Tile) -> Result<()>,
) -> Result<()> {
    tiles_of(shape, TILE_BYTES / element, fast, visit)
}

/// [`tiles`] of at most `budget` elements, or one.
pub(super) fn tiles_of(
    shape: &[usize],
    budget: usize,
    fast: [usize; 2],
    visit: &mut dyn FnMut(Tile) -> Result<()>,
) -> Result<()> {
    let (mut sides, budget) = ([1; MAX_AXES], budget.max(1));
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
    /// Starts to get a tile. One that must be transposed or repeated travels as it is stored, and the
    /// result then says where to copy it from once `handle` is complete.
    ///
    /// # Safety
    /// As for [`Storage::start`], for `spare` too, inside a phase that borrows this array.
    unsafe fn start_fetch(
        &self,
        tile: &Selection,
        to: &Memory,
        spare: &mut Buffer,
        handle: &mut Handle,
    ) -> Result<Option<Memory>> {
        let (shape, element, distinct) = (tile.shape(), self.element, tile.unbroadcast());
        if let Some(from) = self.mapped(tile) {
            self.count_read(tile);
            // SAFETY: the phase keeps writers from the tile, and `to` has its shape.
            unsafe { memory::copy(&from, to, shape, element) };
            return Ok(None);
        }
        let direct =
            distinct.shape() == shape && to.fast_axis(shape, element) == Some(tile.fast_axis());
        let staged = (!direct).then(|| Memory::staging(spare, tile, element));
        // SAFETY: `to` and the staging memory both have room for the tile.
        unsafe { self.start(Op::Get, &distinct, staged.as_ref().unwrap_or(to), handle)? };
        Ok(staged)
    }

    /// Gets a tile into memory of any order.
    ///
    /// # Safety
    /// As for [`Storage::transfer`], inside a phase that borrows this array.
    pub(super) unsafe fn fetch(
        &self,
        tile: &Selection,
        to: &Memory,
        spare: &mut Buffer,
    ) -> Result<()> {
        // SAFETY: both memories are valid, and the temporary `InFlight` waits before the copy.
        unsafe {
            let staged = self.start_fetch(tile, to, spare, &mut InFlight::new(self).handle)?;
            staged.inspect(|from| memory::copy(from, to, tile.shape(), self.element));
        }
        Ok(())
    }
}

/// Copies `from` into this rank's pieces of `to`.
///
/// # Safety
/// The shapes and element types are equal, and a phase borrows `to` mutably and `from`.
pub(super) unsafe fn assign(to: &Region, from: &Region) -> Result<()> {
    let elements = to.selection.len().min(to.storage.distribution.own_cells());
    // SAFETY: each share is taken once, and shares have no element in common.
    let task = |share| unsafe { assign_share(share, to, from) };
    in_shares(&to.storage.group, elements, &task)
        .into_iter()
        .collect()
}

unsafe fn assign_share(share: Share, to: &Region, from: &Region) -> Result<()> {
    /// The tiles that may be on their way while an earlier one is transposed.
    const AHEAD: usize = 4;
    let (storage, fast) = (
        &from.storage,
        [to, from].map(|region| region.selection.fast_axis()),
    );
    let direct = fast[0] == fast[1] && from.selection.unbroadcast().len() == from.selection.len();
    let (mut spares, mut pending) = (Vec::new(), VecDeque::new());
    let land = |(arriving, buffer, staged, to, tile): (
        InFlight,
        Buffer,
        Option<Memory>,
        Memory,
        Selection,
    )| {
        drop(arriving);
        // SAFETY: the tile has arrived in its buffer, and `to` is this rank's own.
        staged.inspect(|from| unsafe { memory::copy(from, &to, tile.shape(), storage.element) });
        buffer
    };
    storage.completing(|handle| {
        to.storage
            .share_of_pieces(share, &to.selection, &mut |piece, memory| {
                let piece = from.selection.part(&piece);
                if direct {
                    // SAFETY: the piece is this rank's own, and the phase borrows both arrays.
                    return unsafe { storage.start(Op::Get, &piece, &memory, handle) };
                }
                tiles(piece.shape(), storage.element, fast, &mut |tile| {
                    let (to, tile) = (memory.at(&tile.first), piece.part(&tile));
                    let mut buffer = spares.pop().unwrap_or_default();
                    let mut arriving = InFlight::new(storage);
                    // SAFETY: the tile is this rank's own, and the buffer is kept until it has arrived.
                    let staged = unsafe {
                        storage.start_fetch(&tile, &to, &mut buffer, &mut arriving.handle)?
                    };
                    match arriving.handle == Handle::default() {
                        true => spares.push(land((arriving, buffer, staged, to, tile))),
                        false => pending.push_back((arriving, buffer, staged, to, tile)),
                    }
                    if pending.len() > AHEAD {
                        spares.extend(pending.pop_front().map(land));
                    }
                    Ok(())
                })
            })
    })?;
    pending.into_iter().map(land).for_each(drop);
    Ok(())
}
