//! Times `ga-core`'s tensors, solvers and sparse matrices beside what a user would write otherwise.
//!
//! The arguments name the groups of rows to run. With none, all run.

mod assembly;
mod banded;
mod contractions;
mod dense_ccsd;
mod products;
#[cfg(feature = "scalapack")]
mod solvers;
mod sparse;
mod sums;

use ga_core::{Group, Result};
use std::time::Instant;

/// The medians of the slowest rank's seconds, over `repeats` turns of each contender.
fn race<const N: usize>(
    world: &Group,
    repeats: usize,
    mut contenders: [&mut dyn FnMut() -> Result<()>; N],
) -> Result<[f64; N]> {
    let mut seconds = [const { Vec::new() }; N];
    for _ in 0..repeats {
        for (contender, seconds) in contenders.iter_mut().zip(&mut seconds) {
            world.sync()?;
            let start = Instant::now();
            contender()?;
            seconds.push(world.all_reduce(start.elapsed().as_secs_f64(), f64::max)?);
        }
    }
    Ok(seconds.map(median))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints our seconds beside the other contender's seconds.
fn report(world: &Group, row: &str, [ours, other]: [f64; 2]) {
    if world.rank() == 0 {
        let ratio = other / ours;
        let ours = ours * 1e3;
        let other = other * 1e3;
        println!("{row:<24} {ours:9.3} ms, against {other:9.3} ms: {ratio:.2} times as fast");
    }
}

/// Whole numbers from -3 to 3, so that sums are exact in any order.
fn pattern(indices: &[usize]) -> f64 {
    let mut hash = 7;
    for index in indices {
        hash = (hash * 31 + index) % 1009;
    }
    (hash % 7) as f64 - 3.0
}

fn main() -> Result<()> {
    type Rows = (&'static str, fn(&Group) -> Result<()>);
    let groups: &[Rows] = &[
        ("transform", products::transform),
        ("contractions", contractions::all),
        ("banded", banded::product),
        ("dense-ccsd", dense_ccsd::iteration),
        ("tall", products::tall),
        ("sparse", sparse::stencil),
        ("sums", sums::sums),
        ("assemble", assembly::assemble),
        ("transpose", assembly::transpose),
        ("square", assembly::square),
        #[cfg(feature = "scalapack")]
        ("solve", solvers::solve),
        #[cfg(feature = "scalapack")]
        ("eigh", solvers::eigh),
    ];
    let world = ga_core::init()?;
    let wanted = Vec::from_iter(std::env::args().skip(1));
    let names = Vec::from_iter(groups.iter().map(|&(name, _)| name.to_owned()));
    assert!(
        wanted.iter().all(|name| names.contains(name)),
        "the groups are {names:?}"
    );
    for (name, run_rows) in groups {
        if wanted.is_empty() || wanted.iter().any(|argument| argument == name) {
            run_rows(&world)?;
        }
    }
    Ok(())
}
