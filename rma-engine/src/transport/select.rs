//! Choosing the transport between nodes, from the settings and from what works here.

#![forbid(unsafe_code)]

use super::interface::{Open, Opened, Startup};
use crate::mpi::report;
use crate::sync::agreement::Fault;
use crate::{Rank, Route};

/// The job uses the first that opens, among those of the route that `GA_RS_ROUTE` names. The last of
/// each route opens or fails when its route is named.
const TRANSPORTS: &[(Route, Open)] = &[
    (Route::Served, super::served::open_with_thread),
    (Route::Rma, super::mpi_rma::open),
    (Route::Served, super::served::open_without_thread),
];

/// Collective.
pub(super) fn select(startup: Startup) -> Result<Opened, Fault> {
    let asked = startup.settings.route();
    let mut allowed =
        (TRANSPORTS.iter()).filter(|(route, _)| asked == "auto" || asked == route.to_string());
    let first = allowed.find_map(|(_, open)| open(startup).transpose());
    let opened = first.expect("the last transport does not pass")?;
    let was_asked_for = asked == "rma";
    if !opened.traits.has_thread && !was_asked_for && startup.comm.rank() == Rank(0) {
        report(format_args!(
            "progress is not guaranteed: {}. An operation may wait until its target calls this \
             library. Install UCX, or ask MPI_Init_thread for MPI_THREAD_MULTIPLE. With plain MPI_Init, leave \
             OMPI_MPI_THREAD_LEVEL and MPIR_CVAR_DEFAULT_THREAD_LEVEL unset. MVAPICH2 also needs \
             MV2_ENABLE_AFFINITY=0, and Cray MPICH needs MPICH_MAX_THREAD_SAFETY=multiple.",
            opened.reason
        ));
    }
    Ok(opened)
}
