//! Tensors whose elements come from a function, and the norms of blocks.

use crate::call::{agree, in_call, refuse};
use crate::check::Deviation;
use crate::shape::{Key, MAX_AXES, Structure, advance};
use crate::tensor::BlockTensor;
use crate::views::{as_slice, block_view};
use ga_core::ndarray::ArrayViewMutD;
use ga_core::prelude::*;
use ga_core::{Float, Result};
use std::ops::Range;

/// # Elements by their indices
///
/// These check the symmetry. It is an error if two images of an element differ by more than 4e-11 times
/// the largest element, or 2e-5 times in single precision. A closure runs on the owner of its block, and
/// never for a block that is not allowed.
impl<T: Float> BlockTensor<T> {
    /// A tensor with `element(index)` at each index. Collective.
    ///
    /// ```
    /// # use ga_tensor::prelude::*;
    /// # let world = ga_core::init()?;
    /// let axis = Tiling::new(10, 4)?;
    /// let skew = Structure::builder([&axis, &axis]).antisymmetric([1, 0]).build()?;
    /// let a = BlockTensor::from_shape_fn(&world, &skew, |at| at[0] as f64 - at[1] as f64)?;
    /// assert_eq!(a.get_block(&[2, 0])?[[0, 1]], 5.0);
    /// assert!(BlockTensor::from_shape_fn(&world, &skew, |_| 1.0).is_err());
    /// # Ok::<(), ga_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn from_shape_fn(
        group: &Group,
        structure: &Structure,
        mut element: impl FnMut(&[usize]) -> T,
    ) -> Result<Self> {
        let zeros = Self::zeros(group, structure)?;
        in_call("from_shape_fn", || {
            zeros.map_by_index(|index, _| element(index))
        })
    }

    /// A new tensor with `map(index, x)` for each element `x`. Collective.
    #[track_caller]
    pub fn indexed_mapv(&self, map: impl FnMut(&[usize], T) -> T) -> Result<Self> {
        let copy = self.duplicate()?;
        in_call("indexed_mapv", || copy.map_by_index(map))
    }

    /// Maps each stored element in place, and checks that `map` treats the element's images alike.
    fn map_by_index(mut self, mut map: impl FnMut(&[usize], T) -> T) -> Result<Self> {
        let structure = self.structure.clone();
        let ndim = structure.ndim();
        let permutations = structure.symmetry().permutations_but_identity();
        let mut deviation = Deviation::default();
        self.write_own_blocks(|stored, block| {
            let bounds = structure.bounds(&structure.keys()[stored]);
            let lens = Vec::from_iter(bounds.iter().map(Range::len));
            let first: Key =
                std::array::from_fn(|axis| bounds.get(axis).map_or(0, |range| range.start));
            let mut within = [0; MAX_AXES];
            for cell in block.into_slice().expect("a block is contiguous") {
                let index: Key = std::array::from_fn(|axis| first[axis] + within[axis]);
                let new = map(&index[..ndim], *cell);
                for permutation in permutations {
                    let sign = T::from_real(permutation.sign());
                    let image = map(&permutation.apply(&index)[..ndim], sign * *cell);
                    deviation.compare(sign * new, image);
                }
                *cell = new;
                advance(&mut within, &lens);
            }
            Ok(())
        })??;
        deviation.check::<T>(self.group())?;
        Ok(self)
    }

    /// A tensor whose stored blocks `fill` writes, which is faster than [`from_shape_fn`](Self::from_shape_fn).
    /// Collective.
    ///
    /// `fill` gets a block's indices on each axis, and the block as zeros. It may make one-sided calls.
    /// The other blocks are defined as the images of the stored ones, so only the blocks that are their
    /// own images can be checked.
    #[track_caller]
    pub fn from_blocks(
        group: &Group,
        structure: &Structure,
        mut fill: impl FnMut(&[Range<usize>], ArrayViewMutD<T>) -> Result<()>,
    ) -> Result<Self> {
        let mut tensor = Self::zeros(group, structure)?;
        in_call("from_blocks", || {
            let mut deviation = Deviation::default();
            let outcome = tensor.write_own_blocks(|stored, mut block| {
                let key = structure.keys()[stored];
                fill(&structure.bounds(&key), block.view_mut())?;
                for permutation in structure.symmetry().fixing(key) {
                    deviation.compare_image(block.view(), permutation, block.view());
                }
                Ok(())
            })?;
            group.all_ok(outcome)?;
            deviation.check::<T>(group)?;
            Ok(tensor)
        })
    }
}

/// # Norms
impl<T: Float> BlockTensor<T> {
    /// The square root of the sum of the squared moduli of all elements, stored or not. Collective.
    #[track_caller]
    pub fn norm_l2(&self) -> Result<f64> {
        let mut total = 0.0;
        for (stored, block_norm) in self.block_norms()?.into_iter().enumerate() {
            // Each image of a block adds the same squares as the block.
            let images = self.structure.images(stored).len() as f64;
            total = f64::hypot(total, block_norm * images.sqrt());
        }
        Ok(total)
    }

    /// A copy that allows only the blocks whose norm, as for [`norm_l2`](Self::norm_l2), is at least
    /// `threshold`. Collective.
    #[track_caller]
    pub fn without_small_blocks(&self, threshold: f64) -> Result<Self> {
        in_call("without_small_blocks", || {
            agree(self.group(), "the threshold", threshold.to_bits())?;
            if threshold.is_nan() {
                refuse!("the threshold is NaN");
            }
            let old = &self.structure;
            let norms = self.block_norms()?;
            let is_small = |stored: usize| norms[stored] < threshold;
            let kept = Vec::from_iter((0..norms.len()).filter(|&stored| !is_small(stored)));
            let keys = kept.iter().map(|&stored| old.keys()[stored]).collect();
            let structure = Structure::new(old.tilings().to_vec(), old.symmetry().clone(), keys)?;
            let mut copy = Self::zeros(self.group(), &structure)?;
            let outcome = copy.write_own_blocks(|stored, mut block| {
                let cells = self.cells.get(s![old.cells(kept[stored])])?;
                block.assign(&block_view(old, kept[stored], as_slice(&cells)));
                Ok(())
            })?;
            self.group().all_ok(outcome)?;
            Ok(copy)
        })
    }

    /// The norm of every stored block, on every rank. Collective.
    fn block_norms(&self) -> Result<Vec<f64>> {
        let mut norms = vec![0.0; self.structure.keys().len()];
        self.with_own_cells(|cells| {
            for stored in self.owned.clone() {
                norms[stored] = norm(&cells[self.own_cells(stored)]);
            }
        })?;
        self.group().all_reduce_slice(&mut norms, |x, y| x + y)?;
        Ok(norms)
    }
}

/// The Euclidean norm. The elements are scaled first, so that their squares neither overflow nor vanish.
fn norm<T: Float>(cells: &[T]) -> f64 {
    let largest = cells.iter().map(|cell| cell.modulus()).fold(0.0, f64::max);
    let unit = if largest.is_normal() { largest } else { 1.0 };
    let squares = cells.iter().map(|cell| (cell.modulus() / unit).powi(2));
    unit * squares.sum::<f64>().sqrt()
}
