//! Patches that wrap round the ends of the axes.

use crate::geometry::selection::wrong_axes;
use crate::geometry::tile::{Tile, each_index};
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
    pub unsafe fn wrapped(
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
        let (mut first, mut laps, mut outcome) = ([0; MAX_AXES], [0; MAX_AXES], Ok(()));
        for (axis, &len) in lens.iter().enumerate() {
            if len == 0 {
                refuse!("axis {axis} is empty, so a patch cannot wrap round it");
            }
            first[axis] = start[axis].rem_euclid(len as isize) as usize;
            laps[axis] = (first[axis] + shape[axis]).div_ceil(len);
        }
        each_index(&laps[..lens.len()], |lap| {
            let (mut tile, mut done) = (Tile::default(), [0; MAX_AXES]);
            for (axis, &len) in lens.iter().enumerate() {
                tile.first[axis] = if lap[axis] == 0 { first[axis] } else { 0 };
                done[axis] = lap[axis] * len + tile.first[axis] - first[axis];
                tile.shape[axis] = (len - tile.first[axis]).min(shape[axis] - done[axis]);
            }
            if outcome.is_ok() {
                let part = self.selection.part(&tile);
                // SAFETY: the tile lies in the array, and at `done` within the shape that `memory` holds.
                outcome = unsafe { self.storage.start(op, &part, &memory.at(&done), handle) };
            }
        });
        outcome
    }

    unsafe fn periodic(
        &self,
        op: Op,
        start: &[isize],
        shape: &[usize],
        memory: &Memory,
    ) -> Result<()> {
        let lens = self.selection.shape();
        for (what, given) in [("start", start.len()), ("local array", shape.len())] {
            if given != lens.len() {
                return Err(wrong_axes(what, given, lens.len()));
            }
        }
        if op == Op::Put && shape.iter().zip(lens).any(|(wanted, len)| wanted > len) {
            refuse!("a periodic put of {shape:?} into {lens:?} would write elements twice");
        }
        let start = std::array::from_fn(|axis| start.get(axis).copied().unwrap_or(0));
        let shape = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0));
        // SAFETY: the caller has borrowed the memory and the array, and the transfer ends before this returns.
        (self.storage)
            .completing(|handle| unsafe { self.wrapped(op, start, shape, memory, handle) })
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
