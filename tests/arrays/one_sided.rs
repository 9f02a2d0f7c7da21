//! One rank moves data, and all compare the array with its model.

use crate::random::{Number, Pair, Random};
use ga_core::Result;
use ga_core::prelude::*;

pub fn patches<T: Number>(world: &Group, random: &mut Random) -> Result<()> {
    let shape = random.shape();
    let mut pair = random.pair::<T, _>(world, IxDyn(&shape))?;
    for kind in 0..4 {
        let Pair { global, model } = &mut pair;
        // A patch of a patch.
        let outer = random.patch(&shape);
        let mut global = global.slice_mut(&outer[..])?;
        let mut model = model.slice_mut(&outer[..]);
        let info = &random.patch(model.shape())[..];
        let mut model = model.slice_mut(info);
        let values = random.strided::<T>(model.shape());
        let mut out = random.strided::<T>(model.shape());
        let mut later = random.strided::<T>(model.shape());
        let alpha = random.number::<T>();
        let acts = random.below(world.size()) == world.rank();
        match kind % 2 {
            0 => model.assign(&values),
            _ => model.zip_mut_with(&values, |y, &x| *y = *y + alpha * x),
        }
        if acts {
            world.scope(|scope| match kind {
                0 => global.put(info, &values),
                1 => global.accumulate(info, alpha, &values),
                2 => scope.put(&mut global, info, values.view())?.wait(),
                _ => scope
                    .accumulate(&mut global, info, alpha, values.view())?
                    .wait(),
            })?;
            // No fence is needed before reading back, because a rank's operations on each owner
            // keep their order.
            global.get_into(info, &mut out)?;
            world.scope(|scope| scope.get_into(&global, info, later.view_mut()).map(drop))?;
            for found in [global.get(info)?, out, later] {
                assert_eq!(found, model, "{global:?} at {info:?}");
            }
        }
        pair.check();
    }
    Ok(())
}

pub fn lists(world: &Group, random: &mut Random) -> Result<()> {
    let shape: Vec<_> = random.shape().iter().map(|&len| len.max(1)).collect();
    let mut operand = random.operand::<i64>(world, &shape)?;
    // Now and then the list is long enough to be sent in several batches.
    let count = if random.one_in(10) {
        20_000
    } else {
        random.below(50)
    };
    let mut index = || {
        IxDyn(
            &shape
                .iter()
                .map(|&len| random.below(len))
                .collect::<Vec<_>>(),
        )
    };
    let at = (0..count).map(|_| index()).collect::<Vec<_>>();
    let one = index();
    let table = random.values::<i64, _>(IxDyn(&shape));
    let added = random.values(Ix1(count)).to_vec();
    let acts = random.below(world.size()) == world.rank();
    let blocking = random.one_in(2);
    operand.with(|global, mut model| {
        let values: Vec<_> = at.iter().map(|at| table[at]).collect();
        at.iter().for_each(|at| model[at] = table[at]);
        at.iter()
            .zip(&added)
            .for_each(|(at, added)| model[at] += 3 * added);
        if acts {
            let mut found = vec![0; count];
            if blocking {
                global.scatter(&at, &values)?;
                global.scatter_accumulate(&at, 3, &added)?;
                found = global.gather(&at)?;
            } else {
                world.scope(|scope| {
                    scope.scatter(global, &at, &values)?.wait()?;
                    scope.scatter_accumulate(global, &at, 3, &added)?.wait()?;
                    scope.gather(global, &at, &mut found).map(drop)
                })?;
            }
            assert!(found.into_iter().eq(at.iter().map(|at| model[at])));
            assert_eq!(global.get_element(one.clone())?, model[&one]);
            global.put_element(one.clone(), 1 << 40)?;
            assert_eq!(global.read_inc(one.clone(), -5)?, 1 << 40);
        }
        model[&one] = (1 << 40) - 5;
        Ok(())
    })?;
    operand.pair.check();
    Ok(())
}

pub fn periodic(world: &Group, random: &mut Random) -> Result<()> {
    let shape: Vec<_> = random
        .shape()
        .iter()
        .take(4)
        .map(|&len| len.max(1))
        .collect();
    let mut operand = random.operand::<f64>(world, &shape)?;
    let start: Vec<_> = shape
        .iter()
        .map(|_| random.below(200) as isize - 100)
        .collect();
    // Draws values whose shape wraps round each axis at most `laps` times.
    let mut values_within = |laps: usize| {
        let sizes: Vec<_> = shape
            .iter()
            .map(|len| random.below(laps * len + 1))
            .collect();
        random.strided::<f64>(&sizes)
    };
    let small = values_within(1);
    let large = values_within(2);
    let wrapped = |mut at: IxDyn| {
        let wrap = |i: usize, at| (start[i] + at as isize).rem_euclid(shape[i] as isize);
        (0..shape.len()).for_each(|i| at[i] = wrap(i, at[i]) as usize);
        at
    };
    let mut out = random.strided(large.shape());
    let actor = random.below(world.size());
    operand.with(|global, mut model| {
        small
            .indexed_iter()
            .for_each(|(at, &x)| model[wrapped(at)] = x);
        large
            .indexed_iter()
            .for_each(|(at, &x)| model[wrapped(at)] += 2.0 * x);
        if world.rank() == actor {
            global.put_periodic(&start, &small)?;
            global.accumulate_periodic(&start, 2.0, &large)?;
            global.get_periodic(&start, &mut out)?;
            assert!(out.indexed_iter().all(|(at, &x)| x == model[wrapped(at)]));
        }
        Ok(())
    })?;
    operand.pair.check();
    Ok(())
}

/// Uses elements of 3 bytes, a size that has no kernel of its own.
pub fn plain_data(world: &Group, random: &mut Random) -> Result<()> {
    let model = Array2::from_shape_fn((9, 14), |(i, j)| [i as u8, j as u8, 7]);
    let mut a = GlobalArray::from_elem(world, random.layout(world, Ix2(9, 14)), [1_u8; 3])?;
    let mut b = GlobalArray::zeros(world, random.layout(world, Ix2(14, 9)))?;
    if world.rank() == 0 {
        assert_eq!(a.gather(&[(8, 13)])?, [[1; 3]]);
        a.put(s![..;-1, ..], &model.slice(s![..;-1, ..]))?;
    }
    b.assign(&a.t())?;
    assert_eq!(b.to_array()?, model.t());
    Ok(())
}
