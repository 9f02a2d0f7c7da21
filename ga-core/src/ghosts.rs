//! Filling ghost cells from the blocks that they mirror.

use crate::distribution::AxisMap;
use crate::error::engine;
use crate::memory::{self, Memory};
use crate::one_sided::InFlight;
use crate::phase::Phase;
use crate::region::Region;
use crate::{Axes, Block, BlockBase, GlobalArray, MAX_AXES, Result};
use bytemuck::Pod;
use ndarray::Dimension;
use rma_engine::{Call, Handle, Op};
use std::ops::Range;

impl<T, D> GlobalArray<T, D> {
    /// Copies into every ghost cell, corners included, the element that it stands for. Collective.
    ///
    /// Ghost cells past the end of an axis that is not periodic keep their values, so they can hold a
    /// boundary condition. A width may exceed a block or the whole array.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let ring = Layout::new(4).ghosts(1).periodic([true]).on_ranks([0]);
    /// let mut a = GlobalArray::from_shape_fn(&world, ring, |i| i as i32)?;
    /// a.update_ghosts()?;
    /// a.local(|blocks| {
    ///     for block in blocks {
    ///         assert_eq!(block.with_ghosts(), array![3, 0, 1, 2, 3, 0]);
    ///     }
    /// })?;
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn update_ghosts(&mut self) -> Result<()> {
        let _call = Call::enter("update_ghosts");
        let (phase, region) = (Phase::open("update_ghosts", &[&self.region])?, &self.region);
        // SAFETY: the phase borrows the array mutably, and `completing` waits for the gets.
        phase.finish(unsafe {
            (region.storage.completing(|handle| start(region, handle)))
                .and_then(|()| finish(region))
        })
    }
}

impl<T: Pod, D: Dimension> GlobalArray<T, D> {
    /// [`update_ghosts`](Self::update_ghosts), which runs `work` while the values are on their way.
    /// Collective.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let mut a = GlobalArray::from_elem(&world, Layout::new(8).ghosts(1).periodic([true]), 1.0)?;
    /// a.update_ghosts_with(|update| {
    ///     let inside: f64 = update.interiors().iter().map(|block| block.view().sum()).sum();
    ///     for block in update.wait()? {
    ///         assert_eq!(block.with_ghosts().sum(), inside + 2.0);
    ///     }
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn update_ghosts_with<R>(
        &mut self,
        work: impl FnOnce(GhostUpdate<'_, T, D>) -> Result<R>,
    ) -> Result<R> {
        let _call = Call::enter("update_ghosts_with");
        let phase = Phase::open("update_ghosts_with", &[&self.region])?;
        let mut arriving = InFlight::new(&self.region.storage);
        // SAFETY: the phase borrows the array mutably, no view shows ghost cells before a wait, and
        // `arriving` is dropped before the phase closes.
        let started = unsafe { start(&self.region, &mut arriving.handle) };
        let (array, handle) = (&*self, arriving.handle);
        let outcome = started
            .clone()
            .and_then(|()| work(GhostUpdate { array, handle }));
        drop(arriving);
        // SAFETY: the gets are complete, and the views have ended with `work`, which may not have waited.
        let finished = started.and_then(|()| unsafe { finish(&self.region) });
        phase.finish(finished).and(outcome)
    }
}

/// Ghost cells on their way, inside [`GlobalArray::update_ghosts_with`].
#[derive(Debug)]
pub struct GhostUpdate<'a, T, D> {
    array: &'a GlobalArray<T, D>,
    handle: Handle,
}

impl<'a, T: Pod, D: Dimension> GhostUpdate<'a, T, D> {
    /// This rank's blocks, as if they had no ghost cells. Local.
    pub fn interiors(&self) -> Vec<Block<'a, T, D>> {
        let blocks = self
            .array
            .blocks(|raw| raw)
            .into_iter()
            .map(BlockBase::without_ghosts);
        // SAFETY: during the phase that `'a` lies in, only ghost cells are written.
        blocks
            .map(|block| block.map_view(|raw| unsafe { raw.deref_into_view() }))
            .collect()
    }

    /// Waits for this rank's ghost cells, and gives its blocks with them. One-sided.
    pub fn wait(self) -> Result<Vec<Block<'a, T, D>>> {
        self.array
            .group()
            .runtime()
            .wait(self.handle)
            .map_err(engine)?;
        // SAFETY: the gets are complete, and the only views so far are of interiors.
        unsafe { finish(&self.array.region)? };
        // SAFETY: this rank's ghost cells are filled, and nothing else writes during the phase.
        Ok(self.array.blocks(|raw| unsafe { raw.deref_into_view() }))
    }
}

