//! Nonblocking operations. A scope keeps their buffers borrowed until they are complete.

use crate::groups::start::end_job;
use crate::storage::memory::Memory;
use crate::storage::region::Region;
use crate::values::error::{engine, refuse};
use crate::{Element, Group, Patch, Result};
use bytemuck::Pod;
use ndarray::{ArrayView, ArrayViewMut, ArrayViewMut1, Dimension, IntoDimension, SliceArg};
use rma_engine::{Call, Handle, Op};
use std::cell::Cell;
use std::marker::PhantomData;

/// Starts nonblocking operations, from [`Group::scope`]. Their buffers must outlive it.
///
/// Each is the one-sided method of [`Patch`] with the same name. It sees this rank's earlier blocking
/// operations, but those in flight together take effect in any order.
#[derive(Debug)]
pub struct Scope<'env> {
    group: Group,
    /// The number of requests that are in flight and have not been waited for.
    pending: Cell<usize>,
    /// Makes `'env` invariant, so that the compiler cannot shorten the borrows of the buffers.
    buffers: PhantomData<*mut &'env ()>,
}

/// An operation in flight. Waiting gives back its buffer `B`.
///
/// If the request is dropped or forgotten, the operation goes on, and the end of the scope waits for it.
pub struct Request<'scope, B> {
    group: &'scope Group,
    pending: &'scope Cell<usize>,
    handle: Handle,
    buffer: B,
}

impl Group {
    /// Runs `body`, which may start nonblocking operations, and then waits for any that are left.
    /// One-sided. The arrays may be on any group of the same runtime.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let a = GlobalArray::from_elem(&world, (8, 8), 1.0)?;
    /// let mut top = Array1::zeros(8);
    /// let mut bottom = Array1::zeros(8);
    /// let sum = world.scope(|scope| {
    ///     let first = scope.get_into(&a, s![0, ..], top.view_mut())?;
    ///     let second = scope.get_into(&a, s![7, ..], bottom.view_mut())?;
    ///     let sum = first.wait()?.sum(); // while the second is on its way
    ///     Ok(sum + second.wait()?.sum())
    /// })?;
    /// assert_eq!(sum, 16.0);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    pub fn scope<'env, R>(&self, body: impl FnOnce(&Scope<'env>) -> Result<R>) -> Result<R> {
        body(&Scope {
            group: self.clone(),
            pending: Cell::new(0),
            buffers: PhantomData,
        })
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        if self.pending.get() != 0
            && let Err(error) = self.group.fence_all()
        {
            end_job(&format!("cannot finish a scope's requests: {error}"), 1);
        }
    }
}

