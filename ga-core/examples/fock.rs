//! A Fock-style build. Ranks draw quartets of shells from a counter, get tiles of the density, and
//! accumulate tiles of the result. Shells differ in size, so the tasks differ in cost.

use ga_core::prelude::*;
use std::ops::Range;

/// Where each shell's basis functions start, followed by where the last shell's functions end.
const SHELL_STARTS: [usize; 6] = [0, 1, 4, 10, 13, 23];
const SHELLS: usize = SHELL_STARTS.len() - 1;
/// The number of basis functions.
const N: usize = SHELL_STARTS[SHELLS];

/// A task's number has four digits in base `SHELLS`, and each digit names a shell. This returns the basis
/// functions of the shell that one digit names.
fn shell_of(task: usize, digit: u32) -> Range<usize> {
    let shell = task / SHELLS.pow(digit) % SHELLS;
    SHELL_STARTS[shell]..SHELL_STARTS[shell + 1]
}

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

/// One element of the Fock matrix, computed directly as a check.
fn expected(i: usize, j: usize) -> f64 {
    let mut sum = 0.0;
    for k in 0..N {
        for l in 0..N {
            sum += coupling(i, j, k, l) * density(k, l);
        }
    }
    sum
}

/// Runs on any number of ranks.
pub fn main() -> ga_core::Result<()> {
    let world = ga_core::init()?;
    let d = GlobalArray::from_shape_fn(&world, (N, N), |(k, l)| density(k, l))?;
    let mut fock = GlobalArray::zeros_like(&d)?;

    let mut own_tasks = 0_usize;
    for task in world.task_counter(SHELLS.pow(4))? {
        let i = shell_of(task, 0);
        let j = shell_of(task, 1);
        let k = shell_of(task, 2);
        let l = shell_of(task, 3);
        let density_tile = d.get(s![k.clone(), l.clone()])?;
        let fock_tile = Array2::from_shape_fn((i.len(), j.len()), |(di, dj)| {
            let mut sum = 0.0;
            for ((dk, dl), value) in density_tile.indexed_iter() {
                sum += coupling(i.start + di, j.start + dj, k.start + dk, l.start + dl) * value;
            }
            sum
        });
        fock.accumulate(s![i, j], 1.0, &fock_tile)?;
        own_tasks += 1;
    }

    let mut difference = GlobalArray::from_shape_fn(&world, (N, N), |(i, j)| expected(i, j))?;
    difference.scaled_add(-1.0, &fock)?;
    let error = difference.norm_max()?;
    let energy = fock.dot(&d)?;
    let tasks = world.all_gather(own_tasks)?;
    assert!(error < 1e-11, "the matrix is off by {error}");
    if world.rank() == 0 {
        println!("fock: energy {energy:.6}, off by {error:.1e}, tasks by rank {tasks:?}");
    }
    Ok(())
}
