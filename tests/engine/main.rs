//! `rma-engine` on real ranks: one host, and pretend hosts on both routes.

mod atomics;
mod channels;
mod collectives;
mod memory;
mod model;
mod plan;
mod progress;
mod refusals;
mod spy;
mod start;
mod support;
mod threads;
mod traffic;
mod verbs;
mod waits;

use harness::{Job, Mpi, on_ranks};
use rma_engine::{Route, Runtime};
use support::{far_route, with_runtime};

type Case = fn(&Runtime);

/// Each case's name and body. A job takes long to launch, so each job runs every case.
const CASES: &[(&str, Case)] = &[
    ("strided transfers match a model", model::strided),
    ("vector transfers match a model", model::vector),
    ("large transfers keep their order", model::large_then_small),
    (
        "sums and fetch-adds are atomic together",
        atomics::sums_and_fetch_adds,
    ),
    ("swaps lose no value", atomics::swaps),
    ("mutexes exclude", atomics::mutexes),
    ("threads share a rank", atomics::threads),
    ("handles are independent and unlimited", progress::handles),
    (
        "collectives complete writes",
        progress::collectives_complete_writes,
    ),
    ("a fence is seen by a third rank", progress::fence),
    (NEEDS_A_SERVER, progress::busy_target),
    (
        "collectives give every member the same",
        collectives::on_many_groups,
    ),
    ("disjoint groups allocate at once", memory::disjoint_groups),
    ("dropped memory waits for every member", memory::drops),
    (
        "freed memory returns to the host",
        memory::returns_to_the_host,
    ),
    ("a shortage is reported to all", memory::shortage),
    ("bad input changes nothing", refusals::bad_input),
];

/// The case that cannot run on the `rma` route, where operations wait for their target to call MPI.
const NEEDS_A_SERVER: &str = "a busy target is served";

/// Runs the cases whose names contain `$CASE`.
fn all_cases() {
    let only = std::env::var("CASE").unwrap_or_default();
    let chosen: Vec<_> = CASES
        .iter()
        .filter(|(name, _)| name.contains(&only))
        .collect();
    assert!(!chosen.is_empty(), "no case matches CASE={only}");
    with_runtime(|runtime| {
        for (name, case) in chosen {
            if *name != NEEDS_A_SERVER || far_route() == Route::Served {
                println!("rank {}: {name}", runtime.rank());
                case(runtime);
            }
        }
    });
}

#[test]
fn a_misspelt_case_fails() {
    let outcome = Job::ranks(1).env("CASE", "typo").run_test(all_cases);
    outcome.assert_failure(&["no case matches CASE=typo"]);
}

#[test]
fn on_one_host() {
    on_ranks(Job::one_host(), all_cases);
}

#[test]
fn on_the_served_route() {
    let jobs = [
        Job::over_mpi("AB"),
        Job::over_ucx("ABC"),
        Job::over_ucx("AABB"),
        Job::over_mpi("ABAB").env("GA_RS_SERVERS", "rank"),
    ];
    on_ranks(jobs, all_cases);
}

/// Over TCP, UCX only imitates RDMA. The second job lets UCX use shared memory between the pretend
/// hosts, where a transfer really needs no help from its target.
#[test]
fn on_the_served_route_with_rdma() {
    let job = Job::over_ucx("AAB").env("GA_RS_BULK", "rdma");
    on_ranks([job.clone(), job.env("UCX_TLS", "sm,tcp,self")], all_cases);
}

#[test]
fn on_the_rma_route() {
    on_ranks(["AB", "AABB", "ABC", "ABAB"].map(Job::over_rma), all_cases);
    harness::skip(&format!("\"{NEEDS_A_SERVER}\" needs the served route"));
}

#[test]
fn on_the_served_route_with_windows() {
    if Mpi::is_open_mpi_4() {
        return harness::skip("Open MPI 4 has no windows over TCP under MPI_THREAD_MULTIPLE");
    }
    on_ranks(
        [Job::over_mpi("AAB").env("GA_RS_BULK", "windows")],
        all_cases,
    );
}
