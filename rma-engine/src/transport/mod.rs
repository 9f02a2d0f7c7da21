//! The ways to other nodes. Each is a folder with a [`Transport`](interface::Transport), and has rows in `plan.rs`.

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

// The helper takes these from here, so that the tests can compile it against loom's.
use {parking_lot::Mutex, std::sync::atomic, std::time::Instant};
