//! Block tensors: who owns each block, and one-sided access to blocks.

use crate::call::{agree, in_call, refuse};
use crate::shape::{Key, Permutation, Structure, key_of};
use ga_core::ndarray::{ArrayRef, ArrayViewD, ArrayViewMutD, RawData};
use ga_core::prelude::*;
use ga_core::{Equation, Float, Result};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

/// A tensor whose stored blocks are spread over the ranks of a [`Group`].
///
/// Its [`Structure`] says which blocks are stored. Each rank owns a run of them, with about as many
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
        static MADE: AtomicU64 = AtomicU64::new(0);
        in_call("zeros", || {
            agree(group, "the structure", structure.fingerprint())
        })?;
        let first_blocks = Vec::from_iter(
            (0..=group.size()).map(|rank| first_block(structure, rank, group.size())),
        );
        let later_starts = first_blocks[1..group.size()].iter();
        let cuts = Vec::from_iter(later_starts.map(|&block| structure.offsets()[block]));
        Ok(BlockTensor {
            structure: structure.clone(),
            cells: GlobalArray::zeros(group, Layout::new(structure.stored_len()).cuts([cuts]))?,
            owned: first_blocks[group.rank()]..first_blocks[group.rank() + 1],
            id: group.broadcast(0, MADE.fetch_add(1, Ordering::Relaxed))?,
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
        copy.cells.assign(&self.cells).map(|()| copy)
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

    /// A copy of the block with these tiles, whether it is stored, an image or all zeros. One-sided.
    #[track_caller]
    pub fn get_block(&self, tiles: &[usize]) -> Result<ArrayD<T>> {
        let structure = &self.structure;
        let key = in_call("get_block", || key_of(structure.tilings(), tiles))?;
        // Unlike `zeros`, this returns an error for a block that does not fit in memory.
        let shape = structure.block_shape(&key);
        let zero = arr0(T::zero());
        let Some(zeros) = zero.broadcast(shape.clone()) else {
            refuse!("the size of a block of shape {:?} overflows", shape.slice());
        };
        let mut block: ArrayD<T> = einsum(&copy_of(tiles.len()).to_string(), &zeros)?;
        if let Some(image) = structure.find(key) {
            let cells = self.cells.get(s![structure.cells(image.stored)])?;
            let stored = block_view(structure, image.stored, as_slice(&cells));
            let sign = T::from_real(image.permutation.sign());
            copy_of(tiles.len()).apply(
                sign,
                &permuted(stored, &image.permutation),
                T::zero(),
                &mut block,
            )?;
        }
        Ok(block)
    }

    /// Adds `alpha * values` to the block with these tiles, atomically for each element. One-sided.
    ///
    /// The block's images change with it. If the symmetry maps the block to itself, the mean of the
    /// values' images is added, which keeps that symmetry. The block must be allowed.
    #[track_caller]
    pub fn accumulate_block<D: Dimension>(
        &mut self,
        tiles: &[usize],
        alpha: T,
        values: &ArrayRef<T, D>,
    ) -> Result<()> {
        in_call("accumulate_block", || {
            let structure = &self.structure;
            let key = key_of(structure.tilings(), tiles)?;
            let Some(image) = structure.find(key) else {
                refuse!("the block {tiles:?} is not allowed");
            };
            let shape = structure.block_shape(&key);
            if values.shape() != shape.slice() {
                refuse!(
                    "the block {tiles:?} has the shape {:?}, not {:?}",
                    shape.slice(),
                    values.shape()
                );
            }
            let stored = permuted(values.view().into_dyn(), &image.permutation.inverse());
            let mut mean = Vec::new();
            mean_of_images(structure, image.stored, stored, &mut mean)?;
            self.accumulate_stored(
                image.stored,
                alpha * T::from_real(image.permutation.sign()),
                &mean,
            )
        })
    }

    /// Adds `alpha * cells` to a stored block. One-sided.
    pub(crate) fn accumulate_stored(&mut self, stored: usize, alpha: T, cells: &[T]) -> Result<()> {
        (self.cells).accumulate(s![self.structure.cells(stored)], alpha, &aview1(cells))
    }

    /// A stored block that this rank owns, out of all this rank's `cells`.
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

/// The number of the first stored block of `rank`. A block belongs to the rank in whose equal share of
/// all elements its middle lies.
fn first_block(structure: &Structure, rank: usize, ranks: usize) -> usize {
    let share_start = (structure.stored_len() as u128 * rank as u128 / ranks as u128) as usize;
    let offsets = structure.offsets();
    let next = offsets.partition_point(|&offset| offset < share_start);
    let previous_is_mostly_inside =
        next > 0 && offsets[next] - share_start > share_start - offsets[next - 1];
    next - usize::from(previous_is_mostly_inside)
}

pub(crate) fn as_slice<T>(vector: &ArrayRef<T, Ix1>) -> &[T] {
    vector.as_slice().expect("the vector is contiguous")
}

/// `cells` in the shape of a stored block.
pub(crate) fn block_view<'a, T>(
    structure: &Structure,
    stored: usize,
    cells: &'a [T],
) -> ArrayViewD<'a, T> {
    let shape = structure.block_shape(&structure.keys()[stored]);
    ArrayView::from_shape(shape, cells).expect("the cells are the block's")
}

pub(crate) fn block_view_mut<'a, T>(
    structure: &Structure,
    stored: usize,
    cells: &'a mut [T],
) -> ArrayViewMutD<'a, T> {
    let shape = structure.block_shape(&structure.keys()[stored]);
    ArrayViewMut::from_shape(shape, cells).expect("the cells are the block's")
}

/// The image of a block, without its sign.
pub(crate) fn permuted<S: RawData>(
    block: ArrayBase<S, IxDyn>,
    permutation: &Permutation,
) -> ArrayBase<S, IxDyn> {
    let axes: Key = permutation.axes();
    let ndim = block.ndim();
    block.permuted_axes(&axes[..ndim])
}

/// The letters of `ndim` axes.
pub(crate) fn letters(ndim: usize) -> &'static str {
    &"abcdefg"[..ndim]
}

/// The equation that copies a tensor of `ndim` axes.
pub(crate) fn copy_of(ndim: usize) -> Equation {
    Equation::parse(&format!("{0}->{0}", letters(ndim))).expect("the letters are distinct")
}

/// Sets `mean` to the mean of `values`' images under the permutations that map a stored block to itself.
pub(crate) fn mean_of_images<T: Float>(
    structure: &Structure,
    stored: usize,
    values: ArrayViewD<T>,
    mean: &mut Vec<T>,
) -> Result<()> {
    let fixing = Vec::from_iter(structure.symmetry().fixing(structure.keys()[stored]));
    let copy = copy_of(values.ndim());
    mean.resize(values.len(), T::zero());
    let mut mean = block_view_mut(structure, stored, mean);
    let mut beta = T::zero();
    for permutation in &fixing {
        let weight = T::from_real(permutation.sign() / fixing.len() as f64);
        copy.apply(
            weight,
            &permuted(values.view(), permutation),
            beta,
            &mut mean,
        )?;
        beta = T::one();
    }
    Ok(())
}

impl<T> std::fmt::Debug for BlockTensor<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "BlockTensor({:?})", self.structure)
    }
}
