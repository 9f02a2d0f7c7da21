//! Heat diffusion on a torus, with ghost cells. A sine wave must decay at its known rate.

use ga_core::prelude::*;
use std::f64::consts::TAU;

const N: usize = 96;
const STEPS: i32 = 100;
const RATE: f64 = 0.2;

/// A cell's next temperature, from the 3 x 3 cells of which it is the centre.
fn diffuse(cells: ArrayView2<f64>) -> f64 {
    let centre = cells[(1, 1)];
    let neighbours = cells[(0, 1)] + cells[(2, 1)] + cells[(1, 0)] + cells[(1, 2)];
    centre + RATE * (neighbours - 4.0 * centre)
}

/// Runs on any number of ranks.
pub fn main() -> ga_core::Result<()> {
    let world = ga_core::init()?;
    let torus = Layout::new((N, N)).ghosts((1, 1)).periodic([true, true]);
    let wave = |i: usize| (TAU * i as f64 / N as f64).sin();
    let start = GlobalArray::from_shape_fn(&world, torus, |(i, j)| wave(i) * wave(j))?;
    let mut now = start.duplicate()?;
    let mut next = GlobalArray::zeros_like(&start)?;

    for _ in 0..STEPS {
        now.update_ghosts()?;
        // Each of the two nested calls returns a result, hence the two question marks.
        now.local(|old_blocks| {
            next.local_mut(|new_blocks| {
                for (old, new) in old_blocks.iter().zip(new_blocks) {
                    Zip::from(new.view_mut())
                        .and(old.with_ghosts().windows((3, 3)))
                        .for_each(|cell, window| *cell = diffuse(window));
                }
            })
        })??;
        std::mem::swap(&mut now, &mut next);
    }

    // The wave is an eigenvector of a step, so each step multiplies it by the same factor.
    let factor = 1.0 - 4.0 * RATE * (1.0 - (TAU / N as f64).cos());
    let decay = factor.powi(STEPS);
    let (peak, place) = now.max()?;
    now.scaled_add(-decay, &start)?;
    let error = now.norm_max()?;
    assert!(error < 1e-12, "the wave is off by {error}");
    if world.rank() == 0 {
        println!("heat: peak {peak:.6} at {place:?} after {STEPS} steps, off by {error:.1e}");
    }
    Ok(())
}
