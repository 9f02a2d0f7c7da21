//! Operations through MPI's windows: all of them on the `rma` route, and large ones on `served`.
//!
//! A write counts as complete only once it has been flushed. So it has landed when its wait returns,
//! and whatever is issued after that cannot pass it, on any path.

mod windows;

mod window;

mod disjoint;
mod self_test;

pub(super) use self_test::{Abilities, self_test};
pub(super) use windows::Windows;

use super::interface::{Opened, Startup, Traits, WindowUse};
use crate::Route;
use crate::mpi::fatal;
use crate::sync::agreement::Fault;

/// A failed RMA call leaves the window in an unknown state.
fn sure<T>(outcome: rma_window::Result<T>) -> T {
    outcome.unwrap_or_else(|error| fatal(format_args!("an RMA call failed: {error}")))
}

pub(super) fn open(startup: Startup) -> Result<Option<Opened>, Fault> {
    let (abilities, reason) = match startup.settings.route() {
        "rma" => {
            let remedy =
                "unset it, or with Open MPI 4 over TCP, set OMPI_MCA_osc=sm,pt2pt on every rank";
            let refuse = |(rank, cause)| (rank, format!("GA_RS_ROUTE=rma, but {cause}: {remedy}"));
            (Some(self_test(startup).map_err(refuse)?), "GA_RS_ROUTE=rma")
        }
        _ => (self_test(startup).ok(), "MPI allows no helper thread"),
    };
    let (route, windows) = (Route::Rma, WindowUse::Required);
    Ok(abilities.map(|abilities| Opened {
        transport: Box::new(Windows::new(startup.comm.duplicate(), abilities)),
        service: None,
        traits: Traits {
            route,
            windows,
            calls_mpi: true,
            has_thread: false,
        },
        reason: reason.into(),
    }))
}
