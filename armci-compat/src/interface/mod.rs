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

/// Where this rank stands in a group, in the form that C asks for.
pub(crate) struct Position {
    /// This rank's position in the group, or `NOT_IN_GROUP`.
    pub rank: std::ffi::c_int,
    pub size: std::ffi::c_int,
}

/// What C is told when it asks for its rank in a group that it is not in.
const NOT_IN_GROUP: std::ffi::c_int = -1;

/// Whether a shared library of this program defines the function.
fn is_exported(name: &std::ffi::CStr) -> bool {
    // SAFETY: the name ends in NUL, and the result is not called.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.is_null()
}
