//! Ownership, views of blocks, ghost cells and printing.

use crate::random::Random;
use ga_core::Result;
use ga_core::ndarray::Slice;
use ga_core::prelude::*;
use std::ops::Range;

fn within(bounds: &[Range<usize>]) -> impl Fn(ga_core::ndarray::AxisDescription) -> Slice {
    |axis| bounds[axis.axis.0].clone().into()
}

pub fn blocks(world: &Group, random: &mut Random) -> Result<()> {
    let shape = random.shape();
    let mut pair = random.pair::<i32, _>(world, IxDyn(&shape))?;
    let global = &mut pair.global;
    let model = &mut pair.model;
    let bounds = global.local(|blocks| {
        for block in blocks {
            assert_eq!(block.view(), model.slice_each_axis(within(&block.bounds())));
            assert_eq!(global.owner(block.start()), Ok(world.rank()));
        }
        blocks
            .iter()
            .map(|block| block.bounds())
            .collect::<Vec<_>>()
    })?;
    assert_eq!(bounds, global.local_bounds());

    // Each rank fills its blocks with its own number. The queries about owners must agree with
    // those numbers.
    let sign = world.rank() as i32;
    global.local_mut(|blocks| blocks.iter_mut().for_each(|b| b.view_mut().fill(sign)))?;
    (model.indexed_iter_mut()).for_each(|(at, cell)| *cell = global.owner(at).unwrap() as i32);
    let info = &random.patch(&shape)[..];
    let patch = global.slice(info)?;
    let owners = model.slice(info);
    let mut covered = ArrayD::from_elem(patch.shape(), 0);
    for part in patch.owners() {
        let owners = owners.slice_each_axis(within(&part.bounds));
        assert!(!owners.is_empty() && owners.iter().all(|&rank| rank == part.rank as i32));
        assert!(patch.bounds(part.rank)?.contains(&part.bounds));
        (covered.slice_each_axis_mut(within(&part.bounds))).mapv_inplace(|times| times + 1);
    }
    assert!(covered.iter().all(|&times| times == 1));
    assert_eq!(
        world.sum(patch.local_bounds().len() as i32)?,
        patch.owners().len() as i32
    );
    pair.check();
    Ok(())
}

pub fn ghosts(world: &Group, random: &mut Random) -> Result<()> {
    const UNTOUCHED: i32 = 99;
    let shape: Vec<_> = random.shape().into_iter().take(3).collect();
    let widest = [0, 130, 6, 3][shape.len()];
    let widths: Vec<_> = shape.iter().map(|_| random.below(widest)).collect();
    let wraps: Vec<_> = shape.iter().map(|_| random.one_in(2)).collect();
    let layout = random.layout(world, IxDyn(&shape));
    let mut a = GlobalArray::zeros(world, layout.ghosts(&widths[..]).periodic(wraps.clone()))?;
    let model = random.values::<i32, _>(IxDyn(&shape));
    a.local_mut(|blocks| {
        for block in blocks {
            assert!(block.with_ghosts().iter().all(|&cell| cell == 0));
            block.with_ghosts_mut().fill(UNTOUCHED);
            block
                .indexed_iter_mut()
                .for_each(|(at, cell)| *cell = model[at]);
        }
    })?;
    // A copy keeps the boundary values.
    let mut a = a.duplicate()?;
    a.update_ghosts()?;
    a.local(|blocks| {
        for block in blocks {
            let padded = block.with_ghosts();
            let start = block.start();
            for (at, cell) in padded.indexed_iter() {
                let index = (0..shape.len()).map(|i| {
                    let index = (start[i] + at[i]) as isize - widths[i] as isize;
                    (if wraps[i] {
                        index.rem_euclid(shape[i] as isize)
                    } else {
                        index
                    }) as usize
                });
                let expected = model.get(&index.collect::<Vec<_>>()[..]);
                assert_eq!(
                    cell,
                    expected.unwrap_or(&UNTOUCHED),
                    "{:?} at {at:?}",
                    a.layout()
                );
            }
        }
    })
}

pub fn printing(world: &Group, random: &mut Random) -> Result<()> {
    let large = [&[700][..], &[12, 50], &[11, 60], &[7, 12, 13]][random.below(4)];
    let shape = if random.one_in(2) {
        large.into()
    } else {
        random.shape()
    };
    let pair = random.pair::<f64, _>(world, IxDyn(&shape))?;
    let global = &pair.global;
    let model = &pair.model;
    if world.rank() == 0 {
        assert_eq!(format!("{global:5.1}"), format!("{model:5.1}"));
        assert_eq!(format!("{:#}", global.t()), format!("{:#}", model.t()));
    }
    Ok(())
}
