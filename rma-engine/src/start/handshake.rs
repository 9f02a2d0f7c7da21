//! Finding out whether the ranks that MPI puts on one host can really share memory.

use crate::Rank;
use crate::comm::Comm;
use crate::memory::control::Control;
use crate::memory::mapping::{FileName, create_file};
use std::io;

/// What the handshake found on this rank's host.
pub(super) struct Neighbourhood {
    /// The lowest rank that shares memory with this one.
    pub leader: Rank,
    pub control: io::Result<Control>,
    /// The ranks on the machine, whether or not they share memory, and the cores that they have.
    pub ranks: usize,
    pub cores: usize,
    /// Why each rank of the machine must count as a host of its own.
    pub obstacle: Option<String>,
}

/// Collective.
pub(super) fn meet(world: Comm) -> Neighbourhood {
    let (machine, me) = (world.split_by_host(), Rank(world.rank() as u32));
    let ranks = machine.all_gather(me.0);
    let cores = cores(machine);
    let shared = (ranks.len() > 1).then(|| share(machine, ranks.len()));
    machine.free();
    let (leader, control, obstacle) = match shared {
        Some(Ok(control)) => (Rank(ranks[0]), Ok(control), None),
        alone => (me, Control::map(None, 1), alone.and_then(Result::err)),
    };
    Neighbourhood {
        leader,
        control,
        ranks: ranks.len(),
        cores,
        obstacle,
    }
}

/// Each rank offers a file and opens everyone's. The first rank's becomes the control block.
fn share(machine: Comm, seats: usize) -> Result<Control, String> {
    let offer = create_file(Control::bytes(seats));
    let names: Vec<FileName> =
        machine.all_gather(offer.as_ref().map(|(_, name)| *name).unwrap_or_default());
    let mut offer = offer.map_err(|error| format!("memfd_create: {error}"));
    super::agree(
        machine,
        offer.as_mut().map(drop).map_err(|cause| cause.clone()),
    )
    .map_err(|(_, cause)| cause)?;
    let control = (names[1..].iter().try_for_each(|name| name.open().map(drop)))
        .and_then(|()| Control::map(Some(&names[0].open()?), seats))
        .map_err(|error| format!("opening a peer's memory through /proc: {error}"));
    super::agree(machine, control).map_err(|(_, cause)| cause)
}

/// Launchers pin each rank to its own core, so a host's cores are the union of its ranks' masks.
fn cores(machine: Comm) -> usize {
    let mut mask = [0_u64; 64];
    // SAFETY: the mask has the size given.
    if unsafe { libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast()) } != 0 {
        mask.fill(u64::MAX);
    }
    let masks = machine.all_gather(mask);
    (0..mask.len())
        .map(|word| {
            masks
                .iter()
                .fold(0, |union, mask| union | mask[word])
                .count_ones() as usize
        })
        .sum()
}
