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

use harness::{Job, on_ranks};

fn all_cases() {
    support::run(&[
        windows::CASES,
        groups::CASES,
        transfers::CASES,
        atomics::CASES,
        epochs::CASES,
        requests::CASES,
        errors::CASES,
        profiled::CASES,
    ]);
}

#[test]
fn every_call_on_one_rank() {
    on_ranks([Job::ranks(1)], all_cases);
}

#[test]
fn every_call_on_one_host() {
    on_ranks([Job::ranks(3)], all_cases);
}

#[test]
fn every_call_on_two_hosts() {
    on_ranks([Job::hosts("AAB").with_tcp_windows()], all_cases);
}
