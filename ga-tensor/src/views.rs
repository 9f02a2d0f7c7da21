//! A block's elements as an `ndarray` view, and the block's images. Everything here is local.

use crate::shape::{Key, Permutation, Structure};
use ga_core::ndarray::{ArrayRef, ArrayViewD, ArrayViewMutD, RawData};
use ga_core::prelude::*;
use ga_core::{Equation, Float, Result};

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
pub(crate) fn copy_equation(ndim: usize) -> Equation {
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
    let copy = copy_equation(values.ndim());
    mean.resize(values.len(), T::zero());
    let mut mean = block_view_mut(structure, stored, mean);
    // The first image overwrites the old values, and the later images add to the first.
    let mut beta = T::zero();
    for permutation in &fixing {
        let weight = T::from_real(permutation.sign() / fixing.len() as f64);
        let image = permuted(values.view(), permutation);
        copy.apply(weight, &image, beta, &mut mean)?;
        beta = T::one();
    }
    Ok(())
}
