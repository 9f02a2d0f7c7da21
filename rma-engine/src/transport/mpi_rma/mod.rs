//! Operations through MPI's windows: all of them on the `rma` route, and large ones on `served`.
//!
//! A write counts as complete only once it has been flushed. So a write has landed when its wait
//! returns, and no later operation can pass it, whichever path that operation takes.

mod windows;

mod transfer;

mod window;

mod disjoint;
mod self_test;

pub(super) use self_test::{Abilities, self_test};
pub(super) use windows::Windows;

use super::interface::{Opened, Startup, Traits, WindowUse};
use crate::Route;
use crate::mpi::fatal;

/// Ends the job if an RMA call has failed, since that leaves the window in an unknown state.
fn or_abort<T>(outcome: rma_window::Result<T>) -> T {
    outcome.unwrap_or_else(|error| fatal(format_args!("an RMA call failed: {error}")))
}

/// Collective.
pub(super) fn open(startup: Startup, abilities: Abilities) -> Opened {
    Opened {
        transport: Box::new(Windows::new(startup.comm.duplicate(), abilities)),
        service: None,
        traits: Traits {
            route: Route::Rma,
            windows: WindowUse::Required,
            calls_mpi: true,
            has_thread: false,
        },
    }
}
