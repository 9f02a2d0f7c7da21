//! Elements, their sums, and errors. Nothing here needs MPI.

pub(crate) mod element;
pub(crate) mod error;
