//! Blocking gets, puts and accumulates of patches and single elements.

use crate::geometry::tile::{dimension, first_box};
use crate::storage::Remote;
use crate::storage::memory::{self, Memory};
use crate::storage::region::Region;
use crate::values::error::{engine, same_shape};
use crate::{Element, Integer, Patch, Result};
use bytemuck::Pod;
use ndarray::{Array, ArrayRef, Dimension, IntoDimension, SliceArg, SliceInfoElem};
use rma_engine::{Call, Handle, Op, Rmw, Shape};
use std::ops::Range;

impl Region {
    /// Checks that `info` names a patch of `shape`, and starts to move the patch to or from `memory`.
    ///
    /// # Safety
    /// As for [`Storage::start`](crate::storage::Storage::start), with `memory` valid for `shape`.
    pub unsafe fn start(
        &self,
        op: Op,
        info: &[SliceInfoElem],
        shape: &[usize],
        memory: &Memory,
        handle: &mut Handle,
    ) -> Result<()> {
        let selection = self.selection.slice(info)?;
        same_shape(selection.shape(), shape)?;
        // SAFETY: the selection has the shape for which `memory` is valid.
        unsafe { self.storage.start(op, &selection, memory, handle) }
    }

    /// Starts to move a `range` of elements, numbered in row-major order, to or from consecutive
    /// elements at `local`. The range goes as a series of boxes.
    ///
    /// # Safety
    /// As for [`Storage::start`](crate::storage::Storage::start). `range` is in bounds.
    pub unsafe fn start_range(
        &self,
        op: Op,
        mut range: Range<usize>,
        mut local: *mut u8,
        handle: &mut Handle,
    ) -> Result<()> {
        while !range.is_empty() {
            let next_box = first_box(&range, self.selection.shape());
            let part = self.selection.part(&next_box);
            let memory = Memory::dense(local, part.shape(), self.storage.element);
            // SAFETY: the box is the next elements of the range, and `local` their place.
            unsafe { self.storage.start(op, &part, &memory, handle)? };
            range.start += part.len();
            local = local.wrapping_add(part.len() * self.storage.element);
        }
        Ok(())
    }

    /// Adds `by` to the element at `index` atomically, and returns the element's old value.
    ///
    /// # Safety
    /// The array holds `T`, and no rank has a view of it.
    #[inline(always)]
    pub unsafe fn fetch_add<T: Integer>(&self, index: &impl Dimension, by: T) -> Result<T> {
        let Remote { rank, address } = self.locate(index)?;
        let runtime = self.storage.group.runtime();
        // SAFETY: the address is an element of a live array, to which there is no reference.
        unsafe { runtime.read_modify_write(Rmw::FetchAdd(by), rank, address) }.map_err(engine)
    }

    /// A blocking [`start`](Self::start).
    ///
    /// # Safety
    /// As for `start`.
    #[inline(always)]
    unsafe fn transfer(
        &self,
        op: Op,
        info: &[SliceInfoElem],
        shape: &[usize],
        memory: &Memory,
    ) -> Result<()> {
        self.storage.completing(|handle| {
            // SAFETY: the caller has borrowed the memory and the array, and `completing` waits for
            // the transfer.
            unsafe { self.start(op, info, shape, memory, handle) }
        })
    }

    /// Checks `index`, and finds the element's owner and address.
    #[inline(always)]
    fn locate<D: Dimension>(&self, index: &D) -> Result<Remote> {
        let array_index = self.selection.element(index)?;
        Ok(self.storage.locate(&array_index))
    }
}

/// # One-sided access
///
/// One rank's blocking operations on one owner take effect in program order. Other ranks see a write
/// after [`Group::sync`](crate::Group::sync), or any collective method of an array. Where a put races
/// another access, those elements get undefined values.
impl<T: Pod, D: Dimension> Patch<T, D> {
    /// A copy of the part that `s![..]` names. One-sided.
    #[track_caller]
    pub fn get<I: SliceArg<D>>(&self, info: I) -> Result<Array<T, I::OutDim>> {
        let _call = Call::enter("get");
        self.slice(info)?.to_array()
    }

    /// A copy of the whole patch in this rank's memory. One-sided.
    #[track_caller]
    pub fn to_array(&self) -> Result<Array<T, D>> {
        let _call = Call::enter("to_array");
        let Region { storage, selection } = self.region();
        let mut values = memory::zeros::<T>(self.group(), self.len())?;
        let start = values.as_mut_ptr().cast();
        let memory = Memory::dense(start, self.shape(), size_of::<T>());
        // SAFETY: `values` has room for the patch, and any bytes are a `T`.
        unsafe { storage.transfer(Op::Get, selection, &memory)? };
        let array = Array::from_shape_vec(dimension::<D>(self.shape()), values);
        Ok(array.expect("the size was checked when the array was made"))
    }

