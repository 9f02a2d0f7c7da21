//! Global and local memory without a type, and the phases in which it may be borrowed.

pub(crate) mod copy;
pub(crate) mod memory;
pub(crate) mod phase;
pub(crate) mod region;
mod untyped;

pub(crate) use untyped::{Remote, Storage};
