//! Settings as people really type them.

use crate::programs::{CASES, pass};
use harness::Job;

#[test]
fn check_mode_takes_the_usual_spellings() {
    pass(
        &CASES,
        &Job::ranks(2),
        &["check_mode_takes_the_usual_spellings"],
    );
}

#[test]
fn profile_and_watchdog_can_be_turned_off() {
    pass(
        &CASES,
        &Job::ranks(1),
        &["profile_and_watchdog_can_be_turned_off"],
    );
}

#[test]
fn unknown_name_is_reported_once() {
    let job = Job::over_ucx("AAB")
        .env("GA_RS_CHEK", 1)
        .env("GA_RS_CHECK", 0);
    let outcome = pass(&CASES, &job, &["single_values"]);
    let output = &outcome
        .assert_printed(&["GA_RS_CHEK is not a setting"])
        .output;
    assert_eq!(output.matches("is not a setting").count(), 1, "{output}");
}

#[test]
fn a_job_for_progress_ranks_is_told_once_that_every_rank_works() {
    for (value, notices) in [("1", 1), ("", 0)] {
        let job = Job::over_ucx("AAB").env("GA_NUM_PROGRESS_RANKS_PER_NODE", value);
        let output = pass(
            &CASES,
            &job,
            &["single_values", "last_finalize_frees_what_was_leaked"],
        )
        .output;
        assert_eq!(
            output.matches("so all 3 ranks work").count(),
            notices,
            "{output}"
        );
    }
}

/// The check is in the C runner, which fails unless the route is `served`.
#[test]
fn empty_thread_level_counts_as_unset() {
    let job = Job::over_ucx("AB").env("OMPI_MPI_THREAD_LEVEL", "");
    let job = job.env("MPIR_CVAR_DEFAULT_THREAD_LEVEL", "");
    pass(&CASES, &job, &["single_values"]);
}
