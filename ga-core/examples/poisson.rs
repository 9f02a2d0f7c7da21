//! Poisson's equation in a cube, by conjugate gradients on a sparse matrix.
//!
//! Threads deposit the charges. Each run takes some steps and saves a checkpoint, and the next run goes
//! on from that checkpoint, on any number of ranks.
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
/// The solution has converged once the square of the residual's norm is no more than this.
const TOLERANCE: f64 = 1e-20;

/// The stencil of 7 points, with a potential of 0 on the walls. Any rank may give any row.
fn laplacian(world: &Group) -> Result<SparseMatrix<f64>> {
    let mut triplets = Vec::new();
    for cell in (world.rank()..CELLS).step_by(world.size()) {
        triplets.push((cell, cell, 6.0));
        // Cells are numbered in row-major order, so neighbours along an axis are a stride apart.
        for stride in [1, SIDE, SIDE * SIDE] {
            let coordinate = cell / stride % SIDE;
            if coordinate != 0 {
                let neighbour = cell - stride;
                triplets.push((cell, neighbour, -1.0));
                triplets.push((neighbour, cell, -1.0));
            }
        }
    }
    SparseMatrix::from_triplets(world, (CELLS, CELLS), triplets)
}

/// Every thread of every rank takes the next charge, and adds it to the grid.
fn charges(world: &Group) -> Result<GlobalArray1<f64>> {
    let mut grid = GlobalArray3::zeros(world, (SIDE, SIDE, SIDE))?;
    let shared = grid.shared();
    let tasks = world.task_counter(CHARGES)?;
    // Each charge is spread evenly over a cube of eight cells.
    let cloud = Array3::ones((2, 2, 2));
    let deposit = || -> Result<()> {
        for charge in &tasks {
            // An arbitrary rule scatters the charges over the grid.
            let x = charge % (SIDE - 1);
            let y = charge / 15 % (SIDE - 1);
            let z = charge / 7 % (SIDE - 1);
            shared.accumulate(s![x..x + 2, y..y + 2, z..z + 2], 0.125, &cloud)?;
        }
        Ok(())
    };
    std::thread::scope(|scope| -> Result<()> {
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(deposit)).collect();
        for thread in threads {
            thread.join().expect("no thread panics")?;
        }
        Ok(())
    })?;
    grid.to_shape(CELLS)
}

/// Everything that conjugate gradients need in order to go on.
struct State {
    x: GlobalArray1<f64>,
    residual: GlobalArray1<f64>,
    direction: GlobalArray1<f64>,
    /// The number of steps that all runs have taken.
    step: i64,
}

impl State {
    /// The state in the checkpoint. If there is no checkpoint yet, it is the start for the right side `b`.
    fn load_or_start(world: &Group, path: &Path, b: &GlobalArray1<f64>) -> Result<State> {
        match NpzReader::open(world, path) {
            Ok(mut saved) => Ok(State {
                x: saved.load("x")?,
                residual: saved.load("residual")?,
                direction: saved.load("direction")?,
                step: saved.scalar("step")?,
            }),
            Err(Error::File {
                kind: ErrorKind::NotFound,
                ..
            }) => Ok(State {
                x: GlobalArray::zeros_like(b)?,
                residual: b.duplicate()?,
                direction: b.duplicate()?,
                step: 0,
            }),
            Err(error) => Err(error),
        }
    }

    fn save(&self, world: &Group, path: &Path) -> Result<()> {
        Checkpoint::new()
            .array("x", &self.x)
            .array("residual", &self.residual)
            .array("direction", &self.direction)
            .scalar("step", self.step)
            .save(world, path)
    }
}

/// Runs on any number of ranks.
pub fn run(path: &Path) -> Result<()> {
    let world = ga_core::init()?;
    let a = laplacian(&world)?;
    let mut b = charges(&world)?;
    let mut state = State::load_or_start(&world, path, &b)?;
    let first = state.step;

    let mut a_direction = GlobalArray::zeros_like(&b)?;
    let mut squared_norm = state.residual.dot(&state.residual)?;
    while squared_norm > TOLERANCE && state.step < first + STEPS_PER_RUN {
        // Moves `x` along the direction, to where the error is least.
        a_direction.spmv(1.0, &a, &state.direction, 0.0)?;
        let alpha = squared_norm / state.direction.dot(&a_direction)?;
        state.x.scaled_add(alpha, &state.direction)?;
        state.residual.scaled_add(-alpha, &a_direction)?;

        // The next direction is the residual, made conjugate to the directions before it.
        let next_squared_norm = state.residual.dot(&state.residual)?;
        let beta = next_squared_norm / squared_norm;
        state
            .direction
            .par_zip_mut_with(&state.residual, |p, r| *p = r + beta * *p)?;
        squared_norm = next_squared_norm;
        state.step += 1;
    }
    state.save(&world, path)?;

    // The residual that the steps have updated must agree with the true residual, `b - a x`.
    b.spmv(-1.0, &a, &state.x, 1.0)?;
    let error = b.norm_l2()?;
    assert!(
        (error - squared_norm.sqrt()).abs() < 1e-10,
        "the true residual is {error}"
    );
    if world.rank() == 0 {
        let last = state.step;
        let verdict = if squared_norm > TOLERANCE {
            "run it again"
        } else {
            "converged"
        };
        println!("poisson: steps {first} to {last}, residual {error:.1e}, {verdict}");
    }
    Ok(())
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1);
    run(&path.map_or("state.npz".into(), PathBuf::from))
}
