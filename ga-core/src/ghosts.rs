//! Filling ghost cells from the blocks that they mirror.

use crate::error::engine;
use crate::one_sided::InFlight;
use crate::phase::Phase;
use crate::region::Region;
use crate::{Axes, Block, BlockBase, GlobalArray, MAX_AXES, Result};
use bytemuck::Pod;
use ndarray::Dimension;
use rma_engine::{Call, Handle, Op};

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
        // SAFETY: the phase borrows the array mutably, and the gets end before it closes.
        phase.finish((region.storage).completing(|handle| unsafe { start(region, handle) }))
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
        phase.finish(started).and(outcome)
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
        // SAFETY: this rank's gets are complete, and nothing else writes during the phase.
        Ok(self.array.blocks(|raw| unsafe { raw.deref_into_view() }))
    }
}

/// Starts the gets of this rank's ghost cells.
///
/// # Safety
/// A phase borrows the array mutably, and nothing uses those cells until `handle` is complete.
unsafe fn start(region: &Region, handle: &mut Handle) -> Result<()> {
    if !region.storage.distribution.has_ghosts() {
        return Ok(());
    }
    let (axes, ghosts) = (&region.storage.distribution.axes, region.ghost_widths());
    region.padded_blocks(&mut |first, padded, memory| {
        // The array's index of the first ghost cell, and the cells that stand for an element.
        let corner: Axes<_> = std::array::from_fn(|i| first[i] as isize - ghosts[i] as isize);
        let (mut low, mut high) = ([0; MAX_AXES], padded);
        for (i, axis) in axes.iter().enumerate().filter(|(_, axis)| !axis.periodic) {
            low[i] = ghosts[i].saturating_sub(first[i]);
            high[i] = padded[i].min(axis.len + ghosts[i] - first[i]);
        }
        // Each axis peels its two slabs off what is left, so the corners are fetched once.
        for i in 0..axes.len() {
            let inside = ghosts[i]..padded[i] - ghosts[i];
            for side in [low[i]..inside.start, inside.end..high[i]] {
                (low[i], high[i]) = (side.start, side.end);
                let start = std::array::from_fn(|i| corner[i] + low[i] as isize);
                let shape = std::array::from_fn(|i| high[i] - low[i]);
                // SAFETY: the slab is ghost cells of this rank, which nothing else uses during
                // the phase, and the get is complete before it closes.
                unsafe { region.wrapped(Op::Get, start, shape, &memory.at(&low), handle)? };
            }
            (low[i], high[i]) = (inside.start, inside.end);
        }
        Ok(())
    })
}
