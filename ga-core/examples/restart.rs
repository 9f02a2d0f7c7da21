//! Goes on from a checkpoint on any number of ranks. Each run takes more steps, and saves.
//!
//! ```sh
//! mpiexec -n 3 restart state.npy
//! mpiexec -n 2 restart state.npy
//! ```

use ga_core::prelude::*;
use std::path::{Path, PathBuf};

const ROWS: usize = 50;
const COLUMNS: usize = 70;
const SHAPE: (usize, usize) = (ROWS, COLUMNS);
const STEPS: usize = 10;

/// What each step adds to an element. The first element grows by 1, so it counts the steps.
fn growth((i, j): (usize, usize)) -> i64 {
    (1 + i * COLUMNS + j) as i64
}

/// Runs on any number of ranks.
pub fn run(path: &Path) -> ga_core::Result<()> {
    let world = ga_core::init()?;
    let mut state = GlobalArray::zeros(&world, Layout::new(SHAPE).block_cyclic((8, 16)))?;
    // Loading is collective, so all ranks follow rank 0's view of whether the file exists.
    let has_checkpoint = world.broadcast(0, u8::from(path.exists()))? == 1;
    if has_checkpoint {
        state.load_from(path)?;
    }
    let before = state.get_element((0, 0))?;

    let growth = GlobalArray::from_shape_fn(&world, SHAPE, growth)?;
    for _ in 0..STEPS {
        state.scaled_add(1, &growth)?;
    }
    state.save(path)?;

    let steps = before + STEPS as i64;
    state.scaled_add(-steps, &growth)?;
    assert_eq!(
        state.norm_max()?,
        0.0,
        "the state is not that of step {steps}"
    );
    if world.rank() == 0 {
        println!(
            "restart: steps {before} to {steps} on {} ranks",
            world.size()
        );
    }
    Ok(())
}

fn main() -> ga_core::Result<()> {
    let path = std::env::args_os().nth(1);
    run(&path.map_or("state.npy".into(), PathBuf::from))
}
