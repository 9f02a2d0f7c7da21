//! What a server does between requests.

use crate::support::{at, next, with_runtime, zeroed};
use harness::{Job, on_ranks};
use mpi::Threading;
use rma_engine::{Rank, Rmw, Route, Runtime};
use std::time::Duration;
use std::{fs, thread};

#[test]
fn ucx_serves_busy_targets_and_any_thread_whatever_the_level_of_mpi() {
    on_ranks([Job::over_ucx("AAB")], || {
        let mpi = mpi::initialize_with_threading(Threading::Single).unwrap().0;
        let runtime = Runtime::start(&mpi.world()).unwrap();
        let world = runtime.world();
        let memory = zeroed(&runtime.world(), 8);
        assert_eq!(
            runtime.route(Rank(2 - runtime.rank().0 / 2 * 2)),
            Ok(Route::Served)
        );
        crate::progress::busy_target(&runtime);
        let sent = crate::spy::messages_of(|| {
            thread::scope(|scope| drop(scope.spawn(|| at(&memory, next(&world), 0).add(&[5]))));
        });
        world.sync().unwrap();
        assert_eq!((sent.len(), at(&memory, world.member(), 0).word()), (0, 5));
    });
}

/// How often the helper threads of this process have gone to sleep.
fn helper_sleeps() -> Vec<u64> {
    let statuses = fs::read_dir("/proc/self/task")
        .unwrap()
        .map(|task| task.unwrap().path().join("status"));
    let helpers = statuses
        .filter_map(|path| fs::read_to_string(path).ok())
        .filter(|status| status.contains("ga-rs helper"));
    let sleeps = |status: String| {
        status.lines().find_map(|line| {
            line.strip_prefix("voluntary_ctxt_switches:")?
                .trim()
                .parse()
                .ok()
        })
    };
    helpers.map(|status| sleeps(status).unwrap()).collect()
}

#[test]
fn an_idle_server_sleeps_until_it_is_woken() {
    let two_servers = |job: Job| job.env("GA_RS_SERVERS", "rank");
    on_ranks(
        [Job::over_ucx("AAB"), Job::over_mpi("ABA")].map(two_servers),
        || {
            with_runtime(|runtime| {
                let world = runtime.world();
                let memory = zeroed(&runtime.world(), 8);
                for member in 0..world.size() {
                    at(&memory, member, 0).update(Rmw::FetchAdd(1_i64));
                    thread::sleep(Duration::from_millis(100));
                }
                let before = helper_sleeps();
                let start = std::time::Instant::now();
                thread::sleep(Duration::from_millis(500));
                // A server that takes short naps, in place of one long sleep, goes to sleep every
                // 1.5 ms. Load on the machine can only lower the count.
                let sleeps = helper_sleeps()[0] - before[0];
                let most = start.elapsed().as_millis() as u64 / 5;
                assert!(before.len() == 1 && sleeps < most, "{sleeps} sleeps");
                world.sync().unwrap();
                assert_eq!(at(&memory, next(&world), 0).word(), 3);
            });
        },
    );
}