impl<'env> Scope<'env> {
    /// Starts an operation by calling `issue`, and counts the operation as pending.
    fn request<B>(
        &self,
        region: &Region,
        buffer: B,
        issue: impl FnOnce(&B, &mut Handle) -> Result<()>,
    ) -> Result<Request<'_, B>> {
        if region.storage.group.runtime_number != self.group.runtime_number {
            refuse!("the array and the scope belong to different runtimes");
        }
        let mut handle = Handle::default();
        // The request is counted first, because converting an index may panic after a part of the
        // operation has been issued.
        self.pending.set(self.pending.get() + 1);
        let outcome = issue(&buffer, &mut handle);
        let nothing_in_flight = handle == Handle::default();
        if nothing_in_flight {
            self.pending.set(self.pending.get() - 1);
        }
        outcome?;
        Ok(Request {
            group: &self.group,
            pending: &self.pending,
            handle,
            buffer,
        })
    }

    /// Starts [`Patch::get_into`]. One-sided.
    #[track_caller]
    pub fn get_into<T: Pod, D: Dimension, I: SliceArg<D>>(
        &self,
        array: &Patch<T, D>,
        info: I,
        mut out: ArrayViewMut<'env, T, I::OutDim>,
    ) -> Result<Request<'_, ArrayViewMut<'env, T, I::OutDim>>> {
        let _call = Call::enter("get_into");
        let region = array.region();
        let memory = Memory::of_mut(&mut out);
        // SAFETY: `out` stays borrowed past the scope's end, and only a wait gives it back sooner.
        self.request(region, out, |out, handle| unsafe {
            region.start(Op::Get, info.as_ref(), out.shape(), &memory, handle)
        })
    }

    /// Starts a put or an accumulate.
    fn send<T, D: Dimension, I: SliceArg<D>>(
        &self,
        op: Op,
        array: &mut Patch<T, D>,
        info: I,
        values: ArrayView<'env, T, I::OutDim>,
    ) -> Result<Request<'_, ()>> {
        let region = array.region();
        let memory = Memory::of(&values);
        // SAFETY: `values` stays borrowed past the scope's end. A later phase syncs before its views.
        self.request(region, (), |(), handle| unsafe {
            region.start(op, info.as_ref(), values.shape(), &memory, handle)
        })
    }

    /// Starts [`Patch::put`]. One-sided.
    #[track_caller]
    pub fn put<T: Pod, D: Dimension, I: SliceArg<D>>(
        &self,
        array: &mut Patch<T, D>,
        info: I,
        values: ArrayView<'env, T, I::OutDim>,
    ) -> Result<Request<'_, ()>> {
        let _call = Call::enter("put");
        self.send(Op::Put, array, info, values)
    }

    /// Starts [`Patch::accumulate`]. One-sided.
    #[track_caller]
    pub fn accumulate<T: Element, D: Dimension, I: SliceArg<D>>(
        &self,
        array: &mut Patch<T, D>,
        info: I,
        alpha: T,
        values: ArrayView<'env, T, I::OutDim>,
    ) -> Result<Request<'_, ()>> {
        let _call = Call::enter("accumulate");
        self.send(Op::Accumulate(alpha.as_scale()), array, info, values)
    }

    /// Starts [`Patch::gather`], into `out`. One-sided.
    #[track_caller]
    pub fn gather<T: Pod, D: Dimension>(
        &self,
        array: &Patch<T, D>,
        indices: &[impl IntoDimension<Dim = D> + Clone],
        out: &'env mut [T],
    ) -> Result<Request<'_, ArrayViewMut1<'env, T>>> {
        let _call = Call::enter("gather");
        let region = array.region();
        let mut out = ArrayViewMut1::from(out);
        let values = std::ptr::slice_from_raw_parts_mut(out.as_mut_ptr(), out.len());
        // SAFETY: `out` stays borrowed past the scope's end, and only a wait gives it back sooner.
        self.request(region, out, |_, handle| unsafe {
            region.start_list(Op::Get, indices, values, handle)
        })
    }

    /// Starts a scatter, which puts or accumulates.
    fn send_list<T, D>(
        &self,
        op: Op,
        array: &mut Patch<T, D>,
        indices: &[impl IntoDimension + Clone],
        values: &'env [T],
    ) -> Result<Request<'_, ()>> {
        // SAFETY: `values` stays borrowed past the scope's end. A later phase syncs before its views.
        self.request(array.region(), (), |(), handle| unsafe {
            array.region().start_list(op, indices, values, handle)
        })
    }

    /// Starts [`Patch::scatter`]. One-sided.
    #[track_caller]
    pub fn scatter<T: Pod, D: Dimension>(
        &self,
        array: &mut Patch<T, D>,
        indices: &[impl IntoDimension<Dim = D> + Clone],
        values: &'env [T],
    ) -> Result<Request<'_, ()>> {
        let _call = Call::enter("scatter");
        self.send_list(Op::Put, array, indices, values)
    }

    /// Starts [`Patch::scatter_accumulate`]. One-sided.
    #[track_caller]
    pub fn scatter_accumulate<T: Element, D: Dimension>(
        &self,
        array: &mut Patch<T, D>,
        indices: &[impl IntoDimension<Dim = D> + Clone],
        alpha: T,
        values: &'env [T],
    ) -> Result<Request<'_, ()>> {
        let _call = Call::enter("scatter_accumulate");
        self.send_list(Op::Accumulate(alpha.as_scale()), array, indices, values)
    }
}

impl<B> Request<'_, B> {
    /// Whether [`wait`](Self::wait) would return at once. One-sided.
    ///
    /// If the operation is not complete, this call also makes progress on it.
    #[track_caller]
    pub fn test(&self) -> Result<bool> {
        let _call = Call::enter("test");
        self.group.runtime().test(self.handle).map_err(engine)
    }

    /// Waits until a get's data have arrived, or a write's data have left. One-sided.
    ///
    /// The operation then counts as a blocking one. A fence or sync shows that a write has landed.
    #[track_caller]
    pub fn wait(self) -> Result<B> {
        let _call = Call::enter("wait");
        if self.handle != Handle::default() {
            self.group.runtime().wait(self.handle).map_err(engine)?;
            self.pending.set(self.pending.get() - 1);
        }
        Ok(self.buffer)
    }
}

impl<B> std::fmt::Debug for Request<'_, B> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Request").finish_non_exhaustive()
    }
}
