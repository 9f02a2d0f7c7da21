//! Block tensors, and which rank owns each block.

use crate::call::{agree, in_call};
use crate::shape::Structure;
use crate::views::{as_slice, block_view_mut};
use ga_core::ndarray::ArrayViewMutD;
use ga_core::prelude::*;
use ga_core::{Float, Result};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

/// A tensor whose stored blocks are spread over the ranks of a [`Group`].
///
/// Its [`Structure`] says which blocks are stored. Each rank owns a run of those blocks, with about as many
/// elements as any other rank. Calls are local, one-sided or collective, as in `ga-core`.
pub struct BlockTensor<T> {
    pub(crate) structure: Structure,
    /// The stored blocks one after another, each in row-major order.
    pub(crate) cells: GlobalArray1<T>,
    /// The numbers of the stored blocks that this rank owns.
    pub(crate) owned: Range<usize>,
    /// The same on every rank, and different for every tensor of a group.
    pub(crate) id: u64,
}

impl<T: Float> BlockTensor<T> {
    /// A tensor of zeros. Collective.
    #[track_caller]
    pub fn zeros(group: &Group, structure: &Structure) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        in_call("zeros", || {
            agree(group, "the structure", structure.fingerprint())
        })?;
        // The first block of each rank, and then the number of all blocks.
        let ranks = group.size();
        let first_blocks =
            Vec::from_iter((0..=ranks).map(|rank| first_block(structure, rank, ranks)));
        // The cells are cut where the blocks of each rank but rank 0 begin.
        let later_starts = first_blocks[1..ranks].iter();
        let cuts = Vec::from_iter(later_starts.map(|&block| structure.offsets()[block]));
        Ok(BlockTensor {
            structure: structure.clone(),
            cells: GlobalArray::zeros(group, Layout::new(structure.stored_len()).cuts([cuts]))?,
            owned: first_blocks[group.rank()]..first_blocks[group.rank() + 1],
            id: group.broadcast(0, NEXT_ID.fetch_add(1, Ordering::Relaxed))?,
        })
    }

    /// A tensor of zeros with the group and the structure of `other`. Collective.
    #[track_caller]
    pub fn zeros_like(other: &Self) -> Result<Self> {
        Self::zeros(other.group(), &other.structure)
    }

    /// A copy. Collective.
    #[track_caller]
    pub fn duplicate(&self) -> Result<Self> {
        let mut copy = Self::zeros_like(self)?;
        copy.cells.assign(&self.cells)?;
        Ok(copy)
    }

    /// The ranks that share the tensor. Local.
    pub fn group(&self) -> &Group {
        self.cells.group()
    }

    /// The tilings, the symmetry and the allowed blocks. Local.
    pub fn structure(&self) -> &Structure {
        &self.structure
    }

    /// The length of each axis. Local.
    pub fn shape(&self) -> &[usize] {
        self.structure.shape()
    }

    /// The number of elements that this rank stores. Local.
    pub fn local_len(&self) -> usize {
        let offsets = self.structure.offsets();
        offsets[self.owned.end] - offsets[self.owned.start]
    }

    /// Where a stored block that this rank owns lies among this rank's `cells`.
    pub(crate) fn own_cells(&self, stored: usize) -> Range<usize> {
        let first = self.structure.offsets()[self.owned.start];
        let cells = self.structure.cells(stored);
        cells.start - first..cells.end - first
    }

    /// Lends the elements of this rank's blocks to `read`. Collective, with a sync before and after.
    pub(crate) fn with_own_cells<R>(&self, read: impl FnOnce(&[T]) -> R) -> Result<R> {
        self.cells.local(|parts| match parts.first() {
            Some(part) => read(as_slice(&part.view())),
            None => read(&[]),
        })
    }

    /// Calls `write` with the number and the elements of each block that this rank owns, until a call
    /// fails. Collective, with a sync before and after. The inner result is this rank's alone.
    pub(crate) fn write_own_blocks(
        &mut self,
        mut write: impl FnMut(usize, ArrayViewMutD<T>) -> Result<()>,
    ) -> Result<Result<()>> {
        let blocks = Vec::from_iter(
            self.owned
                .clone()
                .map(|stored| (stored, self.own_cells(stored))),
        );
        let structure = &self.structure;
        self.cells.local_mut(|parts| {
            for (stored, cells) in blocks {
                let all = parts[0]
                    .view_mut()
                    .into_slice()
                    .expect("a vector's part is contiguous");
                write(stored, block_view_mut(structure, stored, &mut all[cells]))?;
            }
            Ok(())
        })
    }
}

/// The number of the first stored block of `rank`. All elements are divided into equal shares, one for
/// each rank. A block belongs to the rank whose share holds the block's middle.
fn first_block(structure: &Structure, rank: usize, ranks: usize) -> usize {
    let share_start = (structure.stored_len() as u128 * rank as u128 / ranks as u128) as usize;
    let offsets = structure.offsets();
    // The first block that begins in this share or after it.
    let next = offsets.partition_point(|&offset| offset < share_start);
    let previous_is_mostly_inside =
        next > 0 && offsets[next] - share_start > share_start - offsets[next - 1];
    if previous_is_mostly_inside {
        next - 1
    } else {
        next
    }
}

impl<T> std::fmt::Debug for BlockTensor<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "BlockTensor({:?})", self.structure)
    }
}
