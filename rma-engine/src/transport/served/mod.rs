//! The `served` route: active messages over a channel, and perhaps a direct path for some puts and gets.

mod rdma;

mod bulk;
mod keys;

use super::am::{self, Ends, MpiChannel, RdmaChannel, Sides, UcxChannel};
use super::interface::{Opened, Startup, Traits, WindowUse};
use super::mpi_rma::{Abilities, Windows};
use crate::Route;
use crate::heap::NodeMemory;
use bulk::Bulk;
use keys::{KeyServer, Registry};
use rdma::Rdma;
use std::sync::Arc;

/// The traits of the route over MPI with messages only. The other forms of the route say how they differ.
const TRAITS: Traits = Traits {
    route: Route::Served,
    windows: WindowUse::Never,
    calls_mpi: true,
    has_thread: true,
};

pub(super) fn over_ucx(startup: Startup, ends: Ends<UcxChannel>, rdma: bool) -> Opened {
    let mut traits = Traits {
        calls_mpi: false,
        ..TRAITS
    };
    let mut sides = am::open(startup.memory, ends.clone(), traits.has_thread);
    if rdma {
        sides = add_rdma(sides, ends, startup.memory);
        traits.windows = WindowUse::World;
    }
    opened(sides, traits)
}

/// Collective. Large transfers go through windows if the windows' `abilities` are given.
pub(super) fn over_mpi(startup: Startup, abilities: Option<Abilities>) -> Opened {
    let mut traits = TRAITS;
    let mut sides = am::open(startup.memory, MpiChannel::open(startup), traits.has_thread);
    if let Some(abilities) = abilities {
        let windows = Windows::new(startup.comm.duplicate(), abilities);
        sides.client = Box::new(Bulk::new(sides.client, windows));
        traits.windows = WindowUse::World;
    }
    opened(sides, traits)
}

/// Collective. Requests are served only while a thread of the program is in the library.
pub(super) fn without_thread(startup: Startup) -> Opened {
    let traits = Traits {
        has_thread: false,
        ..TRAITS
    };
    let sides = am::open(startup.memory, MpiChannel::open(startup), traits.has_thread);
    opened(sides, traits)
}

fn opened(sides: Sides, traits: Traits) -> Opened {
    Opened {
        transport: sides.client,
        service: sides.server,
        traits,
    }
}

/// Adds RDMA as a direct path to a rank's client and server. `ends` are the ends that they use.
pub(super) fn add_rdma<C: RdmaChannel>(
    sides: Sides,
    ends: Ends<C>,
    memory: &Arc<NodeMemory>,
) -> Sides {
    let registry = Arc::new(Registry::new());
    let rdma = Rdma::new(ends.client, registry.clone(), memory.node.topology.clone());
    let with_keys = |(server, channel)| {
        Box::new(KeyServer::new(server, channel, memory.clone(), registry)) as _
    };
    Sides {
        client: Box::new(Bulk::new(sides.client, rdma)),
        server: sides.server.zip(ends.server).map(with_keys),
    }
}
