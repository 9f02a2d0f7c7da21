//! A halo exchange by fence: Pascal's rule on a ring of cells that is split over the ranks.

use mpi::traits::*;
use rma_window::{Hints, MemoryLayout, Result, Window};

const CELLS: usize = 4;
const STEPS: usize = 9;

/// The new values of all cells but the first and the last.
fn advance(cells: &[u64]) -> Vec<u64> {
    cells.windows(3).map(|near| near[0] + near[2]).collect()
}

pub(crate) fn main() -> Result<()> {
    let universe = mpi::initialize().expect("MPI is not yet running");
    let world = universe.world();
    let rank = world.rank();
    let ranks = world.size();
    let left = (rank + ranks - 1) % ranks;
    let right = (rank + 1) % ranks;

    // The window holds the halo: the left neighbour's last cell, and the right neighbour's first.
    let mut halo = Window::<u64>::allocate(&world, 2, MemoryLayout::System, &Hints::default())?;
    let mut cells = vec![0; CELLS];
    cells[0] = u64::from(rank == 0);
    for _ in 0..STEPS {
        halo.superstep(|step| {
            step.put(&cells[0], (left, 1))?;
            step.put(&cells[CELLS - 1], (right, 0))
        })?;
        let edges = halo.local()?;
        cells = advance(&[&[edges.load(0)?], &cells[..], &[edges.load(1)?]].concat());
    }

    // The same on one rank.
    let mut ring = vec![0; CELLS * ranks as usize];
    ring[0] = 1;
    for _ in 0..STEPS {
        ring = advance(&[&ring[ring.len() - 1..], &ring, &ring[..1]].concat());
    }
    assert_eq!(cells, ring[rank as usize * CELLS..][..CELLS]);
    println!("rank {rank} holds {cells:?}");
    halo.free()
}
