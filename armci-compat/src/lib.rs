//! `libarmci`: ARMCI's C interface over `rma-engine`, binary compatible with Debian's ARMCI-MPI.
//! The package `armci-comex` compiles the same source for ComEx's interface.
//!
//! This crate checks and translates arguments, and moves no data itself. The doc comments of the
//! exported functions become those of the C headers.
//!
//! # Terms
//!
//! - The *world* is the ranks on which ARMCI was started. They need not be all of `MPI_COMM_WORLD`.
//! - A *member* is a position in a group. C calls that a rank of the group.
//! - A *domain* is a run of consecutive world ranks that share memory. All domains have one size.
//! - A *key* is the number under which the library keeps a group.
//!
//! # Safety
//!
//! Every exported function trusts what C cannot prove: that a pointer which is not NULL points to
//! as much as the other arguments say, and that a buffer outlives its operation. A pointer that is
//! NULL, or an address on another host, ends the job before it is followed. A panic cannot cross
//! into C: `extern "C"` turns it into an abort.

#![allow(
    non_camel_case_types,
    non_snake_case,
    clippy::missing_safety_doc,
    clippy::upper_case_acronyms
)]

// The layers, top first. A module uses only those of later groups.
mod armcix;
#[cfg(comex)]
mod comex;
mod message;
mod weak;

mod armci;

mod startup;

mod interface;

mod state;

mod pointer;

mod call;
mod group;
mod mutex_set;

#[doc(hidden)]
pub use call::fail;
