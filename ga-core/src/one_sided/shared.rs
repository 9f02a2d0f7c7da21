//! Writing to one array from several threads.

#![forbid(unsafe_code)]

use crate::{Element, GlobalView, GlobalViewMut, Integer, Patch, Result};
use bytemuck::Pod;
use ndarray::{Array, ArrayRef, Dimension, IntoDimension, SliceArg};
use rma_engine::Call;

/// A patch that threads can update at once with no lock, from [`Patch::shared`].
///
/// Its methods are those of [`Patch`], but take `&self`. Threads then relate to each other as ranks
/// do: accumulates are atomic for each element, and a put that races leaves undefined values.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let mut counts = GlobalArray1::zeros(&world, 4)?;
/// let shared = counts.shared();
/// let tasks = world.task_counter(100)?;
/// std::thread::scope(|scope| {
///     for _ in 0..3 {
///         scope.spawn(|| {
///             for task in &tasks {
///                 shared.accumulate(s![task % 4], 1, &arr0(1)).unwrap();
///             }
///         });
///     }
/// });
/// world.sync()?;
/// assert_eq!(counts.to_array()?, array![25, 25, 25, 25]);
/// # Ok::<(), ga_core::Error>(())
/// ```
#[derive(Debug)]
pub struct SharedView<'a, T, D>(GlobalView<'a, T, D>);

impl<T, D> Patch<T, D> {
    /// A view through which several threads can write. Local.
    pub fn shared(&mut self) -> SharedView<'_, T, D> {
        SharedView(self.view_of(self.region().selection))
    }
}

impl<T: Pod, D: Dimension> SharedView<'_, T, D> {
    /// A writable view, for one-sided calls only.
    ///
    /// Such calls make no references to elements, so threads may make them side by side. The mutable
    /// borrow in [`Patch::shared`] keeps collective calls away.
    fn writer(&self) -> GlobalViewMut<'_, T, D> {
        self.0.clone().assume_mut()
    }

    /// [`Patch::get`]. One-sided.
    #[track_caller]
    pub fn get<I: SliceArg<D>>(&self, info: I) -> Result<Array<T, I::OutDim>> {
        let _call = Call::enter("get");
        self.0.get(info)
    }

    /// [`Patch::put`]. One-sided.
    #[track_caller]
    pub fn put<I: SliceArg<D>>(&self, info: I, values: &ArrayRef<T, I::OutDim>) -> Result<()> {
        let _call = Call::enter("put");
        self.writer().put(info, values)
    }

    /// [`Patch::accumulate`]. One-sided.
    #[track_caller]
    pub fn accumulate<I: SliceArg<D>>(
        &self,
        info: I,
        alpha: T,
        values: &ArrayRef<T, I::OutDim>,
    ) -> Result<()>
    where
        T: Element,
    {
        let _call = Call::enter("accumulate");
        self.writer().accumulate(info, alpha, values)
    }

    /// [`Patch::scatter_accumulate`]. One-sided.
    #[track_caller]
    pub fn scatter_accumulate(
        &self,
        indices: &[impl IntoDimension<Dim = D> + Clone],
        alpha: T,
        values: &[T],
    ) -> Result<()>
    where
        T: Element,
    {
        let _call = Call::enter("scatter_accumulate");
        self.writer().scatter_accumulate(indices, alpha, values)
    }

    /// [`Patch::read_inc`]. One-sided.
    #[track_caller]
    pub fn read_inc(&self, index: impl IntoDimension<Dim = D>, by: T) -> Result<T>
    where
        T: Integer,
    {
        let _call = Call::enter("read_inc");
        self.writer().read_inc(index, by)
    }
}
