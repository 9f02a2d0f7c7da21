//! What a program asks of a new array: its shape, distribution and ghost cells.

#![forbid(unsafe_code)]

use crate::geometry::distribution::{Blocking, Plan};
use ndarray::{Dimension, IntoDimension};
use std::marker::PhantomData;

/// The shape of an array, how it is dealt out, and its ghost cells.
///
/// Constructors take a layout or a bare shape, which gives each rank one block of about equal size.
/// Every method here is local, and the constructor reports a layout that makes no sense.
/// [`chunks`](Self::chunks), [`cuts`](Self::cuts) and [`block_cyclic`](Self::block_cyclic) replace
/// each other.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let whole_rows = Layout::new((100, 60)).chunks((0, 60));
/// let torus = Layout::new((100, 60)).ghosts((1, 1)).periodic([true, true]);
/// let dealt = Layout::new((100, 60)).block_cyclic((8, 8)).on_ranks([0]);
/// for layout in [whole_rows, torus, dealt] {
///     assert_eq!(GlobalArray2::<f64>::zeros(&world, layout)?.dim(), (100, 60));
/// }
/// # Ok::<(), ga_core::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Layout<D> {
    pub(crate) plan: Plan,
    pub(crate) dimension: PhantomData<D>,
}

/// One number for each axis, from any form that `ndarray` takes a shape in.
fn entries<D: Dimension>(per_axis: impl IntoDimension<Dim = D>) -> Vec<usize> {
    per_axis.into_dimension().as_array_view().to_vec()
}

impl<D: Dimension> Layout<D> {
    /// Regular blocks on all ranks, with no ghost cells. There are at most 7 axes, and any may be empty.
    pub fn new(shape: impl IntoDimension<Dim = D>) -> Self {
        let plan = Plan::regular(&entries(shape));
        let dimension = PhantomData;
        Layout { plan, dimension }
    }

    /// Regular blocks that are at least this long on each axis. Pass 0 to set no limit on an axis,
    /// or the axis's length to keep the axis whole.
    pub fn chunks(mut self, least: impl IntoDimension<Dim = D>) -> Self {
        self.plan.blocking = Blocking::Chunks(entries(least));
        self
    }

    /// Irregular blocks. For each axis, the ascending indices at which a further block starts.
    ///
    /// So `[vec![10], vec![]]` gives rows `..10` to rank 0 and rows `10..` to rank 1. Blocks go to
    /// ranks in row-major order, and may be empty. There may not be more blocks than ranks.
    pub fn cuts(mut self, cuts: impl IntoIterator<Item = impl AsRef<[usize]>>) -> Self {
        self.plan.blocking =
            Blocking::Cuts(cuts.into_iter().map(|at| at.as_ref().into()).collect());
        self
    }

    /// Blocks of this shape, dealt in turn along each axis of a grid of ranks, as in ScaLAPACK.
    pub fn block_cyclic(mut self, block: impl IntoDimension<Dim = D>) -> Self {
        self.plan.blocking = Blocking::Cyclic(entries(block));
        self
    }

    /// The number of ranks along each axis, for regular or block-cyclic blocks. It overrides
    /// [`chunks`](Self::chunks). Ranks fill the grid in row-major order.
    pub fn grid(mut self, ranks: impl IntoDimension<Dim = D>) -> Self {
        self.plan.grid = Some(entries(ranks));
        self
    }

    /// Gives the blocks to these ranks only, in this order. The others own nothing.
    pub fn on_ranks(mut self, ranks: impl IntoIterator<Item = usize>) -> Self {
        self.plan.ranks = Some(ranks.into_iter().collect());
        self
    }

    /// Surrounds every block with this many ghost cells on both sides of each axis.
    ///
    /// They start as zeros. See [`GlobalArray::update_ghosts`](crate::GlobalArray::update_ghosts).
    pub fn ghosts(mut self, widths: impl IntoDimension<Dim = D>) -> Self {
        self.plan.ghosts = Some(entries(widths));
        self
    }

    /// For each axis, whether its ghost cells wrap round the array's ends. By default none do.
    pub fn periodic(mut self, axes: impl IntoIterator<Item = bool>) -> Self {
        self.plan.periodic = Some(axes.into_iter().collect());
        self
    }
}

impl<S: IntoDimension> From<S> for Layout<S::Dim> {
    fn from(shape: S) -> Self {
        Layout::new(shape)
    }
}

impl<D> std::fmt::Debug for Layout<D> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Layout({})", self.plan)
    }
}
