//! The ways to reach other nodes. Each way is a folder with a [`Transport`](interface::Transport),
//! and has rows in the table in `plan/mod.rs`, which chooses the way for a job.

mod issue;

mod progress;

mod network;

mod helper;
mod pacing;
mod select;
mod split;

mod served;

mod am;
mod mpi_rma;

mod interface;
mod plan;

mod fragment;
mod resources;

#[cfg(test)]
mod simulation;

pub(crate) use fragment::Destination;
pub(crate) use interface::WindowUse;
pub(crate) use network::Network;

// `helper.rs` imports these from here, so that `tests/loom` can compile it with stand-ins for them.
use {parking_lot::Mutex, std::sync::atomic, std::time::Instant};
