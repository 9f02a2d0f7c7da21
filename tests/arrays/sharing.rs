//! Ranks at work on the same things at once: atomics, counters, mutexes, groups and requests.

use crate::random::Random;
use ga_core::Result;
use ga_core::prelude::*;

pub fn contention(world: &Group, _: &mut Random) -> Result<()> {
    let size = world.size() as i64;
    let rounds = 30;
    let mut cells = GlobalArray1::<i64>::zeros(world, 8)?;
    let mutexes = world.mutexes(5)?;
    for round in 0..rounds {
        cells.accumulate(s![..4], 2, &Array1::ones(4))?;
        cells.read_inc(0, 1)?;
        cells.scatter_accumulate(&[1, 1], 1, &[1, 1])?;
        let _guard = match round % 2 {
            0 => mutexes.lock(4)?,
            _ => std::iter::repeat_with(|| mutexes.try_lock(4).unwrap())
                .find_map(|guard| guard)
                .unwrap(),
        };
        assert!(mutexes.try_lock(4)?.is_none() && mutexes.lock(4).is_err());
        let old = cells.get_element(7)?;
        cells.put_element(7, old + 1)?;
    }
    world.sync()?;
    assert_eq!(
        cells.to_array()?,
        array![3, 4, 2, 2, 0, 0, 0, 1] * size * rounds
    );

    let mut counter = world.task_counter(100)?;
    for _ in 0..2 {
        let mut drawn = [0; 100];
        counter.by_ref().for_each(|task| drawn[task] += 1);
        world.all_reduce_slice(&mut drawn, |a, b| a + b)?;
        assert_eq!((drawn, counter.next()), ([1; 100], None));
        counter.reset()?;
    }

    // The fence makes the data land before the flag is set, even though the data and the flag have
    // different owners.
    let last = world.size() - 1;
    let mut flag = GlobalArray1::<i32>::zeros(world, 1)?;
    if world.rank() == last {
        cells.put_element(7, -1)?;
        world.fence(cells.owner(7)?)?;
        flag.read_inc(0, 1)?;
    }
    while flag.read_inc(0, 0)? == 0 {
        std::thread::yield_now();
    }
    assert_eq!(cells.get_element(7)?, -1);
    Ok(())
}

pub fn groups(world: &Group, random: &mut Random) -> Result<()> {
    let me = world.rank();
    let color = world.rank() % 2;
    let half = world.split(color)?;
    assert_eq!(
        (half.rank(), half.size()),
        (me / 2, (world.size() + 1 - color) / 2)
    );
    assert!(
        half.all_gather(me)?
            .into_iter()
            .eq((color..world.size()).step_by(2))
    );
    assert_eq!(half.all_reduce(me, usize::min)?, color);
    let mut words = [me; 300];
    half.broadcast_slice(half.size() - 1, &mut words)?;
    assert_eq!(words, [color + 2 * (half.size() - 1); 300]);

    // The halves do different work at the same time, and copy from an array of the world.
    let whole = GlobalArray::from_shape_fn(world, 30, |i| i as f64)?;
    let mut part = GlobalArray1::zeros(&half, 30)?;
    part.local_mut(|blocks| {
        (blocks.iter_mut())
            .try_for_each(|b| whole.get_into(s![b.bounds()[0].clone()], &mut b.view_mut()))
    })??;
    assert_eq!(part.sum()?, 435.0);
    assert_eq!(part.assign(&whole).is_ok(), world.size() == 1);
    let mut random = Random::new((random.below(1000), color));
    (0..2 + color).try_for_each(|_| crate::algorithms::elementwise::<f64>(&half, &mut random))
}

pub fn requests(world: &Group, _: &mut Random) -> Result<()> {
    let a = GlobalArray::from_shape_fn(world, (64, 3000), |(i, j)| (i * j) as f64)?;
    let mut rows = Array2::zeros((64, 3000));
    world.scope(|scope| {
        let start = |(i, row)| scope.get_into(&a, s![i, ..], row);
        let requests: Result<Vec<_>> = rows.rows_mut().into_iter().enumerate().map(start).collect();
        // The array is dropped before the requests are complete. Its memory must not be reused
        // while they are in flight.
        drop(a);
        for (i, request) in requests?.into_iter().enumerate().rev() {
            if i % 2 == 0 {
                #[allow(clippy::forget_non_drop, reason = "the scope alone must complete it")]
                std::mem::forget(request);
                continue;
            }
            while !request.test()? {
                std::thread::yield_now();
            }
            assert_eq!(request.wait()?[2999], (i * 2999) as f64);
        }
        Ok(())
    })?;
    assert!(rows.indexed_iter().all(|((i, j), &x)| x == (i * j) as f64));
    Ok(())
}

/// Rank 0 drops an array early and goes on. The other ranks still use the whole array, including
/// the part that rank 0 owns.
pub fn drops(world: &Group, _: &mut Random) -> Result<()> {
    let kept = Some(GlobalArray::from_elem(world, 1000, 5)?).filter(|_| world.rank() != 0);
    world.sync()?;
    let _other = GlobalArray::from_elem(world, 1000, 6)?;
    if let Some(kept) = kept {
        assert_eq!(kept.to_array()?, Array1::from_elem(1000, 5));
    }
    Ok(())
}
