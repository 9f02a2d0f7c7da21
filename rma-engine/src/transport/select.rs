//! Choosing the transport between nodes, from the settings and from what works here.

#![forbid(unsafe_code)]

use super::interface::{Open, Opened, Startup};
use crate::Rank;
use crate::mpi::report;
use crate::sync::agreement::Fault;

/// The job uses the first that opens. The last one always does.
const TRANSPORTS: &[Open] = &[
    super::served::open_with_thread,
    super::mpi_rma::open,
    super::served::open_without_thread,
];

/// Collective.
pub(super) fn select(startup: Startup) -> Result<Opened, Fault> {
    let first = TRANSPORTS.iter().find_map(|open| open(startup).transpose());
    let opened = first.expect("the last transport always opens")?;
    let was_asked_for = startup.settings.route() == "rma";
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
