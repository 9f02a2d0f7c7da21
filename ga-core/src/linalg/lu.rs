//! A square matrix, factorised to solve many systems.

#![forbid(unsafe_code)]

use super::determinant::Determinant;
use super::factorized::Factorized;
use super::right_side::solve_for;
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::error::require_square;
use crate::{Float, GlobalArray, Group, Patch, Result};
use ndarray::{Dimension, Ix2};
use rma_engine::Call;

/// The LU factors of a square matrix, with partial pivoting.
///
/// The rows and columns are scaled first. Where pivoting still leaves the factors inaccurate, QR factors
/// are kept instead. An `Lu` also keeps two copies of the matrix, to check and refine each solution.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let lu = Lu::new(&GlobalArray::from_array(&world, &array![[2.0, 1.0], [0.0, 4.0]])?)?;
/// let b = GlobalArray::from_elem(&world, 2, 4.0)?;
/// assert_eq!(lu.solve(&b)?.to_array()?, array![1.5, 1.0]);
/// assert_eq!((lu.determinant()?, lu.rcond()?), (8.0, 0.4));
/// # Ok::<(), ga_core::Error>(())
/// ```
pub struct Lu<T: Float> {
    group: Group,
    /// `None` for an empty matrix.
    factorized: Option<Factorized<T::Double>>,
}

impl<T: Float> Lu<T> {
    /// Factorises `a`. Collective. A singular matrix is no error until [`solve`](Self::solve).
    #[track_caller]
    pub fn new(a: &Patch<T, Ix2>) -> Result<Self> {
        let _call = Call::enter("Lu::new");
        let _phase = Phase::open("Lu::new", &[a.region()])?;
        require_square(a.shape())?;
        let factorized = if a.is_empty() {
            None
        } else {
            Some(Factorized::new(a)?)
        };
        Ok(Lu {
            group: a.group().clone(),
            factorized,
        })
    }

    /// Opens the phase of the call `name`, over the factors and over the right-hand side `b`, if any.
    fn open<'a>(&'a self, name: &'static str, b: Option<&'a Region>) -> Result<Phase<'a>> {
        let mut operands = Vec::new();
        if let Some(factorized) = &self.factorized {
            operands.push(factorized.region());
        }
        operands.extend(b);
        Phase::on(&self.group, name, &operands, &())
    }

    fn rows(&self) -> usize {
        self.factorized.as_ref().map_or(0, Factorized::rows)
    }

    /// The `x` with `a x = b`, as in [`Patch::solve`]. Collective.
    #[track_caller]
    pub fn solve<D: Dimension>(&self, b: &Patch<T, D>) -> Result<GlobalArray<T, D>> {
        let _call = Call::enter("solve");
        let _phase = self.open("solve", Some(b.region()))?;
        let shape = (self.rows(), self.rows());
        solve_for(shape, b, &|b, x| match &self.factorized {
            Some(factorized) => factorized.solve(b, x),
            None => Ok(()),
        })
    }

    /// An estimate of the reciprocal of the condition number in the 1-norm, as in LAPACK. Collective.
    ///
    /// It depends on the units of the rows and columns, so it can be tiny for a matrix that solves well.
    #[track_caller]
    pub fn rcond(&self) -> Result<f64> {
        let _call = Call::enter("rcond");
        let _phase = self.open("rcond", None)?;
        match &self.factorized {
            Some(factorized) => factorized.rcond(),
            None => Ok(1.0),
        }
    }

    fn product_of_pivots(&self, name: &'static str) -> Result<Determinant<T::Double>> {
        let _phase = self.open(name, None)?;
        match &self.factorized {
            Some(factorized) => factorized.determinant(),
            None => Ok(Determinant::of([], [])),
        }
    }

    /// The determinant, which may overflow or vanish for a large matrix. Collective.
    #[track_caller]
    pub fn determinant(&self) -> Result<T> {
        let _call = Call::enter("determinant");
        Ok(self.product_of_pivots("determinant")?.value())
    }

    /// The determinant's sign, and the natural logarithm of its magnitude. Collective.
    #[track_caller]
    pub fn log_determinant(&self) -> Result<(T, f64)> {
        let _call = Call::enter("log_determinant");
        Ok(self.product_of_pivots("log_determinant")?.sign_and_log())
    }
}

impl<T: Float> std::fmt::Debug for Lu<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Lu({} rows) on {:?}", self.rows(), self.group)
    }
}
