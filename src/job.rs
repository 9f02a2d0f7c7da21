//! The MPI job that this process is a rank of.

#![forbid(unsafe_code)]

use mpi::Threading;
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The variables in which a launcher gives the job's size and this process's rank.
struct LauncherVariables {
    size: &'static str,
    rank: &'static str,
}

const LAUNCHERS: [LauncherVariables; 2] = [
    LauncherVariables {
        size: "OMPI_COMM_WORLD_SIZE",
        rank: "OMPI_COMM_WORLD_RANK",
    },
    LauncherVariables {
        size: "PMI_SIZE",
        rank: "PMI_RANK",
    },
];

/// The job's size and this process's rank, according to the launcher.
#[derive(Clone, Copy)]
struct Launch {
    size: u32,
    rank: u32,
}

impl Launch {
    /// `None` if no known launcher started this process.
    fn from_environment() -> Option<Launch> {
        let number = |name: &str| std::env::var(name).ok()?.parse().ok();
        LAUNCHERS.iter().find_map(|variables| {
            let size = number(variables.size)?;
            let rank = number(variables.rank)?;
            Some(Launch { size, rank })
        })
    }
}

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
    /// Set if the launcher started several processes, but MPI reports a job of one rank. That happens
    /// when the launcher belongs to another MPI.
    foreign_launch: Option<Launch>,
    _universe: Universe,
}

impl Job {
    /// Starts MPI at the thread level that `libarmci` gives a program.
    pub fn start() -> Job {
        let wanted = if rma_engine::wants_helper_thread() {
            Threading::Multiple
        } else {
            Threading::Single
        };
        let (universe, threading) =
            mpi::initialize_with_threading(wanted).expect("MPI starts once");
        let world = universe.world();
        let launch = Launch::from_environment();
        Job {
            foreign_launch: launch.filter(|launch| launch.size > 1 && world.size() == 1),
            world,
            threading,
            _universe: universe,
        }
    }

    pub fn size(&self) -> usize {
        self.world.size() as usize
    }

    /// Whether this is the one process that prints, and whose exit status tells the outcome.
    pub fn is_reporter(&self) -> bool {
        // Under the launcher of another MPI, every process is rank 0 of a job of its own.
        self.world.rank() == 0 && self.foreign_launch.is_none_or(|launch| launch.rank == 0)
    }

    /// What to tell the user, if the launcher belongs to another MPI.
    pub fn launcher_problem(&self) -> Option<String> {
        let size = self.foreign_launch?.size;
        Some(format!(
            "the launcher started {size} processes, but each is a job of one rank, so the launcher \
             belongs to another MPI: use the mpiexec of {}, which goes with {}",
            mpi_name(),
            env!("BUILT_WITH_MPICC")
        ))
    }

    /// Returns every rank's value on rank 0, and an empty list on the other ranks. Collective.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, mine: &T) -> Vec<T> {
        let mine = serde_json::to_vec(mine).expect("the keys are text");
        let root = self.world.process_at_rank(0);
        let length = mine.len() as i32;
        if self.world.rank() != 0 {
            root.gather_into(&length);
            root.gather_varcount_into(&mine[..]);
            return Vec::new();
        }
        let mut lengths = vec![0; self.size()];
        root.gather_into_root(&length, &mut lengths[..]);
        let mut starts = Vec::new();
        let mut total_length = 0;
        for length in &lengths {
            starts.push(total_length);
            total_length += length;
        }
        let mut all = vec![0_u8; total_length as usize];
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
