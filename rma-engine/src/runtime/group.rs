//! Ordered sets of ranks, and their collectives.

#![forbid(unsafe_code)]

use super::parts::Runtime;
use crate::collective::{Collective, Context, Kind, Members};
use crate::mpi::serialize;
use crate::tools::{Operation, Span};
use crate::{Call, Error, Rank, Result};
use bytemuck::{Pod, cast_slice_mut};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// An ordered set of ranks that includes this one. It holds no resource of MPI or the host.
///
/// Groups that list the same ranks in the same order are equal.
///
/// The world and the groups from [`Runtime::group`] share one sequence of collectives. So such a group
/// can stand in for an equal group, and two ranks must call the collectives that they both join in the
/// same order. Each [`subgroup`](Self::subgroup) has a sequence of its own.
#[derive(Clone)]
pub struct Group {
    runtime: Runtime,
    pub(super) members: Arc<Members>,
    context: Arc<Context>,
}

impl Runtime {
    /// The group of all ranks, in order. Local.
    pub fn world(&self) -> Group {
        Group {
            runtime: self.clone(),
            members: self.parts.world_members.clone(),
            context: self.parts.world_context.clone(),
        }
    }

    /// The group of `ranks`, in that order. Local: each member makes its own, from the same list.
    pub fn group(&self, ranks: impl Into<Vec<Rank>>) -> Result<Group> {
        let members = Members::new(ranks.into(), self.rank(), &self.node().topology)?;
        Ok(Group {
            members,
            ..self.world()
        })
    }
}

impl Group {
    /// The runtime that the group belongs to. Local.
    #[inline]
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The members' ranks, by position. Local.
    #[inline]
    pub fn ranks(&self) -> &[Rank] {
        &self.members.ranks
    }

    /// The number of members. Local.
    #[inline]
    pub fn size(&self) -> usize {
        self.members.ranks.len()
    }

    /// This rank's position. Local.
    #[inline]
    pub fn member(&self) -> usize {
        self.members.me
    }

    /// The position of `rank`, if it is a member. Local.
    #[inline]
    pub fn member_of(&self, rank: Rank) -> Option<usize> {
        self.members.position(rank)
    }

    /// The group of `ranks`, whose collectives may run on one thread while other groups' run on others.
    ///
    /// This group is the world or a subgroup. All its members make the call, at the same point among
    /// its collectives, each with the list of the subgroup that it joins. It sends no message.
    pub fn subgroup(&self, ranks: impl Into<Vec<Rank>>) -> Result<Group> {
        if self.context.id == 0 && self.size() != self.runtime.size() {
            return Err(Error::Mismatch(
                "only the world and its subgroups have subgroups",
            ));
        }
        let context = Arc::new(self.context.next_child());
        (self.runtime.parts.collectives.concurrent).store(true, Ordering::Relaxed);
        let group = self.runtime.group(ranks)?;
        for &rank in group.ranks() {
            if self.member_of(rank).is_none() {
                return Err(Error::BadGroup {
                    rank,
                    problem: "is not in the parent group",
                });
            }
        }
        Ok(Group { context, ..group })
    }

