//! Thin wrappers of UCX: active messages, and RDMA.

mod endpoint;
mod worker;

mod context;

mod library;

mod abi;
mod loading;

pub use context::{Context, Registration, Request};
pub use endpoint::{Endpoint, RemoteKey};
pub use loading::was_loaded_by_others;
pub use worker::{Data, Message, Rendezvous, Worker};

/// Whether MPI or the program has loaded a UCX that was built with threads. This never loads UCX.
pub fn is_known_to_have_threads() -> bool {
    was_loaded_by_others() && library::Library::get().is_ok_and(|ucx| ucx.has_threads())
}
