//! The plan that real jobs take, with default settings unless a test says otherwise.

use crate::support::start_mpi;
use harness::{Job, Mpi, on_ranks};
use mpi::Threading;
use rma_engine::Runtime;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs, thread};

/// If `NO_UCX` is set, turns off every transport of the engine's UCX. MPI's own UCX is not
/// affected, because MPI has already read its settings.
pub fn break_ucx_if_asked() {
    if env::var_os("NO_UCX").is_some() {
        // SAFETY: no other thread of the test uses the environment.
        unsafe { env::set_var("UCX_TLS", "none") };
    }
}

fn has_cards() -> bool {
    let has = |class| fs::read_dir(class).is_ok_and(|cards| cards.count() != 0);
    let has_cards = has("/sys/class/infiniband") || has("/sys/class/cxi");
    if has_cards {
        harness::skip("this machine has a fast network, so its default plan is another");
    }
    has_cards
}

#[test]
fn the_plan_comes_with_its_reasons() {
    if has_cards() {
        return;
    }
    let expecting =
        |job: Job, plan, passed_over| job.env("PLAN", plan).env("PASSED_OVER", passed_over);
    let jobs = [
        expecting(
            Job::hosts("AB"),
            "over UCX, with messages only",
            "no host has a card",
        ),
        expecting(
            Job::hosts("AB").env("NO_UCX", 1),
            "over MPI",
            "UCX cannot be used",
        ),
        expecting(
            Job::over_mpi("AB"),
            "over MPI, with messages only",
            "GA_RS_CHANNEL=mpi",
        ),
    ];
    on_ranks(jobs, || {
        let mpi = start_mpi();
        break_ucx_if_asked();
        let runtime = Runtime::start(&mpi.world()).unwrap();
        let setup = runtime.setup();
        let last = setup.passed_over.last().unwrap();
        assert!(
            setup.route_reason.starts_with(&env::var("PLAN").unwrap()),
            "{setup:?}"
        );
        assert!(
            last.contains(&env::var("PASSED_OVER").unwrap()),
            "{setup:?}"
        );
        crate::atomics::sums_and_fetch_adds(&runtime);
    });
}

/// Every start must choose UCX. Below `MPI_THREAD_MULTIPLE`, any other plan would have no helper
/// thread.
#[test]
fn fifty_starts_on_busy_cores_take_one_plan() {
    if has_cards() {
        return;
    }
    on_ranks([Job::hosts("AB").time_limit(300)], || {
        let mpi = mpi::initialize_with_threading(Threading::Funneled)
            .unwrap()
            .0;
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    std::hint::spin_loop()
                }
            });
            for _ in 0..50 {
                let runtime = Runtime::start(&mpi.world()).unwrap();
                let plan = runtime.setup().route_reason;
                assert!(
                    plan.ends_with("UCX reaches the other hosts by TCP"),
                    "{plan}"
                );
                runtime.shutdown().unwrap();
            }
            is_done.store(true, Relaxed);
        });
    });
}

#[test]
fn open_mpi_keeps_its_thread_level_unless_its_ucx_is_known_to_have_threads() {
    if Mpi::current() != Mpi::OpenMpi {
        return harness::skip("only Open MPI drops UCX for its thread level");
    }
    let with_layer = |layer| Job::ranks(1).env("OMPI_MCA_pml", layer);
    let jobs = [
        with_layer("ucx").env("WANTED", "if loaded"),
        with_layer("ucx")
            .env("GA_RS_CHANNEL", "mpi")
            .env("WANTED", "always"),
        with_layer("^ucx").env("WANTED", "always"),
    ];
    on_ranks(jobs, || {
        let is_loaded = || {
            fs::read_to_string("/proc/self/maps")
                .unwrap()
                .contains("libucp")
        };
        let was_loaded = is_loaded();
        let wanted = was_loaded || env::var("WANTED").unwrap() == "always";
        // SAFETY: the handler only ends the process.
        unsafe { libc::pthread_atfork(Some(forked), None, None) };
        assert_eq!(rma_engine::wants_helper_thread(), wanted);
        assert_eq!(is_loaded(), was_loaded);
    });
}

extern "C" fn forked() {
    eprintln!("the engine forked");
    std::process::abort();
}
