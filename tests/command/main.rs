//! The `ga-rs` command, as a user runs it.

mod bench;
mod browser;
mod completions;
mod conformance;
mod doctor;
mod inspect;
mod report;
mod run;
mod support;
