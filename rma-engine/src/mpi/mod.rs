//! Thin safe wrappers of the MPI calls that the engine makes, apart from RMA.

mod comm;
mod fault;
mod finalize;
mod threads;

pub(crate) use comm::{Comm, Request};
pub(crate) use fault::{fatal, report, report_as};
pub(crate) use finalize::FinalizeHook;
pub(crate) use threads::{ThreadLevel, serialize};
