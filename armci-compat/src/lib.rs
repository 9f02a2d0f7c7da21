//! `libarmci`: ARMCI's C interface over `rma-engine`, binary compatible with Debian's ARMCI-MPI.
//!
//! This crate checks and translates arguments, and moves no data itself. The doc comments of the
//! exported functions become those of the C headers.
//!
//! # Safety
//!
//! Every exported function trusts what C cannot prove: that a pointer which is not NULL points to
//! as much as the other arguments say, and that a buffer outlives its operation. This is "the C
//! contract" in the comments. A panic cannot cross into C: `extern "C"` turns it into an abort.

#![allow(
    non_camel_case_types,
    non_snake_case,
    clippy::missing_safety_doc,
    clippy::upper_case_acronyms
)]

mod armci;
mod armcix;
mod call;
mod message;
mod startup;
mod state;
mod team;
mod weak;
