//! The unchecked layer: MPI's calls one for one, with errors returned.
//!
//! It is for libraries that keep their own account of memory and epochs. Nothing here has a
//! lifetime, checks a range, splits a large transfer or avoids a bug of an MPI. Every type is
//! `Send` and `Sync`.
//!
//! # Safety
//!
//! Every `unsafe` function here requires that MPI is running, that its thread level allows the
//! calling thread to make the call now, and that the MPI standard allows the call. In particular:
//!
//! - An operation is inside an access epoch that covers its target, and inside the target's memory.
//! - A buffer stays valid until its operation is complete at the origin. Until then nothing writes
//!   to it, and nothing reads one that the operation writes.
//! - Each side of an operation describes the same sequence of predefined types.
//! - No reference to window memory is in use while a peer may write there.
//! - Assertions are true.

mod comm;
mod request;
mod sync;
mod transfer;
mod window;

pub use crate::abort::abort;
pub use crate::bugs::Limits;
pub use crate::datatype::{Datatype, DerivedType, Op};
pub use crate::finalize::{at_finalize, before_finalize};
pub use crate::finalize_hang::prevent_finalize_hang;
pub use comm::subset_communicator;
pub use request::RawRequest;
pub use transfer::{Local, Remote};
pub use window::RawWindow;

pub(crate) use comm::{group_communicator, not_a_member, ranks_in};
