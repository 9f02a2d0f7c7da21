//! Views and reductions along axes, reshaping and copies between groups, against `ndarray`.

use crate::random::{Number, Operand, Random};
use crate::refusals::refused;
use ga_core::Result;
use ga_core::prelude::*;

/// `shape` without its first `dropped` axes, and with some of the other axes shrunk to length 1.
pub fn narrower(random: &mut Random, shape: &[usize], dropped: usize) -> Vec<usize> {
    let shrink = |&len: &usize| if random.one_in(3) { 1 } else { len };
    shape[dropped..].iter().map(shrink).collect()
}

pub fn views(world: &Group, random: &mut Random) -> Result<()> {
    let shape = random.shape();
    let order = random.shuffled(shape.len());
    let axis = Axis(random.below(shape.len()));
    let dropped = random.below(shape.len());
    let small = narrower(random, &shape, dropped);
    let mut a = random.operand::<f64>(world, &shape)?;
    let mut b = random.operand::<f64>(world, &small)?;
    let len = shape[axis.0];
    let kind = random.below(3);
    let index = random.below(len + 1);
    a.with(|a, mut model| {
        assert_eq!(
            a.permuted_axes(&order[..])?.to_array()?,
            model.view().permuted_axes(&order[..])
        );
        b.with(|b, small| {
            let wide = b.broadcast(&shape[..])?;
            let expected = small.broadcast(&shape[..]).unwrap();
            assert_eq!(
                (wide.to_array()?.view(), wide.sum()?),
                (expected.view(), expected.sum())
            );
            assert_eq!(wide.sum_axis(axis)?.to_array()?, expected.sum_axis(axis));
            assert_eq!(
                wide.t().to_shape(wide.len())?.to_array()?,
                expected.t().flatten()
            );
            if kind == 0 {
                model.assign(&expected);
                return a.assign(&wide);
            }
            model.scaled_add(2.0, &expected);
            a.permuted_axes_mut(&order[..])?
                .scaled_add(2.0, &*wide.permuted_axes(&order[..])?)
        })?;
        if index < len {
            model.index_axis_mut(axis, index).mapv_inplace(|x| x + 1.0);
            a.index_axis_mut(axis, index)?
                .par_mapv_inplace(|x| x + 1.0)?;
            assert_eq!(
                a.index_axis(axis, index)?.to_array()?,
                model.index_axis(axis, index)
            );
        }
        let (mut low, high) = a.split_at_mut(axis, index)?;
        let (mut low_model, high_model) = model.view_mut().split_at(axis, index);
        assert_eq!(high.to_array()?, high_model);
        if high.shape()[axis.0] > 0 {
            let first = high.index_axis(axis, 0)?;
            let first_model = high_model.index_axis(axis, 0);
            for i in 0..index.min(2) {
                low.index_axis_mut(axis, i)?
                    .par_zip_mut_with(&first, |x, y| *x -= y)?;
                low_model
                    .index_axis_mut(axis, i)
                    .scaled_add(-1.0, &first_model);
            }
        }
        let weight =
            |index: IxDyn| (0..index.ndim()).map(|i| (i + 1) * index[i]).sum::<usize>() as f64;
        model
            .indexed_iter_mut()
            .for_each(|(index, x)| *x += weight(index));
        a.indexed_mapv_inplace(|index, x| x + weight(index))
    })?;
    a.pair.check();
    Ok(())
}

fn reduce(world: &Group, random: &mut Random, shape: &[usize]) -> Result<()> {
    let order = random.shuffled(shape.len());
    let axis = Axis(random.below(shape.len()));
    let reshaped: Vec<_> = random
        .shuffled(shape.len())
        .iter()
        .map(|&i| shape[i])
        .collect();
    let layout = random.layout(world, IxDyn(&reshaped));
    random.operand::<f64>(world, shape)?.with(|a, model| {
        let a = a.permuted_axes(&order[..])?;
        let model = model.permuted_axes(&order[..]);
        assert_eq!(
            a.to_shape(layout)?.to_array()?,
            model.to_shape(&reshaped[..]).unwrap()
        );
        assert_eq!(a.sum_axis(axis)?.to_array()?, model.sum_axis(axis));
        let ordered = |hash: &i32, x: &f64| hash.wrapping_mul(31).wrapping_add(*x as i32);
        let expected = model.fold_axis(axis, 1, ordered);
        assert_eq!(a.fold_axis(axis, 1, ordered)?.to_array()?, expected);
        let by_lanes = a.map_axis(axis, |lane| {
            lane.iter().fold(1, |hash, x| ordered(&hash, x))
        })?;
        assert_eq!(by_lanes.to_array()?, expected);
        let Some(means) = model.mean_axis(axis) else {
            refused(a.mean_axis(axis), "is empty, so it has no mean_axis");
            refused(a.min_axis(axis), "is empty");
            return Ok(());
        };
        assert_eq!(a.mean_axis(axis)?.to_array()?, means);
        assert_eq!(
            a.min_axis(axis)?.to_array()?,
            model.fold_axis(axis, 99.0, |a, b| b.min(*a))
        );
        assert_eq!(
            a.max_axis(axis)?.to_array()?,
            model.fold_axis(axis, -99.0, |a, b| b.max(*a))
        );
        Ok(())
    })
}

