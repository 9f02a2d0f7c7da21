#![doc = include_str!("../README.md")]

// The layers, top first. A module uses only those of later groups.
mod epoch;

mod window;

mod epoch_state;
mod handles;
mod members;
pub mod op;

mod buffer;
mod element;
mod neighbours;
pub mod raw;

mod finalize;

mod agree;
mod assert;
mod bugs;
mod finalize_hang;
mod hints;
mod layout;

mod datatype;

mod abort;
mod error;
mod kinds;
mod shim;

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
