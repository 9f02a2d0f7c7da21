//! Eigenproblems and the Cholesky factor of Hermitian matrices.

#![forbid(unsafe_code)]

use super::backend::Backend;
use super::work::{Work, convert, reciprocal, require_finite, scaled, size};
use crate::storage::phase::Phase;
use crate::values::element::sealed::{Arithmetic, Double};
use crate::values::error::{require_square, same_shape};
use crate::{Float, GlobalArray2, Group, Patch, Result};
use ndarray::{Array1, Ix2};
use rma_engine::Call;

/// Zeros the upper triangle, makes the diagonal real and multiplies it by `diagonal`, and returns the
/// size of the largest element. Collective.
fn keep_lower<W: Double>(group: &Group, a: &mut Work<W>, diagonal: f64) -> Result<f64> {
    let (mut largest, mut finite) = (0_f64, true);
    a.each_column(|column, rows, cells| {
        let top = rows.partition_point(|&row| row < column);
        cells[..top].fill(W::zeroed());
        if rows.get(top) == Some(&column) {
            cells[top] = W::from_parts([cells[top].parts()[0] * diagonal, 0.0]);
        }
        for &x in &cells[top..] {
            (largest, finite) = (largest.max(size(x)), finite & size(x).is_finite());
        }
    });
    require_finite(group, finite)?;
    group.all_reduce(largest, f64::max)
}

/// The eigenvalues and `vectors` of the lower triangle of `a`, which is lost. Collective.
fn eigh<W: Double>(
    group: &Group,
    backend: &Backend,
    a: &mut Work<W>,
    vectors: &mut Work<W>,
) -> Result<Vec<f64>> {
    let (factor, mut values) = (reciprocal(keep_lower(group, a, 1.0)?), vec![0.0; a.dim().0]);
    // The solvers square elements, and compare some with the precision itself.
    a.local().iter_mut().for_each(|x| *x = scaled(*x, factor));
    group.all_ok(backend.eigh(a, &mut values, vectors))?;
    group.broadcast_slice(0, &mut values)?;
    Ok(values.into_iter().map(|value| value / factor).collect())
}

/// Replaces the lower triangle of `a` with its factor, and the upper with zeros. Collective.
fn cholesky<W: Double>(group: &Group, backend: &Backend, a: &mut Work<W>) -> Result<()> {
    keep_lower(group, a, 1.0)?;
    group.all_ok(backend.cholesky(a))?;
    keep_lower(group, a, 1.0).map(drop)
}

/// [`eigh`] for `a x = λ b x`, by way of `L⁻¹ a L⁻ᴴ`, where `b = L Lᴴ`.
fn eigh_generalized<W: Double>(
    group: &Group,
    backend: &Backend,
    [a, b]: [&mut Work<W>; 2],
    vectors: &mut Work<W>,
) -> Result<Vec<f64>> {
    cholesky(group, backend, b)?;
    keep_lower(group, a, 0.5)?;
    (vectors.view_mut()).assign_zip(&a.view(), &a.view().t(), |x, mirror| {
        x.plus(mirror.conjugated())
    })?;
    backend.solve_lower(b, false, vectors)?;
    (a.view_mut()).zip_mut_with(&vectors.view().t(), |x, mirror| *x = mirror.conjugated())?;
    backend.solve_lower(b, false, a)?;
    let values = eigh(group, backend, a, vectors)?;
    backend.solve_lower(b, true, vectors)?;
    Ok(values)
}

/// # Hermitian matrices
///
/// Only the lower triangle is read, and only the real part of the diagonal. Real matrices are symmetric.
///
/// These and the [solvers](Patch::solve) work on copies in double precision. By default rank 0 gathers
/// them and calls `faer`. With the feature `scalapack`, no rank holds more than its share.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let a = GlobalArray::from_shape_fn(&world, (2, 2), |(i, j)| if i == j { 2.0_f64 } else { 1.0 })?;
/// let (values, vectors) = a.eigh()?;
/// assert!((values[0] - 1.0).abs() < 1e-14 && (values[1] - 3.0).abs() < 1e-14);
/// assert!(vectors.index_axis(Axis(1), 0)?.sum()?.abs() < 1e-14);
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<T: Float> Patch<T, Ix2> {
    /// The eigenvalues in ascending order, on every rank, and a matrix whose columns are orthonormal
    /// eigenvectors. Collective.
    #[track_caller]
    pub fn eigh(&self) -> Result<(Array1<T::RealPart>, GlobalArray2<T>)> {
        let _call = Call::enter("eigh");
        self.eigenproblem("eigh", None)
    }

    /// [`eigh`](Self::eigh) for `self x = λ b x`, with `b` positive definite. Collective.
    ///
    /// The eigenvectors `X` have `Xᴴ b X = I`.
    #[track_caller]
    pub fn eigh_generalized(&self, b: &Self) -> Result<(Array1<T::RealPart>, GlobalArray2<T>)> {
        let _call = Call::enter("eigh_generalized");
        self.eigenproblem("eigh_generalized", Some(b))
    }

    fn eigenproblem(
        &self,
        name: &'static str,
        b: Option<&Self>,
    ) -> Result<(Array1<T::RealPart>, GlobalArray2<T>)> {
        let (group, operands) = (self.group(), [self.region(), b.unwrap_or(self).region()]);
        let _phase = Phase::open(name, &operands[..=usize::from(b.is_some())])?;
        require_square(self.shape())?;
        same_shape(self.shape(), operands[1].selection.shape())?;
        if self.is_empty() {
            return Ok((Array1::from(vec![]), self.duplicate()?));
        }
        let backend = Backend::new(group, self.dim())?;
        let mut vectors = backend.matrix(self.dim())?;
        let values = match b {
            None => eigh(group, &backend, &mut self.to_work(&backend)?, &mut vectors)?,
            Some(b) => {
                let matrices = [&mut self.to_work(&backend)?, &mut b.to_work(&backend)?];
                eigh_generalized(group, &backend, matrices, &mut vectors)?
            }
        };
        let values = values
            .into_iter()
            .map(|value| T::RealPart::from_parts([value, 0.0]));
        Ok((values.collect(), self.like_with(&vectors)?))
    }

    /// The lower triangular `L` with `L Lᴴ = self`, which is positive definite. Collective.
    #[track_caller]
    pub fn cholesky(&self) -> Result<GlobalArray2<T>> {
        let _call = Call::enter("cholesky");
        let _phase = Phase::open("cholesky", &[self.region()])?;
        require_square(self.shape())?;
        if self.is_empty() {
            return self.duplicate();
        }
        let backend = Backend::new(self.group(), self.dim())?;
        let mut factor = self.to_work(&backend)?;
        cholesky(self.group(), &backend, &mut factor)?;
        self.like_with(&factor)
    }

    fn to_work(&self, backend: &Backend) -> Result<Work<T::Double>> {
        let mut work = backend.matrix(self.dim())?;
        convert(&mut work.view_mut(), self)?;
        Ok(work)
    }

    /// An array like this one, with the elements of `work`.
    fn like_with(&self, work: &Work<T::Double>) -> Result<GlobalArray2<T>> {
        let mut array = GlobalArray2::zeros_like(self)?;
        convert(&mut array, &work.view()).map(|()| array)
    }
}
