//! Eigenproblems and the Cholesky factor of Hermitian matrices.

#![forbid(unsafe_code)]

use super::backend::Backend;
use super::routines::{Form, Triangle};
use super::scalars::{greatest, scaled, scaling_factor};
use super::work::{Work, convert};
use crate::storage::phase::Phase;
use crate::values::element::sealed::Double;
use crate::values::error::{require_square, same_shape};
use crate::{Float, GlobalArray2, Patch, Result};
use ndarray::{Array1, Ix2};
use rma_engine::Call;

/// Reduces `a` to the part that defines a Hermitian matrix, and checks that this is finite. Collective.
///
/// The upper triangle becomes zero. The diagonal becomes its real part times `diagonal_factor`.
pub(super) fn keep_lower<W: Double>(a: &mut Work<W>, diagonal_factor: f64) -> Result<()> {
    a.each_column(|column, rows, cells| {
        let above = rows.partition_point(|&row| row < column);
        cells[..above].fill(W::zeroed());
        let has_diagonal = rows.get(above) == Some(&column);
        if has_diagonal {
            cells[above] = W::from_real(cells[above].real_part() * diagonal_factor);
        }
    });
    a.require_finite()
}

/// Returns the eigenvalues of the lower triangle of `a`, and sets `vectors`. It overwrites `a`. Collective.
fn eigh<W: Double>(backend: &Backend, a: &mut Work<W>, vectors: &mut Work<W>) -> Result<Vec<f64>> {
    keep_lower(a, 1.0)?;
    // The solvers square elements, and compare some elements with the machine's epsilon. Both steps
    // need a matrix whose largest element is near 1.
    let factor = scaling_factor(greatest(a.largest_in_columns()?));
    a.update(|_, _, x| scaled(x, factor));
    let mut values = vec![0.0; a.nrows()];
    backend.eigh(a, &mut values, vectors)?;
    backend.group.broadcast_slice(0, &mut values)?;
    Ok(values.into_iter().map(|value| value / factor).collect())
}

/// Replaces the lower triangle of `a` with its factor, and the upper with zeros. Collective.
pub(super) fn cholesky<W: Double>(backend: &Backend, a: &mut Work<W>) -> Result<()> {
    keep_lower(a, 1.0)?;
    backend.cholesky(a)?;
    keep_lower(a, 1.0)
}

/// [`eigh`] for `a x = λ b x`. It overwrites `a` and `b`.
///
/// With `b = L Lᴴ`, the eigenvalues are those of `L⁻¹ a L⁻ᴴ`.
fn eigh_generalized<W: Double>(
    backend: &Backend,
    a: &mut Work<W>,
    b: &mut Work<W>,
    vectors: &mut Work<W>,
) -> Result<Vec<f64>> {
    cholesky(backend, b)?;
    let l = &*b;

    // `vectors` serves as scratch space for the whole of `a`, which is the lower triangle plus its
    // adjoint. That sum counts the diagonal twice, so the diagonal is halved first.
    keep_lower(a, 0.5)?;
    let add_adjoint = |x: W, mirror: W| x.plus(mirror.conjugated());
    vectors
        .view_mut()
        .assign_zip(&a.view(), &a.view().t(), add_adjoint)?;

    // The adjoint of `L⁻¹ a` is `a L⁻ᴴ`, so solving once more gives `L⁻¹ a L⁻ᴴ`.
    backend.solve_triangular(l, Triangle::Lower, Form::Plain, vectors)?;
    a.view_mut()
        .zip_mut_with(&vectors.view().t(), |x, mirror| *x = mirror.conjugated())?;
    backend.solve_triangular(l, Triangle::Lower, Form::Plain, a)?;

    // An eigenvector `y` of that matrix gives the eigenvector `L⁻ᴴ y` of the problem.
    let values = eigh(backend, a, vectors)?;
    backend.solve_triangular(l, Triangle::Lower, Form::Adjoint, vectors)?;
    Ok(values)
}

/// # Hermitian matrices
///
/// Only the lower triangle is read, and only the real part of the diagonal. Real matrices are symmetric.
///
/// These methods and the [solvers](Patch::solve) work on copies in double precision. By default rank 0
/// gathers the copies and calls `faer`. With the feature `scalapack`, no rank holds more than its share.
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
        let group = self.group();
        let _phase = match b {
            None => Phase::open(name, &[self.region()])?,
            Some(b) => Phase::open(name, &[self.region(), b.region()])?,
        };
        require_square(self.shape())?;
        if let Some(b) = b {
            same_shape(self.shape(), b.shape())?;
        }
        if self.is_empty() {
            return Ok((Array1::from(vec![]), self.duplicate()?));
        }
        let backend = Backend::new(group, self.dim());
        let mut vectors = backend.matrix(self.dim())?;
        let values = match b {
            None => eigh(&backend, &mut backend.copy_of(self)?, &mut vectors)?,
            Some(b) => {
                let mut a = backend.copy_of(self)?;
                let mut b = backend.copy_of(b)?;
                eigh_generalized(&backend, &mut a, &mut b, &mut vectors)?
            }
        };
        let values = values.into_iter().map(Float::from_real);
        Ok((values.collect(), self.like_with(&vectors)?))
    }

    /// The lower triangular `L` with `L Lᴴ = self`, which is positive definite. Collective.
    ///
    /// To solve with the factor, see [`Cholesky`](crate::Cholesky).
    #[track_caller]
    pub fn cholesky(&self) -> Result<GlobalArray2<T>> {
        let _call = Call::enter("cholesky");
        let _phase = Phase::open("cholesky", &[self.region()])?;
        require_square(self.shape())?;
        if self.is_empty() {
            return self.duplicate();
        }
        let backend = Backend::new(self.group(), self.dim());
        let mut factor = backend.copy_of(self)?;
        cholesky(&backend, &mut factor)?;
        self.like_with(&factor)
    }

    /// An array with the layout of `self`, and the elements of `work`.
    fn like_with(&self, work: &Work<T::Double>) -> Result<GlobalArray2<T>> {
        let mut array = GlobalArray2::zeros_like(self)?;
        convert(&mut array, &work.view())?;
        Ok(array)
    }
}
