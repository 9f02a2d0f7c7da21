//! Copies from an array of one group to an array of another.

use super::assign::assign;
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
struct Argument {
    fingerprint: u64,
    /// The size of the patch's own group.
    group_size: usize,
    /// 1 if the patch belongs to another runtime than the group that copies, and otherwise 0.
    other_runtime: usize,
    ndim: usize,
    shape: Axes<usize>,
}

impl Argument {
    fn is_some(&self) -> bool {
        self.group_size != 0
    }
}

/// The source or the target, as all ranks of the copying group know it.
struct Side {
    shape: Vec<usize>,
    /// For each rank of the copying group, whether the rank is in the patch's group.
    is_member: Vec<bool>,
}

impl Side {
    /// Whether this side's group has every rank of the `other` side's group.
    fn contains(&self, other: &Side) -> bool {
        let mut ranks = self.is_member.iter().zip(&other.is_member);
        ranks.all(|(&in_self, &in_other)| in_self || !in_other)
    }
}

impl Group {
    /// Checks that exactly the ranks of one patch's group have passed that patch as `own`. Errors call
    /// the patch `what`. Collective.
    fn agree_on_side(&self, what: &str, own: Option<&Region>) -> Result<Side> {
        let own = match own {
            Some(region) => Argument {
                fingerprint: fingerprint(region),
                group_size: region.storage.group.size(),
                other_runtime: (region.storage.group.runtime_number != self.runtime_number).into(),
                ndim: region.selection.ndim,
                shape: Tile::whole(region.selection.shape()).shape,
            },
            None => Argument::zeroed(),
        };
        let arguments = self.all_gather(own)?;
        let passed: Vec<_> = arguments.iter().filter(|each| each.is_some()).collect();
        let Some(&first) = passed.first() else {
            refuse!("no rank passed a {what} to copy");
        };
        if passed.iter().any(|each| each.other_runtime != 0) {
            refuse!("the {what} and the group belong to different runtimes");
        }
        if passed.iter().any(|&each| each != first) {
            refuse!("the ranks passed different patches as the {what}");
        }
        let count = passed.len();
        let ranks = first.group_size;
        if count != ranks {
            refuse!("the {what} lives on {ranks} ranks, but {count} of this group passed it");
        }
        Ok(Side {
            shape: first.shape[..first.ndim].into(),
            is_member: arguments.iter().map(Argument::is_some).collect(),
        })
    }

    /// Copies between patches whose groups are parts of this group. Collective.
    ///
    /// A rank passes `None` for a patch whose group it is not in. Unless one of the two groups contains
    /// the other, the data pass through a temporary array on this group.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let half = world.split(world.rank() % 2)?;
    /// let even = world.rank() % 2 == 0;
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
        let source = source.map(Patch::region);
        let target = target.as_deref().map(Patch::region);
        let source_side = self.agree_on_side("source", source)?;
        let target_side = self.agree_on_side("target", target)?;
        same_shape(&target_side.shape, &source_side.shape)?;
        // Only a rank that has both patches can move data between them.
        let run = |copy: unsafe fn(&Region, &Region) -> Result<()>,
                   to: Option<&Region>,
                   from: Option<&Region>| {
            let (Some(to), Some(from)) = (to, from) else {
                return Ok(());
            };
            // SAFETY: the shapes and types agree, and all ranks of each patch are in this phase with
            // it borrowed, the target mutably. The temporary array is written, synced and then read.
            unsafe { copy(to, from) }
        };
        if source_side.contains(&target_side) {
            // Each owner of the target gets its own pieces.
            return phase.finish(run(assign, target, source));
        }
        if target_side.contains(&source_side) {
            return phase.finish(run(put_own_pieces, target, source));
        }
        let temporary = GlobalArrayD::<T>::zeros(self, source_side.shape)?;
        phase.step(run(put_own_pieces, Some(&temporary.region), source))?;
        phase.finish(run(assign, target, Some(&temporary.region)))
    }
}

/// Puts this rank's pieces of `from` into `to`.
///
/// # Safety
/// The shapes and element types are equal, and a phase borrows `to` mutably and `from`.
unsafe fn put_own_pieces(to: &Region, from: &Region) -> Result<()> {
    to.storage.completing(|handle| {
        from.storage
            .try_own_pieces(&from.selection, &mut |piece, own| {
                let target = to.selection.part(&piece);
                // SAFETY: the phase keeps the piece unchanged, and no two ranks own the same piece.
                unsafe { to.storage.start(Op::Put, &target, &own, handle) }
            })
    })
}
