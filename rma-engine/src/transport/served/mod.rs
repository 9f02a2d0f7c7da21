//! The `served` route: active messages over the better channel, and a direct path for the transfers
//! on which one wins.

mod rdma;

mod bulk;
mod keys;

mod trial;

use super::am::{self, Channel, MpiChannel, UcxChannel};
use super::interface::{Opened, Startup, Traits, WindowUse};
use super::mpi_rma::{Abilities, Windows, self_test};
use crate::sync::agreement::{Agree, Fault};
use crate::{Rank, Route};
use bulk::Bulk;
use keys::{KeyServer, Registry};
use rdma::Rdma;
use std::sync::Arc;
use std::time::Duration;
use trial::{SIZES, Times, time_channel};

type Ends<C> = (C, Option<C>);

pub(super) fn open_with_thread(startup: Startup) -> Result<Option<Opened>, Fault> {
    let mut mpi = MpiChannel::open(startup);
    match try_ucx(startup, &mut mpi) {
        Ok((ends, times, reason)) => {
            close(mpi);
            Ok(Some(over_ucx(startup, ends, times, reason)))
        }
        Err((rank, cause)) if asks_for_ucx(startup) => {
            close(mpi);
            Err((rank, format!("the settings ask for UCX, but {cause}")))
        }
        Err((_, cause)) if startup.thread_multiple => over_mpi(startup, mpi, &cause).map(Some),
        Err(_) => {
            close(mpi);
            Ok(None)
        }
    }
}

fn asks_for_ucx(startup: Startup) -> bool {
    startup.settings.channel() == "ucx" || startup.settings.bulk() == "rdma"
}

/// Collective. `cause` is why UCX is not used.
fn over_mpi(startup: Startup, ends: Ends<MpiChannel>, cause: &str) -> Result<Opened, Fault> {
    let reason = format!(
        "MPI allows a helper thread, and the channel is MPI, as {cause}; large transfers go "
    );
    let mut opened = over(startup, ends, true, reason);
    match bulk_windows(startup)? {
        Ok(abilities) => {
            let windows = Windows::new(startup.comm.duplicate(), abilities);
            opened.transport = Box::new(Bulk::new(opened.transport, windows));
            opened.traits.windows = WindowUse::World;
            opened.reason += "through windows";
        }
        Err(cause) => opened.reason += &format!("as messages ({cause})"),
    }
    Ok(opened)
}

/// Requests are served only while a thread of the program is in the library.
pub(super) fn open_without_thread(startup: Startup) -> Result<Option<Opened>, Fault> {
    let reason = "MPI allows no helper thread, so ranks serve while they wait in the library";
    Ok(Some(over(
        startup,
        MpiChannel::open(startup),
        false,
        reason.into(),
    )))
}

fn over<C: Channel>(startup: Startup, ends: Ends<C>, has_thread: bool, reason: String) -> Opened {
    let (transport, service) = am::open(startup.memory, ends, has_thread);
    let (route, windows) = (Route::Served, WindowUse::Never);
    let traits = Traits {
        route,
        windows,
        calls_mpi: true,
        has_thread,
    };
    Opened {
        transport,
        service,
        traits,
        reason,
    }
}

fn close<C: Channel>((client, server): Ends<C>) {
    server.into_iter().chain([client]).for_each(Channel::close);
}

fn set_on_trial((client, server): &Ends<UcxChannel>, is_on_trial: bool) {
    for end in server.iter().chain([client]) {
        end.lock().is_on_trial = is_on_trial;
    }
}

