//! Least squares for a matrix of any shape and rank, from the QR factors of its tall form.

#![deny(unsafe_code)]

use super::backend::Backend;
use super::bands::BAND_ROWS;
use super::condition;
use super::determinant::Determinant;
use super::reflectors::{QrFactors, Reflectors};
use super::routines::{Form, Svd, Triangle};
use super::scalars::{greatest, scaled};
use super::work::Work;
use crate::storage::region::Region;
use crate::values::element::sealed::Double;
use crate::{Float, GlobalArray2, Patch, Result};
use ndarray::{Ix2, s};

/// Limits the weights in the norm that chooses among the solutions of a rank-deficient problem.
///
/// No column counts as more than this many times smaller than the largest column. Beyond this ratio,
/// the largest column's rounding errors would outweigh a whole small column.
const WIDEST_UNITS: f64 = (1 << 26) as f64;

/// The QR factors of a matrix, or of its adjoint if the matrix is wide. Every method is collective.
pub(super) struct LeastSquares<W> {
    backend: Backend,
    /// Whether the factors are those of the adjoint.
    is_wide: bool,
    q: Reflectors<W>,
    /// `R`, with each column multiplied by its entry in `column_factors`.
    r: Work<W>,
    /// These bring the largest element of each column of `R` near 1.
    column_factors: Vec<f64>,
    /// The number of independent columns.
    pub rank: usize,
    /// The singular value decomposition of `r`. It is kept only if `r` lacks full rank.
    svd: Option<Svd<W>>,
}

impl<W: Double> LeastSquares<W> {
    /// Factorises `a`, which is not empty.
    pub fn new(a: &Patch<impl Float, Ix2>) -> Result<Self> {
        /// The tolerance is at least this many times the machine's epsilon.
        const LEAST_LEN: usize = 8;
        let (rows, columns) = a.dim();
        let is_wide = rows < columns;
        let mut problem = if is_wide {
            Self::of_full_rank(&a.adjoint().duplicate()?)?
        } else {
            Self::of_full_rank(a)?
        };
        problem.is_wide = is_wide;

        // NumPy's tolerance is epsilon times the longer side. Here the longer side counts only up to
        // the height of a band, because the bands keep rounding errors from growing beyond that.
        let shorter = rows.min(columns);
        let longer = rows.max(columns);
        let len = longer.min(BAND_ROWS).max(shorter).max(LEAST_LEN);
        problem.find_rank(f64::EPSILON * len as f64)?;
        Ok(problem)
    }

    /// Factorises a matrix that is not wide, and assumes that its columns are independent.
    fn of_full_rank(tall: &Patch<impl Float, Ix2>) -> Result<Self> {
        let QrFactors { q, mut r } = Reflectors::<W>::factorize(tall)?;
        r.require_finite()?;
        Ok(LeastSquares {
            backend: Backend::new(tall.group(), r.dim()),
            is_wide: false,
            column_factors: r.normalize_columns()?,
            rank: r.nrows(),
            svd: None,
            q,
            r,
        })
    }

    /// Sets `rank` and `svd`. Singular values below `tolerance` times the largest count as zero.
    fn find_rank(&mut self, tolerance: f64) -> Result<()> {
        /// The probes are unlikely to underestimate the condition number by more than this.
        const MARGIN: f64 = 1000.0;
        let n = self.rank;
        // A cheap estimate of the condition number spares most matrices the decomposition.
        let mut solutions = condition::probes(&self.backend, n)?;
        self.solve_for_r(Form::Plain, &mut solutions)?;
        let norm = self.r.view().norm_l2()?;
        let estimate = condition::estimate(&solutions, |_| norm)?;
        // An estimate of 0 proves nothing, because ScaLAPACK may give zeros as the solutions for a matrix
        // of zeros.
        if (f64::MIN_POSITIVE..1.0 / (MARGIN * tolerance)).contains(&estimate) {
            return Ok(());
        }
        let svd = self.backend.svd(self.r.duplicate()?)?;
        let largest = svd.values[0];
        self.rank = svd
            .values
            .partition_point(|&value| value > tolerance * largest);
        self.svd = if self.rank < n { Some(svd) } else { None };
        Ok(())
    }

    /// Replaces `b` with the solution for `r`, or for its adjoint.
    fn solve_for_r(&self, form: Form, b: &mut Work<W>) -> Result<()> {
        self.backend
            .solve_triangular(&self.r, Triangle::Upper, form, b)
    }

    pub fn region(&self) -> &Region {
        self.r.region()
    }

    /// The solution of least norm among those of least residual. `b` is not empty.
    pub fn solve(&self, b: &Patch<impl Float, Ix2>) -> Result<GlobalArray2<W>> {
        if self.is_wide {
            self.solve_wide(b)
        } else {
            self.solve_tall(b)
        }
    }

    /// The matrix is `Rᴴ Qᴴ`, so the solution is `Q R⁻ᴴ b`.
    fn solve_wide(&self, b: &Patch<impl Float, Ix2>) -> Result<GlobalArray2<W>> {
        let mut b = self.backend.copy_of::<W>(b)?;
        b.require_finite()?;
        match &self.svd {
            None => {
                b.scale_rows(&self.column_factors);
                self.solve_for_r(Form::Adjoint, &mut b)?;
                self.q.times(Form::Plain, &b.view())
            }
            Some(svd) => {
                let solution = self.solve_deficient_adjoint(svd, &b)?;
                self.q.times(Form::Plain, &solution.view())
            }
        }
    }

