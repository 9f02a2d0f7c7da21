//! Patches that wrap round the ends of the axes.

use crate::geometry::selection::wrong_axes;
use crate::geometry::tile::{Tile, try_each_index};
use crate::storage::memory::Memory;
use crate::storage::region::Region;
use crate::values::error::refuse;
use crate::{Axes, Element, MAX_AXES, Patch, Result};
use bytemuck::Pod;
use ndarray::{ArrayRef, Dimension};
use rma_engine::{Call, Handle, Op};

impl Region {
    /// Starts to move a box of `shape` from `start`, where indices count modulo each axis's length.
    ///
    /// # Safety
    /// As for [`Storage::start`](crate::storage::Storage::start), with `memory` valid for `shape`.
    pub unsafe fn start_wrapped(
        &self,
        op: Op,
        start: Axes<isize>,
        shape: Axes<usize>,
        memory: &Memory,
        handle: &mut Handle,
    ) -> Result<()> {
        let lens = self.selection.shape();
        if shape[..lens.len()].contains(&0) {
            return Ok(());
        }
        // A lap is one pass over an axis. The first lap begins at `first`, and later laps at 0.
        let mut first = [0; MAX_AXES];
        let mut laps = [0; MAX_AXES];
        for (axis, &len) in lens.iter().enumerate() {
            if len == 0 {
                refuse!("axis {axis} is empty, so a patch cannot wrap round it");
            }
            first[axis] = start[axis].rem_euclid(len as isize) as usize;
            laps[axis] = (first[axis] + shape[axis]).div_ceil(len);
        }
        // Each choice of one lap on every axis is a tile that does not wrap.
        try_each_index(&laps[..lens.len()], |lap| {
            let mut tile = Tile::default();
            // The tile's first index within the box, which is what the earlier laps have covered.
            let mut done = [0; MAX_AXES];
            for (axis, &len) in lens.iter().enumerate() {
                tile.first[axis] = if lap[axis] == 0 { first[axis] } else { 0 };
                done[axis] = lap[axis] * len + tile.first[axis] - first[axis];
                let left_in_lap = len - tile.first[axis];
                let left_in_box = shape[axis] - done[axis];
                tile.shape[axis] = left_in_lap.min(left_in_box);
            }
            let part = self.selection.part(&tile);
            // SAFETY: the tile lies in the array, and at `done` within the shape that `memory` holds.
            unsafe { self.storage.start(op, &part, &memory.at(&done), handle) }
        })
    }

    /// Checks the arguments, and makes a blocking [`start_wrapped`](Self::start_wrapped).
    ///
    /// # Safety
    /// As for `start_wrapped`.
    unsafe fn periodic(
        &self,
        op: Op,
        start: &[isize],
        shape: &[usize],
        memory: &Memory,
    ) -> Result<()> {
        let lens = self.selection.shape();
        if start.len() != lens.len() {
            return Err(wrong_axes("start", start.len(), lens.len()));
        }
        if shape.len() != lens.len() {
            return Err(wrong_axes("local array", shape.len(), lens.len()));
        }
        if op == Op::Put && shape.iter().zip(lens).any(|(wanted, len)| wanted > len) {
            refuse!("a periodic put of {shape:?} into {lens:?} would write elements twice");
        }
        let start = std::array::from_fn(|axis| start.get(axis).copied().unwrap_or(0));
        let shape = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0));
        self.storage.completing(|handle| {
            // SAFETY: the caller has borrowed the memory and the array, and `completing` waits for
            // the transfer.
            unsafe { self.start_wrapped(op, start, shape, memory, handle) }
        })
    }
}

/// # Periodic patches
///
/// The patch has the local array's shape and begins at `start`. Its indices count modulo the length
/// of each axis, so they may be negative or past the end.
impl<T: Pod, D: Dimension> Patch<T, D> {
    /// Fills `out` from a patch that wraps, any number of times. One-sided.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let a = GlobalArray::from_shape_fn(&world, 5, |i| i as i32)?;
    /// let mut around = Array1::zeros(4);
    /// a.get_periodic(&[-2], &mut around)?;
    /// assert_eq!(around, array![3, 4, 0, 1]);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn get_periodic(&self, start: &[isize], out: &mut ArrayRef<T, D>) -> Result<()> {
        let _call = Call::enter("get_periodic");
        let memory = Memory::of_mut(out);
        // SAFETY: `out` is borrowed for the whole transfer, and any bytes are a `T`.
        unsafe { self.region().periodic(Op::Get, start, out.shape(), &memory) }
    }

    /// Copies `values` to a patch that wraps, and is no larger than the array. One-sided.
    #[track_caller]
    pub fn put_periodic(&mut self, start: &[isize], values: &ArrayRef<T, D>) -> Result<()> {
        let _call = Call::enter("put_periodic");
        // SAFETY: `values` is borrowed for the whole transfer, and is only read.
        unsafe { (self.region()).periodic(Op::Put, start, values.shape(), &Memory::of(values)) }
    }

    /// Adds `alpha * values` to a patch that wraps, any number of times. One-sided.
    #[track_caller]
    pub fn accumulate_periodic(
        &mut self,
        start: &[isize],
        alpha: T,
        values: &ArrayRef<T, D>,
    ) -> Result<()>
    where
        T: Element,
    {
        let _call = Call::enter("accumulate_periodic");
        let op = Op::Accumulate(alpha.as_scale());
        // SAFETY: `values` is borrowed for the whole transfer, and is only read.
        unsafe { (self.region()).periodic(op, start, values.shape(), &Memory::of(values)) }
    }
}
