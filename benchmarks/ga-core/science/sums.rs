//! Reductions, against what a user would write otherwise.

use crate::{race, report};
use ga_core::Result;
use ga_core::prelude::*;

pub fn sums(world: &Group) -> Result<()> {
    let a = GlobalArray::from_elem(world, (10_000_000, 4), 0.1_f32)?;
    for (row, columns) in [("sum", 4), ("sum of three columns", 3)] {
        let own_sum = |blocks: &[ga_core::Block<f32, Ix2>]| -> f32 {
            (blocks.iter())
                .map(|block| block.view().slice(s![.., ..columns]).sum())
                .sum()
        };
        let mut ours = || a.slice(s![.., ..columns])?.sum().map(drop);
        let mut by_hand = || world.sum(a.local(own_sum)?).map(drop);
        let seconds = race(world, 11, [&mut ours, &mut by_hand])?;
        report(world, row, seconds);
    }
    let cyclic = GlobalArray::from_elem(
        world,
        Layout::new((2000, 2000)).block_cyclic((16, 16)),
        0.1_f32,
    )?;
    for (row, a, axis) in [
        ("sum_axis, tall", &a, 0),
        ("sum_axis(0), cyclic", &cyclic, 0),
        ("sum_axis(1), cyclic", &cyclic, 1),
    ] {
        let mut by_sum = || a.sum_axis(Axis(axis)).map(drop);
        let mut by_fold = || a.fold_axis(Axis(axis), 0.0, |sum, x| sum + x).map(drop);
        let seconds = race(world, 5, [&mut by_sum, &mut by_fold])?;
        report(world, row, seconds);
    }
    Ok(())
}
