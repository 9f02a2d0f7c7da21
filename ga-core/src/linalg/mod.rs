//! Dense linear algebra. The factorisations are `faer`'s on one rank, or ScaLAPACK's on several.
//!
//! Throughout this folder, `T` is the caller's element type. `W` is its counterpart in double
//! precision, in which the work is done. The "units" of a matrix are factors for its rows and columns.
//! A change of units alters the condition number, but it does not alter the problem.

mod backend;
mod bands;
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
mod scalars;
mod solve;
mod square;
mod thin;
mod work;

pub use cholesky::Cholesky;
pub use lu::Lu;
pub use qr::Qr;
