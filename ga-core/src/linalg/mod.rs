//! Dense linear algebra. The factorisations are `faer`'s on one rank, or ScaLAPACK's on several.

mod backend;
mod gathered;
mod hermitian;
#[cfg(feature = "scalapack")]
mod scalapack;
#[cfg(feature = "scalapack")]
mod scalapack_sys;
mod solve;
mod work;
