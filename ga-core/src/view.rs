//! Borrowed patches of an array.

#![forbid(unsafe_code)]

use crate::region::Region;
use crate::{Patch, Result};
use ndarray::{Dimension, SliceArg};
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

impl<T, D> Patch<T, D> {
    /// The patch with its axes reversed, which transposes a matrix. Local, and copies nothing.
    pub fn t(&self) -> GlobalView<'_, T, D> {
        let region = self.region().with(self.region().selection.transposed());
        let borrow = PhantomData;
        GlobalView { region, borrow }
    }

    /// [`t`](Self::t), for writing. Local.
    pub fn t_mut(&mut self) -> GlobalViewMut<'_, T, D> {
        let (region, borrow) = (self.t().region, PhantomData);
        GlobalViewMut { region, borrow }
    }
}

impl<T, D: Dimension> Patch<T, D> {
    /// The part that `s![..]` names, by `ndarray`'s rules. Local, and copies nothing.
    pub fn slice<I: SliceArg<D>>(&self, info: I) -> Result<GlobalView<'_, T, I::OutDim>> {
        let selection = self.region().selection.slice(info.as_ref())?;
        let (region, borrow) = (self.region().with(selection), PhantomData);
        Ok(GlobalView { region, borrow })
    }

    /// [`slice`](Self::slice), for writing. Local.
    pub fn slice_mut<I: SliceArg<D>>(
        &mut self,
        info: I,
    ) -> Result<GlobalViewMut<'_, T, I::OutDim>> {
        let (region, borrow) = (self.slice(info)?.region, PhantomData);
        Ok(GlobalViewMut { region, borrow })
    }
}
