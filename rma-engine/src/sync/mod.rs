//! The algorithms by which ranks synchronise. They know nothing of MPI or of mappings, and take
//! their atomics from here, so that the tests can compile the same files against loom's.

#![forbid(unsafe_code)]

pub mod agreement;
pub mod backoff;
pub mod butterfly;
pub mod mailbox;
pub mod queue_lock;
pub mod stripes;

use std::sync::atomic;
