//! Dense linear algebra. The factorisations are `faer`'s on one rank, or ScaLAPACK's on all.

#[cfg(not(feature = "scalapack"))]
mod gathered;
#[cfg(feature = "scalapack")]
mod scalapack;
#[cfg(feature = "scalapack")]
mod scalapack_sys;

mod hermitian;
mod solve;
mod work;

#[cfg(not(feature = "scalapack"))]
use gathered::Backend;
#[cfg(feature = "scalapack")]
use scalapack::Backend;
