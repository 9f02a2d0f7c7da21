//! What differs between the two binary interfaces that share ARMCI's names: layouts and codes.
//!
//! `armci-compat` compiles this crate for ARMCI-MPI's interface, and `armci-comex` for ComEx's.

#[cfg(not(comex))]
mod armci_mpi;
#[cfg(comex)]
mod comex;

#[cfg(not(comex))]
pub use armci_mpi::*;
#[cfg(comex)]
pub use comex::*;
