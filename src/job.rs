//! The MPI job that this process is a rank of.

#![forbid(unsafe_code)]

use mpi::Threading;
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The variables in which launchers give the job's size and this process's rank.
const LAUNCHERS: [(&str, &str); 2] = [
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
];

/// The name and version of the MPI library. MPI need not be running.
pub fn mpi_name() -> String {
    let text = mpi::environment::library_version().unwrap_or_default();
    let first = text.split(['\n', '\0', ',']).next().unwrap_or_default();
    let words = first.split_whitespace().filter(|&word| word != "Version:");
    words.collect::<Vec<_>>().join(" ")
}

pub fn host_name() -> String {
    mpi::environment::processor_name().unwrap_or_default()
}

/// MPI runs until this is dropped.
pub struct Job {
    pub world: SimpleCommunicator,
    pub threading: Threading,
    /// The launcher's size and rank, if MPI found itself alone although the launcher started more.
    stranded: Option<(u32, u32)>,
    _universe: Universe,
}

impl Job {
    /// Starts MPI at the thread level that `libarmci` gives a program.
    pub fn start() -> Job {
        let wanted = match rma_engine::wants_helper_thread() {
            true => Threading::Multiple,
            false => Threading::Single,
        };
        let (universe, threading) =
            mpi::initialize_with_threading(wanted).expect("MPI starts once");
        let world = universe.world();
        let number = |name: &str| std::env::var(name).ok()?.parse().ok();
        let launched = LAUNCHERS
            .iter()
            .find_map(|(size, rank)| number(size).zip(number(rank)));
        Job {
            stranded: launched.filter(|&(size, _)| size > 1 && world.size() == 1),
            world,
            threading,
            _universe: universe,
        }
    }

    pub fn size(&self) -> usize {
        self.world.size() as usize
    }

    /// Whether this is the one process that prints, and whose exit status tells the outcome.
    pub fn speaks(&self) -> bool {
        self.world.rank() == 0 && self.stranded.is_none_or(|(_, rank)| rank == 0)
    }

    pub fn launcher_problem(&self) -> Option<String> {
        let (size, _) = self.stranded?;
        Some(format!(
            "the launcher started {size} processes, but each is a job of one rank, so the launcher \
             belongs to another MPI: use the mpiexec of {}, which goes with {}",
            mpi_name(),
            env!("BUILT_WITH_MPICC")
        ))
    }

    /// Every rank's value, on rank 0. The others get none. Collective.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, mine: &T) -> Vec<T> {
        let mine = serde_json::to_vec(mine).expect("the keys are text");
        let (root, length) = (self.world.process_at_rank(0), mine.len() as i32);
        if self.world.rank() != 0 {
            root.gather_into(&length);
            root.gather_varcount_into(&mine[..]);
            return Vec::new();
        }
        let mut lengths = vec![0; self.size()];
        root.gather_into_root(&length, &mut lengths[..]);
        let next = |end: &mut i32, length: &i32| Some(std::mem::replace(end, *end + length));
        let starts: Vec<_> = lengths.iter().scan(0, next).collect();
        let mut all = vec![0_u8; lengths.iter().sum::<i32>() as usize];
        root.gather_varcount_into_root(
            &mine[..],
            &mut PartitionMut::new(&mut all[..], lengths, starts),
        );
        let values = serde_json::Deserializer::from_slice(&all).into_iter();
        values
            .collect::<Result<_, _>>()
            .expect("every rank runs this program")
    }
}
