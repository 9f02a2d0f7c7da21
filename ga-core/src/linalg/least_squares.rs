//! Least squares for a matrix of any shape and rank, from the QR factors of its tall form.

#![deny(unsafe_code)]

use super::backend::Backend;
use super::condition;
use super::determinant::Determinant;
use super::reflectors::{BAND_ROWS, Reflectors};
use super::routines::{Form, Svd, Triangle};
use super::work::{Work, greatest, scaled};
use crate::storage::region::Region;
use crate::values::element::sealed::Double;
use crate::{Float, GlobalArray2, Patch, Result};
use ndarray::{Ix2, s};

/// In the choice of the least solution, no column counts as smaller than the largest over this.
/// Beyond it, the largest column's rounding errors would outweigh a whole small column.
const WIDEST_UNITS: f64 = (1 << 26) as f64;

/// Every method is collective.
pub(super) struct LeastSquares<W> {
    backend: Backend,
    /// Whether the factors are those of the adjoint.
    is_wide: bool,
    q: Reflectors<W>,
    /// With each column multiplied by its factor.
    r: Work<W>,
    factors: Vec<f64>,
    pub rank: usize,
    /// That of `r`, if it lacks full rank.
    svd: Option<Svd<W>>,
}

impl<W: Double> LeastSquares<W> {
    /// `a` is not empty.
    pub fn new(a: &Patch<impl Float, Ix2>) -> Result<Self> {
        let (m, n) = a.dim();
        let mut problem = match m < n {
            true => Self::of_full_rank(&a.adjoint().duplicate()?)?,
            false => Self::of_full_rank(a)?,
        };
        problem.is_wide = m < n;
        // NumPy's bound, except that bands keep the rounding errors from growing with the longer side.
        problem.find_rank(f64::EPSILON * m.min(n).max(m.max(n).min(BAND_ROWS)).max(8) as f64)?;
        Ok(problem)
    }

    fn of_full_rank(tall: &Patch<impl Float, Ix2>) -> Result<Self> {
        let (q, mut r) = Reflectors::<W>::factorize(tall)?;
        r.require_finite()?;
        Ok(LeastSquares {
            backend: Backend::new(tall.group(), r.dim()),
            is_wide: false,
            factors: r.normalize_columns()?,
            rank: r.dim().0,
            svd: None,
            q,
            r,
        })
    }

    /// Singular values below `tolerance` times the largest count as zero.
    fn find_rank(&mut self, tolerance: f64) -> Result<()> {
        /// The probes are unlikely to underestimate the condition number by more than this.
        const MARGIN: f64 = 1000.0;
        let n = self.rank;
        let mut solutions = condition::probes(&self.backend, n)?;
        (self.backend).solve_triangular(&self.r, Triangle::Upper, Form::Plain, &mut solutions)?;
        let norm = self.r.view().norm_l2()?;
        let estimate = condition::estimate(&solutions, |_| norm)?;
        // ScaLAPACK may answer a matrix of zeros with zeros.
        if (f64::MIN_POSITIVE..1.0 / (MARGIN * tolerance)).contains(&estimate) {
            return Ok(());
        }
        let svd = self.backend.svd(self.r.duplicate()?)?;
        self.rank = (svd.values).partition_point(|&value| value > tolerance * svd.values[0]);
        self.svd = (self.rank < n).then_some(svd);
        Ok(())
    }

    pub fn region(&self) -> &Region {
        self.r.region()
    }

    /// The solution of least norm among those of least residual. `b` is not empty.
    pub fn solve(&self, b: &Patch<impl Float, Ix2>) -> Result<GlobalArray2<W>> {
        if self.is_wide {
            let mut b = self.backend.copy_of::<W>(b)?;
            b.require_finite()?;
            let Some(svd) = &self.svd else {
                b.scale_rows(&self.factors);
                (self.backend).solve_triangular(&self.r, Triangle::Upper, Form::Adjoint, &mut b)?;
                return self.q.times(Form::Plain, &b.view());
            };
            return self
                .q
                .times(Form::Plain, &self.solve_deficient_adjoint(svd, &b)?.view());
        }
        let mut x = self.backend.copy_of(&self.q.times(Form::Adjoint, b)?)?;
        match &self.svd {
            None => {
                (self.backend).solve_triangular(&self.r, Triangle::Upper, Form::Plain, &mut x)?
            }
            Some(svd) => x = self.solve_deficient(svd, &x)?,
        }
        x.scale_rows(&self.factors);
        x.view().duplicate()
    }

