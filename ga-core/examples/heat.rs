//! Heat diffusion on a torus, with ghost cells. A sine wave must decay at its known rate.

use ga_core::prelude::*;
use std::f64::consts::TAU;

const N: usize = 96;
const STEPS: i32 = 100;
const RATE: f64 = 0.2;

/// Runs on any number of ranks.
pub fn main() -> ga_core::Result<()> {
    let world = ga_core::init()?;
    let torus = Layout::new((N, N)).ghosts((1, 1)).periodic([true, true]);
    let wave = |i: usize| (TAU * i as f64 / N as f64).sin();
    let start = GlobalArray::from_shape_fn(&world, torus, |(i, j)| wave(i) * wave(j))?;
    let (mut now, mut next) = (start.duplicate()?, GlobalArray::zeros_like(&start)?);

    for _ in 0..STEPS {
        now.update_ghosts()?;
        now.local(|old| {
            next.local_mut(|new| {
                for (old, new) in old.iter().zip(new) {
                    Zip::from(new.view_mut())
                        .and(old.with_ghosts().windows((3, 3)))
                        .for_each(|cell, u| {
                            let around = u[(0, 1)] + u[(2, 1)] + u[(1, 0)] + u[(1, 2)];
                            *cell = u[(1, 1)] + RATE * (around - 4.0 * u[(1, 1)]);
                        });
                }
            })
        })??;
        std::mem::swap(&mut now, &mut next);
    }

    let decay = (1.0 - 4.0 * RATE * (1.0 - (TAU / N as f64).cos())).powi(STEPS);
    let (peak, place) = now.max()?;
    now.scaled_add(-decay, &start)?;
    let error = now.norm_max()?;
    assert!(error < 1e-12, "the wave is off by {error}");
    if world.rank() == 0 {
        println!("heat: peak {peak:.6} at {place:?} after {STEPS} steps, off by {error:.1e}");
    }
    Ok(())
}
