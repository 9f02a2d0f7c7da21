//! Operations that one rank makes alone, on any part of an array.
//!
//! Writes take `&mut` and reads take `&`, so neither can meet a view of the same cells: see
//! [`phase`](crate::phase). That is the remote half of every transfer's safety.

mod lists;
mod patches;
mod periodic;
mod scope;
mod transfer;

pub use scope::{Request, Scope};
pub(crate) use transfer::InFlight;
