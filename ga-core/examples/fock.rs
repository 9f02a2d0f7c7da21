//! A Fock-style build. Ranks draw quartets of shells from a counter, get tiles of the density, and
//! accumulate tiles of the result. Shells differ in size, so the tasks differ in cost.

use ga_core::prelude::*;

const SHELLS: [usize; 6] = [0, 1, 4, 10, 13, 23];
const N: usize = SHELLS[SHELLS.len() - 1];

/// A stand-in for the two-electron integral (ij|kl), with its symmetries.
fn integral(i: usize, j: usize, k: usize, l: usize) -> f64 {
    1.0 / (1 + i.abs_diff(j) + k.abs_diff(l) + (i + j).abs_diff(k + l)) as f64
}

/// What the density at `(k, l)` adds to the Fock matrix at `(i, j)`: Coulomb less exchange.
fn coupling(i: usize, j: usize, k: usize, l: usize) -> f64 {
    2.0 * integral(i, j, k, l) - integral(i, k, j, l)
}

fn density(k: usize, l: usize) -> f64 {
    ((k * l + k + l) as f64).cos()
}

/// Runs on any number of ranks.
pub fn main() -> ga_core::Result<()> {
    let world = ga_core::init()?;
    let d = GlobalArray::from_shape_fn(&world, (N, N), |(k, l)| density(k, l))?;
    let mut fock = GlobalArray::zeros_like(&d)?;

    let (shells, mut done) = (SHELLS.len() - 1, 0_usize);
    for task in world.task_counter(shells.pow(4))? {
        let shell = |digit| task / shells.pow(digit) % shells;
        let [i, j, k, l] = [0, 1, 2, 3].map(shell).map(|s| SHELLS[s]..SHELLS[s + 1]);
        let d = d.get(s![k.clone(), l.clone()])?;
        let tile = Array2::from_shape_fn((i.len(), j.len()), |(a, b)| {
            let weight = |(c, e)| coupling(i.start + a, j.start + b, k.start + c, l.start + e);
            d.indexed_iter().map(|(at, d)| weight(at) * d).sum()
        });
        fock.accumulate(s![i, j], 1.0, &tile)?;
        done += 1;
    }

    let mut error = GlobalArray::from_shape_fn(&world, (N, N), |(i, j)| {
        let terms = (0..N * N).map(|at| (at / N, at % N));
        terms
            .map(|(k, l)| coupling(i, j, k, l) * density(k, l))
            .sum()
    })?;
    error.scaled_add(-1.0, &fock)?;
    let (error, energy, done) = (error.norm_max()?, fock.dot(&d)?, world.all_gather(done)?);
    assert!(error < 1e-11, "the matrix is off by {error}");
    if world.rank() == 0 {
        println!("fock: energy {energy:.6}, off by {error:.1e}, tasks by rank {done:?}");
    }
    Ok(())
}
