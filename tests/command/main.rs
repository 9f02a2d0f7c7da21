//! The `ga-rs` command, as a user runs it.

mod conformance;
mod support;
