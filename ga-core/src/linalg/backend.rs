//! The choice of the library that factorises, and what each must do.

#![forbid(unsafe_code)]

use super::gathered::Gathered;
use super::routines::{Coefficients, Form, Pivots, Svd, Triangle};
#[cfg(feature = "scalapack")]
use super::scalapack::{self, Scalapack};
use super::work::{Work, convert};
use crate::values::element::sealed::Double;
use crate::{Float, Group, Patch, Result};
use ndarray::Ix2;

/// Every method is collective, and takes matrices that this backend has made.
#[derive(Clone)]
pub(super) struct Backend {
    pub group: Group,
    /// The rows and columns of ScaLAPACK's ranks, unless rank 0 does the work alone.
    #[cfg(feature = "scalapack")]
    grid: Option<(usize, usize)>,
}

macro_rules! forward {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name<W: Double>(&self, $($argument: $type),*) -> Result<$result> {
            #[cfg(feature = "scalapack")]
            if let Some(grid) = self.grid {
                let outcome = Scalapack::new(&self.group, grid)?.$name($($argument),*);
                return self.group.all_ok(outcome);
            }
            self.group.all_ok(Gathered::new(&self.group).$name($($argument),*))
        }
    )*};
}

impl Backend {
    /// For a problem whose matrix has this `shape`. Local.
    #[cfg_attr(not(feature = "scalapack"), expect(unused_variables))]
    pub fn new(group: &Group, shape: (usize, usize)) -> Backend {
        Backend {
            group: group.clone(),
            #[cfg(feature = "scalapack")]
            grid: scalapack::grid(group.size(), shape),
        }
    }

    /// Zeros, where the library needs them.
    pub fn matrix<W: Double>(&self, shape: (usize, usize)) -> Result<Work<W>> {
        #[cfg(feature = "scalapack")]
        if let Some(grid) = self.grid {
            return scalapack::matrix(&self.group, grid, shape);
        }
        Gathered::new(&self.group).matrix(shape)
    }

    /// A copy of `patch`, where the library needs it.
    pub fn copy_of<W: Double>(&self, patch: &Patch<impl Float, Ix2>) -> Result<Work<W>> {
        let mut work = self.matrix(patch.dim())?;
        convert(&mut work.view_mut(), patch)?;
        Ok(work)
    }

    /// The singular value decomposition of a square matrix, which is not empty and is lost.
    pub fn svd<W: Double>(&self, mut a: Work<W>) -> Result<Svd<W>> {
        let mut svd = Svd {
            u: self.matrix(a.dim())?,
            values: vec![0.0; a.dim().0],
            v_adjoint: self.matrix(a.dim())?,
        };
        self.fill_svd(&mut a, &mut svd)?;
        self.group.broadcast_slice(0, &mut svd.values)?;
        Ok(svd)
    }

    forward! {
        /// The eigenvalues, on rank 0 at least, and the `vectors` of the lower triangle of `a`.
        fn eigh(a: &mut Work<W>, values: &mut [f64], vectors: &mut Work<W>) -> ();

        /// Gives the singular values to rank 0 at least.
        fn fill_svd(a: &mut Work<W>, svd: &mut Svd<W>) -> ();

        /// Replaces the lower triangle with its Cholesky factor.
        fn cholesky(a: &mut Work<W>) -> ();

        /// Replaces `b` with the solution for one triangle of the square matrix `a`.
        fn solve_triangular(a: &Work<W>, triangle: Triangle, form: Form, b: &mut Work<W>) -> ();

        /// Replaces a square matrix with its factors. A singular matrix may leave NaN among them.
        fn lu(a: &mut Work<W>) -> Pivots;

        /// Replaces `b` with the solution for the matrix that has these `factors`.
        fn solve_lu(factors: &Work<W>, pivots: &Pivots, form: Form, b: &mut Work<W>) -> ();

        /// Replaces `a`, which is not wide, with Householder vectors. Sets the upper triangle of `r`.
        fn qr(a: &mut Work<W>, r: &mut Work<W>) -> Coefficients<W>;

        /// Multiplies `b` by the square `Q` of a factorisation, and leaves `vectors` as they were.
        fn reflect(vectors: &mut Work<W>, coefficients: &[W], form: Form, b: &mut Work<W>) -> ();
    }
}
