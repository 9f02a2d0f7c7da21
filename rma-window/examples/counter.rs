//! A lock-free counter: the ranks draw task numbers from rank 0 until none is left.

use mpi::collective::SystemOperation;
use mpi::traits::*;
use rma_window::{Assert, Flush, Hints, MemoryLayout, Result, Window, op};

const TASKS: usize = 100;

pub(crate) fn main() -> Result<()> {
    let universe = mpi::initialize().expect("MPI is not yet running");
    let world = universe.world();
    let len = usize::from(world.rank() == 0);
    let mut counter =
        Window::<usize>::allocate(&world, len, MemoryLayout::System, &Hints::default())?;

    let mut done_here = [0u32; TASKS];
    counter.lock_all(Assert::NONE, |epoch| {
        loop {
            let mut task = 0;
            epoch.batch(Flush::Target(0), |batch| {
                batch.fetch_and_op(&1, &mut task, (0, 0), op::Sum)
            })?;
            match done_here.get_mut(task) {
                Some(done) => *done += 1,
                None => return Ok(()),
            }
        }
    })?;

    let mut done = [0u32; TASKS];
    world.all_reduce_into(&done_here[..], &mut done[..], SystemOperation::sum());
    assert_eq!(done, [1; TASKS]);
    let share: u32 = done_here.iter().sum();
    println!("rank {} did {share} of {TASKS} tasks", world.rank());
    counter.free()
}
