//! Borrowed patches of an array.

#![forbid(unsafe_code)]

use crate::geometry::selection::Selection;
use crate::storage::region::Region;
use crate::{Patch, Result};
use ndarray::{Dimension, IxDyn, SliceArg};
use rma_engine::Call;
use std::marker::PhantomData;

/// A read-only patch of an array, from [`Patch::slice`] or [`Patch::t`]. It holds no elements.
///
/// Its methods are those of [`Patch`].
#[derive(Clone)]
pub struct GlobalView<'a, T, D> {
    pub(crate) region: Region,
    pub(crate) borrow: PhantomData<&'a (T, D)>,
}

/// A writable patch of an array, from [`Patch::slice_mut`] or [`Patch::t_mut`].
///
/// Its methods are those of [`Patch`].
pub struct GlobalViewMut<'a, T, D> {
    pub(crate) region: Region,
    pub(crate) borrow: PhantomData<&'a mut (T, D)>,
}

impl<'a, T, D> GlobalView<'a, T, D> {
    /// Makes the view writable. The caller must have borrowed the view's elements mutably.
    pub(crate) fn assume_mut(self) -> GlobalViewMut<'a, T, D> {
        GlobalViewMut {
            region: self.region,
            borrow: PhantomData,
        }
    }
}

impl<T, D> Patch<T, D> {
    /// A view of another `selection` of the same array. The selection must lie within this patch.
    pub(crate) fn view_of<E>(&self, selection: Selection) -> GlobalView<'_, T, E> {
        GlobalView {
            region: self.region().with(selection),
            borrow: PhantomData,
        }
    }

    /// The patch with its axes reversed, which transposes a matrix. Local, and copies nothing.
    pub fn t(&self) -> GlobalView<'_, T, D> {
        self.view_of(self.region().selection.transposed())
    }

    /// [`t`](Self::t), for writing. Local.
    pub fn t_mut(&mut self) -> GlobalViewMut<'_, T, D> {
        self.t().assume_mut()
    }

    /// The patch with its number of axes left to run time. Local, and copies nothing.
    pub fn as_dyn(&self) -> GlobalView<'_, T, IxDyn> {
        self.view_of(self.region().selection)
    }

    /// [`as_dyn`](Self::as_dyn), for writing. Local.
    pub fn as_dyn_mut(&mut self) -> GlobalViewMut<'_, T, IxDyn> {
        self.as_dyn().assume_mut()
    }
}

impl<T, D: Dimension> Patch<T, D> {
    /// The part that `s![..]` names, by `ndarray`'s rules. Local, and copies nothing.
    #[track_caller]
    pub fn slice<I: SliceArg<D>>(&self, info: I) -> Result<GlobalView<'_, T, I::OutDim>> {
        let _call = Call::enter("slice");
        Ok(self.view_of(self.region().selection.slice(info.as_ref())?))
    }

    /// [`slice`](Self::slice), for writing. Local.
    #[track_caller]
    pub fn slice_mut<I: SliceArg<D>>(
        &mut self,
        info: I,
    ) -> Result<GlobalViewMut<'_, T, I::OutDim>> {
        let _call = Call::enter("slice_mut");
        self.slice(info).map(GlobalView::assume_mut)
    }
}
