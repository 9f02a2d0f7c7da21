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
/// `MPI_THREAD_MULTIPLE`. A fault comes with the rank that found it.
pub(crate) fn choose(
    comm: Comm,
    far: Rank,
    settings: Settings,
    single_threaded: Option<usize>,
) -> Result<Plan, (usize, String)> {
    let explained = |context: &str, remedy: &str| {
        self_test(comm, far).map_err(|(rank, cause)| {
            (
                rank,
                format!("{context}, but windows do not work across hosts here ({cause}): {remedy}"),
            )
        })
    };
    let rma = |abilities| Plan {
        route: Route::Rma,
        windows: Some(abilities),
    };
    match (settings.route(), single_threaded) {
        ("rma", _) => {
            explained("GA_RS_ROUTE=rma", &format!("unset it, or {ENABLE_WINDOWS}")).map(rma)
        }
        ("served", Some(rank)) => Err((
            rank,
            format!("GA_RS_ROUTE=served needs a helper thread: unset it, or {RAISE_LEVEL}"),
        )),
        (_, Some(_)) => explained(
            "MPI allows no helper thread",
            &format!("{RAISE_LEVEL}; or, {ENABLE_WINDOWS}"),
        )
        .map(rma),
        (_, None) => {
            let windows = match settings.bulk() {
                "messages" => None,
                "windows" => Some(explained("GA_RS_BULK=windows", "unset it")?),
                // A window that needs its target's help would break the promise of progress.
                _ => self_test(comm, far)
                    .ok()
                    .filter(|abilities| abilities.passive),
            };
            Ok(Plan {
                route: Route::Served,
                windows,
            })
        }
    }
}