    /// Solves for `r`, so that the solution times the factors has the least norm.
    fn solve_deficient(&self, svd: &Svd<W>, b: &Work<W>) -> Result<Work<W>> {
        let (group, rank) = (b.group(), self.rank);
        let mut weights = Work::spread(group, (rank, b.dim().1))?;
        let left = svd.u.view().slice(s![.., ..rank])?;
        (weights.view_mut()).gemm(W::UNIT, &left.adjoint(), &b.view(), W::zeroed())?;
        weights.update(|row, _, x| scaled(x, 1.0 / svd.values[row]));
        let mut x = Work::spread(group, b.dim())?;
        let right = svd.v_adjoint.view().slice(s![..rank, ..])?.adjoint();
        x.view_mut()
            .gemm(W::UNIT, &right, &weights.view(), W::zeroed())?;

        // Adding vectors of the null space keeps the residual, and can lessen the norm.
        let null_space = svd.v_adjoint.view().slice(s![rank.., ..])?.adjoint();
        let is_used: Vec<_> = self
            .r
            .largest_in_columns()?
            .iter()
            .map(|&size| size != 0.0)
            .collect();
        let used = (self.factors.iter().zip(is_used)).filter(|&(_, is_used)| is_used);
        let least = used.map(|(&factor, _)| factor).fold(f64::MAX, f64::min);
        let units: Vec<_> = (self.factors.iter())
            .map(|factor| (factor / least).clamp(1.0, WIDEST_UNITS))
            .collect();
        let mut weighted_space = Work::<W>::spread_copy(&null_space.duplicate()?)?;
        let mut weighted_x = x.duplicate()?;
        weighted_space.scale_rows(&units);
        weighted_x.scale_rows(&units);
        let excess = Self::of_full_rank(&weighted_space.view())?.solve(&weighted_x.view())?;
        x.view_mut().gemm(-W::UNIT, &null_space, &excess, W::UNIT)?;
        Ok(x)
    }

    /// Solves for the adjoint of `r` without its factors.
    fn solve_deficient_adjoint(&self, svd: &Svd<W>, b: &Work<W>) -> Result<Work<W>> {
        let mut x = Work::spread(b.group(), b.dim())?;
        if self.rank == 0 {
            return Ok(x);
        }
        let range = svd.v_adjoint.view().slice(s![..self.rank, ..])?.adjoint();
        let mut range = Work::<W>::spread_copy(&range.duplicate()?)?;
        range.update(|row, _, x| scaled(x, 1.0 / self.factors[row]));
        let mut weights =
            Work::<W>::spread_copy(&Self::of_full_rank(&range.view())?.solve(&b.view())?)?;
        weights.update(|row, _, x| scaled(x, 1.0 / svd.values[row]));
        let left = svd.u.view().slice(s![.., ..self.rank])?;
        x.view_mut()
            .gemm(W::UNIT, &left, &weights.view(), W::zeroed())?;
        Ok(x)
    }

    /// That of `R`, in the 1-norm.
    pub fn rcond(&self) -> Result<f64> {
        let sums = self.r.column_sums()?;
        let norm = greatest(
            sums.iter()
                .zip(&self.factors)
                .map(|(sum, factor)| sum / factor),
        );
        condition::rcond(&self.backend, sums.len(), norm, &|form, b: &mut Work<W>| {
            if form == Form::Adjoint {
                b.scale_rows(&self.factors);
            }
            (self.backend).solve_triangular(&self.r, Triangle::Upper, form, b)?;
            if form == Form::Plain {
                b.scale_rows(&self.factors);
            }
            Ok(())
        })
    }

    /// The matrix is square.
    pub fn determinant(&self) -> Result<Determinant<W>> {
        let factors = self
            .r
            .diagonal()?
            .into_iter()
            .chain([self.q.determinant()?]);
        Ok(Determinant::of(factors, &self.factors))
    }
}