/// One block with its ghost cells.
struct Padded<'a> {
    axes: &'a [AxisMap],
    first: Axes<usize>,
    shape: Axes<usize>,
    memory: Memory,
}

impl Padded<'_> {
    /// Whether the ghost cells of axis `i` stand for the block's own. They are filled last, from the
    /// block and its other ghost cells, so that their corners cost no messages.
    fn wraps_to_itself(&self, i: usize) -> bool {
        self.axes[i].periodic && self.inside(i).len() == self.axes[i].len
    }

    fn inside(&self, i: usize) -> Range<usize> {
        self.axes[i].ghost..self.shape[i] - self.axes[i].ghost
    }

    /// The ends of the cells that are the block's own or are fetched.
    fn fetched(&self) -> (Axes<usize>, Axes<usize>) {
        let (mut low, mut high) = ([0; MAX_AXES], self.shape);
        for (i, axis) in self.axes.iter().enumerate() {
            if self.wraps_to_itself(i) {
                (low[i], high[i]) = (axis.ghost, axis.ghost + axis.len);
            } else if !axis.periodic {
                low[i] = axis.ghost.saturating_sub(self.first[i]);
                high[i] = high[i].min(axis.len + axis.ghost - self.first[i]);
            }
        }
        (low, high)
    }
}

fn each_block(region: &Region, visit: &mut dyn FnMut(Padded) -> Result<()>) -> Result<()> {
    let distribution = &region.storage.distribution;
    if !distribution.has_ghosts() {
        return Ok(());
    }
    let axes = &distribution.axes;
    region.padded_blocks(&mut |first, shape, memory| {
        visit(Padded {
            axes,
            first,
            shape,
            memory,
        })
    })
}

/// Starts the gets of this rank's ghost cells.
///
/// # Safety
/// A phase borrows the array mutably, and nothing uses those cells until `handle` is complete.
unsafe fn start(region: &Region, handle: &mut Handle) -> Result<()> {
    let ghosts = region.ghost_widths();
    each_block(region, &mut |block| {
        let (mut low, mut high) = block.fetched();
        // Each axis peels its two slabs off what is left, so the corners are fetched once.
        for i in 0..block.axes.len() {
            let inside = block.inside(i);
            for side in [low[i]..inside.start, inside.end..high[i]] {
                (low[i], high[i]) = (side.start, side.end);
                let start = std::array::from_fn(|i| {
                    (block.first[i] + low[i]) as isize - ghosts[i] as isize
                });
                let shape = std::array::from_fn(|i| high[i] - low[i]);
                // SAFETY: the slab is ghost cells of this rank, which nothing else uses during
                // the phase, and the get is complete before it closes.
                unsafe { region.wrapped(Op::Get, start, shape, &block.memory.at(&low), handle)? };
            }
            (low[i], high[i]) = (inside.start, inside.end);
        }
        Ok(())
    })
}

/// Fills the ghost cells that [`start`] leaves out.
///
/// # Safety
/// A phase borrows the array mutably, the gets are complete, and no view shows ghost cells.
unsafe fn finish(region: &Region) -> Result<()> {
    each_block(region, &mut |block| {
        let ((mut low, mut high), ndim) = (block.fetched(), block.axes.len());
        for i in (0..ndim).filter(|&i| block.wraps_to_itself(i)) {
            let (&AxisMap { len, ghost, .. }, mut to) = (&block.axes[i], low);
            let shape: Axes<_> = std::array::from_fn(|j| if j == i { 1 } else { high[j] - low[j] });
            for cell in (0..ghost).chain(ghost + len..block.shape[i]) {
                (low[i], to[i]) = (ghost + (cell + len - ghost % len) % len, cell);
                let (from, to) = (block.memory.at(&low), block.memory.at(&to));
                // SAFETY: these are two different planes of this rank's block, and other ranks read
                // no ghost cells.
                unsafe { memory::copy(&from, &to, &shape[..ndim], region.storage.element) };
            }
            (low[i], high[i]) = (0, block.shape[i]);
        }
        Ok(())
    })
}
