//! One rank drops its windows before the others, as when an error leaves its `main` by `?`.

use crate::support::Ring;
use harness::{Job, Outcome};
use rma_window::{Assert, Result, Window};
use std::time::Duration;

/// Rank 0 fails alone and leaves by `?`, while the others go on with the older or the newer window.
fn leave_early(job: Job, others: fn(&mut Window<i32>, &mut Window<i32>) -> Result<()>) -> Outcome {
    let main = || {
        let universe = mpi::initialize().unwrap();
        let ring = Ring::new(universe.world());
        let mut older = ring.allocate(1)?;
        let mut newer = ring.allocate(1)?;
        newer.local()?.load(usize::from(ring.me == 0))?;
        others(&mut older, &mut newer)
    };
    job.time_limit(20).run_test(|| {
        if let Err(error) = main() {
            eprintln!("main failed: {error}");
            std::process::exit(1);
        }
    })
}

#[test]
fn while_the_others_fence() {
    for job in [Job::ranks(3), Job::hosts("AB").with_tcp_windows()] {
        leave_early(job, |_, newer| newer.superstep(|_| Ok(())))
            .assert_failure(&["rank 0 is freeing a window", "is in a fence"]);
    }
}

#[test]
fn while_the_others_use_another_window() {
    leave_early(Job::ranks(3), |older, _| older.with_local(|_| ()))
        .assert_failure(&["rank 0 is freeing a window", "on another window"]);
}

#[test]
fn while_the_others_flush_together() {
    leave_early(Job::ranks(3), |_, newer| {
        newer.lock_all(Assert::NONE, |epoch| epoch.flush_collective())
    })
    .assert_failure(&["main failed"]);
}

#[test]
fn between_the_steps_of_a_fence_epoch() {
    let outcome = Job::ranks(2).time_limit(20).run_test(|| {
        let universe = mpi::initialize().unwrap();
        let mut window = Ring::new(universe.world()).allocate::<i32>(1).unwrap();
        let fenced = window.fence(Assert::NONE, |epoch| {
            epoch.local()?.load(usize::from(epoch.rank() == 0))?;
            (0..3).try_for_each(|_| epoch.step(Assert::NONE, |_| Ok(())))
        });
        assert!(fenced.is_err());
    });
    outcome.assert_failure(&["rank 0 is freeing a window", "is in a fence"]);
}

#[test]
fn a_member_that_is_only_slow_is_waited_for() {
    let outcome = Job::ranks(2).run_test(|| {
        let universe = mpi::initialize().unwrap();
        let ring = Ring::new(universe.world());
        let _windows = [ring.allocate::<i32>(1), ring.allocate(1)].map(Result::unwrap);
        std::thread::sleep(Duration::from_secs(12 * ring.me as u64));
    });
    let notice = "rank 0 has waited 10 s for rank 1 to drop a window";
    outcome.assert_success().assert_printed(&[notice]);
}
