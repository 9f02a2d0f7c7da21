//! Starting and stopping, and the faults that end a job.

use crate::support::{at, next, start_mpi, with_runtime, zeroed};
use harness::{Job, on_ranks};
use mpi::Threading;
use rma_engine::{Error, Op, Rank, Route, Runtime};

fn threads_named(name: &str) -> Vec<std::path::PathBuf> {
    let tasks = std::fs::read_dir("/proc/self/task")
        .unwrap()
        .map(|task| task.unwrap().path());
    tasks
        .filter(|task| {
            std::fs::read_to_string(task.join("comm")).is_ok_and(|comm| comm.trim() == name)
        })
        .collect()
}

#[test]
fn one_helper_per_host_takes_no_signal_and_ends_with_mpi() {
    on_ranks(
        [Job::ranks(2), Job::over_ucx("AAB"), Job::over_rma("AB")],
        || {
            let mpi = start_mpi();
            let runtime = Runtime::start(&mpi.world()).unwrap();
            let memory = zeroed(&runtime.world(), 8);
            std::thread::sleep(std::time::Duration::from_millis(200));
            let helpers = threads_named("ga-rs helper");
            assert_eq!(
                helpers.len(),
                usize::from(runtime.size() == 3 && runtime.rank() != Rank(1))
            );
            for helper in helpers {
                let status = std::fs::read_to_string(helper.join("status")).unwrap();
                let blocked = status
                    .lines()
                    .find_map(|line| line.strip_prefix("SigBlk:"))
                    .unwrap();
                let blocked = u64::from_str_radix(blocked.trim(), 16).unwrap();
                assert!(
                    [libc::SIGINT, libc::SIGALRM, libc::SIGUSR1]
                        .iter()
                        .all(|signal| blocked >> (signal - 1) & 1 == 1)
                );
            }
            at(&memory, next(&runtime.world()), 0).put(&[9_i64]);
            drop(mpi);
            assert_eq!(at(&memory, runtime.rank().index(), 0).word(), 9);
            assert_eq!(
                (runtime.world().sync(), runtime.shutdown()),
                (Err(Error::Stopped), Ok(()))
            );
            while !threads_named("ga-rs helper").is_empty() {}
        },
    );
}

#[test]
fn an_impossible_or_misspelt_route_fails_on_every_rank() {
    let asking = |route, phrase| {
        Job::over_ucx("AB")
            .env("GA_RS_ROUTE", route)
            .env("PHRASE", phrase)
    };
    on_ranks(
        [
            asking("srved", "use one of auto, served, rma"),
            asking("served", "UCX cannot be used").env("NO_UCX", 1),
        ],
        || {
            let mpi = mpi::initialize_with_threading(Threading::Single).unwrap().0;
            crate::plan::break_ucx_if_asked();
            let message = Runtime::start(&mpi.world()).unwrap_err().to_string();
            assert!(
                message.contains(&std::env::var("PHRASE").unwrap()),
                "{message}"
            );
        },
    );
}

#[test]
fn without_threads_the_route_is_rma_and_other_threads_are_refused() {
    on_ranks([Job::over_mpi("AB").with_tcp_windows()], || {
        let mpi = mpi::initialize_with_threading(Threading::Single).unwrap().0;
        let runtime = Runtime::start(&mpi.world()).unwrap();
        let memory = zeroed(&runtime.world(), 8);
        let far = at(&memory, next(&runtime.world()), 0);
        assert_eq!(runtime.route(far.rank), Ok(Route::Rma));
        let outcome = std::thread::scope(|scope| {
            scope.spawn(|| far.write(Op::Put, &[1_i64])).join().unwrap()
        });
        assert_eq!((outcome, far.word()), (Err(Error::ThreadLevel), 0));
    });
}

#[test]
fn a_panic_that_reaches_finalize_ends_the_job() {
    let outcome = Job::over_ucx("AAB").run_test(|| {
        drop(std::panic::take_hook());
        with_runtime(|runtime| {
            assert_ne!(runtime.rank(), Rank(0));
            runtime.world().broadcast(0, &mut [0_u8]).unwrap();
        });
    });
    outcome.assert_failure(&["a panic reached MPI_Finalize"]);
}

#[test]
fn mismatched_collectives_end_the_job() {
    for job in [Job::ranks(2), Job::over_ucx("AB")] {
        let outcome = job.run_test(|| {
            with_runtime(|runtime| {
                runtime
                    .world()
                    .all_reduce(&mut vec![0_u8; 1 + 5000 * runtime.rank().index()], u8::max)
                    .unwrap()
            });
        });
        outcome.assert_failure(&["mismatched collectives"]);
    }
}
