//! Views of views, which borrow the array and not the view that they come from.

#![forbid(unsafe_code)]

use crate::{GlobalView, GlobalViewMut, Patch, Result};
use ndarray::{Axis, Dimension, IntoDimension, RemoveAxis, SliceArg};
use std::marker::PhantomData;

impl<T, D> GlobalView<'_, T, D> {
    /// Extends the view's lifetime. The view must be a part of another view that has borrowed the
    /// array for `'array`.
    fn lasting<'array>(self) -> GlobalView<'array, T, D> {
        GlobalView {
            region: self.region,
            borrow: PhantomData,
        }
    }
}

/// # Chains
///
/// These are the methods of [`Patch`] with the same names. Their results outlive this view, so a chain
/// needs no variables between its steps. All are local.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let mut t = GlobalArray3::<f64>::zeros(&world, (4, 5, 6))?;
/// let mut edge = t.slice_mut(s![1.., .., ..2])?.index_axis_move(Axis(1), 0)?;
/// edge.fill(1.0)?;
/// let part = t.slice(s![1.., .., ..2])?.permuted_axes([2, 0, 1])?;
/// assert_eq!((part.dim(), part.sum()?), ((2, 3, 5), 6.0));
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<'a, T, D: Dimension> GlobalView<'a, T, D> {
    fn patch(&self) -> &Patch<T, D> {
        Patch::of(&self.region)
    }

    /// [`Patch::t`].
    pub fn t(&self) -> GlobalView<'a, T, D> {
        self.patch().t().lasting()
    }

    /// [`Patch::slice`].
    #[track_caller]
    pub fn slice<I: SliceArg<D>>(&self, info: I) -> Result<GlobalView<'a, T, I::OutDim>> {
        self.patch().slice(info).map(GlobalView::lasting)
    }

    /// [`Patch::permuted_axes`].
    #[track_caller]
    pub fn permuted_axes(&self, axes: impl IntoDimension<Dim = D>) -> Result<GlobalView<'a, T, D>> {
        self.patch().permuted_axes(axes).map(GlobalView::lasting)
    }

    /// [`Patch::index_axis`].
    #[track_caller]
    pub fn index_axis(&self, axis: Axis, index: usize) -> Result<GlobalView<'a, T, D::Smaller>>
    where
        D: RemoveAxis,
    {
        self.patch()
            .index_axis(axis, index)
            .map(GlobalView::lasting)
    }

    /// [`Patch::broadcast`].
    #[track_caller]
    pub fn broadcast<E: IntoDimension>(&self, shape: E) -> Result<GlobalView<'a, T, E::Dim>> {
        self.patch().broadcast(shape).map(GlobalView::lasting)
    }
}

/// # Chains
///
/// Each takes the view, as `ndarray`'s `slice_move` does, so that its result can outlive the view.
/// All are local.
impl<'a, T, D: Dimension> GlobalViewMut<'a, T, D> {
    fn into_view(self) -> GlobalView<'a, T, D> {
        GlobalView {
            region: self.region,
            borrow: PhantomData,
        }
    }

    /// [`Patch::t_mut`].
    pub fn t_move(self) -> Self {
        self.into_view().t().assume_mut()
    }

    /// [`Patch::slice_mut`].
    #[track_caller]
    pub fn slice_move<I: SliceArg<D>>(self, info: I) -> Result<GlobalViewMut<'a, T, I::OutDim>> {
        self.into_view().slice(info).map(GlobalView::assume_mut)
    }

    /// [`Patch::permuted_axes_mut`].
    #[track_caller]
    pub fn permuted_axes_move(self, axes: impl IntoDimension<Dim = D>) -> Result<Self> {
        self.into_view()
            .permuted_axes(axes)
            .map(GlobalView::assume_mut)
    }

    /// [`Patch::index_axis_mut`].
    #[track_caller]
    pub fn index_axis_move(
        self,
        axis: Axis,
        index: usize,
    ) -> Result<GlobalViewMut<'a, T, D::Smaller>>
    where
        D: RemoveAxis,
    {
        self.into_view()
            .index_axis(axis, index)
            .map(GlobalView::assume_mut)
    }
}
