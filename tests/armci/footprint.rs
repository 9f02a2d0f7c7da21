//! The library holds no more memory than the live arrays and its stated budget.

use crate::programs::{CASES, full_size, pass, served_with_windows};
use harness::Job;

const FREEING: [&str; 2] = [
    "small_results_do_not_keep_large_temporaries",
    "few_survivors_do_not_keep_many_small_arrays",
];

fn routes(placement: &str) -> impl Iterator<Item = Job> {
    let always = [Job::over_ucx(placement), Job::over_rma(placement)];
    always.into_iter().chain(served_with_windows(placement))
}

#[test]
fn small_results_do_not_keep_large_temporaries() {
    routes("AAB").for_each(|job| drop(pass(&CASES, &job, &FREEING[..1])));
}

#[test]
fn few_survivors_do_not_keep_many_small_arrays() {
    routes("AAB").for_each(|job| drop(pass(&CASES, &job, &FREEING[1..])));
}

#[test]
#[ignore = "long"]
fn freed_memory_stays_within_the_default_budget() {
    for case in FREEING {
        routes("AB").for_each(|job| drop(pass(&CASES, &full_size(job), &[case])));
    }
}

#[test]
fn rank_that_asks_for_nothing_holds_nothing() {
    for job in routes("AB") {
        pass(&CASES, &job, &["rank_that_asks_for_nothing_holds_nothing"]);
    }
}

#[test]
fn vector_that_only_surrounds_its_target_is_not_copied() {
    let case = "vector_that_only_surrounds_its_target_is_not_copied";
    pass(&CASES, &Job::ranks(1), &[case]);
}
