//! Filling ghost cells from the blocks that they mirror.

mod fill;

use crate::one_sided::InFlight;
use crate::storage::phase::Phase;
use crate::values::error::engine;
use crate::{Block, GlobalArray, Result};
use bytemuck::Pod;
use fill::{copy_within_blocks, start_gets};
use ndarray::{Dimension, RawArrayViewMut};
use rma_engine::{Call, Handle};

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
        let region = &self.region;
        let phase = Phase::open("update_ghosts", &[region])?;
        // SAFETY: the phase borrows the array mutably, and `completing` waits for the gets.
        let fetched = region
            .storage
            .completing(|handle| unsafe { start_gets(region, handle) });
        // SAFETY: the phase borrows the array mutably, the gets are complete, and there are no views.
        let filled = fetched.and_then(|()| unsafe { copy_within_blocks(region) });
        phase.finish(filled)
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
        let started = unsafe { start_gets(&self.region, &mut arriving.handle) };
        let update = GhostUpdate {
            array: &*self,
            handle: arriving.handle,
        };
        let outcome = started
            .clone()
            .and_then(|()| Call::suspended(|| work(update)));
        // `work` may not have waited, so this call completes the update in any case.
        drop(arriving);
        // SAFETY: the gets are complete, and the views have ended with `work`.
        let filled = started.and_then(|()| unsafe { copy_within_blocks(&self.region) });
        phase.finish(filled)?;
        outcome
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
        // SAFETY: during the phase that `'a` lies in, only ghost cells are written, and those are
        // cut off before the view is made.
        let borrow = |raw: RawArrayViewMut<T, D>| unsafe { raw.deref_into_view() };
        let raw_blocks = self.array.blocks(|raw| raw);
        raw_blocks
            .into_iter()
            .map(|block| block.without_ghosts().map_view(borrow))
            .collect()
    }

    /// Waits for this rank's ghost cells, and gives its blocks with them. One-sided.
    #[track_caller]
    pub fn wait(self) -> Result<Vec<Block<'a, T, D>>> {
        let _call = Call::enter("wait");
        let runtime = self.array.group().runtime();
        runtime.wait(self.handle).map_err(engine)?;
        // SAFETY: the gets are complete, and the only views so far are of interiors.
        unsafe { copy_within_blocks(&self.array.region)? };
        // SAFETY: this rank's ghost cells are filled, and nothing else writes during the phase.
        Ok(self.array.blocks(|raw| unsafe { raw.deref_into_view() }))
    }
}
