//! Every kind of synchronisation.

use crate::support::Ring;
use mpi::traits::*;
use rma_window::{Assert, Flush, LockKind, Result, op};

cases![
    fences,
    post_start_and_test,
    exclusive_locks_exclude,
    two_locks_at_once,
    flushes_complete_at_the_target,
    local_flushes_free_the_buffer,
    a_slice_waits_for_every_writer,
];

fn fences(ring: &Ring) -> Result<()> {
    ring.each_flavor(&[0, 0], |window, places| {
        let first = places.at(ring.next, 0);
        let second = places.at(ring.next, 1);
        window.fence(Assert::NONE, |epoch| {
            let mut value = ring.me;
            epoch.step(Assert::NONE, |step| step.put(&value, first))?;
            epoch.step(Assert::NONE, |step| {
                step.get(&mut value, places.at(ring.me, 0))
            })?;
            epoch.step(Assert::NONE, |step| {
                step.accumulate(&value, second, op::Sum)
            })
        })?;
        assert_eq!(
            places.mine(window)?,
            [ring.previous, (ring.previous + ring.size - 1) % ring.size]
        );
        Ok(())
    })
}

fn post_start_and_test(ring: &Ring) -> Result<()> {
    let only = |rank| ring.world.group().include(&[rank]);
    let origin = only(ring.previous);
    let target = only(ring.next);
    ring.each_flavor(&[-1; 3], |window, places| {
        window.post(&origin, Assert::NONE, |exposure| {
            exposure.start(&target, Assert::NONE, |epoch| {
                epoch.put(&ring.me, places.at(ring.next, 0))
            })
        })?;
        let mut seen = -1;
        window.post(&origin, Assert::NONE, |exposure| {
            assert!(!exposure.test()?, "nobody has started");
            ring.world.barrier();
            exposure.start(&target, Assert::NONE, |epoch| {
                if ring.size > 1 {
                    refused!(epoch.put(&0, places.at(ring.me, 0)), Sync, "does not cover");
                }
                epoch.get(&mut seen, places.at(ring.next, 0))?;
                epoch.put(&7, places.at(ring.next, 1))
            })?;
            while !exposure.test()? {}
            assert!(exposure.test()?);
            Ok(())
        })?;
        assert_eq!(seen, ring.me);

        // Rank 0 only calls `start`, and the other ranks only call `post`.
        let others = ring.world.group().exclude(&[0]);
        match ring.me {
            0 => window.start(&others, Assert::NONE, |epoch| {
                (1..ring.size).try_for_each(|rank| epoch.put(&8, places.at(rank, 2)))
            })?,
            _ => window.post(&only(0), Assert::NONE, |_| Ok(()))?,
        }
        assert_eq!(
            places.mine(window)?,
            [ring.previous, 7, if ring.me == 0 { -1 } else { 8 }]
        );
        Ok(())
    })
}

fn exclusive_locks_exclude(ring: &Ring) -> Result<()> {
    ring.each_flavor(&[0], |window, places| {
        for _ in 0..10 {
            window.lock(LockKind::Exclusive, 0, Assert::NONE, |epoch| {
                let mut count = 0;
                epoch.batch(Flush::Target(0), |batch| {
                    batch.get(&mut count, places.at(0, 0))
                })?;
                count += 1;
                epoch.batch(Flush::Local(0), |batch| batch.put(&count, places.at(0, 0)))
            })?;
        }
        assert_eq!(
            places.mine(window)?,
            [if ring.me == 0 { 10 * ring.size } else { 0 }]
        );
        Ok(())
    })
}

fn two_locks_at_once(ring: &Ring) -> Result<()> {
    if ring.size < 3 {
        return ring.skip("needs three ranks");
    }
    ring.each_flavor(&[-1, -1], |window, places| {
        window.lock(LockKind::Shared, ring.next, Assert::NONE, |outer| {
            outer.lock(LockKind::Shared, ring.previous, Assert::NONE, |inner| {
                outer.put(&ring.me, places.at(ring.next, 0))?;
                inner.put(&ring.me, places.at(ring.previous, 1))
            })
        })?;
        assert_eq!(places.mine(window)?, [ring.previous, ring.next]);
        Ok(())
    })
}

fn flushes_complete_at_the_target(ring: &Ring) -> Result<()> {
    let mut window = ring.allocate::<i32>(3)?;
    window.lock_all(Assert::NONE, |epoch| {
        for (cell, value) in [1, 2, 3].iter().enumerate() {
            epoch.put(value, (ring.next, cell))?;
            match cell {
                0 => epoch.flush(ring.next)?,
                1 => epoch.flush_all()?,
                _ => epoch.flush_collective()?,
            }
            if cell < 2 {
                ring.world.barrier();
                epoch.sync()?;
            }
            assert_eq!(epoch.local()?.load(cell)?, *value);
        }
        epoch.local()?.store(0, ring.me)?;
        epoch.flush_collective()?;
        let mut seen = -1;
        epoch.batch(Flush::All, |batch| batch.get(&mut seen, (ring.next, 0)))?;
        assert_eq!(seen, ring.next);
        Ok(())
    })
}

fn local_flushes_free_the_buffer(ring: &Ring) -> Result<()> {
    const LEN: usize = 50_000;
    ring.each_flavor(&vec![0u8; 2 * LEN], |window, places| {
        window.lock_all(Assert::NONE, |epoch| {
            let mut buffer = vec![0; LEN];
            for (half, flush) in [Flush::Local(ring.next), Flush::LocalAll]
                .into_iter()
                .enumerate()
            {
                let target = places.at(ring.next, half * LEN);
                buffer.fill(5);
                epoch.batch(flush, |batch| batch.put(&buffer, target))?;
                buffer.fill(0);
                epoch.flush(ring.next)?;
                epoch.batch(flush, |batch| batch.get(&mut buffer, target))?;
                assert!(buffer == [5; LEN], "{:?} {flush:?}", epoch.flavor());
            }
            Ok(())
        })?;
        assert!(places.mine(window)? == [5; 2 * LEN]);
        Ok(())
    })
}

fn a_slice_waits_for_every_writer(ring: &Ring) -> Result<()> {
    let mut window = ring.allocate::<i32>(1)?;
    let last = ring.size - 1;
    let pause = || std::thread::sleep(std::time::Duration::from_millis(30));
    let write = |window: &mut rma_window::Window<i32>, value| match ring.me == last {
        true => window.lock(LockKind::Shared, 0, Assert::NONE, |epoch| {
            epoch.put(&value, (0, 0))
        }),
        false => Ok(()),
    };
    // The first write is delayed, so `with_local` must wait for it. The second write comes as early
    // as it can, and must not land while rank 0 still has its slice.
    if ring.me == last {
        pause();
    }
    write(&mut window, 1)?;
    window.with_local(|mine| {
        if ring.me == 0 {
            pause();
            assert_eq!(std::hint::black_box(mine), [1]);
        }
    })?;
    write(&mut window, 2)?;
    assert_eq!(window.into_vec()?, [if ring.me == 0 { 2 } else { 0 }]);
    Ok(())
}
