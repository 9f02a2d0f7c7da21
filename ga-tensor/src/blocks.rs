//! One-sided access to single blocks.

use crate::call::{in_call, refuse};
use crate::shape::key_of;
use crate::tensor::BlockTensor;
use crate::views::{as_slice, block_view, copy_equation, mean_of_images, permuted};
use ga_core::ndarray::ArrayRef;
use ga_core::prelude::*;
use ga_core::{Float, Result};

/// # Single blocks
impl<T: Float> BlockTensor<T> {
    /// A copy of the block with these tiles, whether it is stored, an image or all zeros. One-sided.
    #[track_caller]
    pub fn get_block(&self, tiles: &[usize]) -> Result<ArrayD<T>> {
        let structure = &self.structure;
        let key = in_call("get_block", || key_of(structure.tilings(), tiles))?;
        // The block starts as a copy of one broadcast zero. Unlike `Array::zeros`, that copy returns an
        // error for a block that does not fit in memory.
        let shape = structure.block_shape(&key);
        let zero = arr0(T::zero());
        let Some(zeros) = zero.broadcast(shape.clone()) else {
            refuse!("the size of a block of shape {:?} overflows", shape.slice());
        };
        let copy = copy_equation(tiles.len());
        let mut block: ArrayD<T> = einsum(&copy.to_string(), &zeros)?;
        if let Some(image) = structure.find(key) {
            let cells = self.cells.get(s![structure.cells(image.stored)])?;
            let stored = block_view(structure, image.stored, as_slice(&cells));
            let sign = T::from_real(image.permutation.sign());
            let unsigned = permuted(stored, &image.permutation);
            copy.apply(sign, &unsigned, T::zero(), &mut block)?;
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
            let sign = T::from_real(image.permutation.sign());
            self.accumulate_stored(image.stored, alpha * sign, &mean)
        })
    }

    /// Adds `alpha * cells` to a stored block. One-sided.
    pub(crate) fn accumulate_stored(&mut self, stored: usize, alpha: T, cells: &[T]) -> Result<()> {
        let range = self.structure.cells(stored);
        self.cells.accumulate(s![range], alpha, &aview1(cells))
    }
}
