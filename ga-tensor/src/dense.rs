//! Conversion to and from `ga-core`'s arrays.

use crate::call::{in_call, refuse};
use crate::check::Deviation;
use crate::shape::{Key, MAX_AXES, Structure, Tiling, advance};
use crate::tensor::BlockTensor;
use crate::views::{block_view, copy_equation, permuted};
use ga_core::ndarray::SliceInfoElem;
use ga_core::prelude::*;
use ga_core::{Float, Result};

/// The block `key` as a slice of the dense array.
fn slice_of(structure: &Structure, key: &Key) -> Vec<SliceInfoElem> {
    structure.bounds(key).into_iter().map(Into::into).collect()
}

/// # Dense arrays
impl<T: Float> BlockTensor<T> {
    /// A copy of a dense array or view. Collective.
    ///
    /// The elements are checked as for [`from_shape_fn`](Self::from_shape_fn), and those in blocks that
    /// are not allowed must be as near to 0. To enforce a structure instead, copy into one with no
    /// symmetry, and use [`add_projection`](Self::add_projection).
    #[track_caller]
    pub fn from_dense<D: Dimension>(dense: &Patch<T, D>, structure: &Structure) -> Result<Self> {
        let group = dense.group();
        let mut tensor = Self::zeros(group, structure)?;
        in_call("from_dense", || {
            // The norm is not needed. This collective call checks that every rank passes the same patch,
            // which a get would not.
            dense.norm_max()?;
            if dense.shape() != structure.shape() {
                refuse!(
                    "the array has the shape {:?}, but the structure {:?}",
                    dense.shape(),
                    structure.shape()
                );
            }
            let dense = dense.as_dyn();
            let get = |key: &Key| dense.get(&slice_of(structure, key)[..]);
            let mut deviation = Deviation::default();
            let copied = tensor.write_own_blocks(|stored, mut block| {
                let key = structure.keys()[stored];
                block.assign(&get(&key)?);
                for permutation in structure.symmetry().permutations() {
                    let given = get(&permutation.apply(&key))?;
                    deviation.compare_image(block.view(), permutation, given.view());
                }
                Ok(())
            })?;
            let compared = each_zero_block(structure, group, |key| {
                let block = get(key)?;
                block.for_each(|&given| deviation.compare(T::zero(), given));
                Ok(())
            });
            group.all_ok(copied.and(compared))?;
            deviation.check::<T>(group)?;
            Ok(tensor)
        })
    }

    /// A dense copy, in regular blocks. Collective.
    #[track_caller]
    pub fn to_dense<D: Dimension>(&self) -> Result<GlobalArray<T, D>> {
        in_call("to_dense", || {
            let structure = &self.structure;
            let ndim = structure.ndim();
            let Some(shape) = D::from_dimension(&IxDyn(self.shape())) else {
                refuse!("the tensor has {ndim} axes, unlike the type of the array");
            };
            let mut dense = GlobalArray::zeros(self.group(), shape)?;
            let mut target = dense.as_dyn_mut();
            let copy = copy_equation(ndim);
            let outcome = self.with_own_cells(|cells| {
                for stored in self.owned.clone() {
                    let stored_block =
                        block_view(structure, stored, &cells[self.own_cells(stored)]);
                    for image in structure.images(stored) {
                        let sign = T::from_real(image.permutation.sign());
                        let unsigned = permuted(stored_block.view(), &image.permutation);
                        let mut block = ArrayD::zeros(structure.block_shape(&image.key));
                        copy.apply(sign, &unsigned, T::zero(), &mut block)?;
                        target.put(&slice_of(structure, &image.key)[..], &block)?;
                    }
                }
                Ok(())
            })?;
            drop(target);
            self.group().all_ok(outcome)?;
            Ok(dense)
        })
    }
}

/// Visits this rank's share of the blocks that are not allowed.
fn each_zero_block(
    structure: &Structure,
    group: &Group,
    mut visit: impl FnMut(&Key) -> Result<()>,
) -> Result<()> {
    let counts = Vec::from_iter(structure.tilings().iter().map(Tiling::tiles));
    let mut key = [0; MAX_AXES];
    for number in 0..counts.iter().product() {
        if number % group.size() == group.rank() && structure.find(key).is_none() {
            visit(&key)?;
        }
        advance(&mut key, &counts);
    }
    Ok(())
}
