//! Which ghost cells are fetched, and which are copied within their block.
//!
//! Cells are indexed here within the padded block, so index 0 is the first ghost cell.

use crate::geometry::distribution::AxisMap;
use crate::geometry::selection::Selection;
use crate::geometry::tile::Tile;
use crate::storage::copy::copy;
use crate::storage::memory::Memory;
use crate::storage::region::{PaddedBlock, Region};
use crate::{Axes, MAX_AXES, Result};
use rma_engine::{Handle, Op};
use std::ops::Range;

/// A box of cells of a padded block: `low..high` on each axis.
#[derive(Clone, Copy)]
struct Cells {
    low: Axes<usize>,
    high: Axes<usize>,
}

impl Cells {
    fn set_range(&mut self, axis: usize, range: Range<usize>) {
        self.low[axis] = range.start;
        self.high[axis] = range.end;
    }

    fn shape(&self) -> Axes<usize> {
        std::array::from_fn(|axis| self.high[axis] - self.low[axis])
    }
}

/// The ghost cells on both sides of one axis, as a single get.
struct Faces {
    source: Selection,
    target: Memory,
}

/// A padded block, with the axes of its array.
struct Block<'a> {
    axes: &'a [AxisMap],
    padded: PaddedBlock,
}

impl Block<'_> {
    /// Whether the ghost cells of `axis` stand for elements of this same block.
    ///
    /// Such cells are filled last, from the block and its other ghost cells, so that their corners
    /// cost no messages.
    fn wraps_to_itself(&self, axis: usize) -> bool {
        self.axes[axis].periodic && self.interior(axis).len() == self.axes[axis].len
    }

    /// The cells of `axis` that are not ghost cells.
    fn interior(&self, axis: usize) -> Range<usize> {
        let ghost = self.axes[axis].ghost;
        ghost..self.padded.shape[axis] - ghost
    }

    /// The interior, together with the ghost cells that gets fill.
    fn interior_and_fetched(&self) -> Cells {
        let mut cells = Cells {
            low: [0; MAX_AXES],
            high: self.padded.shape,
        };
        for (axis, map) in self.axes.iter().enumerate() {
            if self.wraps_to_itself(axis) {
                cells.set_range(axis, self.interior(axis));
            } else if !map.periodic {
                // Ghost cells past the ends of the array stand for nothing.
                let first = self.padded.first[axis];
                let array_start = map.ghost.saturating_sub(first);
                let array_end = map.len + map.ghost - first;
                cells.set_range(axis, array_start..array_end.min(self.padded.shape[axis]));
            }
        }
        cells
    }

    /// The ghost cells of `cells` on both sides of `axis`, as one get. If one rank owns both faces,
    /// they then take one message.
    ///
    /// This works only if each face is one cell thick, the two faces are different elements, and no
    /// other axis wraps round.
    fn both_faces(&self, whole: &Selection, axis: usize, cells: &Cells) -> Option<Faces> {
        let first = &self.padded.first;
        let interior = self.interior(axis);
        let len = self.axes[axis].len;
        // The array's indices of the two faces.
        let before = (first[axis] + (len - 1)) % len;
        let after = (first[axis] + interior.len()) % len;
        let one_cell_thick =
            cells.low[axis] + 1 == interior.start && cells.high[axis] - 1 == interior.end;
        if !one_cell_thick || before == after {
            return None;
        }

        let mut tile = Tile::default();
        for (other, map) in self.axes.iter().enumerate() {
            if other == axis {
                continue;
            }
            // The other axis wraps round if it starts before index 0, or ends past the array's end.
            let start = (first[other] + cells.low[other]).checked_sub(map.ghost)?;
            let end = start + (cells.high[other] - cells.low[other]);
            if end > map.len {
                return None;
            }
            tile.set_range(other, start..end);
        }

        // On `axis` the get has two indices, and one step leads from the first face to the second.
        tile.first[axis] = before;
        tile.shape[axis] = 2;
        let mut source = whole.part(&tile);
        source.steps[axis] = after as isize - before as isize;
        let mut target = self.padded.memory.at(&cells.low);
        target.strides[axis] *= interior.len() as isize + 1;
        Some(Faces { source, target })
    }
}

/// Visits this rank's blocks, unless the array has no ghost cells.
fn each_block(region: &Region, visit: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
    let distribution = &region.storage.distribution;
    if !distribution.has_ghosts() {
        return Ok(());
    }
    let axes = &distribution.axes;
    region.padded_blocks(&mut |padded| visit(Block { axes, padded }))
}

/// Starts the gets of this rank's ghost cells.
///
/// # Safety
/// A phase borrows the array mutably, and nothing uses those cells until `handle` is complete.
pub(super) unsafe fn start_gets(region: &Region, handle: &mut Handle) -> Result<()> {
    let ghosts = region.ghost_widths();
    each_block(region, &mut |block| {
        // Each axis peels the slabs on its two sides off what is left, so each corner is fetched once.
        let mut left = block.interior_and_fetched();
        for axis in 0..block.axes.len() {
            let interior = block.interior(axis);
            if let Some(Faces { source, target }) = block.both_faces(&region.selection, axis, &left)
            {
                // SAFETY: the faces are ghost cells of this rank, which nothing else uses until the
                // get is complete.
                unsafe { region.storage.start(Op::Get, &source, &target, handle)? };
            } else {
                let before = left.low[axis]..interior.start;
                let after = interior.end..left.high[axis];
                for side in [before, after] {
                    let mut slab = left;
                    slab.set_range(axis, side);
                    // The array's index of the slab's first cell, which may lie outside the array.
                    let start = std::array::from_fn(|i| {
                        (block.padded.first[i] + slab.low[i]) as isize - ghosts[i] as isize
                    });
                    let target = block.padded.memory.at(&slab.low);
                    // SAFETY: the slab is ghost cells of this rank, which nothing else uses during
                    // the phase, and the get is complete before the phase closes.
                    unsafe { region.start_wrapped(Op::Get, start, slab.shape(), &target, handle)? };
                }
            }
            left.set_range(axis, interior);
        }
        Ok(())
    })
}

/// Fills the ghost cells that [`start_gets`] leaves out: those of axes that wrap to the same block.
///
/// # Safety
/// A phase borrows the array mutably, the gets are complete, and no view shows ghost cells.
pub(super) unsafe fn copy_within_blocks(region: &Region) -> Result<()> {
    each_block(region, &mut |block| {
        let ndim = block.axes.len();
        let mut filled = block.interior_and_fetched();
        for axis in (0..ndim).filter(|&axis| block.wraps_to_itself(axis)) {
            let AxisMap { len, ghost, .. } = block.axes[axis];
            let padded_len = block.padded.shape[axis];
            // A plane is one cell thick on `axis`, and spans what is filled of the other axes.
            let mut plane_shape = filled.shape();
            plane_shape[axis] = 1;
            let plane_at = |cell: usize| {
                let mut index = filled.low;
                index[axis] = cell;
                block.padded.memory.at(&index)
            };
            for cell in (0..ghost).chain(ghost + len..padded_len) {
                // The cell stands for element `cell - ghost`, modulo `len`.
                let element = (cell + len - ghost % len) % len;
                let from = plane_at(ghost + element);
                let to = plane_at(cell);
                // SAFETY: these are two different planes of this rank's block, and other ranks read
                // no ghost cells.
                unsafe { copy(&from, &to, &plane_shape[..ndim], region.storage.element) };
            }
            filled.set_range(axis, 0..padded_len);
        }
        Ok(())
    })
}
