//! Operations that one rank makes alone, on any part of an array.
//!
//! Writes take `&mut` and reads take `&`, so neither can meet a view of the same cells: see
//! [`phase`](crate::storage::phase). That is the remote half of every transfer's safety.

mod counter;
mod display;
mod lists;
mod patches;
mod periodic;
mod scope;
mod shared;
mod transfer;

pub use counter::TaskCounter;
pub use scope::{Request, Scope};
pub use shared::SharedView;
pub(crate) use transfer::InFlight;
