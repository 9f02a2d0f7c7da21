//! Chooses the library that factorises a matrix, and lists the routines that each library provides.

#![forbid(unsafe_code)]

use super::gathered::Gathered;
use super::routines::{Coefficients, Form, Pivots, Svd, Triangle};
#[cfg(feature = "scalapack")]
use super::scalapack::{self, Grid, Scalapack};
use super::work::{Work, convert};
use crate::values::element::sealed::Double;
use crate::{Float, Group, Patch, Result};
use ndarray::Ix2;

/// The library that works on one problem: ScaLAPACK on a grid of ranks, or `faer` on rank 0.
///
/// Each library needs its own layout, so the routines take only matrices that this backend has made.
/// Every method but `new` is collective.
#[derive(Clone)]
pub(super) struct Backend {
    pub group: Group,
    /// ScaLAPACK's grid of ranks, or `None` if rank 0 does the work alone.
    #[cfg(feature = "scalapack")]
    grid: Option<Grid>,
}

/// Defines methods that call the chosen library's routine of the same name. If the routine fails on
/// any rank, every rank gets the error.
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
    /// Chooses the library for a problem whose matrix has this `shape`. Local.
    #[cfg_attr(not(feature = "scalapack"), expect(unused_variables))]
    pub fn new(group: &Group, shape: (usize, usize)) -> Backend {
        Backend {
            group: group.clone(),
            #[cfg(feature = "scalapack")]
            grid: Grid::choose(group.size(), shape),
        }
    }

    /// A matrix of zeros, in the layout that the library needs.
    pub fn matrix<W: Double>(&self, shape: (usize, usize)) -> Result<Work<W>> {
        #[cfg(feature = "scalapack")]
        if let Some(grid) = self.grid {
            return scalapack::matrix(&self.group, grid, shape);
        }
        Gathered::new(&self.group).matrix(shape)
    }

    /// A copy of `patch`, in the layout that the library needs.
    pub fn copy_of<W: Double>(&self, patch: &Patch<impl Float, Ix2>) -> Result<Work<W>> {
        let mut work = self.matrix(patch.dim())?;
        convert(&mut work.view_mut(), patch)?;
        Ok(work)
    }

    /// The singular value decomposition of `a`, which is square and not empty.
    pub fn svd<W: Double>(&self, mut a: Work<W>) -> Result<Svd<W>> {
        let mut svd = Svd {
            u: self.matrix(a.dim())?,
            values: vec![0.0; a.nrows()],
            v_adjoint: self.matrix(a.dim())?,
        };
        self.fill_svd(&mut a, &mut svd)?;
        self.group.broadcast_slice(0, &mut svd.values)?;
        Ok(svd)
    }

    forward! {
        /// Sets the eigenvalues and eigenvectors of the Hermitian matrix in the lower triangle of `a`.
        /// It overwrites `a`. Only rank 0 is sure to get the `values`.
        fn eigh(a: &mut Work<W>, values: &mut [f64], vectors: &mut Work<W>) -> ();

        /// Sets `svd` to the decomposition of `a`, and overwrites `a`. Only rank 0 is sure to get the
        /// singular values.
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

        /// Multiplies `b` by the square `Q` of a factorisation, or by its adjoint. The routine may write
        /// to `vectors` while it works, but it restores them.
        fn reflect(vectors: &mut Work<W>, coefficients: &[W], form: Form, b: &mut Work<W>) -> ();
    }
}
