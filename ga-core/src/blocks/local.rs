//! Views of a rank's own blocks, which exist only inside a phase.

use crate::geometry::tile::dimension;
use crate::storage::phase::Phase;
use crate::{Axes, GlobalArray, Group, Layout, Result};
use bytemuck::Pod;
use ndarray::{ArrayBase, ArrayView, ArrayViewMut, Data, DataMut, Dimension, IntoDimension};
use ndarray::{RawArrayViewMut, RawData, ShapeBuilder, Slice, ViewRepr};
use rma_engine::Call;
use std::ops::Range;

/// One of this rank's blocks, in place. See [`Block`] and [`BlockMut`]. Every method is local.
pub struct BlockBase<S: RawData, D> {
    /// The block with its ghost cells.
    padded: ArrayBase<S, D, S::Elem>,
    /// The array's index of the block's first element, which is not a ghost cell.
    first: Axes<usize>,
    /// For each axis, the number of ghost cells on each side.
    ghosts: Axes<usize>,
}

/// A block to read, from [`GlobalArray::local`].
pub type Block<'a, T, D> = BlockBase<ViewRepr<&'a T>, D>;

/// A block to write, from [`GlobalArray::local_mut`].
pub type BlockMut<'a, T, D> = BlockBase<ViewRepr<&'a mut T>, D>;

impl<T, S: Data<Elem = T>, D: Dimension> BlockBase<S, D> {
    /// The array's index of the block's first element.
    pub fn start(&self) -> D::Pattern {
        dimension::<D>(&self.first[..self.padded.ndim()]).into_pattern()
    }

    /// The block's indices on each axis of the array.
    pub fn bounds(&self) -> Vec<Range<usize>> {
        let view = self.view();
        let axes = view.shape().iter().zip(self.first);
        axes.map(|(len, first)| first..first + len).collect()
    }

    /// The block's elements, indexed from 0.
    pub fn view(&self) -> ArrayView<'_, T, D> {
        self.padded.slice_each_axis(interior(self.ghosts))
    }

    /// The block inside its ghost cells.
    pub fn with_ghosts(&self) -> ArrayView<'_, T, D> {
        self.padded.view()
    }
}

impl<T, S: DataMut<Elem = T>, D: Dimension> BlockBase<S, D> {
    /// [`view`](Self::view), for writing.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, T, D> {
        self.padded.slice_each_axis_mut(interior(self.ghosts))
    }

    /// [`with_ghosts`](Self::with_ghosts), for writing.
    pub fn with_ghosts_mut(&mut self) -> ArrayViewMut<'_, T, D> {
        self.padded.view_mut()
    }

    /// The block's elements, each with its index in the whole array.
    pub fn indexed_iter_mut<'a>(&'a mut self) -> impl Iterator<Item = (D::Pattern, &'a mut T)>
    where
        T: 'a,
    {
        let first = self.first;
        let view = self.view_mut();
        let indices = ndarray::indices(view.raw_dim()).into_iter();
        indices.zip(view).map(move |(index, cell)| {
            let mut index = index.into_dimension();
            for axis in 0..index.ndim() {
                index[axis] += first[axis];
            }
            (index.into_pattern(), cell)
        })
    }
}

impl<S: RawData, D: Dimension> BlockBase<S, D> {
    /// The same block, as if it had no ghost cells.
    pub(crate) fn without_ghosts(mut self) -> Self {
        let ghosts = std::mem::take(&mut self.ghosts);
        self.padded.slice_each_axis_inplace(interior(ghosts));
        self
    }

    /// The same block, with its view turned into another kind of view by `map`.
    pub(crate) fn map_view<R: RawData>(
        self,
        map: impl FnOnce(ArrayBase<S, D>) -> ArrayBase<R, D>,
    ) -> BlockBase<R, D> {
        let BlockBase {
            padded,
            first,
            ghosts,
        } = self;
        BlockBase {
            padded: map(padded),
            first,
            ghosts,
        }
    }
}

/// Slices the ghost cells off both ends of each axis.
fn interior(ghosts: Axes<usize>) -> impl Fn(ndarray::AxisDescription) -> Slice {
    move |description| {
        let width = ghosts[description.axis.index()];
        Slice::from(width..description.len - width)
    }
}

impl<S: RawData, D: Dimension> std::fmt::Debug for BlockBase<S, D> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Block(from {:?})", &self.first[..self.padded.ndim()])
    }
}

