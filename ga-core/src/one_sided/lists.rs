//! Gathers and scatters: single elements, sorted by owner.

use crate::storage::Storage;
use crate::storage::memory;
use crate::storage::region::Region;
use crate::values::error::{engine, same_shape};
use crate::{Element, Patch, Result};
use bytemuck::Pod;
use ndarray::{Dimension, IntoDimension};
use rma_engine::{Call, Handle, IoVector, Op};
use std::cell::Cell;

/// The most elements that are sorted at once, which bounds the lists below.
const BATCH: usize = 1 << 14;

#[derive(Default)]
struct Lists {
    /// Each element's position and cell, in the caller's order.
    cells: Vec<(usize, usize)>,
    /// For each position, where its next element goes in the two lists below.
    next: Vec<usize>,
    local: Vec<usize>,
    remote: Vec<usize>,
}

thread_local!(static SPARE: Cell<Lists> = Cell::default());

impl Lists {
    /// Starts to move the elements at `cells` to or from consecutive ones at `values`.
    unsafe fn start(
        &mut self,
        storage: &Storage,
        op: Op,
        values: usize,
        handle: &mut Handle,
    ) -> Result<()> {
        let Lists {
            cells,
            next,
            local,
            remote,
        } = self;
        next.clear();
        next.resize(storage.distribution.grid_size() + 1, 0);
        cells
            .iter()
            .for_each(|&(position, _)| next[position + 1] += 1);
        (1..next.len()).for_each(|position| next[position] += next[position - 1]);
        local.resize(cells.len(), 0);
        remote.resize(cells.len(), 0);
        let bytes = storage.element;
        for (number, &(position, cell)) in cells.iter().enumerate() {
            (local[next[position]], remote[next[position]]) =
                (values + number * bytes, cell * bytes);
            next[position] += 1;
        }
        // Each rank starts after its own position, so that they do not all turn to the same owner.
        let turn = storage.distribution.position.map_or(0, |own| own + 1);
        for position in (turn..storage.distribution.grid_size()).chain(0..turn) {
            let (first, end) = (
                position.checked_sub(1).map_or(0, |before| next[before]),
                next[position],
            );
            if end > first {
                let (rank, address) = storage.base(position);
                remote[first..end].iter_mut().for_each(|at| *at += address);
                let (local, remote) = (&local[first..end], &remote[first..end]);
                let lists = [IoVector {
                    bytes,
                    local,
                    remote,
                }];
                // SAFETY: the cells lie in the owner's slice, and `start_list` keeps the values valid.
                unsafe {
                    (storage.group.runtime()).transfer_vectors(op, rank, &lists, Some(handle))
                }
                .map_err(engine)?;
            }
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
        let element = |index: &_| {
            self.selection
                .element(&IntoDimension::into_dimension(Clone::clone(index)))
        };
        // The first batch is checked as it is located.
        for index in indices.iter().skip(BATCH) {
            element(index)?;
        }
        let mut lists = SPARE.take();
        for (number, batch) in indices.chunks(BATCH).enumerate() {
            lists.cells.clear();
            for index in batch {
                (lists.cells).push(self.storage.distribution.find(&element(index)?));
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

    /// Sets the elements at `indices`. One-sided. One that is listed twice gets either value.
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
