//! The request-based operations.

use crate::support::Ring;
use rma_window::{Assert, Flush, Result, op};

cases![
    buffers_come_back,
    thousands_unfinished,
    forgotten_requests_end_with_their_batch
];

fn buffers_come_back(ring: &Ring) -> Result<()> {
    ring.each_flavor(&[0i64; 2], |window, places| {
        let mut buffer = [3, 4];
        let mut earlier = [0; 2];
        let mut one = 0;
        let target = places.at(ring.next, 0);
        window.lock_all(Assert::NONE, |epoch| {
            let buffer = epoch.rput(&mut buffer, target)?.wait()?;
            *buffer = [10, 20];
            epoch.flush(ring.next)?;
            let buffer = epoch.raccumulate(buffer, target, op::Sum)?.wait()?;
            let (buffer, earlier) = epoch
                .rget_accumulate(buffer, &mut earlier, target, op::Sum)?
                .wait()?;
            assert_eq!(*earlier, [13, 24]);
            assert_eq!(
                *epoch
                    .rget_accumulate(&1, &mut one, target, op::Replace)?
                    .wait()?
                    .1,
                23
            );
            epoch.flush(ring.next)?;
            let mut request = epoch.rget(buffer, target)?;
            while !request.test()? {}
            assert_eq!(*request.wait()?, [1, 44]);
            assert!(epoch.rput(&[], target)?.test()?);
            Ok(())
        })?;
        assert_eq!(places.mine(window)?, [1, 44]);
        Ok(())
    })
}

fn thousands_unfinished(ring: &Ring) -> Result<()> {
    let first: Vec<u32> = (0..2000).collect();
    ring.each_flavor(&first, |window, places| {
        let mut seen = vec![u32::MAX; first.len()];
        window.lock_all(Assert::NONE, |epoch| {
            let get = |(at, cell)| epoch.rget(cell, places.at(ring.next, at));
            let requests: Vec<_> = seen
                .iter_mut()
                .enumerate()
                .map(get)
                .collect::<Result<_>>()?;
            for (request, expected) in requests.into_iter().zip(&first).rev() {
                assert_eq!(request.wait()?, expected);
            }
            Ok(())
        })
    })
}

fn forgotten_requests_end_with_their_batch(ring: &Ring) -> Result<()> {
    ring.each_flavor(&[ring.me; 999], |window, places| {
        window.lock_all(Assert::NONE, |epoch| {
            let mut seen = vec![-1; 999];
            epoch.batch(Flush::Local(ring.next), |batch| {
                batch
                    .rget(&mut seen, places.at(ring.next, 0))
                    .map(std::mem::forget)
            })?;
            assert_eq!(seen, [ring.next; 999]);
            Ok(())
        })
    })
}
