//! The running engine, and what its parts share.

use crate::allocation::{Drops, FarTable};
use crate::collective::Book;
use crate::comm::Comm;
use crate::group::Members;
use crate::kernel::Kernels;
use crate::memory::{PLAIN, WindowKey, control::Control, directory::Directory, slab::Identity};
use crate::network::{Network, Plan};
use crate::observe::Observer;
use crate::setup::Findings;
use crate::start::{self, Lifetime, topology::Topology};
use crate::wait::Backoff;
use crate::{Error, Group, Rank, Result};
use mpi::traits::Communicator;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// How operations reach a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Route {
    /// Loads and stores: the target's memory is mapped here.
    Shared,
    /// Messages to one helper thread on the target's host.
    Served,
    /// MPI's one-sided operations, which progress only as far as the MPI does by itself.
    Rma,
}

impl std::fmt::Display for Route {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.pad(match self {
            Route::Shared => "shared",
            Route::Served => "served",
            Route::Rma => "rma",
        })
    }
}

/// The engine, running on the ranks of one communicator. Clones name the same runtime.
///
/// Any thread may call it. In a job that spans hosts every call counts as an MPI call, and on one
/// host collectives, mutexes and [`progress`](Self::progress) do. One that needs MPI returns
/// [`Error::ThreadLevel`] on a thread that may not call it. A rank runs one collective at a time.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) core: Arc<Core>,
}

/// This rank's view of its host.
pub(crate) struct Host {
    pub rank: Rank,
    pub topology: Topology,
    pub control: Control,
    pub directory: Directory,
    pub kernels: Kernels,
    /// Whether the host has more ranks than cores.
    pub crowded: bool,
    /// How other hosts are reached, if there are any.
    pub plan: Option<Plan>,
}

pub(crate) struct Core {
    pub host: Host,
    pub observer: Option<Box<Observer>>,
    pub findings: Findings,
    pub world: Arc<Members>,
    /// Carries collectives between hosts, and large ones within a host.
    pub comm: Comm,
    /// Held for every MPI call after start-up, and never across a wait of the engine's own.
    pub mpi: Mutex<Option<Network>>,
    pub any_thread_may_call: bool,
    pub running: AtomicBool,
    pub lifetime: Mutex<Lifetime>,
    /// Held for the whole of a collective.
    pub book: Mutex<Book>,
    pub drops: Drops,
    pub far: FarTable,
}

impl Runtime {
    /// Starts a runtime on the ranks of `comm`, which it does not use afterwards. Collective.
    ///
    /// It runs until [`shutdown`](Self::shutdown), or else until `MPI_Finalize`.
    pub fn start(comm: &impl Communicator) -> Result<Runtime> {
        Ok(Runtime {
            core: start::start(Comm(comm.as_raw()))?,
        })
    }

    /// Completes all operations and lets go of MPI. Collective, and harmless to repeat.
    ///
    /// Memory returns to the host once the last value that came from this runtime is dropped.
    pub fn shutdown(&self) -> Result<()> {
        start::shutdown(&self.core)
    }

    /// This process's rank. Local.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.core.host.rank
    }

    /// The number of ranks. Local.
    #[inline]
    pub fn size(&self) -> usize {
        self.core.host.topology.size()
    }

    /// The group of all ranks, in order. Local.
    pub fn world(&self) -> Group {
        Group {
            runtime: self.clone(),
            members: self.core.world.clone(),
        }
    }

    /// How puts and gets reach `target`. Local.
    pub fn route(&self, target: Rank) -> Result<Route> {
        let host = &self.core.host;
        host.check_rank(target)?;
        Ok(host
            .plan
            .filter(|_| !host.is_near(target))
            .map_or(Route::Shared, |plan| plan.route))
    }

    /// The size of a domain: ranks `n * size..(n + 1) * size` share memory, for every `n`. Local.
    #[inline]
    pub fn domain_size(&self) -> usize {
        self.core.host.topology.domain_size
    }

    /// The SIMD level of the kernels in use, such as `"avx2"`. Local.
    pub fn simd(&self) -> &'static str {
        self.core.host.kernels.name
    }

    /// Lowers the number of freed bytes that this rank keeps for its next allocations. Local.
    pub fn limit_warm_memory(&self, bytes: usize) {
        let heap = &mut self.core.book.lock().heap;
        heap.warm_limit = heap.warm_limit.min(bytes);
    }

    /// Whether `GA_RS_CHECK` is on, for front ends that have checks of their own. Local.
    #[inline]
    pub fn is_checking(&self) -> bool {
        self.core.checker().is_some()
    }

    /// Counts a read of `bytes` bytes of the mapped memory of `target` as a get in the profile. Local.
    #[inline]
    pub fn count_mapped_read(&self, target: Rank, bytes: usize) {
        let _span = (self.core).span(crate::observe::Operation::Get, bytes, Some(target));
    }

    /// Lets pending operations advance, this rank's and those aimed at it. Local.
    pub fn progress(&self) {
        self.core.progress_all();
    }
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Runtime(rank {} of {})", self.rank(), self.size())
    }
}

impl Host {
    #[inline]
    pub fn check_rank(&self, rank: Rank) -> Result<()> {
        let (rank, size) = (rank.index(), self.topology.size());
        if rank < size {
            Ok(())
        } else {
            Err(Error::BadRank { rank, size })
        }
    }

    /// Whether `rank` shares memory with this one.
    #[inline]
    pub fn is_near(&self, rank: Rank) -> bool {
        self.topology.leader(rank) == self.topology.leader(self.rank)
    }

    /// Whether any other rank shares memory with this one.
    pub fn is_shared(&self) -> bool {
        self.topology.seats > 1
    }

    pub fn identity(&self, owner: Rank, number: usize, window: WindowKey) -> Identity {
        let updated_by_mpi =
            window.arena != PLAIN && self.plan.is_some_and(|plan| plan.route == Route::Rma);
        Identity {
            owner,
            seat: self.topology.seat(owner),
            number,
            window,
            updated_by_mpi,
        }
    }
}

impl Core {
    /// Whether this thread may call MPI now.
    #[inline]
    pub fn check_mpi(&self) -> Result<()> {
        if !self.running.load(Ordering::Acquire) {
            Err(Error::Stopped)
        } else if self.any_thread_may_call || crate::comm::is_main_thread() {
            Ok(())
        } else {
            Err(Error::ThreadLevel)
        }
    }

    /// Prints a line on standard error, in one piece.
    pub fn report(&self, text: impl std::fmt::Display) {
        let line = format!("ga-rs: rank {}: {text}\n", self.host.rank);
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }

    pub fn progress(&self) {
        if let Some(mut network) = self.mpi.try_lock()
            && self.check_mpi().is_ok()
        {
            match network.as_mut() {
                Some(network) => network.attend(&self.host),
                None => self.comm.progress(),
            }
        }
    }

    /// Waits for `ready`, and meanwhile serves other ranks and keeps MPI progressing.
    #[inline]
    pub fn wait_until(&self, mut ready: impl FnMut() -> bool) {
        let mut backoff = Backoff::new(self.host.crowded);
        while !ready() {
            if self.host.plan.is_some() || !backoff.is_spinning() {
                self.progress();
            }
            backoff.pause();
        }
    }
}
