//! Algorithms that go by an element's index or its place in row-major order.

use super::lanes::{Access, Order, lanes};
use super::numbering::Numbering;
use crate::geometry::tile::{advance, dimension, outer_axes, try_each_index, unravel};
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::error::refuse;
use crate::{GlobalArray, Layout, Patch, Result};
use bytemuck::Pod;
use ndarray::Dimension;
use rma_engine::{Call, Op};

/// Fills this rank's blocks of `to` from `from`, with both in row-major order.
///
/// # Safety
/// The regions have the same type and number of elements, and a phase borrows `from` and, mutably, `to`.
unsafe fn reshape(to: &Region, from: &Region) -> Result<()> {
    let numbering = Numbering::new(to.selection.shape());
    from.storage.completing(|handle| {
        to.storage.try_own_pieces(&to.selection, &mut |piece, own| {
            let shape = &piece.shape[..to.selection.ndim];
            let numbering = numbering.at(&piece.first);
            // Each get is a run that is contiguous in this rank's memory and in row-major order.
            let contiguous_len = own.contiguous_len(shape, to.storage.element);
            let run_len = contiguous_len.min(numbering.consecutive_len(shape));
            let outer = outer_axes(shape, run_len);
            try_each_index(outer, |index| {
                let index = &index[..outer.len()];
                let first = numbering.number_of(index);
                let start = own.at(index).start;
                // SAFETY: these `run_len` cells are contiguous and this rank's own.
                unsafe { from.start_range(Op::Get, first..first + run_len, start, handle) }
            })
        })
    })
}

impl<T: Pod, D: Dimension> Patch<T, D> {
    /// A new array of another shape or [`Layout`], with the same elements in row-major order.
    /// Collective.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let mut a = GlobalArray::from_elem(&world, 6, 10)?;
    /// a.indexed_mapv_inplace(|i, x| x * i as i32)?;
    /// assert_eq!(a.to_shape((2, 3))?.to_array()?, array![[0, 10, 20], [30, 40, 50]]);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn to_shape<E: Dimension>(
        &self,
        layout: impl Into<Layout<E>>,
    ) -> Result<GlobalArray<T, E>> {
        let _call = Call::enter("to_shape");
        let phase = Phase::open("to_shape", &[self.region()])?;
        let new = GlobalArray::<T, E>::zeros(self.group(), layout)?;
        if new.len() != self.len() {
            let old = self.shape();
            let new = new.shape();
            refuse!("shapes {old:?} and {new:?} have different numbers of elements");
        }
        // SAFETY: both hold equally many `T`, the phase borrows `self`, and no rank has `new` yet.
        phase.finish(unsafe { reshape(&new.region, self.region()) })?;
        Ok(new)
    }

    /// Replaces every element `x` with `change(index, x)`, on its owner. Collective.
    #[track_caller]
    pub fn indexed_mapv_inplace(
        &mut self,
        mut change: impl FnMut(D::Pattern, T) -> T,
    ) -> Result<()> {
        let _call = Call::enter("indexed_mapv_inplace");
        let operands = [self.region()];
        let shape = self.shape();
        let _phase = Phase::open("indexed_mapv_inplace", &operands)?;
        // SAFETY: the phase borrows `self` mutably, and it holds `T`.
        unsafe {
            lanes(&operands, Access::Write, Order::RowMajor, &mut |lane| {
                let mut index = unravel(lane.at, shape);
                for cell in lane.write() {
                    *cell = change(dimension::<D>(&index[..shape.len()]).into_pattern(), *cell);
                    advance(&mut index, shape);
                }
            })
        }
    }
}
