//! `rma-window` on several ranks. `WINDOW_CASE=name` runs only the cases whose path contains `name`.

/// Declares a module's cases: functions that every rank runs in turn.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        pub const CASES: &[crate::support::Case] =
            &[$((concat!(module_path!(), "::", stringify!($case)), $case)),*];
    };
}

/// Asserts that a call failed with this variant, and with each phrase in its text.
macro_rules! refused {
    ($result:expr, $variant:ident $(, $phrase:expr)*) => {
        match $result.map(drop).map_err(rma_window::Error::from) {
            Err(rma_window::Error::$variant(_text)) => {
                $(assert!(_text.contains($phrase), "{_text}");)*
            }
            other => panic!("expected {}, got {other:?}", stringify!($variant)),
        }
    };
}

mod atomics;
mod early_drops;
mod endings;
mod epochs;
mod errors;
mod examples;
mod groups;
mod large;
mod pmpi;
mod profiled;
mod raw;
mod requests;
mod support;
mod transfers;
mod windows;
mod yielding;

use harness::Job;

const ALL_CASES: &[&[support::Case]] = &[
    windows::CASES,
    groups::CASES,
    transfers::CASES,
    atomics::CASES,
    epochs::CASES,
    requests::CASES,
    errors::CASES,
    profiled::CASES,
];

#[test]
fn every_call_on_one_rank() {
    support::pass(Job::ranks(1), ALL_CASES);
}

#[test]
fn every_call_on_one_host() {
    support::pass(Job::ranks(3), ALL_CASES);
}

#[test]
fn every_call_on_two_hosts() {
    support::pass(Job::hosts("AAB").with_tcp_windows(), ALL_CASES);
}

#[test]
fn a_mistyped_or_skipped_case_is_no_pass() {
    for case in ["typo", "two_locks_at_once"] {
        let job = Job::ranks(1).env("WINDOW_CASE", case);
        let outcome = job.run_test(|| support::run(ALL_CASES));
        outcome.assert_failure(&["selects no case that runs here"]);
    }
}
