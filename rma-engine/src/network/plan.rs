//! Choosing the route between hosts, from the settings and from what this MPI can really do.

#![forbid(unsafe_code)]

use super::rma::{Abilities, self_test};
use crate::comm::Comm;
use crate::start::settings::Settings;
use crate::{Rank, Route};

/// How a job that spans hosts moves its data. It is the same on every rank.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub route: Route,
    /// Set on the `rma` route, and on `served` if large transfers go through windows.
    pub windows: Option<Abilities>,
}

const RAISE_LEVEL: &str = "ask MPI_Init_thread for MPI_THREAD_MULTIPLE (or, with plain MPI_Init, leave \
    OMPI_MPI_THREAD_LEVEL and MPIR_CVAR_DEFAULT_THREAD_LEVEL unset)";
const ENABLE_WINDOWS: &str =
    "with Open MPI 4 over TCP, set OMPI_MCA_osc=sm,pt2pt and GA_RS_ROUTE=rma on every rank";

/// Collective. `far` is a rank on another host than rank 0, and `single_threaded` one that lacks
/// `MPI_THREAD_MULTIPLE`. `walled` says that some ranks of one machine cannot share memory.
///
/// A plan comes with its reason, and a fault with the rank that found it.
pub(crate) fn choose(
    comm: Comm,
    far: Rank,
    settings: &Settings,
    single_threaded: Option<usize>,
    walled: bool,
) -> Result<(Plan, String), (usize, String)> {
    let required = |reason: &str, remedy: &str| {
        self_test(comm, far).map_err(|(rank, cause)| {
            let fault = format!("{reason}, but windows do not work across hosts here ({cause})");
            (rank, format!("{fault}: {remedy}"))
        })
    };
    let rma = |reason: &str, remedy: String| {
        let (route, windows) = (Route::Rma, Some(required(reason, &remedy)?));
        Ok((Plan { route, windows }, reason.into()))
    };
    match (settings.route(), single_threaded) {
        ("rma", _) => rma("GA_RS_ROUTE=rma", format!("unset it, or {ENABLE_WINDOWS}")),
        ("served", Some(rank)) => Err((
            rank,
            format!("GA_RS_ROUTE=served needs a helper thread: unset it, or {RAISE_LEVEL}"),
        )),
        (_, Some(_)) => rma(
            "MPI allows no helper thread",
            format!("{RAISE_LEVEL}; or, {ENABLE_WINDOWS}"),
        ),
        (_, None) => {
            let windows = match settings.bulk() {
                "messages" => Err("GA_RS_BULK=messages".into()),
                "windows" => Ok(required("GA_RS_BULK=windows", "unset it")?),
                // Open MPI 5 crashes in making a window across PID namespaces.
                _ if walled => Err("MPI may count on sharing memory for windows".into()),
                _ => match self_test(comm, far) {
                    Ok(abilities) if abilities.passive => Ok(abilities),
                    // That would break the promise of progress.
                    Ok(_) => Err("windows need their target's help".into()),
                    Err((_, cause)) => Err(format!("windows do not work: {cause}")),
                },
            };
            let bulk = windows.as_ref().map_or_else(
                |cause| format!("as messages ({cause})"),
                |_| "through windows".into(),
            );
            let (route, windows) = (Route::Served, windows.ok());
            let reason = format!("MPI allows a helper thread, and large transfers go {bulk}");
            Ok((Plan { route, windows }, reason))
        }
    }
}
