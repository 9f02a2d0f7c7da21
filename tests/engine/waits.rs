//! A wait that can only come from mismatched collectives ends the job. Any other wait goes on.

use crate::support::{start_mpi, with_runtime};
use harness::{Job, on_ranks};
use mpi::Threading;
use rma_engine::{Group, Rank, Runtime};
use std::thread::{scope, sleep};
use std::time::Duration;

fn two_splits(runtime: &Runtime) -> [Group; 2] {
    let world = runtime.world();
    [(); 2].map(|()| world.subgroup(world.ranks()).unwrap())
}

#[test]
fn one_thread_that_takes_two_splits_in_another_order_ends_the_job() {
    for job in [Job::ranks(2), Job::over_ucx("AAB")] {
        let outcome = job.time_limit(60).run_test(|| {
            let mpi = mpi::initialize_with_threading(Threading::Funneled)
                .unwrap()
                .0;
            let runtime = Runtime::start(&mpi.world()).unwrap();
            two_splits(&runtime)[runtime.rank().index() % 2]
                .sync()
                .unwrap();
        });
        outcome.assert_failure(&["mismatched collectives", "Group::sync"]);
    }
}

/// Each rank waits for the next rank, in a group whose collective the next rank has not entered.
#[test]
fn ranks_that_wait_in_a_circle_end_the_job() {
    for job in [Job::ranks(3), Job::over_mpi("ABC")] {
        let outcome = job.time_limit(60).run_test(|| {
            with_runtime(|runtime| {
                let me = runtime.rank();
                runtime
                    .group([me, Rank((me.0 + 1) % 3)])
                    .unwrap()
                    .sync()
                    .unwrap();
            })
        });
        outcome.assert_failure(&["mismatched collectives"]);
    }
}

#[test]
fn a_late_rank_or_a_late_thread_is_no_mismatch() {
    on_ranks([Job::ranks(3), Job::over_ucx("AAB")], || {
        let mpi = start_mpi();
        let runtime = Runtime::start(&mpi.world()).unwrap();
        let me = runtime.rank().index();
        let splits = two_splits(&runtime);
        let late = Duration::from_millis(2500);
        scope(|scope| {
            scope.spawn(|| splits[me % 2].sync().unwrap());
            sleep(late);
            splits[1 - me % 2].sync().unwrap();
        });
        sleep(late * u32::from(me == 2));
        runtime.shutdown().unwrap();
    });
}

/// While one thread is inside `with_mpi`, a collective on another thread makes no call to MPI.
#[test]
fn a_library_that_calls_mpi_has_it_to_itself_when_threads_are_serialized() {
    on_ranks([Job::over_ucx("AB")], || {
        let mpi = mpi::initialize_with_threading(Threading::Serialized)
            .unwrap()
            .0;
        let runtime = Runtime::start(&mpi.world()).unwrap();
        let [first, second] = two_splits(&runtime);
        scope(|scope| {
            let library = || {
                crate::spy::messages_of(|| {
                    scope.spawn(|| second.sync().unwrap());
                    sleep(Duration::from_millis(200));
                })
            };
            assert_eq!(first.with_mpi(library).unwrap(), []);
        });
    });
}