    #[inline]
    pub(super) fn begin(&self, kind: Kind) -> Result<Collective<'_>> {
        (self.runtime.parts.collectives).begin(&self.members, &self.context, kind)
    }

    #[inline(always)]
    fn collective_span<T>(&self, data: &[T]) -> Option<Span<'_>> {
        self.runtime
            .span(Operation::Collective, size_of_val(data), None)
    }

    /// Completes this rank's operations at every target, then waits for all members. Collective.
    ///
    /// Afterwards every member sees what any member wrote before, by transfer or by plain store.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        let _call = Call::enter("Group::sync");
        let _span = self.runtime.span(Operation::Barrier, 0, None);
        let mut collective = self.begin(Kind::Barrier)?;
        self.runtime.complete(|| {});
        (self.runtime.parts.allocator).barrier(&mut collective, &|| self.runtime.complete(|| {}));
        self.runtime.parts.operations.network.sync_memory();
        Ok(())
    }

    /// Combines `data` element by element over all members, in place. Collective.
    ///
    /// `combine` must be associative and commutative, and must not call the runtime. Every member
    /// gets the same bits. Afterwards every member sees what any member put or accumulated before.
    #[track_caller]
    pub fn all_reduce<T: Pod>(&self, data: &mut [T], combine: impl Fn(T, T) -> T) -> Result<()> {
        let _call = Call::enter("Group::all_reduce");
        let _span = self.collective_span(data);
        self.after_writes(Kind::Reduction, |collective| {
            collective.barrier_and_reduce(data, combine)
        })
    }

    /// [`sync`](Self::sync) and [`all_reduce`](Self::all_reduce) in one exchange. Collective.
    ///
    /// `data` is not empty. Unlike `sync`, this releases no dropped allocations.
    #[track_caller]
    pub fn sync_reduce<T: Pod>(&self, data: &mut [T], combine: impl Fn(T, T) -> T) -> Result<()> {
        let _call = Call::enter("Group::sync_reduce");
        if size_of_val(data) == 0 {
            return Err(Error::Mismatch("sync_reduce needs at least one byte"));
        }
        let _span = self.runtime.span(Operation::Barrier, 0, None);
        let mut collective = self.begin(Kind::SyncReduction)?;
        self.runtime.complete(|| {});
        collective.reduce(data, combine);
        self.runtime.parts.operations.network.sync_memory();
        Ok(())
    }

    /// Every member's `mine`, by position. The members pass equal lengths. Collective.
    ///
    /// It completes writes, as [`all_reduce`](Self::all_reduce) does.
    #[track_caller]
    pub fn all_gather<T: Pod>(&self, mine: &[T]) -> Result<Vec<T>> {
        let _call = Call::enter("Group::all_gather");
        let _span = self.collective_span(mine);
        let mut all = vec![T::zeroed(); mine.len() * self.size()];
        all[self.member() * mine.len()..][..mine.len()].copy_from_slice(mine);
        self.after_writes(Kind::Gather, |collective| {
            // A merge of no bytes would send no message, and so would not wait for the other members.
            if all.is_empty() || size_of::<T>() == 0 {
                collective.barrier();
            } else {
                collective.merge(&mut all);
            }
        })?;
        Ok(all)
    }

    /// Copies `data` from the member at position `root` to all. Collective.
    ///
    /// It completes writes, as [`all_reduce`](Self::all_reduce) does, so the root waits for the others too.
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, root: usize, data: &mut [T]) -> Result<()> {
        let _call = Call::enter("Group::broadcast");
        if root >= self.size() {
            return Err(Error::BadRank {
                rank: root,
                size: self.size(),
            });
        }
        let _span = self.collective_span(data);
        self.after_writes(Kind::Broadcast, |collective| {
            collective.barrier_and_broadcast(root, cast_slice_mut(data))
        })
    }

    /// Runs `work`, which calls MPI itself and does not call the runtime. Collective.
    ///
    /// Below `MPI_THREAD_MULTIPLE`, other threads' calls that need MPI wait until it has ended.
    #[track_caller]
    pub fn with_mpi<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let _call = Call::enter("Group::with_mpi");
        let parts = &self.runtime.parts;
        let mut collective = self.begin(Kind::Barrier)?;
        if !parts.operations.network.threads.is_serialized() {
            return Ok(work());
        }
        // A thread that makes a window holds MPI's lock until all members of its group have joined. So no
        // member may be in an allocation while this call holds that lock.
        let no_allocations = parts.allocator.exclude(&mut collective);
        let _mpi_lock = serialize();
        let result = work();
        drop(no_allocations);
        Ok(result)
    }

    /// Runs an `exchange` in which every member hears from all, once this rank's writes have landed.
    #[inline]
    fn after_writes(&self, kind: Kind, exchange: impl FnOnce(&mut Collective)) -> Result<()> {
        let network = &self.runtime.parts.operations.network;
        let mut collective = self.begin(kind)?;
        if network.has_unfenced_writes() || self.runtime.is_checking() {
            self.runtime.complete(|| {});
        }
        exchange(&mut collective);
        network.sync_memory();
        Ok(())
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Group) -> bool {
        Arc::ptr_eq(&self.runtime.parts, &other.runtime.parts)
            && self.members.same_as(&other.members)
    }
}

impl Eq for Group {}

impl std::fmt::Debug for Group {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Group(member {} of {})", self.member(), self.size())
    }
}
