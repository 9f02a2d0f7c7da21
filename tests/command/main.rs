//! The `ga-rs` command, as a user runs it.

mod bench;
mod browser;
mod completions;
mod conformance;
mod report;
mod support;
