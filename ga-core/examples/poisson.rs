//! Poisson's equation in a cube, by conjugate gradients on a sparse matrix.
//!
//! Threads deposit the charges. Each run takes some steps and saves a checkpoint, and the next goes on
//! from there on any number of ranks.
//!
//! ```sh
//! mpiexec -n 3 poisson state.npz
//! mpiexec -n 2 poisson state.npz
//! ```

use ga_core::prelude::*;
use ga_core::{Error, Result};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const SIDE: usize = 16;
const CELLS: usize = SIDE * SIDE * SIDE;
const CHARGES: usize = 500;
const THREADS: usize = 3;
const STEPS_PER_RUN: i64 = 40;

/// The stencil of 7 points, with a potential of 0 on the walls. Any rank may give any row.
fn laplacian(world: &Group) -> Result<SparseMatrix<f64>> {
    let mut triplets = Vec::new();
    for cell in (world.rank()..CELLS).step_by(world.size()) {
        triplets.push((cell, cell, 6.0));
        for step in [1, SIDE, SIDE * SIDE] {
            if cell / step % SIDE != 0 {
                triplets.extend([(cell, cell - step, -1.0), (cell - step, cell, -1.0)]);
            }
        }
    }
    SparseMatrix::from_triplets(world, (CELLS, CELLS), triplets)
}

/// Every thread of every rank takes the next charge, and adds it to the grid.
fn charges(world: &Group) -> Result<GlobalArray1<f64>> {
    let mut grid = GlobalArray3::zeros(world, (SIDE, SIDE, SIDE))?;
    let (shared, tasks, cloud) = (
        grid.shared(),
        world.task_counter(CHARGES)?,
        Array3::ones((2, 2, 2)),
    );
    let deposit = || {
        (&tasks).try_for_each(|charge| {
            let [x, y, z] = [1, 15, 7].map(|period| charge / period % (SIDE - 1));
            shared.accumulate(s![x..x + 2, y..y + 2, z..z + 2], 0.125, &cloud)
        })
    };
    std::thread::scope(|scope| {
        let threads = [(); THREADS].map(|()| scope.spawn(deposit));
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("no thread panics"))
    })?;
    grid.to_shape(CELLS)
}

/// Runs on any number of ranks.
pub fn run(path: &Path) -> Result<()> {
    let world = ga_core::init()?;
    let (a, mut b) = (laplacian(&world)?, charges(&world)?);
    let (mut x, mut residual, mut direction, first) = match NpzReader::open(&world, path) {
        Ok(mut saved) => (
            saved.load("x")?,
            saved.load("residual")?,
            saved.load("direction")?,
            saved.scalar("step")?,
        ),
        Err(Error::File {
            kind: ErrorKind::NotFound,
            ..
        }) => (
            GlobalArray::zeros_like(&b)?,
            b.duplicate()?,
            b.duplicate()?,
            0,
        ),
        Err(error) => return Err(error),
    };

    let (mut image, mut square, mut step) = (
        GlobalArray::zeros_like(&b)?,
        residual.dot(&residual)?,
        first,
    );
    while square > 1e-20 && step < first + STEPS_PER_RUN {
        image.spmv(1.0, &a, &direction, 0.0)?;
        let alpha = square / direction.dot(&image)?;
        x.scaled_add(alpha, &direction)?;
        residual.scaled_add(-alpha, &image)?;
        let next = residual.dot(&residual)?;
        direction.par_zip_mut_with(&residual, |p, r| *p = r + next / square * *p)?;
        (square, step) = (next, step + 1);
    }
    let vectors = Checkpoint::new()
        .array("x", &x)
        .array("residual", &residual);
    vectors
        .array("direction", &direction)
        .scalar("step", step)
        .save(&world, path)?;

    b.spmv(-1.0, &a, &x, 1.0)?;
    let error = b.norm_l2()?;
    assert!(
        (error - square.sqrt()).abs() < 1e-10,
        "the true residual is {error}"
    );
    if world.rank() == 0 {
        let state = if square > 1e-20 {
            "run it again"
        } else {
            "converged"
        };
        println!("poisson: steps {first} to {step}, residual {error:.1e}, {state}");
    }
    Ok(())
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1);
    run(&path.map_or("state.npz".into(), PathBuf::from))
}
