//! Copies from an array of one group to an array of another.

use super::tiles::assign;
use crate::geometry::tile::Tile;
use crate::groups::agreement::fingerprint;
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::error::{refuse, same_shape};
use crate::{Axes, GlobalArrayD, Group, Patch, Result};
use bytemuck::{Pod, Zeroable};
use ndarray::Dimension;
use rma_engine::{Call, Op};

/// What one rank passed as the source or the target. All zeros stand for `None`.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Side {
    patch: u64,
    ranks: usize,
    foreign: usize,
    ndim: usize,
    shape: Axes<usize>,
}

impl Group {
    /// The shape of a patch that all of its own ranks pass, and for each rank whether it is one.
    fn holders(&self, what: &str, own: Option<&Region>) -> Result<(Vec<usize>, Vec<bool>)> {
        let sides = self.all_gather(own.map_or(Side::zeroed(), |region| Side {
            patch: fingerprint(region),
            ranks: region.storage.group.size(),
            foreign: (region.storage.group.runtime_number != self.runtime_number).into(),
            ndim: region.selection.ndim,
            shape: Tile::whole(region.selection.shape()).shape,
        }))?;
        let passed: Vec<_> = sides.iter().filter(|side| side.ranks != 0).collect();
        let Some(&first) = passed.first() else {
            refuse!("no rank passed a {what} to copy");
        };
        if passed.iter().any(|side| side.foreign != 0) {
            refuse!("the {what} and the group belong to different runtimes");
        } else if passed.iter().any(|&side| side != first) {
            refuse!("the ranks passed different patches as the {what}");
        } else if passed.len() != first.ranks {
            let (count, ranks) = (passed.len(), first.ranks);
            refuse!("the {what} lives on {ranks} ranks, but {count} of this group passed it");
        }
        let holders = sides.iter().map(|side| side.ranks != 0).collect();
        Ok((first.shape[..first.ndim].into(), holders))
    }

    /// Copies between patches whose groups are parts of this one. Collective.
    ///
    /// A rank passes `None` for a patch whose group it is not in. Unless one of the two groups contains
    /// the other, the data pass through a temporary array on this one.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let (half, even) = (world.split(world.rank() % 2)?, world.rank() % 2 == 0);
    /// let part = GlobalArray::from_elem(&half, 5, if even { 1.0 } else { 2.0 })?;
    /// let mut all = GlobalArray1::zeros(&world, 5)?;
    /// world.copy(even.then_some(&*part), Some(&mut *all))?;
    /// assert_eq!(all.sum()?, 5.0);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn copy<T: Pod, D: Dimension>(
        &self,
        source: Option<&Patch<T, D>>,
        target: Option<&mut Patch<T, D>>,
    ) -> Result<()> {
        let _call = Call::enter("copy");
        let phase = Phase::on(self, "copy", &[], &std::any::type_name::<T>())?;
        let (source, target) = (
            source.map(Patch::region),
            target.as_deref().map(Patch::region),
        );
        let (shape, sources) = self.holders("source", source)?;
        let (target_shape, targets) = self.holders("target", target)?;
        same_shape(&target_shape, &shape)?;
        let contains =
            |outer: &[bool], inner: &[bool]| outer.iter().zip(inner).all(|(a, b)| a >= b);
        let run = |copy: unsafe fn(&Region, &Region) -> Result<()>, to: Option<&Region>, from| {
            // SAFETY: the shapes and types agree, and all ranks of each patch are in this phase with
            // it borrowed, the target mutably. The temporary array is written, synced and then read.
            to.zip(from)
                .map_or(Ok(()), |(to, from)| unsafe { copy(to, from) })
        };
        if contains(&sources, &targets) {
            return phase.finish(run(assign, target, source));
        } else if contains(&targets, &sources) {
            return phase.finish(run(push, target, source));
        }
        let temporary = GlobalArrayD::<T>::zeros(self, shape)?;
        phase.step(run(push, Some(&temporary.region), source))?;
        phase.finish(run(assign, target, Some(&temporary.region)))
    }
}

/// Puts this rank's pieces of `from` into `to`.
///
/// # Safety
/// The shapes and element types are equal, and a phase borrows `to` mutably and `from`.
unsafe fn push(to: &Region, from: &Region) -> Result<()> {
    to.storage.completing(|handle| {
        // SAFETY: the phase keeps the piece unchanged, and no two ranks own the same one.
        (from.storage).try_own_pieces(&from.selection, &mut |piece, own| unsafe {
            (to.storage).start(Op::Put, &to.selection.part(&piece), &own, handle)
        })
    })
}
