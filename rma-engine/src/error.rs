//! What can go wrong.

#![forbid(unsafe_code)]

use crate::{Address, Rank};

/// The result of a call into the engine.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// A transfer is checked whole before any byte moves, so a transfer that is refused for its arguments
/// has changed nothing. Some other failures do leave a trace:
///
/// - A transfer that fails with [`Stopped`](Self::Stopped) may have been carried out in part.
/// - A failed allocation may have released dropped allocations, and returned free pages to the host.
/// - A failed `free` has consumed its value, which then counts as dropped.
/// - A [`subgroup`](crate::Group::subgroup) whose list is refused still counts as this rank's call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// The runtime could not start. `rank` is the first that found a cause.
    #[error("cannot start (found on rank {rank}): {cause}")]
    #[non_exhaustive]
    Start { rank: Rank, cause: String },

    /// The runtime was shut down, or MPI was finalised.
    #[error("the runtime has been shut down")]
    Stopped,

    /// The call needs MPI, which this thread may not call.
    #[error(
        "this call needs MPI, but only the thread that started the runtime may call it: \
         ask MPI_Init_thread for MPI_THREAD_MULTIPLE"
    )]
    ThreadLevel,

    /// A rank or member number is out of range.
    #[error("rank {rank} does not exist: there are {size} ranks")]
    #[non_exhaustive]
    BadRank { rank: usize, size: usize },

    /// A group's list repeats a rank or leaves out the caller, or a rank is not in the group.
    #[error("rank {rank} {problem}")]
    #[non_exhaustive]
    BadGroup { rank: Rank, problem: &'static str },

    /// No live allocation of the target holds the address.
    #[error(
        "unknown address {address:#x}: it is in no allocation of rank {target}, or in one that has been freed"
    )]
    #[non_exhaustive]
    UnknownAddress { target: Rank, address: Address },

    /// A transfer starts inside an allocation and ends outside it.
    #[error(
        "{bytes} bytes at {address:#x} overrun an allocation of rank {target}, \
         which ends after {room} bytes"
    )]
    #[non_exhaustive]
    Overrun {
        target: Rank,
        address: Address,
        bytes: usize,
        room: usize,
    },

    /// The description of a transfer makes no sense.
    #[error("{0}")]
    BadShape(String),

    /// An allocation does not fit. `wanted` is the sum over the host of `rank`.
    #[error(
        "out of memory on the host of rank {rank}: {wanted} bytes wanted, {available} bytes available"
    )]
    #[non_exhaustive]
    OutOfMemory {
        rank: Rank,
        wanted: u64,
        available: u64,
    },

    /// Linux or MPI refused a resource, or a limit of the engine was reached.
    #[error("rank {rank} {cause}")]
    #[non_exhaustive]
    Resource { rank: Rank, cause: String },

    /// The members of a collective passed arguments that do not belong together.
    #[error("{0}")]
    Mismatch(&'static str),

    /// A mutex does not exist, or is not in the state that the call needs.
    #[error("mutex {index} of rank {owner} {problem}")]
    #[non_exhaustive]
    BadMutex {
        owner: Rank,
        index: usize,
        problem: String,
    },
}
