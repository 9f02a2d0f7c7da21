//! Linear systems, least squares and the inverse, each in one call.

#![forbid(unsafe_code)]

use super::factorized::Factorized;
use super::least_squares::LeastSquares;
use super::right_side::{solve_for, store_solution};
use crate::storage::phase::Phase;
use crate::values::error::require_square;
use crate::{Float, GlobalArray, GlobalArray2, Patch, Result};
use ndarray::{Dimension, Ix2};
use rma_engine::Call;

/// # Linear systems
///
/// `b` is a vector, or a matrix of columns. As with [`eigh`](Patch::eigh), the work is done on copies in
/// double precision. To solve for one matrix many times, see [`Lu`](crate::Lu),
/// [`Cholesky`](crate::Cholesky) and [`Qr`](crate::Qr).
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let mut a = GlobalArray::from_array(&world, &array![[2.0, 1.0], [0.0, 4.0]])?;
/// let b = GlobalArray::from_elem(&world, 2, 4.0)?;
/// assert_eq!(a.solve(&b)?.to_array()?, array![1.5, 1.0]);
/// a.fill(1.0)?;
/// assert!(matches!(a.solve(&b), Err(ga_core::Error::Singular)));
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<T: Float> Patch<T, Ix2> {
    /// The `x` with `self x = b`, for a square matrix. Collective.
    ///
    /// The matrix is [`Singular`](crate::Error::Singular) if its condition number passes about 2e14 in
    /// the best units for its rows and columns. A solution is refined until it stops improving. The
    /// solution is [`Inaccurate`](crate::Error::Inaccurate) if it overflows, or if its backward error
    /// passes 2e-13.
    #[track_caller]
    pub fn solve<D: Dimension>(&self, b: &Patch<T, D>) -> Result<GlobalArray<T, D>> {
        let _call = Call::enter("solve");
        let _phase = Phase::open("solve", &[self.region(), b.region()])?;
        require_square(self.shape())?;
        solve_for(self.dim(), b, &|b, x| {
            Factorized::<T::Double>::new(self)?.solve(b, x)
        })
    }

    /// The `x` that makes `self x - b` least, or the one of least norm if there are several. Collective.
    ///
    /// The rank does not depend on the units of a tall matrix's columns, or of a wide matrix's rows,
    /// because these are first scaled alike. A singular value then counts as zero below `2.2e-16 * len`
    /// times the largest. `len` is the longer side, capped at 4096, but it is never less than 8 or than
    /// the shorter side.
    ///
    /// Where the rank is deficient, the choice of the least norm treats no column as more than 2^26 times
    /// smaller than the largest column.
    #[track_caller]
    pub fn solve_lstsq<D: Dimension>(&self, b: &Patch<T, D>) -> Result<GlobalArray<T, D>> {
        let _call = Call::enter("solve_lstsq");
        let _phase = Phase::open("solve_lstsq", &[self.region(), b.region()])?;
        solve_for(self.dim(), b, &|b, x| {
            // A regular square matrix is solved as in `solve`, so that the units of its rows do not
            // matter either.
            let (rows, columns) = self.dim();
            if rows == columns {
                let factorized = Factorized::<T::Double>::new(self)?;
                if factorized.is_regular() {
                    return factorized.solve(b, x);
                }
            }
            let problem = LeastSquares::<T::Double>::new(self)?;
            let solution = problem.solve(b)?;
            store_solution(x, &solution)
        })
    }

    /// The inverse of a square matrix, by the rules of [`solve`](Self::solve). Collective.
    #[track_caller]
    pub fn inverse(&self) -> Result<GlobalArray2<T>> {
        let _call = Call::enter("inverse");
        let _phase = Phase::open("inverse", &[self.region()])?;
        require_square(self.shape())?;
        let mut identity = GlobalArray2::zeros_like(self)?;
        identity.fill_diag(T::UNIT)?;
        solve_for(self.dim(), &identity, &|b, x| {
            Factorized::<T::Double>::new(self)?.solve(b, x)
        })
    }
}
