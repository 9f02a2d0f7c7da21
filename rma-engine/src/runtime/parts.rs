//! The running engine. A `Runtime` owns its parts, and no part refers back to the `Runtime`.

#![forbid(unsafe_code)]

use crate::allocation::Allocator;
use crate::collective::{Collectives, Context, Members};
use crate::mpi::{Comm, FinalizeHook, fatal};
use crate::node::Node;
use crate::operations::Operations;
use crate::sys::thread::Background;
use crate::tools::{Checker, Observer, Operation, Span};
use crate::{Rank, Result, Route};
use parking_lot::Mutex;
use std::sync::Arc;

/// The engine, running on the ranks of one communicator. Clones name the same runtime.
///
/// Any thread may call it. Collectives, mutexes and [`progress`](Self::progress) count as MPI calls,
/// and so does every call in a job whose hosts talk through MPI. A call that needs MPI returns
/// [`Error::ThreadLevel`](crate::Error::ThreadLevel) on a thread that may not call it. A rank runs
/// one collective at a time, except those of different [subgroups](crate::Group::subgroup).
#[derive(Clone)]
pub struct Runtime {
    pub(super) parts: Arc<Parts>,
}

pub(super) struct Parts {
    pub operations: Operations,
    /// `None` unless the profile or check mode is on.
    pub observer: Option<Box<Observer>>,
    pub allocator: Allocator,
    pub collectives: Arc<Collectives>,
    pub world_members: Arc<Members>,
    pub world_context: Arc<Context>,
    /// The engine's own copy of the communicator.
    pub comm: Comm,
    pub threads: Mutex<Vec<Background>>,
    pub hook: Mutex<Option<FinalizeHook>>,
}

impl Runtime {
    #[inline(always)]
    pub(super) fn node(&self) -> &Node {
        &self.parts.operations.memory.node
    }

    /// Counts a call in the profile, and times it until the result is dropped.
    #[inline(always)]
    pub(super) fn span(
        &self,
        operation: Operation,
        bytes: usize,
        target: Option<Rank>,
    ) -> Option<Span<'_>> {
        self.parts.observer.as_ref()?.span(operation, bytes, target)
    }

    /// Check mode's state, if check mode is on.
    #[inline(always)]
    pub(super) fn checker(&self) -> Option<&Checker> {
        self.parts.observer.as_ref()?.checker.as_deref()
    }

    /// Before a barrier: completes this rank's operations, and exposes its plain stores.
    ///
    /// `before_fence` runs after check mode has issued all that it held back, and before the fence.
    #[inline]
    pub(super) fn complete(&self, before_fence: impl FnOnce()) {
        let issued = match self.checker() {
            Some(checker) => checker.complete_then(None, before_fence),
            None => {
                before_fence();
                Ok(())
            }
        };
        let network = &self.parts.operations.network;
        if let Err(error) = issued.and_then(|()| self.parts.operations.fence(None)) {
            fatal(format_args!("check: {error}"));
        }
        network.sync_memory();
    }

    /// This process's rank. Local.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.node().rank
    }

    /// The number of ranks. Local.
    #[inline]
    pub fn size(&self) -> usize {
        self.node().topology.size()
    }

    /// How puts and gets reach `target`. Local.
    pub fn route(&self, target: Rank) -> Result<Route> {
        self.node().check_rank(target)?;
        if self.node().holds(target) {
            Ok(Route::Shared)
        } else {
            Ok(self.parts.operations.network.route())
        }
    }

    /// The size of a domain: ranks `n * size..(n + 1) * size` share memory, for every `n`. Local.
    #[inline]
    pub fn domain_size(&self) -> usize {
        self.node().topology.domain_size
    }

    /// The SIMD level of the kernels in use, such as `"avx2"`. Local.
    pub fn simd(&self) -> &'static str {
        self.parts.operations.memory.kernels.name
    }

    /// Lowers the number of freed bytes that this rank keeps for its next allocations. Local.
    pub fn limit_warm_memory(&self, bytes: usize) {
        self.parts.allocator.limit_warm_memory(bytes);
    }

    /// Whether `GA_RS_CHECK` is on, for front ends that have checks of their own. Local.
    #[inline]
    pub fn is_checking(&self) -> bool {
        self.checker().is_some()
    }

    /// Counts a read of `bytes` bytes of the mapped memory of `target` as a get in the profile. Local.
    #[inline]
    pub fn count_mapped_read(&self, target: Rank, bytes: usize) {
        let _span = self.span(Operation::Get, bytes, Some(target));
    }

    /// Lets pending operations advance, this rank's and those aimed at it. Local.
    pub fn progress(&self) {
        self.parts.operations.network.progress();
    }
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Runtime(rank {} of {})", self.rank(), self.size())
    }
}
