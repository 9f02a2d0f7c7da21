//! A matrix of any shape, factorised to solve many problems of least squares.

#![forbid(unsafe_code)]

use super::determinant::Determinant;
use super::least_squares::LeastSquares;
use super::right_side::{solve_for, store_solution};
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::error::require_square;
use crate::{Float, GlobalArray, Group, Patch, Result};
use ndarray::{Dimension, Ix2};
use rma_engine::Call;

/// The QR factors of a matrix, or those of its adjoint if it is wide. [`Patch::qr`] gives them as arrays.
///
/// A matrix with at least four times as many rows as columns is factorised in bands of rows, and no
/// rank gathers it.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let qr = Qr::new(&GlobalArray::from_elem(&world, (100, 2), 1.0_f64)?)?;
/// let x = qr.solve(&GlobalArray::from_elem(&world, 100, 6.0)?)?;
/// assert_eq!(qr.rank(), 1);
/// assert!(x.to_array()?.iter().all(|x| (x - 3.0).abs() < 1e-13));
/// # Ok::<(), ga_core::Error>(())
/// ```
pub struct Qr<T: Float> {
    group: Group,
    shape: (usize, usize),
    /// `None` for an empty matrix.
    problem: Option<LeastSquares<T::Double>>,
}

impl<T: Float> Qr<T> {
    /// Factorises `a`. Collective.
    #[track_caller]
    pub fn new(a: &Patch<T, Ix2>) -> Result<Self> {
        let _call = Call::enter("Qr::new");
        let _phase = Phase::open("Qr::new", &[a.region()])?;
        let problem = if a.is_empty() {
            None
        } else {
            Some(LeastSquares::new(a)?)
        };
        Ok(Qr {
            group: a.group().clone(),
            shape: a.dim(),
            problem,
        })
    }

    /// Opens the phase of the call `name`, over the factors and over the right-hand side `b`, if any.
    fn open<'a>(&'a self, name: &'static str, b: Option<&'a Region>) -> Result<Phase<'a>> {
        let mut operands = Vec::new();
        if let Some(problem) = &self.problem {
            operands.push(problem.region());
        }
        operands.extend(b);
        Phase::on(&self.group, name, &operands, &())
    }

    /// The number of independent columns, as [`Patch::solve_lstsq`] counts them. Local.
    pub fn rank(&self) -> usize {
        self.problem.as_ref().map_or(0, |problem| problem.rank)
    }

    /// The `x` that makes `a x - b` least, as in [`Patch::solve_lstsq`]. Collective.
    #[track_caller]
    pub fn solve<D: Dimension>(&self, b: &Patch<T, D>) -> Result<GlobalArray<T, D>> {
        let _call = Call::enter("solve");
        let _phase = self.open("solve", Some(b.region()))?;
        solve_for(self.shape, b, &|b, x| match &self.problem {
            Some(problem) => store_solution(x, &problem.solve(b)?),
            None => Ok(()),
        })
    }

    /// An estimate of the reciprocal of the condition number of `R`, in the 1-norm. Collective.
    #[track_caller]
    pub fn rcond(&self) -> Result<f64> {
        let _call = Call::enter("rcond");
        let _phase = self.open("rcond", None)?;
        match &self.problem {
            Some(problem) => problem.rcond(),
            None => Ok(1.0),
        }
    }

    fn product_of_diagonal(&self, name: &'static str) -> Result<Determinant<T::Double>> {
        let _phase = self.open(name, None)?;
        let (rows, columns) = self.shape;
        require_square(&[rows, columns])?;
        match &self.problem {
            Some(problem) => problem.determinant(),
            None => Ok(Determinant::of([], [])),
        }
    }

    /// The determinant of a square matrix, which may overflow or vanish for a large one. Collective.
    #[track_caller]
    pub fn determinant(&self) -> Result<T> {
        let _call = Call::enter("determinant");
        Ok(self.product_of_diagonal("determinant")?.value())
    }

    /// The determinant's sign, and the natural logarithm of its magnitude. Collective.
    #[track_caller]
    pub fn log_determinant(&self) -> Result<(T, f64)> {
        let _call = Call::enter("log_determinant");
        Ok(self.product_of_diagonal("log_determinant")?.sign_and_log())
    }
}

impl<T: Float> std::fmt::Debug for Qr<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            out,
            "Qr({:?}, rank {}) on {:?}",
            self.shape,
            self.rank(),
            self.group
        )
    }
}
