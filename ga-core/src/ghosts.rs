//! Filling ghost cells from the blocks that they mirror.

use crate::phase::Phase;
use crate::region::Region;
use crate::{Axes, GlobalArray, MAX_AXES, Result};
use rma_engine::{Call, Op};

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
        update(&self.region)
    }
}

fn update(region: &Region) -> Result<()> {
    let phase = Phase::open("update_ghosts", &[region])?;
    if !region.storage.distribution.has_ghosts() {
        return Ok(());
    }
    let (axes, ghosts) = (&region.storage.distribution.axes, region.ghost_widths());
    phase.finish(region.storage.completing(|handle| {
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
    }))
}