pub fn reductions(world: &Group, random: &mut Random) -> Result<()> {
    let shape = random.shape();
    reduce(world, random, &shape)
}

pub fn large_reductions(world: &Group, random: &mut Random) -> Result<()> {
    if world.size() <= 2 {
        reduce(world, random, &[2, 34_000])?;
    }
    let complex = random.pair::<Complex32, _>(world, Ix2(4, 50))?;
    assert_eq!(
        complex.global.mean_axis(Axis(0))?.to_array()?,
        complex.model.mean_axis(Axis(0)).unwrap()
    );
    let whole = GlobalArray::from_shape_fn(world, 99, |i| i64::MAX - i as i64)?;
    assert_eq!(whole.min_axis(Axis(0))?.get_element(())?, i64::MAX - 98);
    let holed = GlobalArray::from_shape_fn(world, 99, |i| if i == 50 { f64::NAN } else { 1.0 })?;
    assert!(holed.max_axis(Axis(0))?.sum()?.is_nan() && holed.min_axis(Axis(0))?.sum()?.is_nan());
    Ok(())
}

pub fn between_groups(world: &Group, random: &mut Random) -> Result<()> {
    let shape = random.shape();
    let mut side = || -> Result<Option<Operand<i32>>> {
        let all = random.one_in(3);
        let first = random.below(world.size());
        let inside = (0..world.size()).map(|rank| random.one_in(2) || all || rank == first);
        let inside = inside.collect::<Vec<_>>()[world.rank()];
        let group = world.split(inside.into())?;
        let mut own = Random::new(random.below(1 << 30));
        inside
            .then(|| own.operand::<i32>(&group, &shape))
            .transpose()
    };
    let mut source = side()?;
    let mut target = side()?;
    let values = random.values::<i32, _>(IxDyn(&shape));
    let mut copy = |source: Option<&Patch<i32, IxDyn>>| match &mut target {
        Some(target) => target.with(|patch, mut model| {
            model.assign(&values);
            world.copy(source, Some(patch))
        }),
        None => world.copy(source, None),
    };
    match &mut source {
        Some(source) => source.with(|patch, _| {
            patch.indexed_mapv_inplace(|index, _| values[index])?;
            copy(Some(patch))
        })?,
        None => copy(None)?,
    }
    target.iter().for_each(|target| target.pair.check());
    Ok(())
}

pub fn refusals(world: &Group, _: &mut Random) -> Result<()> {
    let mut a = GlobalArray::from_elem(world, (2, 3), f64::of(1, 0))?;
    let mut b = GlobalArray::zeros(world, (3, 2))?;
    refused(
        a.permuted_axes([1, 1]),
        "[1, 1] does not list each of 2 axes once",
    );
    refused(
        a.index_axis(Axis(1), 3),
        "index 3 is out of bounds for axis 1",
    );
    refused(a.index_axis(Axis(1), usize::MAX), "out of bounds");
    refused(
        a.split_at_mut(Axis(0), 3),
        "index 3 is out of bounds for axis 0",
    );
    refused(
        a.sum_axis(Axis(2)),
        "axis 2 does not exist: there are 2 axes",
    );
    refused(a.broadcast((4, 3)), "[2, 3] cannot be broadcast to [4, 3]");
    refused(a.broadcast((1 << 60, 2, 3)), "overflows");
    refused(
        a.to_shape(7),
        "shapes [2, 3] and [7] have different numbers",
    );
    refused(
        world.copy(Some(&a), Some(&mut b)),
        "expected [3, 2], found [2, 3]",
    );
    refused(world.copy(Some(&a), None), "no rank passed a target");
    let hosts = std::env::var("HARNESS_PLACEMENT").unwrap();
    let host = |rank: usize| {
        hosts
            .as_bytes()
            .get(rank)
            .map_or(0, |letter| letter.saturating_sub(b'A').into())
    };
    assert_eq!(
        world.hosts(),
        (0..world.size()).map(host).collect::<Vec<usize>>()
    );
    if world.size() > 1 {
        refused(
            a.sum_axis(Axis(world.rank().min(1))),
            "Axis(1)) in sum_axis at ",
        );
        let source = (world.rank() == 0).then_some(&*a);
        refused(
            world.copy(source, Some(&mut b.t_mut())),
            "but 1 of this group passed it",
        );
    }
    Ok(())
}