    /// Copies the part that `s![..]` names into `out`, which may be any view of its shape. One-sided.
    #[inline]
    #[track_caller]
    pub fn get_into<I: SliceArg<D>>(
        &self,
        info: I,
        out: &mut ArrayRef<T, I::OutDim>,
    ) -> Result<()> {
        let _call = Call::enter("get_into");
        let memory = Memory::of_mut(out);
        // SAFETY: `out` is borrowed for the whole transfer, and any bytes are a `T`.
        unsafe {
            self.region()
                .transfer(Op::Get, info.as_ref(), out.shape(), &memory)
        }
    }

    /// Copies `values`, which may be any view, to the part that `s![..]` names. One-sided.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let mut a = GlobalArray2::zeros(&world, (4, 4))?;
    /// a.put(s![..;2, 1..3], &array![[1, 2], [3, 4]].t())?;
    /// assert_eq!(a.get(s![2, ..;-1])?, array![0, 4, 2, 0]);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[inline]
    #[track_caller]
    pub fn put<I: SliceArg<D>>(&mut self, info: I, values: &ArrayRef<T, I::OutDim>) -> Result<()> {
        let _call = Call::enter("put");
        let memory = Memory::of(values);
        // SAFETY: `values` is borrowed for the whole transfer, and is only read.
        unsafe {
            self.region()
                .transfer(Op::Put, info.as_ref(), values.shape(), &memory)
        }
    }

    /// [`put`](Self::put) of the whole patch, for any number of axes.
    pub(crate) fn put_whole(&mut self, values: &ArrayRef<T, D>) -> Result<()> {
        same_shape(self.shape(), values.shape())?;
        let Region { storage, selection } = self.region();
        // SAFETY: `values` has the patch's shape, is borrowed for the whole transfer, and is only read.
        unsafe { storage.transfer(Op::Put, selection, &Memory::of(values)) }
    }

    /// Adds `alpha * values` to the part that `s![..]` names. One-sided.
    ///
    /// Each element's update is atomic against other accumulates and [`read_inc`](Self::read_inc).
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let mut a = GlobalArray1::zeros(&world, 3)?;
    /// a.accumulate(s![1..], 0.5, &array![2.0, 4.0])?;
    /// assert_eq!(a.sum()?, 3.0 * world.size() as f64);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[inline]
    #[track_caller]
    pub fn accumulate<I: SliceArg<D>>(
        &mut self,
        info: I,
        alpha: T,
        values: &ArrayRef<T, I::OutDim>,
    ) -> Result<()>
    where
        T: Element,
    {
        let _call = Call::enter("accumulate");
        let op = Op::Accumulate(alpha.as_scale());
        let memory = Memory::of(values);
        // SAFETY: `values` is borrowed for the whole transfer, and is only read.
        unsafe {
            self.region()
                .transfer(op, info.as_ref(), values.shape(), &memory)
        }
    }

    /// Puts `value` at `index`, or gets that element into `value`. Returns `value` afterwards.
    fn move_element(&self, op: Op, index: D, mut value: T) -> Result<T> {
        let Remote { rank, address } = self.region().locate(&index)?;
        let local = (&raw mut value).cast();
        let shape = Shape::bytes(size_of::<T>());
        let runtime = self.group().runtime();
        // SAFETY: `value` outlives the blocking transfer, and callers borrow the array as `op` needs.
        unsafe { runtime.transfer(op, local, rank, address, shape, None) }.map_err(engine)?;
        Ok(value)
    }

    /// The element at `index`. One-sided.
    #[track_caller]
    pub fn get_element(&self, index: impl IntoDimension<Dim = D>) -> Result<T> {
        let _call = Call::enter("get_element");
        self.move_element(Op::Get, index.into_dimension(), T::zeroed())
    }

    /// Sets the element at `index`. One-sided.
    #[track_caller]
    pub fn put_element(&mut self, index: impl IntoDimension<Dim = D>, value: T) -> Result<()> {
        let _call = Call::enter("put_element");
        self.move_element(Op::Put, index.into_dimension(), value)?;
        Ok(())
    }

    /// Adds `by` to the element at `index` atomically, and returns the element's old value. One-sided.
    #[inline]
    #[track_caller]
    pub fn read_inc(&mut self, index: impl IntoDimension<Dim = D>, by: T) -> Result<T>
    where
        T: Integer,
    {
        let _call = Call::enter("read_inc");
        // SAFETY: the array holds `T`, and `&mut self` rules out views of it on every rank.
        unsafe { self.region().fetch_add(&index.into_dimension(), by) }
    }
}
