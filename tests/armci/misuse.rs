//! Bad calls end the job before any byte moves, with a message that names rank, call and values.

use crate::programs::{CASES, pass};
use harness::{Job, Outcome};

#[track_caller]
fn ends(job: Job, case: &str, call: &str, values: &[&str]) -> Outcome {
    let outcome = job.run(&*CASES, &[case]);
    let output = &outcome.output;
    let start = format!("ga-rs: rank 1: {call}: ");
    outcome.assert_failure(&[&start, "no byte moved"]);
    let (_, rest) = output.split_once(&start).unwrap();
    let cause = rest.lines().next().unwrap();
    for value in values {
        assert!(cause.contains(value), "{cause:?} does not name {value}");
    }
    assert!(!output.contains("panicked"), "{output}");
    outcome
}

/// Makes a test from each line. A line gives a case in `cases/misuse.c`, the call that the case
/// makes, and the values that the message must name.
macro_rules! misuse {
    ($($case:ident: $call:ident $(, $value:literal)*;)*) => {$(
        #[test]
        fn $case() {
            ends(Job::ranks(2), stringify!($case), stringify!($call), &[$($value),*]);
        }
    )*};
}

misuse! {
    put_to_a_rank_too_high: ARMCI_Put, "4242";
    fence_of_a_negative_rank: ARMCI_Fence, "-77";
    get_from_an_unknown_address: ARMCI_Get, "0x1234560";
    get_from_a_freed_array: ARMCI_Get, "0x";
    put_past_the_end: ARMCI_Put, "4001", "4000";
    put_of_a_negative_size: ARMCI_Put, "-123";
    strided_put_whose_last_row_overruns: ARMCI_PutS, "4100", "4000";
    strided_get_whose_extent_passes_32_bits: ARMCI_GetS, "4294967304", "4000";
    strided_accumulate_of_a_negative_count: ARMCI_NbAccS, "-31";
    vector_put_whose_last_segment_is_unknown: ARMCI_PutV, "0x1234560";
    flagged_put_whose_flag_is_unknown: ARMCI_Put_flag, "0x1234560";
    accumulate_of_an_unknown_type: ARMCI_Acc, "61";
    accumulate_of_part_of_an_element: ARMCI_Acc, "93";
    rmw_of_an_unknown_kind: ARMCI_Rmw, "59";
    lock_of_a_mutex_too_high: ARMCI_Lock, "37";
    reduction_with_an_unknown_operator: armci_msg_lgop, "median";
    put_before_init: ARMCI_Put, "ARMCI_Init";
}

#[test]
fn overrun_is_caught_at_the_origin_across_hosts() {
    let case = "strided_put_whose_last_row_overruns";
    ends(Job::over_ucx("AB"), case, "ARMCI_PutS", &["4100", "4000"]);
}

/// Checks that the cause in the message names `argument`. The list of values that follows the cause
/// names the argument anyway, so that list is not searched.
fn names_the_local_buffer(job: Job, case: &str, call: &str, argument: &str) {
    let case = format!("{case}_another_hosts_address");
    let output = ends(job, &case, call, &["an address on another host"]).output;
    let line = output.lines().find(|line| line.contains(call)).unwrap();
    let cause = line.split(" (src 0x").next().unwrap();
    assert!(
        cause.contains(argument),
        "{cause:?} does not name {argument}"
    );
}

const FAR_BUFFERS: [(&str, &str, &str); 6] = [
    ("strided_get_into", "ARMCI_GetS", "dst"),
    ("vector_get_into", "ARMCI_GetV", "dst_ptr_array"),
    ("put_from", "ARMCI_Put", "src"),
    ("rmw_into", "ARMCI_Rmw", "ploc"),
    ("get_into", "ARMCI_Get", "dst"),
    ("strided_accumulate_from", "ARMCI_NbAccS", "src"),
];

#[test]
fn local_buffer_on_another_host_is_named() {
    for (case, call, argument) in FAR_BUFFERS {
        names_the_local_buffer(Job::over_ucx("AB"), case, call, argument);
    }
}

#[test]
fn local_buffer_on_another_host_is_named_in_check_mode() {
    for (case, call, argument) in &FAR_BUFFERS[..4] {
        names_the_local_buffer(
            Job::over_ucx("AB").env("GA_RS_CHECK", 1),
            case,
            call,
            argument,
        );
    }
}

#[test]
fn mismatched_collectives_name_the_function() {
    let check = Job::ranks(2).env("GA_RS_CHECK", 1);
    let reduction = (
        "barrier_meets_a_reduction",
        ["ARMCI_Barrier", "armci_msg_lgop"],
    );
    let allocation = (
        "allocation_meets_a_message_barrier",
        ["ARMCI_Malloc", "armci_msg_barrier"],
    );
    for (job, (case, calls)) in [
        (Job::ranks(2), reduction),
        (Job::over_ucx("AB"), allocation),
        (check, reduction),
    ] {
        let outcome = job.run(&*CASES, &[case]);
        let lines = outcome
            .assert_failure(&["mismatched collectives"])
            .output
            .lines();
        for line in lines.filter(|line| line.contains("mismatched collectives")) {
            assert!(calls.iter().any(|call| line.contains(call)), "{line}");
        }
    }
}

#[test]
fn armci_error_ends_the_job_even_with_code_zero() {
    let outcome = Job::ranks(2).run(&*CASES, &["error_with_code_zero"]);
    outcome.assert_failure(&["rank 1", "the caller's own words", "no byte moved"]);
    let outcome = Job::ranks(1).run(&*CASES, &["error_before_mpi"]);
    outcome.assert_failure(&["too early"]);
}

#[test]
fn armci_msg_abort_ends_the_job() {
    let outcome = Job::ranks(2).run(&*CASES, &["message_abort"]);
    outcome.assert_failure(&["no byte moved"]);
}

#[test]
fn allocation_that_does_not_fit_fails_on_every_rank() {
    for job in [Job::ranks(3), Job::over_ucx("AB")] {
        let case = "allocation_that_does_not_fit_fails_on_every_rank";
        // The request is 70,368,744,177,664 bytes. Other ranks and rounding may add a little.
        pass(&CASES, &job, &[case]).assert_printed(&["ARMCI_Malloc", "7036874", "available"]);
    }
}

#[test]
fn misspelt_route_is_refused_with_the_remedy() {
    let job = Job::over_ucx("AB").env("GA_RS_ROUTE", "serve");
    let outcome = job.run(&*CASES, &["single_values"]);
    outcome.assert_failure(&["GA_RS_ROUTE", "auto", "served", "rma"]);
}
