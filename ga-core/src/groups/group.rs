//! Sets of ranks, and collectives of ordinary values.

#![forbid(unsafe_code)]

use crate::values::error::{engine, refuse};
use crate::{Result, Summand};
use bytemuck::Pod;
use rma_engine::{Call, Rank, Route, Runtime};
use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};

/// The ranks that share arrays: all of them, from [`init`](crate::init), or a part of another group.
///
/// Ranks count from 0 in each group. Every rank of a group makes its collective calls in the same
/// order, from one thread at a time. Clones name the same group.
///
/// After a broadcast, a reduction or a gather, every rank sees what any rank put or accumulated before it.
///
/// ```
/// let world = ga_core::init()?;
/// let half = world.split(world.rank() % 2)?;
/// assert_eq!(half.sum(1)?, half.size() as i32);
/// assert_eq!(half.broadcast(0, world.rank())?, world.rank() % 2);
/// # Ok::<(), ga_core::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Group {
    pub(crate) engine: rma_engine::Group,
    /// Tells this process's runtimes apart.
    pub(crate) runtime_number: u32,
    /// Whether all ranks of the runtime share memory.
    pub(crate) one_host: bool,
}

impl Group {
    /// The group of all ranks of a runtime that has just started.
    pub(crate) fn of(runtime: &Runtime) -> Group {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let engine = runtime.world();
        let mut routes = engine.ranks().iter().map(|&rank| runtime.route(rank));
        Group {
            one_host: routes.all(|route| route == Ok(Route::Shared)),
            runtime_number: STARTED.fetch_add(1, Ordering::Relaxed),
            engine,
        }
    }

    #[inline]
    pub(crate) fn runtime(&self) -> &Runtime {
        self.engine.runtime()
    }

    /// The runtime's rank for `rank` of this group, or an error if the group has no such rank.
    pub(crate) fn world_rank(&self, rank: usize) -> Result<Rank> {
        match self.engine.ranks().get(rank) {
            Some(&rank) => Ok(rank),
            None => refuse!(
                "rank {rank} does not exist: there are {} ranks",
                self.size()
            ),
        }
    }

    /// This process's rank in the group. Local.
    #[inline]
    pub fn rank(&self) -> usize {
        self.engine.member()
    }

    /// The number of ranks. Local.
    #[inline]
    pub fn size(&self) -> usize {
        self.engine.size()
    }

    /// The group of the ranks that pass the same `color`, in their present order. Collective.
    #[track_caller]
    pub fn split(&self, color: usize) -> Result<Group> {
        let colors = self.all_gather(color)?;
        let mut ranks = Vec::new();
        for (&rank, their_color) in self.engine.ranks().iter().zip(colors) {
            if their_color == color {
                ranks.push(rank);
            }
        }
        let engine = self.engine.subgroup(ranks).map_err(engine)?;
        Ok(Group { engine, ..*self })
    }

    /// For each rank, the number of its host. Local.
    ///
    /// Ranks with the same number share memory. Hosts count from 0, in the order of their first ranks.
    pub fn hosts(&self) -> Vec<usize> {
        let leader_of_rank = self.runtime().setup().hosts;
        let mut host_of_leader = HashMap::new();
        let mut hosts = Vec::with_capacity(self.size());
        for rank in self.engine.ranks() {
            let leader = leader_of_rank[rank.index()];
            let next_host = host_of_leader.len();
            hosts.push(*host_of_leader.entry(leader).or_insert(next_host));
        }
        hosts
    }

    /// Completes this rank's operations, and waits until all ranks have done so. Collective.
    ///
    /// Afterwards every rank sees what any rank wrote before.
    #[inline]
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        let _call = Call::enter("sync");
        self.engine.sync().map_err(engine)
    }

    /// Waits until this rank's operations on the memory of `rank` have landed. One-sided.
    #[track_caller]
    pub fn fence(&self, rank: usize) -> Result<()> {
        let _call = Call::enter("fence");
        self.runtime().fence(self.world_rank(rank)?).map_err(engine)
    }

    /// Waits until all of this rank's operations have landed. One-sided.
    #[track_caller]
    pub fn fence_all(&self) -> Result<()> {
        let _call = Call::enter("fence_all");
        self.runtime().fence_all().map_err(engine)
    }

    /// The `value` of rank `root`. Collective.
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, root: usize, value: T) -> Result<T> {
        let _call = Call::enter("broadcast");
        let mut values = [value];
        self.broadcast_slice(root, &mut values)?;
        Ok(values[0])
    }

    /// Copies `values` from rank `root` to all. Collective. Unequal lengths end the job.
    #[track_caller]
    pub fn broadcast_slice<T: Pod>(&self, root: usize, values: &mut [T]) -> Result<()> {
        let _call = Call::enter("broadcast_slice");
        self.engine.broadcast(root, values).map_err(engine)
    }

    /// Combines every rank's `value`. Collective. All ranks get the same bits.
    ///
    /// `combine` must be associative and commutative, and must not call this crate.
    #[track_caller]
    pub fn all_reduce<T: Pod>(&self, value: T, combine: impl Fn(T, T) -> T) -> Result<T> {
        let _call = Call::enter("all_reduce");
        let mut values = [value];
        self.all_reduce_slice(&mut values, combine)?;
        Ok(values[0])
    }

    /// [`all_reduce`](Self::all_reduce) for each element. Collective. Unequal lengths end the job.
    #[track_caller]
    pub fn all_reduce_slice<T: Pod>(
        &self,
        values: &mut [T],
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let _call = Call::enter("all_reduce_slice");
        self.engine.all_reduce(values, combine).map_err(engine)
    }

    /// The sum of every rank's `value`. Collective. Integers wrap on overflow.
    #[track_caller]
    pub fn sum<T: Summand>(&self, value: T) -> Result<T> {
        let _call = Call::enter("sum");
        self.all_reduce(value, T::plus)
    }

    /// Every rank's `value`, in the order of the ranks. Collective.
    #[track_caller]
    pub fn all_gather<T: Pod>(&self, value: T) -> Result<Vec<T>> {
        let _call = Call::enter("all_gather");
        self.engine.all_gather(&[value]).map_err(engine)
    }
}

impl std::fmt::Debug for Group {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Group(rank {} of {})", self.rank(), self.size())
    }
}
