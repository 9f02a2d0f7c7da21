//! All the default ARMCI cases on each placement and route, and the cases that need their own job.

use crate::programs::{
    CASES, full_size, ours, pass, rma, served, served_with_windows, with_runner,
};
use harness::{Job, Mpi};

/// Some cases need two ranks, threads, or progress outside MPI. No other may skip itself.
fn whole_suite(job: Job, unmet_needs: &[&str]) {
    let outcome = pass(&CASES, &job, &[]);
    for line in outcome.output.lines() {
        let excused = unmet_needs.iter().any(|need| line.contains(need));
        let excused = excused || line.ends_with("nproc <= 2");
        assert!(!line.starts_with("skipped") || excused, "{job:?}: {line}");
    }
}

const RMA_LACKS: &[&str] = &["on_rma_route", "MPI_THREAD_MULTIPLE"];

macro_rules! whole_suite {
    ($($(#[$attribute:meta])* $name:ident: $job:expr, $unmet_needs:expr;)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            whole_suite($job, $unmet_needs);
        }
    )*};
}

whole_suite! {
    one_rank: Job::ranks(1), &["nproc >= 2"];
    two_ranks: Job::ranks(2), &[];
    three_ranks: Job::ranks(3), &[];
    seven_ranks: Job::ranks(7), &[];
    one_domain_per_rank: Job::ranks(2).env("GA_RS_DOMAINS", "rank"), &[];
    served_ab: served("AB"), &[];
    served_aabb: served("AABB"), &[];
    #[ignore = "long"] served_abc: served("ABC").env("GA_RS_ROUTE", "served"), &[];
    served_abab: served("ABAB").env("GA_RS_ROUTE", "auto"), &[];
    rma_ab: rma("AB"), RMA_LACKS;
    #[ignore = "long"] rma_aabb: rma("AABB"), RMA_LACKS;
    rma_abc: rma("ABC"), RMA_LACKS;
    #[ignore = "long"] rma_abab: rma("ABAB"), RMA_LACKS;
    #[ignore = "long"] full_size_on_one_host: full_size(Job::ranks(4)), &[];
    #[ignore = "long"] full_size_served: full_size(served("AB")), &[];
    #[ignore = "long"] full_size_rma: full_size(rma("AB")), RMA_LACKS;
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
    let job = rma("AB").env("MPIR_CVAR_DEFAULT_THREAD_LEVEL", "MPI_THREAD_MULTIPLE");
    let job = job.env("OMPI_MPI_THREAD_LEVEL", 3);
    pass(&CASES, &job, &["four_threads_of_each_rank_call_at_once"]);
}

#[test]
#[ignore = "long"]
fn stress_with_many_seeds() {
    for seed in 2..12 {
        for job in [Job::ranks(3), served("AABB"), rma("ABAB")] {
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
    plain_init_keeps_the_communicator_of_init_mpi_comm: [served("AAB")];
    cleanup_is_local_and_repeatable: [Job::ranks(2), served("AB")];
    msg_init_starts_mpi_and_msg_finalize_ends_it: [served("AB")];
    mpi_may_end_while_the_library_is_initialised: [Job::ranks(2), served("AAB"), rma("AB")];
    helper_takes_no_signal_meant_for_the_application: [served("AB")];
    flag_follows_a_burst_of_single_words: [served("AB"), served("AAB"), rma("AB")];
    vector_reads_every_source_before_it_writes_any:
        [Job::ranks(2), Job::ranks(2).env("GA_RS_CHECK", 1), rma("AAB")];
}

#[test]
fn profiler_overrides_weak_symbols() {
    let program = with_runner("profiler", vec!["tests/armci/profiler.c".into()], &ours());
    pass(&program, &Job::ranks(2), &[]);
}
