//! A positive definite matrix, factorised to solve many systems.

#![forbid(unsafe_code)]

use super::backend::Backend;
use super::condition::{self, WORST_CONDITION};
use super::determinant::Determinant;
use super::hermitian::{cholesky, keep_lower};
use super::right_side::{solve_for, store_solution};
use super::routines::{Form, Triangle};
use super::scalars::greatest;
use super::work::{Work, convert};
use crate::storage::phase::Phase;
use crate::values::error::{fieldless, require_square};
use crate::values::origin::Fieldless;
use crate::{Float, GlobalArray, GlobalArray2, Patch, Result};
use ndarray::{Dimension, Ix2};
use rma_engine::Call;

/// The Cholesky factor of a Hermitian, positive definite matrix.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let a = GlobalArray::from_array(&world, &array![[4.0, 2.0], [2.0, 2.0]])?;
/// let cholesky = Cholesky::new(&a)?;
/// assert_eq!(cholesky.l()?.to_array()?, array![[2.0, 0.0], [1.0, 1.0]]);
/// assert_eq!(cholesky.solve(&a)?.trace()?, 2.0);
/// assert_eq!(cholesky.determinant()?, 4.0);
/// # Ok::<(), ga_core::Error>(())
/// ```
pub struct Cholesky<T: Float> {
    backend: Backend,
    l: Work<T::Double>,
    /// The matrix's 1-norm.
    norm: f64,
    /// Whether the matrix is positive definite only by rounding.
    is_singular: bool,
}

impl<T: Float> Cholesky<T> {
    /// Factorises `a`, of which only the lower triangle is read. Collective.
    #[track_caller]
    pub fn new(a: &Patch<T, Ix2>) -> Result<Self> {
        let _call = Call::enter("Cholesky::new");
        let _phase = Phase::open("Cholesky::new", &[a.region()])?;
        require_square(a.shape())?;
        let backend = Backend::new(a.group(), a.dim());
        let l = backend.copy_of(a)?;
        let mut new = Cholesky {
            backend,
            l,
            norm: 0.0,
            is_singular: false,
        };
        if !a.is_empty() {
            new.factorize()?;
        }
        Ok(new)
    }

    /// Replaces the copy of the matrix in `self.l` with its factor, and sets the other fields.
    fn factorize(&mut self) -> Result<()> {
        keep_lower(&mut self.l, 1.0)?;
        let diagonal = self.l.diagonal()?;
        let diagonal: Vec<_> = diagonal.into_iter().map(Float::real_part).collect();

        // A column of the whole matrix consists of a column and a row of the lower triangle. Both of
        // those include the diagonal element.
        let magnitudes = self.l.view().mapv(Float::modulus)?;
        let magnitudes = Work::<f64>::regular_copy(&magnitudes)?;
        let column_sums = magnitudes.column_sums()?;
        let row_sums = magnitudes.row_sums()?;
        drop(magnitudes);
        let whole_column_sum = |i: usize| column_sums[i] + row_sums[i] - diagonal[i];
        self.norm = greatest((0..diagonal.len()).map(whole_column_sum));

        cholesky(&self.backend, &mut self.l)?;
        // The condition number is judged in the units that make the diagonal 1, which are nearly the best.
        let units: Vec<_> = diagonal.into_iter().map(f64::sqrt).collect();
        let mut solutions = condition::probes(&self.backend, units.len())?;
        solutions.scale_rows(&units);
        self.solve_in_place(&mut solutions)?;
        let estimate = condition::estimate(&solutions, |column| units[column])?;
        self.is_singular = !(..WORST_CONDITION).contains(&estimate);
        Ok(())
    }

    fn solve_in_place(&self, b: &mut Work<T::Double>) -> Result<()> {
        let backend = &self.backend;
        backend.solve_triangular(&self.l, Triangle::Lower, Form::Plain, b)?;
        backend.solve_triangular(&self.l, Triangle::Lower, Form::Adjoint, b)
    }

    /// The lower triangular `L` with `L Lᴴ = a`, in regular blocks. Collective.
    #[track_caller]
    pub fn l(&self) -> Result<GlobalArray2<T>> {
        let _call = Call::enter("l");
        let mut l = GlobalArray2::zeros(self.l.group(), self.l.dim())?;
        convert(&mut l, &self.l.view())?;
        Ok(l)
    }

    /// The `x` with `a x = b`, for a vector or a matrix of columns. Collective.
    ///
    /// The error is [`Singular`](crate::Error::Singular) if the matrix is positive definite only by rounding.
    #[track_caller]
    pub fn solve<D: Dimension>(&self, b: &Patch<T, D>) -> Result<GlobalArray<T, D>> {
        let _call = Call::enter("solve");
        let _phase = Phase::open("solve", &[self.l.region(), b.region()])?;
        solve_for(self.l.dim(), b, &|b, x| {
            let mut solution = self.backend.copy_of::<T::Double>(b)?;
            solution.require_finite()?;
            if self.is_singular {
                return Err(fieldless(Fieldless::Singular));
            }
            self.solve_in_place(&mut solution)?;
            store_solution(x, &solution.view())
        })
    }

    /// An estimate of the reciprocal of the condition number in the 1-norm, as in LAPACK. Collective.
    #[track_caller]
    pub fn rcond(&self) -> Result<f64> {
        let _call = Call::enter("rcond");
        let _phase = Phase::open("rcond", &[self.l.region()])?;
        let rows = self.l.nrows();
        if rows == 0 {
            return Ok(1.0);
        }
        // The matrix is its own adjoint, so both forms have the same solution.
        let solver = |_form, b: &mut Work<T::Double>| self.solve_in_place(b);
        condition::rcond(&self.backend, rows, self.norm, &solver)
    }

    fn product_of_diagonal(&self, name: &'static str) -> Result<Determinant<T::Double>> {
        let _phase = Phase::open(name, &[self.l.region()])?;
        // `L` and `Lᴴ` have the same real diagonal, so each of its elements counts twice.
        let factors = self.l.diagonal()?.repeat(2);
        Ok(Determinant::of(factors, []))
    }

    /// The determinant, which may overflow or vanish for a large matrix. Collective.
    #[track_caller]
    pub fn determinant(&self) -> Result<T> {
        let _call = Call::enter("determinant");
        Ok(self.product_of_diagonal("determinant")?.value())
    }

    /// The determinant's sign, which is 1, and its natural logarithm. Collective.
    #[track_caller]
    pub fn log_determinant(&self) -> Result<(T, f64)> {
        let _call = Call::enter("log_determinant");
        Ok(self.product_of_diagonal("log_determinant")?.sign_and_log())
    }
}

impl<T: Float> std::fmt::Debug for Cholesky<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            out,
            "Cholesky({} rows) on {:?}",
            self.l.nrows(),
            self.l.group()
        )
    }
}
