//! MPI communicators of groups, for libraries that need one.

use crate::Group;
use mpi::topology::{Group as _, SimpleCommunicator};
use mpi::traits::Communicator;
use std::mem::ManuallyDrop;
use std::sync::Mutex;

/// A copy of each runtime's communicator, by its number. They last until MPI is finalised.
static KEPT: Mutex<Vec<(u32, Kept)>> = Mutex::new(Vec::new());

struct Kept(ManuallyDrop<SimpleCommunicator>);

// SAFETY: a communicator is a handle, which MPI lets any thread use that may call it.
unsafe impl Send for Kept {}

/// Keeps the communicator that `world`'s runtime was started on. Collective.
pub(crate) fn keep(world: &Group, communicator: &impl Communicator) {
    enter(world, communicator.duplicate());
}

/// As [`keep`], with no copy. Local.
///
/// # Safety
/// The communicator is not predefined, and is live for as long as `world` is used.
#[cfg(feature = "global-arrays")]
pub(crate) unsafe fn borrow(world: &Group, communicator: mpi::ffi::MPI_Comm) {
    // SAFETY: it is live and not predefined, and `enter` never frees it.
    enter(world, unsafe { mpi::raw::FromRaw::from_raw(communicator) });
}

fn enter(world: &Group, communicator: SimpleCommunicator) {
    let mut kept = KEPT.lock().expect("nothing panics under this lock");
    kept.retain(|(number, _)| *number != world.runtime_number);
    kept.push((world.runtime_number, Kept(ManuallyDrop::new(communicator))));
}

/// A communicator of the first `count` ranks of `group`, which all call this. Others get `None`.
pub(crate) fn of_first(group: &Group, count: usize) -> Option<SimpleCommunicator> {
    let ranks = group.engine.ranks()[..count]
        .iter()
        .map(|rank| rank.0 as i32);
    let kept = KEPT.lock().expect("nothing panics under this lock");
    let (_, Kept(all)) = kept
        .iter()
        .find(|(number, _)| *number == group.runtime_number)?;
    (group.rank() < count)
        .then(|| all.split_by_subgroup(&all.group().include(&ranks.collect::<Vec<_>>())))?
}
