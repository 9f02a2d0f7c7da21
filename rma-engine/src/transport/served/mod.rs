//! The `served` route: active messages over a channel, and perhaps a direct path for some puts and gets.

mod rdma;

mod bulk;
mod keys;

use super::am::{self, Channel, Ends, MpiChannel, RdmaChannel, UcxChannel};
use super::interface::{Opened, Service, Startup, Traits, Transport, WindowUse};
use super::mpi_rma::{Abilities, Windows};
use crate::Route;
use crate::heap::NodeMemory;
use bulk::Bulk;
use keys::{KeyServer, Registry};
use rdma::Rdma;
use std::sync::Arc;

pub(super) fn over_ucx(startup: Startup, ends: Ends<UcxChannel>, rdma: bool) -> Opened {
    let mut opened = over(startup, ends.clone(), true);
    opened.traits.calls_mpi = false;
    if rdma {
        (opened.transport, opened.service) =
            add_rdma(opened.transport, opened.service, ends, startup.memory);
        opened.traits.windows = WindowUse::World;
    }
    opened
}

/// Collective. Large transfers go through windows if their `abilities` are given.
pub(super) fn over_mpi(startup: Startup, abilities: Option<Abilities>) -> Opened {
    let mut opened = over(startup, MpiChannel::open(startup), true);
    if let Some(abilities) = abilities {
        let windows = Windows::new(startup.comm.duplicate(), abilities);
        opened.transport = Box::new(Bulk::new(opened.transport, windows));
        opened.traits.windows = WindowUse::World;
    }
    opened
}

/// Collective. Requests are served only while a thread of the program is in the library.
pub(super) fn without_thread(startup: Startup) -> Opened {
    over(startup, MpiChannel::open(startup), false)
}

fn over<C: Channel>(startup: Startup, ends: Ends<C>, has_thread: bool) -> Opened {
    let (transport, service) = am::open(startup.memory, ends, has_thread);
    Opened {
        transport,
        service,
        traits: Traits {
            route: Route::Served,
            windows: WindowUse::Never,
            calls_mpi: true,
            has_thread,
        },
    }
}

/// Gives a rank's client and server, which use `ends`, the direct path of that channel.
pub(super) fn add_rdma<C: RdmaChannel>(
    client: Box<dyn Transport>,
    server: Option<Box<dyn Service>>,
    ends: Ends<C>,
    memory: &Arc<NodeMemory>,
) -> (Box<dyn Transport>, Option<Box<dyn Service>>) {
    let registry = Arc::new(Registry::new());
    let rdma = Rdma::new(ends.client, registry.clone(), memory.node.topology.clone());
    let with_keys = |(server, channel)| {
        Box::new(KeyServer::new(server, channel, memory.clone(), registry)) as _
    };
    (
        Box::new(Bulk::new(client, rdma)),
        server.zip(ends.server).map(with_keys),
    )
}
