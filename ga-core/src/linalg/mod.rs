//! Dense linear algebra. The factorisations are `faer`'s on one rank, or ScaLAPACK's on several.

mod backend;
mod caches;
mod cholesky;
mod condition;
mod determinant;
mod factorized;
mod gathered;
mod hermitian;
mod householder;
mod least_squares;
mod lu;
mod qr;
mod refinement;
mod reflectors;
mod right_side;
mod routines;
#[cfg(feature = "scalapack")]
mod scalapack;
mod solve;
mod square;
mod thin;
mod work;

pub use cholesky::Cholesky;
pub use lu::Lu;
pub use qr::Qr;
