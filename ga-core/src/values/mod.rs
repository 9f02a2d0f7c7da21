//! Elements, their sums, and errors. Nothing here needs MPI.

pub(crate) mod element;
pub(crate) mod error;
pub(crate) mod origin;
pub(crate) mod summation;