impl<T: Pod, D: Dimension> GlobalArray<T, D> {
    /// Visits this rank's blocks. `borrow` turns each raw view into the kind of view that the caller
    /// has the right to.
    fn each_block<S: RawData<Elem = T>>(
        &self,
        borrow: impl Fn(RawArrayViewMut<T, D>) -> ArrayBase<S, D>,
        mut visit: impl FnMut(BlockBase<S, D>),
    ) -> Result<()> {
        let ndim = self.ndim();
        let ghosts = self.region.ghost_widths();
        self.region.padded_blocks(&mut |block| {
            let memory = block.memory;
            let strides = memory.strides.map(|bytes| bytes as usize / size_of::<T>());
            let shape = dimension::<D>(&block.shape[..ndim]).strides(dimension(&strides[..ndim]));
            // SAFETY: the block lies in this rank's slice, whose size was checked at its making.
            let raw = unsafe { RawArrayViewMut::from_shape_ptr(shape, memory.start.cast()) };
            visit(BlockBase {
                padded: borrow(raw),
                first: block.first,
                ghosts,
            });
            Ok(())
        })
    }

    /// Lists this rank's blocks. `borrow` is as for [`each_block`](Self::each_block).
    pub(crate) fn blocks<S: RawData<Elem = T>>(
        &self,
        borrow: impl Fn(RawArrayViewMut<T, D>) -> ArrayBase<S, D>,
    ) -> Vec<BlockBase<S, D>> {
        let mut blocks = Vec::new();
        self.each_block(borrow, |block| blocks.push(block))
            .expect("listing a block cannot fail");
        blocks
    }

    /// An array with `element(index)` at each index. Collective.
    ///
    /// Each rank calls `element` for the indices that it owns.
    #[track_caller]
    pub fn from_shape_fn(
        group: &Group,
        layout: impl Into<Layout<D>>,
        element: impl FnMut(D::Pattern) -> T,
    ) -> Result<Self> {
        let _call = Call::enter("from_shape_fn");
        let mut array = Self::unsynced(group, layout.into().plan)?;
        array.fill_by_index(element)?;
        Ok(array)
    }

    /// Sets each element to `element(index)`, one block at a time. Collective.
    fn fill_by_index(&mut self, mut element: impl FnMut(D::Pattern) -> T) -> Result<()> {
        let _phase = Phase::open("from_shape_fn", &[&self.region])?;
        // SAFETY: every rank holds `&mut self` until the phase closes, and blocks do not overlap.
        let borrow = |raw: RawArrayViewMut<T, D>| unsafe { raw.deref_into_view_mut() };
        self.each_block(borrow, |mut block| {
            for (index, cell) in block.indexed_iter_mut() {
                *cell = element(index);
            }
        })
    }

    /// Lends this rank's blocks to `read`, without a copy. Collective, with a sync before and after.
    ///
    /// A rank has one block or none, unless the array is block-cyclic. Meanwhile any rank may get
    /// from this array, and do anything with other arrays.
    #[track_caller]
    pub fn local<R>(&self, read: impl FnOnce(&[Block<'_, T, D>]) -> R) -> Result<R> {
        let _call = Call::enter("local");
        let _phase = Phase::open("local", &[&self.region])?;
        // SAFETY: every rank holds `&self` until the phase closes, so none writes.
        let blocks = self.blocks(|raw| unsafe { raw.deref_into_view() });
        Ok(Call::suspended(|| read(&blocks)))
    }

    /// Lends this rank's blocks to `write`, without a copy. Collective, with a sync before and after.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let mut a = GlobalArray2::<i32>::zeros(&world, (4, 4))?;
    /// a.local_mut(|blocks| {
    ///     for block in blocks {
    ///         block.view_mut().fill(world.rank() as i32);
    ///     }
    /// })?;
    /// assert_eq!(a.get_element((3, 3))?, a.owner((3, 3))? as i32);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn local_mut<R>(
        &mut self,
        write: impl FnOnce(&mut [BlockMut<'_, T, D>]) -> R,
    ) -> Result<R> {
        let _call = Call::enter("local_mut");
        let _phase = Phase::open("local_mut", &[&self.region])?;
        // SAFETY: every rank holds `&mut self` until the phase closes, and blocks do not overlap.
        let mut blocks = self.blocks(|raw| unsafe { raw.deref_into_view_mut() });
        Ok(Call::suspended(|| write(&mut blocks)))
    }
}
