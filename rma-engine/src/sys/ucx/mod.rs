//! Thin wrappers of UCX: active messages, and RDMA.

mod endpoint;
mod worker;

mod context;

mod library;

pub use context::{Context, Registration, Request, has_rdma_cards};
pub use endpoint::{Endpoint, RemoteKey};
pub use worker::{Data, Message, Rendezvous, Worker};

use library::Library;

/// Whether UCX is installed and was built without threads.
///
/// A child process finds that out. In this one, an early load could give MPI another UCX than its own.
pub fn lacks_threads() -> bool {
    static ANSWER: std::sync::LazyLock<bool> = std::sync::LazyLock::new(ask_a_child);
    *ANSWER
}

fn ask_a_child() -> bool {
    let mut status = 0;
    // SAFETY: this runs before MPI has started any thread, and the child only loads a library and ends.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(Library::get().is_ok_and(|ucx| !ucx.has_threads()).into()),
            child => {
                child > 0
                    && libc::waitpid(child, &mut status, 0) == child
                    && libc::WEXITSTATUS(status) == 1
            }
        }
    }
}
