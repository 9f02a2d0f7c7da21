//! The choice of the library that factorises, and what each must do.

#![forbid(unsafe_code)]

use super::gathered::Gathered;
#[cfg(feature = "scalapack")]
use super::scalapack::{self, Scalapack};
use super::work::Work;
use crate::values::element::sealed::Double;
use crate::{Group, Result};

/// Every rank of the group calls each method. Only [`matrix`](Self::matrix) fails on all alike.
pub(super) enum Backend<'a> {
    Gathered(Gathered<'a>),
    #[cfg(feature = "scalapack")]
    Scalapack(Scalapack<'a>),
}

macro_rules! forward {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name<W: Double>(&self, $($argument: $type),*) -> $result {
            match self {
                Backend::Gathered(backend) => backend.$name($($argument),*),
                #[cfg(feature = "scalapack")]
                Backend::Scalapack(backend) => backend.$name($($argument),*),
            }
        }
    )*};
}

impl<'a> Backend<'a> {
    /// For a problem whose matrix has this `shape`, which is not empty.
    #[cfg_attr(not(feature = "scalapack"), expect(unused_variables))]
    pub fn new(group: &'a Group, shape: (usize, usize)) -> Result<Self> {
        #[cfg(feature = "scalapack")]
        if let grid @ ((2.., _) | (_, 2..)) = scalapack::grid(group.size(), shape) {
            return Scalapack::new(group, grid).map(Backend::Scalapack);
        }
        Ok(Backend::Gathered(Gathered::new(group)))
    }

    forward! {
        /// Zeros, where the library needs them.
        fn matrix(shape: (usize, usize)) -> Result<Work<W>>;

        /// The eigenvalues, on rank 0 at least, and the `vectors` of the lower triangle of `a`.
        fn eigh(a: &mut Work<W>, values: &mut [f64], vectors: &mut Work<W>) -> Result<()>;

        /// Replaces the lower triangle with its Cholesky factor.
        fn cholesky(a: &mut Work<W>) -> Result<()>;

        /// Replaces `b` with `L⁻¹ b` or `L⁻ᴴ b`, for the lower triangle `L` of `l`.
        fn solve_lower(l: &mut Work<W>, adjoint: bool, b: &mut Work<W>) -> Result<()>;

        /// Replaces `b` with `a⁻¹ b`, and `a` with its factors.
        fn solve(a: &mut Work<W>, b: &mut Work<W>) -> Result<()>;

        /// Replaces the first rows of `b` with the solution of least squares or least norm. `b` has as
        /// many rows as the longer side of `a`, and those that `a` lacks are zero.
        fn solve_lstsq(a: &mut Work<W>, b: &mut Work<W>) -> Result<()>;
    }
}
