//! Gathers and scatters: single elements, sorted by owner.

use crate::storage::memory;
use crate::storage::region::Region;
use crate::storage::{Remote, Storage};
use crate::values::error::{engine, same_shape};
use crate::{Element, Patch, Result};
use bytemuck::Pod;
use ndarray::{Dimension, IntoDimension};
use rma_engine::{Call, Handle, IoVector, Op};
use std::cell::Cell;

/// The most elements that are sorted at once, which bounds the lengths of the [`Lists`].
const BATCH: usize = 1 << 14;

/// Where one element lies.
#[derive(Clone, Copy)]
struct Place {
    /// The owner's position in the grid.
    position: usize,
    /// The element's offset among the owner's cells.
    cell: usize,
}

/// One batch of elements, and the room to sort them by owner.
#[derive(Default)]
struct Lists {
    /// The elements, in the caller's order.
    places: Vec<Place>,
    /// For each position, the index in `local` and `remote` at which its next element goes. So after
    /// the sort, this is the end of the position's elements.
    next: Vec<usize>,
    /// The local address of each element, sorted by owner.
    local: Vec<usize>,
    /// The remote address of each element, in the same order. Until the owner's transfer starts, the
    /// address counts from the owner's first cell.
    remote: Vec<usize>,
}

thread_local! {
    /// Kept between calls, so that the lists need not be allocated again.
    static SPARE: Cell<Lists> = Cell::default();
}

impl Lists {
    /// Fills `local` and `remote` by a counting sort. The local elements are consecutive from the
    /// address `values`.
    #[inline]
    fn sort_by_owner(&mut self, storage: &Storage, values: usize) {
        let Lists {
            places,
            next,
            local,
            remote,
        } = self;
        // Each position's count goes one entry later, so that the running sums are the starts.
        next.clear();
        next.resize(storage.distribution.grid_size() + 1, 0);
        for place in places.iter() {
            next[place.position + 1] += 1;
        }
        for position in 1..next.len() {
            next[position] += next[position - 1];
        }
        local.resize(places.len(), 0);
        remote.resize(places.len(), 0);
        let bytes = storage.element;
        for (number, &Place { position, cell }) in places.iter().enumerate() {
            let slot = next[position];
            local[slot] = values + number * bytes;
            remote[slot] = cell * bytes;
            next[position] += 1;
        }
    }

    /// Starts to move the elements at `places` to or from consecutive elements at the address `values`.
    ///
    /// # Safety
    /// As for [`Storage::start`], with `values` as the memory. Every place is in bounds.
    unsafe fn start(
        &mut self,
        storage: &Storage,
        op: Op,
        values: usize,
        handle: &mut Handle,
    ) -> Result<()> {
        self.sort_by_owner(storage, values);
        let runtime = storage.group.runtime();
        // Each rank starts after its own position, so that the ranks do not all turn to the same owner.
        let first_position = storage.distribution.position.map_or(0, |own| own + 1);
        let positions = storage.distribution.grid_size();
        for position in (first_position..positions).chain(0..first_position) {
            let start = if position == 0 {
                0
            } else {
                self.next[position - 1]
            };
            let end = self.next[position];
            if start == end {
                continue;
            }
            let Remote { rank, address } = storage.base(position);
            for offset in &mut self.remote[start..end] {
                *offset += address;
            }
            let vectors = [IoVector {
                bytes: storage.element,
                local: &self.local[start..end],
                remote: &self.remote[start..end],
            }];
            // SAFETY: the cells lie in the owner's slice, and the caller keeps the values valid.
            unsafe { runtime.transfer_vectors(op, rank, &vectors, Some(handle)) }
                .map_err(engine)?;
        }
        Ok(())
    }
}

impl Region {
    /// Checks every index, and starts to move those elements to or from `values`.
    ///
    /// # Safety
    /// As for [`Storage::start`], with `values` as the memory.
    pub unsafe fn start_list<T>(
        &self,
        op: Op,
        indices: &[impl IntoDimension + Clone],
        values: *const [T],
        handle: &mut Handle,
    ) -> Result<()> {
        same_shape(&[indices.len()], &[values.len()])?;
        let array_index = |index: &_| {
            self.selection
                .element(&IntoDimension::into_dimension(Clone::clone(index)))
        };
        // Nothing may move before every index is checked. The first batch is checked below, as its
        // elements are located.
        for index in indices.iter().skip(BATCH) {
            array_index(index)?;
        }
        let mut lists = SPARE.take();
        for (number, batch) in indices.chunks(BATCH).enumerate() {
            lists.places.clear();
            for index in batch {
                let (position, cell) = self.storage.distribution.find(&array_index(index)?);
                lists.places.push(Place { position, cell });
            }
            let values = values.cast::<T>().wrapping_add(number * BATCH) as usize;
            // SAFETY: each cell is in bounds, and this batch of `values` is valid until `handle` completes.
            unsafe { lists.start(&self.storage, op, values, handle)? };
        }
        SPARE.set(lists);
        Ok(())
    }
}

/// # Lists of elements
///
/// An index is a tuple, an array or, for one axis, a number. All are checked before anything moves.
impl<T: Pod, D: Dimension> Patch<T, D> {
    /// A blocking [`Region::start_list`].
    ///
    /// # Safety
    /// The caller has borrowed `values` and the array as `op` needs.
    unsafe fn move_list(
        &self,
        op: Op,
        indices: &[impl IntoDimension + Clone],
        values: *const [T],
    ) -> Result<()> {
        let region = self.region();
        // SAFETY: the caller has borrowed `values` and the array, and the transfer ends before this returns.
        (region.storage)
            .completing(|handle| unsafe { region.start_list(op, indices, values, handle) })
    }

    /// The elements at `indices`, in that order. One-sided.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let mut a = GlobalArray2::zeros(&world, (9, 9))?;
    /// a.scatter(&[(0, 8), (5, 1)], &[1.5, 2.5])?;
    /// assert_eq!(a.gather(&[(5, 1), (4, 4)])?, [2.5, 0.0]);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn gather(&self, indices: &[impl IntoDimension<Dim = D> + Clone]) -> Result<Vec<T>> {
        let _call = Call::enter("gather");
        let mut values = memory::zeros(self.group(), indices.len())?;
        // SAFETY: nothing else has `values`, and any bytes are a `T`.
        unsafe { self.move_list(Op::Get, indices, &raw mut values[..])? };
        Ok(values)
    }

    /// Sets the elements at `indices`. One-sided. An element that is listed twice gets either value.
    #[track_caller]
    pub fn scatter(
        &mut self,
        indices: &[impl IntoDimension<Dim = D> + Clone],
        values: &[T],
    ) -> Result<()> {
        let _call = Call::enter("scatter");
        // SAFETY: `values` is borrowed for the whole transfer, and is only read.
        unsafe { self.move_list(Op::Put, indices, values) }
    }

    /// Adds `alpha * values` to the elements at `indices`, which may repeat. One-sided, and atomic
    /// for each element.
    #[track_caller]
    pub fn scatter_accumulate(
        &mut self,
        indices: &[impl IntoDimension<Dim = D> + Clone],
        alpha: T,
        values: &[T],
    ) -> Result<()>
    where
        T: Element,
    {
        let _call = Call::enter("scatter_accumulate");
        // SAFETY: `values` is borrowed for the whole transfer, and is only read.
        unsafe { self.move_list(Op::Accumulate(alpha.as_scale()), indices, values) }
    }
}
