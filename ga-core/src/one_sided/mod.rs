//! Operations that one rank makes alone, on any part of an array.
//!
//! A transfer is safe if both its sides are. The local side is covered by the `unsafe` contracts
//! here. The remote side is covered by borrowing: writes take `&mut` of the array and reads take
//! `&`, so no rank can hold a view that conflicts with them. See [`phase`](crate::storage::phase).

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
