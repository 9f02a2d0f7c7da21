//! MPI communicators of groups, for libraries that need one.

use crate::Group;
use mpi::topology::{Group as _, SimpleCommunicator};
use mpi::traits::Communicator;
use std::mem::ManuallyDrop;
use std::sync::Mutex;

/// The communicator of each runtime. These communicators last until MPI is finalised.
static KEPT: Mutex<Vec<Kept>> = Mutex::new(Vec::new());

struct Kept {
    runtime_number: u32,
    communicator: ManuallyDrop<SimpleCommunicator>,
}

// SAFETY: a communicator is a handle, and any thread that may call MPI may use the handle.
unsafe impl Send for Kept {}

/// Keeps a copy of the communicator that `world`'s runtime was started on. Collective.
pub(crate) fn keep(world: &Group, communicator: &impl Communicator) {
    register(world, communicator.duplicate());
}

/// As [`keep`], with no copy. Local.
///
/// # Safety
/// The communicator is not predefined, and is live for as long as `world` is used.
#[cfg(feature = "global-arrays")]
pub(crate) unsafe fn borrow(world: &Group, communicator: mpi::ffi::MPI_Comm) {
    // SAFETY: the communicator is live and not predefined, and `register` never frees it.
    let communicator = unsafe { mpi::raw::FromRaw::from_raw(communicator) };
    register(world, communicator);
}

/// Makes `communicator` the one that is kept for `world`'s runtime.
fn register(world: &Group, communicator: SimpleCommunicator) {
    let mut kept = KEPT.lock().expect("nothing panics under this lock");
    kept.retain(|entry| entry.runtime_number != world.runtime_number);
    kept.push(Kept {
        runtime_number: world.runtime_number,
        communicator: ManuallyDrop::new(communicator),
    });
}

/// A communicator of the first `count` ranks of `group`, which must all call this function. Any
/// other rank gets `None`.
pub(crate) fn of_first(group: &Group, count: usize) -> Option<SimpleCommunicator> {
    let members = &group.engine.ranks()[..count];
    let kept = KEPT.lock().expect("nothing panics under this lock");
    let entry = kept
        .iter()
        .find(|entry| entry.runtime_number == group.runtime_number)?;
    if group.rank() >= count {
        return None;
    }
    let world = &entry.communicator;
    let world_ranks: Vec<_> = members.iter().map(|rank| rank.0 as i32).collect();
    world.split_by_subgroup(&world.group().include(&world_ranks))
}
