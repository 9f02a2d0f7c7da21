//! The thin QR and singular value decompositions, as arrays.

#![deny(unsafe_code)]

use super::backend::Backend;
use super::reflectors::{QrFactors, Reflectors};
use super::routines::Form;
use super::scalars::{direction, greatest, scaled, scaling_factor};
use super::work::{Work, convert};
use crate::storage::phase::Phase;
use crate::values::element::sealed::{Arithmetic, Double};
use crate::{Float, GlobalArray2, Patch, Result};
use ndarray::{Array1, Ix2, s};
use rma_engine::Call;

/// A copy in regular blocks, converted to the caller's element type. Collective.
fn regular_array<T: Float>(from: &Patch<impl Float, Ix2>) -> Result<GlobalArray2<T>> {
    let mut array = GlobalArray2::zeros(from.group(), from.dim())?;
    convert(&mut array, from)?;
    Ok(array)
}

/// Singular values, converted to the caller's precision.
fn real_array<R: Float>(values: &[f64]) -> Array1<R> {
    values.iter().map(|&value| R::from_real(value)).collect()
}

/// The decomposition of a matrix that is neither wide nor empty.
struct TallSvd<W> {
    u: GlobalArray2<W>,
    values: Vec<f64>,
    v_adjoint: Work<W>,
}

impl<W: Double> TallSvd<W> {
    /// With `a = Q R` and `R = U Σ Vᴴ`, the decomposition of `a` is `(Q U) Σ Vᴴ`.
    fn of(a: &Patch<impl Float, Ix2>) -> Result<Self> {
        let QrFactors { q, mut r } = Reflectors::<W>::factorize(a)?;
        r.require_finite()?;
        // The solvers square elements, and compare some elements with the machine's epsilon. Both steps
        // need a matrix whose largest element is near 1.
        let factor = scaling_factor(greatest(r.largest_in_columns()?));
        r.update(|_, _, x| scaled(x, factor));
        let svd = Backend::new(a.group(), r.dim()).svd(r)?;
        Ok(TallSvd {
            u: q.times(Form::Plain, &svd.u.view())?,
            values: svd.values.iter().map(|value| value / factor).collect(),
            v_adjoint: svd.v_adjoint,
        })
    }
}

/// `u`, the singular values, and `vt`.
type SvdArrays<T> = (
    GlobalArray2<T>,
    Array1<<T as Float>::RealPart>,
    GlobalArray2<T>,
);

/// # Thin decompositions
///
/// For a matrix of `m` rows and `n` columns, `k` is the lesser of `m` and `n`. Results have regular blocks.
/// A matrix with at least four times as many rows as columns is factorised in bands of rows, and no rank
/// gathers it.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let a = GlobalArray::from_array(&world, &array![[3.0_f64, 0.0], [4.0, 0.0], [0.0, 2.0]])?;
/// let (q, r) = a.qr()?;
/// let (u, values, vt) = a.svd()?;
/// assert_eq!((q.dim(), r.dim(), u.dim(), vt.dim()), ((3, 2), (2, 2), (3, 2), (2, 2)));
/// assert!((r.trace()? - 7.0).abs() < 1e-14 && (values[0] - 5.0).abs() < 1e-14);
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<T: Float> Patch<T, Ix2> {
    /// `q` with `k` orthonormal columns, and the upper triangular `r` with `q r = self`. Collective.
    ///
    /// The diagonal of `r` is real and not negative. To solve with the factors, see [`Qr`](crate::Qr).
    #[track_caller]
    pub fn qr(&self) -> Result<(GlobalArray2<T>, GlobalArray2<T>)> {
        let _call = Call::enter("qr");
        let _phase = Phase::open("qr", &[self.region()])?;
        let group = self.group();
        let (m, n) = self.dim();
        let k = m.min(n);
        if k == 0 {
            let q = GlobalArray2::zeros(group, (m, k))?;
            let r = GlobalArray2::zeros(group, (k, n))?;
            return Ok((q, r));
        }

        // The first `k` columns determine `Q`. A wide matrix's other columns are multiplied by `Qᴴ`.
        let QrFactors { q, r: triangle } =
            Reflectors::<T::Double>::factorize(&*self.slice(s![.., ..k])?)?;
        let mut r = Work::<T::Double>::regular_zeros(group, (k, n))?;
        r.view_mut()
            .slice_mut(s![.., ..k])?
            .assign(&triangle.view())?;
        if k < n {
            let rest = q.times(Form::Adjoint, &*self.slice(s![.., k..])?)?;
            r.view_mut().slice_mut(s![.., k..])?.assign(&rest)?;
        }
        // The sign of each diagonal element moves from its row of `R` to the same column of `Q`.
        let signs: Vec<_> = triangle.diagonal()?.into_iter().map(direction).collect();
        r.update(|row, column, x| {
            if row == column {
                Float::from_real(x.magnitude())
            } else {
                x * signs[row].conjugated()
            }
        });
        let mut diagonal = Work::<T::Double>::regular_zeros(group, (k, k))?;
        diagonal.update(|row, column, zero| if row == column { signs[row] } else { zero });
        let signed_q = q.times(Form::Plain, &diagonal.view())?;
        Ok((regular_array(&signed_q)?, regular_array(&r.view())?))
    }

    /// `u`, the `k` singular values in descending order on every rank, and `vt`. Collective.
    ///
    /// `u` has orthonormal columns, `vt` has orthonormal rows, and `u diag(values) vt = self`.
    #[track_caller]
    pub fn svd(&self) -> Result<SvdArrays<T>> {
        let _call = Call::enter("svd");
        let _phase = Phase::open("svd", &[self.region()])?;
        let group = self.group();
        let (m, n) = self.dim();
        if self.is_empty() {
            let u = GlobalArray2::zeros(group, (m, 0))?;
            let vt = GlobalArray2::zeros(group, (0, n))?;
            return Ok((u, real_array(&[]), vt));
        }
        if m >= n {
            let svd = TallSvd::<T::Double>::of(self)?;
            let u = regular_array(&svd.u)?;
            let vt = regular_array(&svd.v_adjoint.view())?;
            return Ok((u, real_array(&svd.values), vt));
        }
        // The transpose of a wide matrix is tall. Transposing its decomposition swaps the two sides.
        let of_transpose = TallSvd::<T::Double>::of(&self.t())?;
        let u = regular_array(&of_transpose.v_adjoint.view().t())?;
        let vt = regular_array(&of_transpose.u.t())?;
        Ok((u, real_array(&of_transpose.values), vt))
    }
}
