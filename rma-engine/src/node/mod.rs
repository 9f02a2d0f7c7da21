//! Which ranks share memory, and the memory through which they coordinate.

mod control;
mod handshake;
mod topology;

pub(crate) use control::{Control, MAX_SEGMENTS};
pub(crate) use topology::Topology;

use crate::mpi::{Comm, report};
use crate::sync::agreement::{Agree, Fault};
use crate::sys::{available::available, thread::affinity, thread::memory_domain};
use crate::{Error, Rank, Result};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// This rank's view of its node.
pub(crate) struct Node {
    pub rank: Rank,
    pub topology: Arc<Topology>,
    pub control: Control,
    /// The memory file of each local rank. A rank that is alone has none, and uses private memory.
    pub files: Vec<File>,
    pub machine: Machine,
}

/// The ranks that MPI puts on one computer. They are one node, unless they cannot share memory.
#[derive(Default)]
pub(crate) struct Machine {
    /// In ascending order.
    pub ranks: Vec<Rank>,
    /// The cores that they may use, all together.
    pub cores: usize,
    pub oversubscribed: bool,
    /// Whether this rank may use a hardware thread that no rank needs.
    pub has_spare_processor: bool,
    /// Why each is a node of its own, if it is.
    pub unshared_reason: Option<String>,
    /// Whether any machine of the job has ranks that cannot share memory, or see each other's processes.
    pub any_isolated: bool,
}

impl Node {
    /// Collective.
    pub fn discover(
        mut world: Comm,
        one_rank_domains: bool,
        server_per_rank: bool,
    ) -> Result<Node, Fault> {
        let (comm, rank) = (world.split_by_machine(), world.rank());
        let ranks: Vec<_> = comm.all_gather(rank.0).into_iter().map(Rank).collect();
        // Launchers pin each rank to its own core, so the cores are the union of the masks.
        let masks = comm.all_gather(affinity());
        let union = |word| masks.iter().fold(0, |union, mask| union | mask[word]);
        let cores = (0..64)
            .map(|word| u64::count_ones(union(word)) as usize)
            .sum();
        let mine = masks[comm.me()];
        let rivals = masks
            .iter()
            .filter(|mask| mask.iter().zip(mine).any(|(a, b)| a & b != 0))
            .count();
        let processors = mine
            .iter()
            .map(|word| word.count_ones() as usize)
            .sum::<usize>();
        let server = ranks[topology::local_server(&comm.all_gather(memory_domain()), comm.me())];
        let shared = (ranks.len() > 1).then(|| handshake::share(comm, ranks.len()));
        let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |entry| entry.ino());
        let together = comm
            .all_gather(namespace)
            .iter()
            .all(|&theirs| theirs == namespace);
        comm.free();
        let (leader, files, control, unshared_reason) = match shared {
            Some(Ok((files, control))) => (ranks[0], files, Ok(control), None),
            alone => (
                rank,
                Vec::new(),
                Control::map(None, 1),
                alone.and_then(Result::err),
            ),
        };
        let control =
            world.agree(control.map_err(|error| format!("cannot map memory: {error}")))?;
        let unshared = world
            .agree(unshared_reason.clone().map_or(Ok(()), Err))
            .err();
        if let Some((_, cause)) = unshared
            .as_ref()
            .filter(|(first, _)| *first == rank.index())
        {
            report(format_args!(
                "ranks on this host cannot share memory ({cause}), so they use MPI, which is slower"
            ));
        }
        let leaders: Vec<_> = world.all_gather(leader.0).into_iter().map(Rank).collect();
        let server = if server_per_rank || files.is_empty() {
            rank
        } else {
            server
        };
        let mut topology = Topology::new(&leaders, rank, one_rank_domains);
        topology.servers = world.all_gather(server.0).into_iter().map(Rank).collect();
        Ok(Node {
            rank,
            topology: Arc::new(topology),
            control,
            files,
            machine: Machine {
                oversubscribed: ranks.len() > cores,
                has_spare_processor: processors >= rivals + rivals.div_ceil(16),
                ranks,
                cores,
                unshared_reason,
                any_isolated: unshared.is_some() || world.minimum(together.into()) == 0,
            },
        })
    }

    #[inline]
    pub fn check_rank(&self, rank: Rank) -> Result<()> {
        match (rank.index(), self.topology.size()) {
            (rank, size) if rank < size => Ok(()),
            (rank, size) => Err(Error::BadRank { rank, size }),
        }
    }

    /// Whether `rank` shares memory with this one.
    #[inline]
    pub fn holds(&self, rank: Rank) -> bool {
        self.topology.leader(rank) == self.topology.leader(self.rank)
    }

    #[inline]
    pub fn local_rank(&self) -> usize {
        self.topology.local_rank(self.rank)
    }

    pub fn has_server(&self) -> bool {
        self.topology.server(self.rank) == self.rank
    }

    /// The bytes that allocations may still take on this machine.
    pub fn available(&self) -> u64 {
        let committed = self.control.counters().committed.load(Ordering::Relaxed);
        available(self.topology.node_size, committed)
    }
}
