//! Asks Global Arrays about one of its arrays.

use super::sys::*;
use crate::values::error::refuse;
use crate::{Axes, Element, MAX_AXES, Result};
use ndarray::Dimension;
use rma_engine::Rank;
use std::ffi::c_int;

/// The handle of a live array.
pub(super) struct ArrayHandle {
    handle: c_int,
}

/// The elements that one rank owns.
#[derive(Clone, Copy)]
pub(super) struct Block {
    /// The index of the first element.
    pub first: Axes<usize>,
    pub shape: Axes<usize>,
}

/// Where this rank's block lies in memory. The default stands for a rank that has no block.
#[derive(Default)]
pub(super) struct BlockMemory {
    /// The address at which the block starts, ghost cells included.
    pub start: usize,
    /// The width of the ghost cells on each axis.
    pub ghosts: Axes<usize>,
}

impl ArrayHandle {
    /// Refuses a number that is not the handle of a live array.
    ///
    /// # Safety
    /// Global Arrays is running, and the array is not destroyed while the result lives.
    pub unsafe fn new(handle: c_int) -> Result<Self> {
        // SAFETY: Global Arrays is running, and this function takes any number.
        if unsafe { GA_Valid_handle(handle) } == 0 {
            refuse!("{handle} is not the handle of a live array");
        }
        Ok(ArrayHandle { handle })
    }

    /// The array's shape, if the array can be wrapped as one of `T` and `D`.
    pub fn checked_shape<T: Element, D: Dimension>(&self) -> Result<Vec<usize>> {
        let mut kind = 0;
        let mut ndim = 0;
        let mut shape = [0; MAX_AXES];
        // SAFETY: the handle is valid, and Global Arrays has at most as many axes as we do.
        unsafe { NGA_Inquire64(self.handle, &mut kind, &mut ndim, shape.as_mut_ptr()) };
        // SAFETY: the handle is valid.
        let is_mirrored = unsafe { GA_Is_mirrored(self.handle) } != 0;
        // SAFETY: the handle is valid.
        let is_tiled = unsafe { GA_Total_blocks(self.handle) } > 0;
        if is_mirrored || is_tiled {
            refuse!(
                "a mirrored, block-cyclic or tiled array cannot be wrapped: copy it to a regular one"
            );
        }
        if !type_codes(T::UNIT.as_scale()).contains(&kind) {
            refuse!(
                "the array has the type {kind} of gacommon.h, which is not {}",
                std::any::type_name::<T>()
            );
        }
        if let Some(wanted) = D::NDIM.filter(|&wanted| wanted != ndim as usize) {
            refuse!("the array has {ndim} axes, not {wanted}");
        }
        let lens = &shape[..ndim as usize];
        Ok(lens.iter().map(|&len| len as usize).collect())
    }

    /// The world rank of each member of the array's group.
    pub fn ranks(&self) -> Vec<Rank> {
        // SAFETY: the handle is valid.
        let group = unsafe { GA_Get_pgroup(self.handle) };
        // SAFETY: the group of a live array is live.
        let size = unsafe { GA_Pgroup_nnodes(group) };
        // `GA_Pgroup_absolute_id` cannot take the world, whose handle is -1.
        let is_subgroup = group > 0;
        let mut ranks = Vec::new();
        for member in 0..size {
            let rank = if is_subgroup {
                // SAFETY: the group is live, and `member` is in it.
                unsafe { GA_Pgroup_absolute_id(group, member) }
            } else {
                member
            };
            ranks.push(Rank(rank as u32));
        }
        ranks
    }

    /// The block of a `member` of the array's group, or `None` if that member owns no elements.
    pub fn block(&self, member: usize, ndim: usize) -> Option<Block> {
        let mut first = [0; MAX_AXES];
        let mut last = [0; MAX_AXES];
        // SAFETY: the handle is valid, `member` is in its group, and there is room for every axis.
        unsafe {
            NGA_Distribution64(
                self.handle,
                member as c_int,
                first.as_mut_ptr(),
                last.as_mut_ptr(),
            )
        };
        let mut shape = [0; MAX_AXES];
        for axis in 0..ndim {
            shape[axis] = (last[axis] + 1 - first[axis]).max(0) as usize;
        }
        // Global Arrays marks a missing block by a negative index, or by an empty range.
        if first[0] < 0 || shape[..ndim].contains(&0) {
            return None;
        }
        let first = first.map(|index| index as usize);
        Some(Block { first, shape })
    }

    /// Runs `work` while the array's group is Global Arrays' default group.
    ///
    /// Global Arrays finds a rank's own block by its rank in the default group. Setting the default group
    /// clears `GA_Mask_sync`, and the members must agree on that mask. So every member calls this, even a
    /// member that has no block.
    pub fn with_its_group_as_default<R>(&self, work: impl FnOnce() -> R) -> R {
        // SAFETY: Global Arrays is running.
        let default = unsafe { GA_Pgroup_get_default() };
        // SAFETY: the handle is valid, so its group is live.
        unsafe { GA_Pgroup_set_default(GA_Get_pgroup(self.handle)) };
        let result = work();
        // SAFETY: that group was the default a moment ago.
        unsafe { GA_Pgroup_set_default(default) };
        result
    }

    /// The memory of `own`, which is this rank's block.
    pub fn memory(&self, own: Block) -> BlockMemory {
        let mut padded_shape = [0; MAX_AXES];
        let mut leading_dimensions = [0; MAX_AXES];
        let mut start = std::ptr::null_mut();
        // SAFETY: the handle is valid, this rank has a block, and there is room for every axis.
        unsafe {
            NGA_Access_ghosts64(
                self.handle,
                padded_shape.as_mut_ptr(),
                &mut start,
                leading_dimensions.as_mut_ptr(),
            )
        };
        // Ghost cells pad both ends of an axis equally.
        let ghost_width = |axis: usize| (padded_shape[axis] as usize - own.shape[axis]) / 2;
        BlockMemory {
            start: start as usize,
            ghosts: std::array::from_fn(ghost_width),
        }
    }
}
