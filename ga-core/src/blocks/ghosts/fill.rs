//! Which ghost cells are fetched, and which are copied within their block.

use crate::geometry::distribution::AxisMap;
use crate::geometry::selection::Selection;
use crate::geometry::tile::Tile;
use crate::storage::memory::{self, Memory};
use crate::storage::region::Region;
use crate::{Axes, MAX_AXES, Result};
use rma_engine::{Handle, Op};
use std::ops::Range;

/// One block with its ghost cells.
struct Padded<'a> {
    axes: &'a [AxisMap],
    first: Axes<usize>,
    shape: Axes<usize>,
    memory: Memory,
}

impl Padded<'_> {
    /// Whether the ghost cells of axis `i` stand for the block's own. They are filled last, from the
    /// block and its other ghost cells, so that their corners cost no messages.
    fn wraps_to_itself(&self, i: usize) -> bool {
        self.axes[i].periodic && self.inside(i).len() == self.axes[i].len
    }

    fn inside(&self, i: usize) -> Range<usize> {
        self.axes[i].ghost..self.shape[i] - self.axes[i].ghost
    }

    /// The ends of the cells that are the block's own or are fetched.
    fn fetched(&self) -> (Axes<usize>, Axes<usize>) {
        let (mut low, mut high) = ([0; MAX_AXES], self.shape);
        for (i, axis) in self.axes.iter().enumerate() {
            if self.wraps_to_itself(i) {
                (low[i], high[i]) = (axis.ghost, axis.ghost + axis.len);
            } else if !axis.periodic {
                low[i] = axis.ghost.saturating_sub(self.first[i]);
                high[i] = high[i].min(axis.len + axis.ghost - self.first[i]);
            }
        }
        (low, high)
    }

    /// The two faces of axis `i` within `low..high` as one selection, if each is one cell thick and
    /// no other axis wraps. Between two ranks they then take one message.
    fn both_faces(
        &self,
        whole: &Selection,
        i: usize,
        low: Axes<usize>,
        high: Axes<usize>,
    ) -> Option<(Selection, Memory)> {
        let (inside, len, mut tile) = (self.inside(i), self.axes[i].len, Tile::default());
        let [before, after] = [len - 1, inside.len()].map(|offset| (self.first[i] + offset) % len);
        if (low[i] + 1, high[i] - 1) != (inside.start, inside.end) || before == after {
            return None;
        }
        for (j, axis) in self.axes.iter().enumerate().filter(|&(j, _)| j != i) {
            tile.first[j] = (self.first[j] + low[j]).checked_sub(axis.ghost)?;
            tile.shape[j] =
                Some(high[j] - low[j]).filter(|count| tile.first[j] + count <= axis.len)?;
        }
        (tile.first[i], tile.shape[i]) = (before, 2);
        let (mut faces, mut memory) = (whole.part(&tile), self.memory.at(&low));
        faces.steps[i] = after as isize - before as isize;
        memory.strides[i] *= inside.len() as isize + 1;
        Some((faces, memory))
    }
}

fn each_block(region: &Region, visit: &mut dyn FnMut(Padded) -> Result<()>) -> Result<()> {
    let distribution = &region.storage.distribution;
    if !distribution.has_ghosts() {
        return Ok(());
    }
    let axes = &distribution.axes;
    region.padded_blocks(&mut |first, shape, memory| {
        visit(Padded {
            axes,
            first,
            shape,
            memory,
        })
    })
}

/// Starts the gets of this rank's ghost cells.
///
/// # Safety
/// A phase borrows the array mutably, and nothing uses those cells until `handle` is complete.
pub(super) unsafe fn start(region: &Region, handle: &mut Handle) -> Result<()> {
    let ghosts = region.ghost_widths();
    each_block(region, &mut |block| {
        let (mut low, mut high) = block.fetched();
        // Each axis peels its two slabs off what is left, so the corners are fetched once.
        for i in 0..block.axes.len() {
            let inside = block.inside(i);
            if let Some((faces, memory)) = block.both_faces(&region.selection, i, low, high) {
                // SAFETY: the faces are ghost cells of this rank, which nothing else uses until the
                // get is complete.
                unsafe { region.storage.start(Op::Get, &faces, &memory, handle)? };
                (low[i], high[i]) = (inside.start, inside.end);
            }
            for side in [low[i]..inside.start, inside.end..high[i]] {
                (low[i], high[i]) = (side.start, side.end);
                let start = std::array::from_fn(|i| {
                    (block.first[i] + low[i]) as isize - ghosts[i] as isize
                });
                let shape = std::array::from_fn(|i| high[i] - low[i]);
                // SAFETY: the slab is ghost cells of this rank, which nothing else uses during
                // the phase, and the get is complete before it closes.
                unsafe { region.wrapped(Op::Get, start, shape, &block.memory.at(&low), handle)? };
            }
            (low[i], high[i]) = (inside.start, inside.end);
        }
        Ok(())
    })
}

/// Fills the ghost cells that [`start`] leaves out.
///
/// # Safety
/// A phase borrows the array mutably, the gets are complete, and no view shows ghost cells.
pub(super) unsafe fn finish(region: &Region) -> Result<()> {
    each_block(region, &mut |block| {
        let ((mut low, mut high), ndim) = (block.fetched(), block.axes.len());
        for i in (0..ndim).filter(|&i| block.wraps_to_itself(i)) {
            let (&AxisMap { len, ghost, .. }, mut to) = (&block.axes[i], low);
            let shape: Axes<_> = std::array::from_fn(|j| if j == i { 1 } else { high[j] - low[j] });
            for cell in (0..ghost).chain(ghost + len..block.shape[i]) {
                (low[i], to[i]) = (ghost + (cell + len - ghost % len) % len, cell);
                let (from, to) = (block.memory.at(&low), block.memory.at(&to));
                // SAFETY: these are two different planes of this rank's block, and other ranks read
                // no ghost cells.
                unsafe { memory::copy(&from, &to, &shape[..ndim], region.storage.element) };
            }
            (low[i], high[i]) = (0, block.shape[i]);
        }
        Ok(())
    })
}
