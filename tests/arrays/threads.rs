//! Threads that share an array and a counter, phases of several arrays, and overlapped ghost updates.

use crate::random::Random;
use crate::refusals::refused;
use ga_core::Result;
use ga_core::prelude::*;

pub fn sharing(world: &Group, random: &mut Random) -> Result<()> {
    const TASKS: usize = 240;
    let mut sums = random.pair::<i64, _>(world, Ix2(9, 7))?;
    let mut taken = GlobalArray1::<i32>::zeros(world, TASKS)?;
    let tile = random.values::<i64, _>(Ix2(5, 7));
    let tasks = world.task_counter(TASKS)?;
    let shared_sums = sums.global.shared();
    let shared_taken = taken.shared();
    let work = || {
        (&tasks).try_for_each(|task| {
            shared_sums.accumulate(s![task % 5..task % 5 + 5, ..], 2, &tile)?;
            shared_sums.scatter_accumulate(&[(0, 0), (8, 6)], 1, &[1, 3])?;
            assert_eq!(shared_taken.read_inc(task, 1)?, 0);
            shared_taken.put(s![task], &(shared_taken.get(s![task])? + 1))
        })
    };
    std::thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(work))
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })?;
    for task in 0..TASKS {
        sums.model
            .slice_mut(s![task % 5..task % 5 + 5, ..])
            .scaled_add(2, &tile);
        sums.model[(0, 0)] += 1;
        sums.model[(8, 6)] += 3;
    }
    sums.check();
    assert_eq!((taken.min()?.0, taken.max()?.0), (2, 2));
    Ok(())
}

pub fn one_phase(world: &Group, random: &mut Random) -> Result<()> {
    let shape = Ix2(1 + random.below(12), 1 + random.below(12));
    let layout = random
        .layout(world, shape)
        .ghosts((1, 2))
        .periodic([true, false]);
    let mut a = GlobalArray::from_shape_fn(world, layout, |(i, j)| (100 * i + j) as f64)?;
    let mut b = GlobalArray2::<i32>::zeros_like(&a)?;
    let mut c = a.duplicate()?;
    world.local((&a, &mut b, &mut c), |(a, mut b, mut c)| {
        for ((a, b), c) in a.iter().zip(&mut b).zip(&mut c) {
            b.view_mut().zip_mut_with(&a.view(), |b, &a| *b = a as i32);
            c.view_mut().scaled_add(1.0, &a.view());
        }
    })?;
    assert_eq!((f64::from(b.sum()?), c.sum()?), (a.sum()?, 2.0 * a.sum()?));

    c.assign(&a).and_then(|()| c.update_ghosts())?;
    let expected = c.local(|blocks| {
        Vec::from_iter(blocks.iter().map(|block| block.with_ghosts().to_owned()))
    })?;
    a.update_ghosts_with(|update| {
        let interiors = update.interiors();
        for ((block, interior), expected) in update.wait()?.iter().zip(&interiors).zip(&expected) {
            assert_eq!(
                (block.with_ghosts(), block.view()),
                (expected.view(), interior.with_ghosts())
            );
            assert_eq!(block.bounds(), interior.bounds());
        }
        assert_eq!(interiors.len(), expected.len());
        Ok(())
    })?;
    // The ghost cells are up to date when the call returns, even if the closure never waits for
    // them.
    a.scale(2.0)
        .and_then(|()| a.update_ghosts_with(|_| Ok(())))?;
    a.local(|blocks| {
        (blocks.iter().zip(&expected))
            .for_each(|(block, old)| assert_eq!(block.with_ghosts(), 2.0 * old))
    })?;
    if world.size() > 1 {
        let outcome = match world.rank() {
            0 => world.local((&a, &mut b), |_| ()),
            _ => world.local((&mut a, &b), |_| ()),
        };
        refused(outcome, "[true, false]");
    }
    Ok(())
}