    /// The matrix is `Q R`, so the solution is `R⁻¹ Qᴴ b`.
    fn solve_tall(&self, b: &Patch<impl Float, Ix2>) -> Result<GlobalArray2<W>> {
        let mut x = self.backend.copy_of(&self.q.times(Form::Adjoint, b)?)?;
        match &self.svd {
            None => self.solve_for_r(Form::Plain, &mut x)?,
            Some(svd) => x = self.solve_deficient(svd, &x)?,
        }
        x.scale_rows(&self.column_factors);
        x.view().duplicate()
    }

    /// Solves for an `r` that lacks full rank.
    ///
    /// The caller multiplies the solution by `column_factors`. So of all the solutions, this returns the
    /// one that has the least norm after that multiplication.
    fn solve_deficient(&self, svd: &Svd<W>, b: &Work<W>) -> Result<Work<W>> {
        let group = b.group();
        let rank = self.rank;
        // One solution is `V Σ⁻¹ Uᴴ b`, over the singular values that do not count as zero.
        let mut weights = Work::regular_zeros(group, (rank, b.ncols()))?;
        let left = svd.u.view().slice(s![.., ..rank])?;
        weights
            .view_mut()
            .gemm(W::UNIT, &left.adjoint(), &b.view(), W::zeroed())?;
        weights.update(|row, _, x| scaled(x, 1.0 / svd.values[row]));
        let mut x = Work::regular_zeros(group, b.dim())?;
        let right = svd.v_adjoint.view().slice(s![..rank, ..])?.adjoint();
        x.view_mut()
            .gemm(W::UNIT, &right, &weights.view(), W::zeroed())?;

        // Adding a vector of the null space leaves the residual as it is. The vector that lessens the
        // norm most is the solution of another least-squares problem.
        let null_space = svd.v_adjoint.view().slice(s![rank.., ..])?.adjoint();
        let units = self.units()?;
        let mut weighted_space = Work::<W>::regular_copy(&null_space.duplicate()?)?;
        let mut weighted_x = x.duplicate()?;
        weighted_space.scale_rows(&units);
        weighted_x.scale_rows(&units);
        let excess = Self::of_full_rank(&weighted_space.view())?.solve(&weighted_x.view())?;
        x.view_mut().gemm(-W::UNIT, &null_space, &excess, W::UNIT)?;
        Ok(x)
    }

    /// The weight of each row of a solution in its norm: that column's factor, relative to the least.
    fn units(&self) -> Result<Vec<f64>> {
        let largest = self.r.largest_in_columns()?;
        let mut least = f64::MAX;
        for (&factor, size) in self.column_factors.iter().zip(largest) {
            // The factor of a column of zeros means nothing.
            if size != 0.0 {
                least = least.min(factor);
            }
        }
        let unit = |factor: &f64| (factor / least).clamp(1.0, WIDEST_UNITS);
        Ok(self.column_factors.iter().map(unit).collect())
    }

    /// Solves for the adjoint of the unscaled `R`, which lacks full rank.
    ///
    /// That adjoint is `F⁻¹ V Σ Uᴴ`, where `F` is the diagonal matrix of `column_factors`. The first two
    /// factors have independent columns, so they are solved for as a problem of full rank.
    fn solve_deficient_adjoint(&self, svd: &Svd<W>, b: &Work<W>) -> Result<Work<W>> {
        let mut x = Work::regular_zeros(b.group(), b.dim())?;
        if self.rank == 0 {
            return Ok(x);
        }
        let range = svd.v_adjoint.view().slice(s![..self.rank, ..])?.adjoint();
        let mut range = Work::<W>::regular_copy(&range.duplicate()?)?;
        range.update(|row, _, x| scaled(x, 1.0 / self.column_factors[row]));
        let mut weights =
            Work::<W>::regular_copy(&Self::of_full_rank(&range.view())?.solve(&b.view())?)?;
        weights.update(|row, _, x| scaled(x, 1.0 / svd.values[row]));
        let left = svd.u.view().slice(s![.., ..self.rank])?;
        x.view_mut()
            .gemm(W::UNIT, &left, &weights.view(), W::zeroed())?;
        Ok(x)
    }

    /// The reciprocal of the condition number of the unscaled `R`, in the 1-norm.
    pub fn rcond(&self) -> Result<f64> {
        let sums = self.r.column_sums()?;
        let sums_and_factors = sums.iter().zip(&self.column_factors);
        let norm = greatest(sums_and_factors.map(|(sum, factor)| sum / factor));
        let solver = |form, b: &mut Work<W>| {
            if form == Form::Adjoint {
                b.scale_rows(&self.column_factors);
            }
            self.solve_for_r(form, b)?;
            if form == Form::Plain {
                b.scale_rows(&self.column_factors);
            }
            Ok(())
        };
        condition::rcond(&self.backend, sums.len(), norm, &solver)
    }

    /// The determinant of the matrix, which must be square.
    pub fn determinant(&self) -> Result<Determinant<W>> {
        let mut factors = self.r.diagonal()?;
        factors.push(self.q.determinant()?);
        Ok(Determinant::of(factors, &self.column_factors))
    }
}