/// Collective. UCX's channel with its times and why it is taken, or why it is not.
fn try_ucx(
    startup: Startup,
    mpi: &mut Ends<MpiChannel>,
) -> Result<(Ends<UcxChannel>, Times, String), Fault> {
    let (settings, node, mut comm) = (startup.settings, &startup.memory.node, startup.comm);
    if settings.channel() == "mpi" {
        return Err((0, "GA_RS_CHANNEL=mpi".into()));
    }
    // Windows may move only while their target calls MPI, which a helper on UCX never does.
    if settings.bulk() == "windows" {
        return Err((0, "GA_RS_BULK=windows needs MPI's channel".into()));
    }
    let is_forced = asks_for_ucx(startup);
    let unusable = |(rank, cause)| (rank, format!("UCX cannot be used ({cause})"));
    let mut ends = UcxChannel::open(startup).map_err(unusable)?;
    // Nodes may differ in their devices, so each makes sure that it has a way to another.
    let other = match node.rank {
        Rank(0) => startup.remote,
        _ => Rank(0),
    };
    let has_way = (node.local_rank() == 0).then(|| ends.0.lock().endpoint(other).map(drop));
    comm.agree(has_way.unwrap_or(Ok(()))).map_err(unusable)?;
    let patience = Duration::from_secs(if is_forced { 30 } else { 2 });
    set_on_trial(&ends, true);
    let times = time_channel(startup, &mut ends, patience).map_err(unusable)?;
    set_on_trial(&ends, false);
    let version = ends.0.lock().context.version();
    if is_forced {
        return Ok((
            ends,
            times,
            format!("the channel is UCX {version}, as the settings ask"),
        ));
    }
    let rival = time_channel(startup, mpi, Duration::MAX)?;
    let [small, large] =
        [0, 2].map(|at| format!("{:.0} us against {:.0}", times[at] * 1e6, rival[at] * 1e6));
    let figures = format!("a get takes {small} for 8 bytes, and {large} for 256 KiB");
    // The margin covers noise. Without a helper thread on MPI, guaranteed progress is worth more.
    let margin = if startup.thread_multiple { 1.3 } else { 3.0 };
    match [0, 2].iter().all(|&at| times[at] <= margin * rival[at]) {
        true => Ok((
            ends,
            times,
            format!("the channel is UCX {version}, which keeps up with MPI: {figures}"),
        )),
        false => Err((0, format!("UCX is slower here: {figures}"))),
    }
}

/// Collective. `times` are those of the channel's messages.
fn over_ucx(startup: Startup, mut ends: Ends<UcxChannel>, times: Times, reason: String) -> Opened {
    let shortest_row = match startup.settings.bulk() {
        "rdma" => Some(1),
        "auto" => keys::time_rdma(startup, &mut ends).and_then(|rdma| {
            // It must win at every size from there on.
            let wins = (0..SIZES.len())
                .rev()
                .take_while(|&at| rdma[at] < times[at]);
            wins.last().map(|at| if at == 0 { 1 } else { SIZES[at] })
        }),
        _ => None,
    };
    let mut opened = over(startup, ends.clone(), true, reason);
    opened.traits.calls_mpi = false;
    if let Some(shortest_row) = shortest_row {
        let (registry, memory) = (Arc::<Registry>::default(), startup.memory.clone());
        let rdma = Rdma::new(
            ends.0,
            registry.clone(),
            memory.node.topology.clone(),
            shortest_row,
        );
        opened.transport = Box::new(Bulk::new(opened.transport, rdma));
        opened.traits.windows = WindowUse::World;
        let with_keys = |(inner, channel)| {
            Box::new(KeyServer {
                inner,
                channel,
                memory,
                registry,
                replies: Vec::new(),
            }) as _
        };
        opened.service = opened.service.zip(ends.1).map(with_keys);
    }
    opened.reason += &match shortest_row {
        Some(row) => format!("; large puts, and gets from {row} bytes, go by RDMA"),
        None => "; large transfers go as messages (RDMA is off, or does not win here)".into(),
    };
    opened
}

/// Collective. What MPI's windows can do, or why large transfers are not to use them.
fn bulk_windows(startup: Startup) -> Result<Result<Abilities, String>, Fault> {
    Ok(match startup.settings.bulk() {
        "messages" => Err("GA_RS_BULK=messages".into()),
        "windows" => Ok(self_test(startup).map_err(|(rank, cause)| {
            (rank, format!("GA_RS_BULK=windows, but {cause}: unset it"))
        })?),
        // Open MPI 5 crashes in making a window across PID namespaces.
        _ if startup.memory.node.machine.any_isolated => {
            Err("windows are not safe between a host's isolated ranks".into())
        }
        _ => match self_test(startup) {
            Ok(abilities) if abilities.passive => Ok(abilities),
            // That would break the promise of progress.
            Ok(_) => Err("windows need their target's help".into()),
            Err((_, cause)) => Err(cause),
        },
    })
}
