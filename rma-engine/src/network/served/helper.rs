//! The one thread per host that serves requests while the leader's own threads are elsewhere.
//!
//! It shares a core with a rank that is computing, and MPI offers no way to sleep until a message
//! comes. So it naps between polls: briefly while requests come, and longer once they stop.

#![forbid(unsafe_code)]

use crate::background::Background;
use crate::runtime::Core;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// After a request it keeps polling this long, as the next often follows within a round trip.
const LINGER: Duration = Duration::from_micros(60);
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_micros(1500);
const PUSH_EVERY: Duration = Duration::from_millis(5);

pub(crate) fn start_helper(core: &Arc<Core>) -> io::Result<Background> {
    let (core, mut last_work, mut attended) = (core.clone(), Instant::now(), 0);
    Background::start("ga-rs helper", move || {
        let mut worked = None;
        if let Some(mut guard) = core.mpi.try_lock()
            && let Some(network) = guard.as_mut()
            && std::mem::replace(&mut attended, network.attended) == network.attended
            && let (Some(client), Some(server)) = (&mut network.client, &mut network.server)
        {
            client.poll(&core.host, &mut network.supplies);
            // A probe first looks and only then makes progress, so one poll may miss a message.
            worked = Some((0..2).any(|_| server.poll(&core.host, &mut network.supplies.pool)));
        }
        if worked == Some(true) {
            last_work = Instant::now();
        }
        match (worked, last_work.elapsed()) {
            // The leader's own threads are polling.
            (None, _) => LONGEST_NAP / 2,
            (_, idle) if idle < LINGER => Duration::ZERO,
            (_, idle) => (idle / 2).clamp(SHORTEST_NAP, LONGEST_NAP),
        }
    })
}

/// A write must land with no further call from the program, though it may be in a draft, and MPI may
/// hold back the tail of a send. The helper's polls see to that in a leader, and this in the others.
pub(crate) fn start_pusher(core: &Arc<Core>) -> io::Result<Background> {
    let (core, mut attended) = (core.clone(), 0);
    Background::start("ga-rs pusher", move || {
        if let Some(mut guard) = core.mpi.try_lock()
            && let Some(network) = guard.as_mut()
            && std::mem::replace(&mut attended, network.attended) == network.attended
            && let Some(client) = network
                .client
                .as_mut()
                .filter(|client| client.has_unfenced())
        {
            client.poll(&core.host, &mut network.supplies);
            network.comm.progress();
        }
        PUSH_EVERY
    })
}
