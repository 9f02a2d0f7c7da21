//! Cutting a piece into tiles that fit a cache, and fetching a tile into memory of any order.

use crate::geometry::selection::Selection;
use crate::geometry::tile::{Tile, try_each_index};
use crate::one_sided::InFlight;
use crate::storage::Storage;
use crate::storage::copy::copy;
use crate::storage::memory::Memory;
use crate::{Axes, MAX_AXES, Result};
use rma_engine::{Handle, Op};
use tensor_kernels::Buffer;

const TILE_BYTES: usize = 512 << 10;

/// The axes along which elements are adjacent, on the two sides of a copy. They differ if the copy
/// transposes.
#[derive(Clone, Copy)]
pub(super) struct FastAxes {
    pub target: usize,
    pub source: usize,
}

/// Visits tiles that cover `shape`, until a visit fails. An element has `element` bytes.
///
/// The tiles are long on both `fast` axes.
pub(super) fn tiles(
    shape: &[usize],
    element: usize,
    fast: FastAxes,
    visit: &mut dyn FnMut(Tile) -> Result<()>,
) -> Result<()> {
    tiles_of(shape, TILE_BYTES / element, fast, visit)
}

/// [`tiles`] of at most `budget` elements each. A budget of 0 counts as 1.
pub(super) fn tiles_of(
    shape: &[usize],
    budget: usize,
    fast: FastAxes,
    visit: &mut dyn FnMut(Tile) -> Result<()>,
) -> Result<()> {
    let sides = tile_sides(shape, budget.max(1), fast);
    let mut counts = [1; MAX_AXES];
    for (along, &len) in shape.iter().enumerate() {
        counts[along] = len.div_ceil(sides[along]);
    }
    try_each_index(&counts[..shape.len()], |index| {
        let mut tile = Tile::default();
        for (along, &len) in shape.iter().enumerate() {
            tile.first[along] = index[along] * sides[along];
            tile.shape[along] = sides[along].min(len - tile.first[along]);
        }
        visit(tile)
    })
}

/// The shape of a full tile. The axes take turns to grow into the budget, the fast axes first.
fn tile_sides(shape: &[usize], budget: usize, fast: FastAxes) -> Axes<usize> {
    let mut sides = [1; MAX_AXES];
    // Makes one side as long as the other sides leave room for, up to `most`.
    let mut grow = |along: usize, most: usize| {
        let Some(&len) = shape.get(along) else {
            return;
        };
        sides[along] = 1;
        let room = budget / sides.iter().product::<usize>();
        sides[along] = len.min(most).min(room);
    };
    if fast.source != fast.target {
        // A transposition wants a square, so the target's axis must not take the whole budget.
        grow(fast.source, budget.isqrt());
    }
    grow(fast.target, budget);
    grow(fast.source, budget);
    for along in (0..shape.len()).rev() {
        grow(along, budget);
    }
    sides
}

impl Storage {
    /// Starts to get `tile` into `to`.
    ///
    /// A remote tile that must be transposed or broadcast travels as it is stored, into `staging`. The
    /// result is then the memory to copy the tile from, once `handle` is complete.
    ///
    /// # Safety
    /// As for [`Storage::start`], for both `to` and `staging`. A phase borrows this array.
    pub(super) unsafe fn start_fetch(
        &self,
        tile: &Selection,
        to: &Memory,
        staging: &mut Buffer,
        handle: &mut Handle,
    ) -> Result<Option<Memory>> {
        let shape = tile.shape();
        let element = self.element;
        if let Some(from) = self.mapped(tile) {
            self.count_read(tile);
            // SAFETY: the phase keeps writers from the tile, and `to` has its shape.
            unsafe { copy(&from, to, shape, element) };
            return Ok(None);
        }
        let distinct = tile.unbroadcast();
        let is_broadcast = distinct.shape() != shape;
        let staged = if is_broadcast || to.fast_axis(shape, element) != Some(tile.fast_axis()) {
            Some(Memory::staging(staging, tile, element))
        } else {
            None
        };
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
        staging: &mut Buffer,
    ) -> Result<()> {
        let mut arriving = InFlight::new(self);
        // SAFETY: both memories are valid until `arriving` is dropped, which waits for the get.
        let staged = unsafe { self.start_fetch(tile, to, staging, &mut arriving.handle)? };
        drop(arriving);
        if let Some(from) = staged {
            // SAFETY: the tile has arrived in `staging`, and `to` has its shape.
            unsafe { copy(&from, to, tile.shape(), self.element) };
        }
        Ok(())
    }
}
