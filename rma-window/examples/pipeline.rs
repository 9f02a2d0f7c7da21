//! A pipeline by post and start: each rank adds its number to an item and hands it to the next.

use mpi::traits::*;
use rma_window::{Assert, Hints, MemoryLayout, Result, Window};

const ITEMS: i32 = 5;

pub(crate) fn main() -> Result<()> {
    let universe = mpi::initialize().expect("MPI is not yet running");
    let world = universe.world();
    let rank = world.rank();
    let last = world.size() - 1;
    let mut inbox = Window::<i32>::allocate(&world, 1, MemoryLayout::System, &Hints::default())?;
    let everyone = inbox.group()?;

    let mut finished = Vec::new();
    for number in 0..ITEMS {
        let mut item = 100 * number;
        if rank > 0 {
            inbox.post(&everyone.include(&[rank - 1]), Assert::NONE, |_| Ok(()))?;
            item = inbox.local()?.load(0)?;
        }
        item += rank;
        if rank < last {
            let next = everyone.include(&[rank + 1]);
            inbox.start(&next, Assert::NONE, |epoch| epoch.put(&item, (rank + 1, 0)))?;
        } else {
            finished.push(item);
        }
    }

    if rank == last {
        let added: i32 = (0..=last).sum();
        assert!(
            finished
                .iter()
                .copied()
                .eq((0..ITEMS).map(|number| 100 * number + added))
        );
        println!("the pipeline made {finished:?}");
    }
    inbox.free()
}
