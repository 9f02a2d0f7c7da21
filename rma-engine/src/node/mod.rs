//! Which ranks share memory, and the memory through which they coordinate.

mod control;
mod handshake;
mod topology;

pub(crate) use control::{Control, ListedSegment, MAX_SEGMENTS};
pub(crate) use topology::Topology;

use crate::mpi::{Comm, report};
use crate::sync::agreement::{Agree, Fault};
use crate::sys::{available::available, thread::affinity, thread::memory_domain};
use crate::{Error, Rank, Result};
use handshake::SharedMemory;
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
    /// The cores that the ranks may use, all together.
    pub cores: usize,
    /// Whether there are more ranks than cores.
    pub oversubscribed: bool,
    /// Whether this rank may use a hardware thread that no rank needs.
    pub has_spare_processor: bool,
    /// Why the ranks cannot share memory, if they cannot. Each rank is then a node of its own.
    pub unshared_reason: Option<String>,
    /// Whether any machine of the job has ranks that cannot share memory, or cannot see each other's
    /// processes.
    pub any_isolated: bool,
}

/// What the affinity masks of a machine's ranks say about its processors.
struct Processors {
    /// The number of processors that any rank may use.
    of_all_ranks: usize,
    /// As [`Machine::has_spare_processor`].
    has_spare: bool,
}

impl Processors {
    /// Collective over the ranks of one machine.
    fn survey(machine: Comm) -> Processors {
        let count = |mask: &[u64]| {
            mask.iter()
                .map(|word| word.count_ones() as usize)
                .sum::<usize>()
        };
        let masks = machine.all_gather(affinity());
        let own_mask = masks[machine.me()];

        // Launchers pin each rank to its own core, so the machine's cores are the union of the masks.
        let mut union = own_mask;
        for mask in &masks {
            for (union_word, word) in union.iter_mut().zip(mask) {
                *union_word |= word;
            }
        }

        // The ranks that compete for this rank's processors, itself included, and their servers.
        let overlaps_own = |mask: &[u64]| mask.iter().zip(own_mask).any(|(a, b)| a & b != 0);
        let rivals = masks.iter().filter(|mask| overlaps_own(&mask[..])).count();
        let servers = rivals.div_ceil(topology::RANKS_PER_SERVER);
        Processors {
            of_all_ranks: count(&union),
            has_spare: count(&own_mask) >= rivals + servers,
        }
    }
}

/// Collective over the ranks of one machine. Whether they can all see each other's processes.
fn in_one_pid_namespace(machine: Comm) -> bool {
    let own = std::fs::metadata("/proc/self/ns/pid").map_or(0, |entry| entry.ino());
    machine.all_gather(own).iter().all(|&theirs| theirs == own)
}

/// Collective. Whether the ranks of any machine cannot share memory. The first such rank says so.
fn report_unshared(mut world: Comm, rank: Rank, reason: Option<String>) -> bool {
    let Err((first, cause)) = world.agree(reason.map_or(Ok(()), Err)) else {
        return false;
    };
    if first == rank.index() {
        report(format_args!(
            "ranks on this host cannot share memory ({cause}), so they use MPI, which is slower"
        ));
    }
    true
}

/// Collective. The value of `mine` on each rank of `comm`.
fn gather_ranks(comm: Comm, mine: Rank) -> Vec<Rank> {
    comm.all_gather(mine.0).into_iter().map(Rank).collect()
}

impl Node {
    /// Collective. Finds the ranks of this machine, and shares memory with them if that is possible.
    pub fn discover(
        mut world: Comm,
        one_rank_domains: bool,
        server_per_rank: bool,
    ) -> Result<Node, Fault> {
        let machine = world.split_by_machine();
        let rank = world.rank();
        let ranks = gather_ranks(machine, rank);
        let processors = Processors::survey(machine);
        let memory_domains = machine.all_gather(memory_domain());
        let server = ranks[topology::local_server(&memory_domains, machine.me())];
        let mut shared = None;
        let mut unshared_reason = None;
        if ranks.len() > 1 {
            match handshake::share(machine, ranks.len()) {
                Ok(memory) => shared = Some(memory),
                Err(reason) => unshared_reason = Some(reason),
            }
        }
        let sees_all_processes = in_one_pid_namespace(machine);
        machine.free();

        let leader = if shared.is_some() { ranks[0] } else { rank };
        let memory = match shared {
            Some(memory) => Ok(memory),
            // A rank that is a node by itself has no files, and a private control block.
            None => Control::map(None, 1).map(|control| SharedMemory {
                files: Vec::new(),
                control,
            }),
        };
        let SharedMemory { files, control } =
            world.agree(memory.map_err(|error| format!("cannot map memory: {error}")))?;
        let any_unshared = report_unshared(world, rank, unshared_reason.clone());

        let leaders = gather_ranks(world, leader);
        let server = if server_per_rank || files.is_empty() {
            rank
        } else {
            server
        };
        let mut topology = Topology::new(&leaders, rank, one_rank_domains);
        topology.servers = gather_ranks(world, server).into();
        // All ranks know `any_unshared`, so all of them skip the reduction, or none.
        let any_isolated = any_unshared || world.minimum(sees_all_processes.into()) == 0;
        Ok(Node {
            rank,
            topology: Arc::new(topology),
            control,
            files,
            machine: Machine {
                oversubscribed: ranks.len() > processors.of_all_ranks,
                has_spare_processor: processors.has_spare,
                ranks,
                cores: processors.of_all_ranks,
                unshared_reason,
                any_isolated,
            },
        })
    }

    #[inline]
    pub fn check_rank(&self, rank: Rank) -> Result<()> {
        let rank = rank.index();
        let size = self.topology.size();
        if rank >= size {
            return Err(Error::BadRank { rank, size });
        }
        Ok(())
    }

    /// Whether `rank` shares memory with this rank.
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
