//! MPI's one-sided communication.
#![allow(dead_code, unused_imports)]

mod agree;
mod error;
mod hints;
mod kinds;
pub mod raw;
mod shim;

pub use error::{Error, Result};
pub use hints::{AccumulateOps, AccumulateOrdering, Hints};
pub use kinds::{Flavor, LockKind, MemoryLayout, MemoryModel};
