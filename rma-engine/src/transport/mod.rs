//! The ways to other nodes. Each is a folder with a [`Transport`](interface::Transport), and an entry in `select.rs`.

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

mod fragment;
mod resources;

pub(crate) use fragment::Destination;
pub(crate) use interface::WindowUse;
pub(crate) use network::Network;
