//! The `served` route: active messages, with windows for large transfers where those work.

mod bulk;

use super::am::{self, MpiChannel};
use super::interface::{Opened, Startup, Traits, WindowUse};
use super::mpi_rma::{Abilities, Windows, self_test};
use crate::Route;
use crate::sync::agreement::Fault;
use bulk::Bulk;

pub(super) fn open_with_thread(startup: Startup) -> Result<Option<Opened>, Fault> {
    if startup.settings.route() == "rma" || !startup.thread_multiple {
        return Ok(None);
    }
    let (windows, mut opened) = (bulk_windows(startup)?, over_mpi(startup, true));
    let bulk = match windows {
        Ok(abilities) => {
            let windows = Windows::new(startup.comm.duplicate(), abilities);
            opened.transport = Box::new(Bulk::new(opened.transport, windows));
            opened.traits.windows = WindowUse::World;
            "through windows".into()
        }
        Err(cause) => format!("as messages ({cause})"),
    };
    opened.reason = format!("MPI allows a helper thread, and large transfers go {bulk}");
    Ok(Some(opened))
}

/// Requests are served only while a thread of the program is in the library.
pub(super) fn open_without_thread(startup: Startup) -> Result<Option<Opened>, Fault> {
    if startup.settings.route() == "served" {
        let remedy = "unset it, or ask MPI_Init_thread for MPI_THREAD_MULTIPLE";
        return Err((
            0,
            format!("GA_RS_ROUTE=served needs a helper thread: {remedy}"),
        ));
    }
    Ok(Some(over_mpi(startup, false)))
}

fn over_mpi(startup: Startup, has_thread: bool) -> Opened {
    let (transport, service) = am::open(startup.memory, MpiChannel::open(startup), has_thread);
    let (route, windows) = (Route::Served, WindowUse::Never);
    let traits = Traits {
        route,
        windows,
        calls_mpi: true,
        has_thread,
    };
    let reason =
        "MPI allows no helper thread, so ranks serve while they wait in the library".into();
    Opened {
        transport,
        service,
        traits,
        reason,
    }
}

/// Collective. What windows can do, or why large transfers are not to use them.
fn bulk_windows(startup: Startup) -> Result<Result<Abilities, String>, Fault> {
    Ok(match startup.settings.bulk() {
        "messages" => Err("GA_RS_BULK=messages".into()),
        "windows" => Ok(self_test(startup).map_err(|(rank, cause)| {
            (rank, format!("GA_RS_BULK=windows, but {cause}: unset it"))
        })?),
        // Open MPI 5 crashes in making a window across PID namespaces.
        _ if startup.memory.node.machine.any_isolated => {
            Err("MPI may count on sharing memory for windows".into())
        }
        _ => match self_test(startup) {
            Ok(abilities) if abilities.passive => Ok(abilities),
            // That would break the promise of progress.
            Ok(_) => Err("windows need their target's help".into()),
            Err((_, cause)) => Err(cause),
        },
    })
}
