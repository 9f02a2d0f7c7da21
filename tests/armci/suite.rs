//! All the default ARMCI cases on each placement and route, and the cases that need their own job.

use crate::programs::{
    CASES, full_size, ours, pass, pass_but_skip, served_with_windows, with_runner,
};
use harness::{Job, Mpi};

const NEED_TWO_RANKS: &[&str] = &[
    "send_and_receive",
    "third_rank_never_reads_stale_data_after_a_fence",
];

/// The cases that need threads, or need progress while a rank is outside MPI.
pub const NEED_A_SERVER: &[&str] = &[
    "tickets_are_unique_and_gap_free_while_their_owner_computes",
    "four_threads_of_each_rank_call_at_once",
    "write_lands_with_no_further_call_from_its_sender",
    "operations_finish_while_the_targets_compute",
];

const NEEDS_FEW_RANKS: &str = "freed_memory_serves_larger_arrays_beside_a_live_one";

/// The cases that skip themselves in `job`. They are `of_route`, which the job's route cannot run,
/// and the cases that need a different number of ranks.
fn skips(job: &Job, of_route: &[&'static str]) -> Vec<&'static str> {
    match job.size() {
        1 => [of_route, NEED_TWO_RANKS].concat(),
        2 => of_route.into(),
        _ => [of_route, &[NEEDS_FEW_RANKS]].concat(),
    }
}

fn two_servers(job: Job) -> Job {
    job.env("GA_RS_SERVERS", "rank")
}

pub fn whole_suite(job: Job, of_route: &[&'static str]) {
    pass_but_skip(&CASES, &job, &[], &skips(&job, of_route));
}

macro_rules! whole_suite {
    ($($(#[$attribute:meta])* $name:ident: $job:expr, $skips:expr;)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            whole_suite($job, $skips);
        }
    )*};
}

whole_suite! {
    one_rank: Job::ranks(1), &[];
    two_ranks: Job::ranks(2), &[];
    three_ranks: Job::ranks(3), &[];
    seven_ranks: Job::ranks(7), &[];
    one_domain_per_rank: Job::ranks(2).env("GA_RS_DOMAINS", "rank"), &[];
    served_ab: Job::over_ucx("AB"), &[];
    served_aabb: Job::over_mpi("AABB"), &[];
    ucx_with_two_servers_on_a_host: two_servers(Job::over_ucx("AABB")), &[];
    #[ignore = "long"] mpi_with_two_servers_on_a_host: two_servers(Job::over_mpi("AABB")), &[];
    #[ignore = "long"] mpi_without_waking: Job::over_mpi("AAB").env("GA_RS_WAKE", "off"), &[];
    #[ignore = "long"] ucx_with_rdma: Job::over_ucx("AAB").env("GA_RS_BULK", "rdma"), &[];
    #[ignore = "long"] served_abc: Job::over_ucx("ABC").env("GA_RS_ROUTE", "served"), &[];
    #[ignore = "long"] served_abab: Job::over_ucx("ABAB").env("GA_RS_ROUTE", "auto"), &[];
    rma_ab: Job::over_rma("AB"), NEED_A_SERVER;
    #[ignore = "long"] rma_aabb: Job::over_rma("AABB"), NEED_A_SERVER;
    rma_abc: Job::over_rma("ABC"), NEED_A_SERVER;
    #[ignore = "long"] rma_abab: Job::over_rma("ABAB"), NEED_A_SERVER;
    #[ignore = "long"] full_size_on_one_host: full_size(Job::ranks(4)), &[];
    #[ignore = "long"] full_size_served: full_size(Job::over_ucx("AB")), &[];
    #[ignore = "long"] full_size_rma: full_size(Job::over_rma("AB")), NEED_A_SERVER;
}

#[test]
fn served_with_bulk_through_windows() {
    if let Some(job) = served_with_windows("AAB") {
        whole_suite(job, &[]);
    }
}

#[test]
fn threads_on_the_rma_route() {
    if Mpi::is_open_mpi_4() {
        return harness::skip("Open MPI 4 has no windows over TCP under MPI_THREAD_MULTIPLE");
    }
    let job = Job::over_rma("AB").env("MPIR_CVAR_DEFAULT_THREAD_LEVEL", "MPI_THREAD_MULTIPLE");
    let job = job.env("OMPI_MPI_THREAD_LEVEL", 3);
    pass(&CASES, &job, &["four_threads_of_each_rank_call_at_once"]);
}

#[test]
#[ignore = "long"]
fn stress_with_many_seeds() {
    for seed in 2..12 {
        for job in [Job::ranks(3), Job::over_ucx("AABB"), Job::over_rma("ABAB")] {
            pass(&CASES, &job.env("ARMCI_TEST_SEED", seed), &["stress"]);
        }
    }
}

/// Each of these cases starts and ends MPI itself, or needs a certain placement.
macro_rules! own_jobs {
    ($($name:ident: $jobs:expr;)*) => {$(
        #[test]
        fn $name() {
            for job in $jobs {
                pass(&CASES, &job, &[stringify!($name)]);
            }
        }
    )*};
}

own_jobs! {
    plain_init_keeps_the_communicator_of_init_mpi_comm: [Job::over_ucx("AAB")];
    cleanup_is_local_and_repeatable: [Job::ranks(2), Job::over_ucx("AB")];
    msg_init_starts_mpi_and_msg_finalize_ends_it: [Job::over_ucx("AB")];
    mpi_may_end_while_the_library_is_initialised:
        [Job::ranks(2), Job::over_ucx("AAB"), Job::over_mpi("AAB"), Job::over_rma("AB")];
    helper_takes_no_signal_meant_for_the_application: [Job::over_ucx("AB")];
    flag_follows_a_burst_of_single_words: [Job::over_ucx("AB"), Job::over_ucx("AAB"), Job::over_rma("AB")];
    vector_reads_every_source_before_it_writes_any:
        [Job::ranks(2), Job::ranks(2).env("GA_RS_CHECK", 1), Job::over_rma("AAB")];
}

#[test]
fn profiler_overrides_weak_symbols() {
    let program = with_runner("profiler", vec!["tests/armci/profiler.c".into()], &ours());
    pass(&program, &Job::ranks(2), &[]);
}

#[test]
fn a_misspelt_or_empty_choice_of_cases_fails() {
    let run = |cases| Job::ranks(1).run(&*CASES, cases);
    run(&["stres"]).assert_failure(&["there is no case stres"]);
    run(&["stress", "-stress"]).assert_failure(&["no case is left to run"]);
}

#[test]
#[should_panic(expected = "the cases that skipped themselves")]
fn an_unexpected_skip_fails() {
    pass(&CASES, &Job::ranks(1), &["stress", NEED_TWO_RANKS[0]]);
}
