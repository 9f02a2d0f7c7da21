#![doc = include_str!("../README.md")]

mod agree;
mod assert;
mod buffer;
mod bugs;
mod element;
mod epoch;
mod error;
mod hints;
mod kinds;
mod layout;
mod members;
pub mod op;
pub mod raw;
mod shim;
mod window;

#[cfg(doctest)]
#[doc = include_str!("../misuses.md")]
struct Misuses;

pub use assert::{Assert, call};
pub use buffer::{Sink, Source, Target};
pub use element::{Element, Integer, Located, Predefined};
pub use epoch::{Access, Exposure, FenceEpoch, Flush, Passive, Request};
pub use error::{Error, Rejected, Result};
pub use hints::{AccumulateOps, AccumulateOrdering, Hints};
pub use kinds::{Flavor, LockKind, MemoryLayout, MemoryModel};
pub use layout::Layout;
pub use members::Members;
pub use window::{Memory, Region, View, Window};
