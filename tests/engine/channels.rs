//! The choice of a channel, and what a server does between requests.

use crate::support::{at, next, over_mpi, served, start_mpi, with_runtime, zeroed};
use harness::{Job, Mpi, compile, on_ranks, scratch};
use mpi::Threading;
use rma_engine::{Rank, Rmw, Route, Runtime};
use std::time::Duration;
use std::{env, fs, thread};

/// With `NO_UCX` set, leaves the engine's UCX no transport. MPI has read its settings by now.
pub fn break_ucx_if_asked() {
    if env::var_os("NO_UCX").is_some() {
        // SAFETY: no other thread of the test uses the environment.
        unsafe { env::set_var("UCX_TLS", "none") };
    }
}

fn over_ucx(placement: &str) -> Job {
    served(placement).env("GA_RS_CHANNEL", "ucx")
}

#[test]
fn the_choice_comes_with_its_reason() {
    let jobs = [
        served("AB").env("REASON", "for 8 bytes"),
        served("AB")
            .env("NO_UCX", 1)
            .env("REASON", "the channel is MPI, as UCX cannot be used"),
        over_mpi("AB").env("REASON", "the channel is MPI, as GA_RS_CHANNEL=mpi"),
        over_ucx("AB").env("REASON", "as the settings ask; large transfers go"),
    ];
    on_ranks(jobs, || {
        let mpi = start_mpi();
        break_ucx_if_asked();
        let runtime = Runtime::start(&mpi.world()).unwrap();
        let reason = runtime.setup().route_reason;
        assert!(reason.contains(&env::var("REASON").unwrap()), "{reason}");
        crate::atomics::sums_and_fetch_adds(&runtime);
        // MPICH 4.0 cannot be finalised while the helper is inside it.
        runtime.shutdown().unwrap();
    });
}

#[test]
fn ucx_serves_busy_targets_and_any_thread_whatever_the_level_of_mpi() {
    on_ranks([over_ucx("AAB")], || {
        let mpi = mpi::initialize_with_threading(Threading::Single).unwrap().0;
        let runtime = Runtime::start(&mpi.world()).unwrap();
        let (world, memory) = (runtime.world(), zeroed(&runtime.world(), 8));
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
    on_ranks([over_ucx("AAB"), over_mpi("ABA")].map(two_servers), || {
        with_runtime(|runtime| {
            let (world, memory) = (runtime.world(), zeroed(&runtime.world(), 8));
            for member in 0..world.size() {
                at(&memory, member, 0).update(Rmw::FetchAdd(1_i64));
                thread::sleep(Duration::from_millis(100));
            }
            let (before, start) = (helper_sleeps(), std::time::Instant::now());
            thread::sleep(Duration::from_millis(500));
            // A server that naps does so every 1.5 ms. Load on the machine can only lower the count.
            let (sleeps, most) = (
                helper_sleeps()[0] - before[0],
                start.elapsed().as_millis() as u64 / 5,
            );
            assert!(before.len() == 1 && sleeps < most, "{sleeps} sleeps");
            world.sync().unwrap();
            assert_eq!(at(&memory, next(&world), 0).word(), 3);
        });
    });
}

/// The stand-in has every function that the engine looks for, and says that it has no threads.
#[test]
fn open_mpi_keeps_its_thread_level_where_ucx_has_no_threads() {
    if Mpi::current() != Mpi::OpenMpi {
        return harness::skip("only Open MPI drops UCX for its thread level");
    }
    if !Mpi::is_debians() {
        return harness::skip("this Open MPI may load its own UCX before the stand-in");
    }
    let folder = scratch().join("ucx-without-threads");
    if env::var_os("WANTED").is_none() {
        let bindings = include_str!("../../rma-engine/src/sys/ucx/library.rs").lines();
        let names =
            bindings.filter_map(|line| Some(line.strip_prefix("    uc")?.split_once('(')?.0));
        let function = |name| match name {
            "p_get_version" => "void ucp_get_version(int *major) { *major = 2; }\n".into(),
            _ => format!("int uc{name}(void) {{ return 0; }}\n"),
        };
        fs::create_dir_all(&folder).unwrap();
        fs::write(
            folder.join("ucp.c"),
            names.map(function).collect::<String>(),
        )
        .unwrap();
        compile(
            "ucx-without-threads/libucp.so.0",
            ["-shared", "-fPIC", folder.join("ucp.c").to_str().unwrap()],
        );
    }
    let job = Job::ranks(1).env("OMPI_MCA_pml", "ucx");
    let without_threads = job.clone().env(
        "LD_LIBRARY_PATH",
        format!(
            "{}:{}",
            folder.display(),
            env::var("LD_LIBRARY_PATH").unwrap_or_default()
        ),
    );
    let jobs = [
        job.env("WANTED", true),
        without_threads.clone().env("WANTED", false),
        without_threads
            .env("GA_RS_CHANNEL", "mpi")
            .env("WANTED", true),
    ];
    on_ranks(jobs, || {
        assert_eq!(
            rma_engine::wants_helper_thread().to_string(),
            env::var("WANTED").unwrap()
        )
    });
}
