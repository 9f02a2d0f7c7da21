//! The thin QR and singular value decompositions, as arrays.

#![deny(unsafe_code)]

use super::backend::Backend;
use super::householder::direction;
use super::reflectors::Reflectors;
use super::routines::Form;
use super::work::{Work, convert, greatest, reciprocal, scaled};
use crate::storage::phase::Phase;
use crate::values::element::sealed::{Arithmetic, Double};
use crate::{Float, GlobalArray2, Patch, Result};
use ndarray::{Array1, Ix2, s};
use rma_engine::Call;

/// A copy in regular blocks. Collective.
fn narrowed<T: Float>(from: &Patch<impl Float, Ix2>) -> Result<GlobalArray2<T>> {
    let mut array = GlobalArray2::zeros(from.group(), from.dim())?;
    convert(&mut array, from).map(|()| array)
}

/// The decomposition of a matrix that is neither wide nor empty.
struct TallSvd<W> {
    u: GlobalArray2<W>,
    values: Vec<f64>,
    v_adjoint: Work<W>,
}

impl<W: Double> TallSvd<W> {
    fn of(a: &Patch<impl Float, Ix2>) -> Result<Self> {
        let (q, mut r) = Reflectors::<W>::factorize(a)?;
        r.require_finite()?;
        // The solvers square elements, and compare some with the precision itself.
        let factor = reciprocal(greatest(r.largest_in_columns()?));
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
/// For a matrix of `m` rows and `n` columns, `k` is the lesser. Results have regular blocks. A matrix with
/// at least four times as many rows as columns is factorised in bands of rows, and no rank gathers it.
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
        let (group, (m, n)) = (self.group(), self.dim());
        let k = m.min(n);
        if k == 0 {
            return Ok((
                GlobalArray2::zeros(group, (m, k))?,
                GlobalArray2::zeros(group, (k, n))?,
            ));
        }
        let (q, triangle) = Reflectors::<T::Double>::factorize(&*self.slice(s![.., ..k])?)?;
        let mut r = Work::<T::Double>::spread(group, (k, n))?;
        r.view_mut()
            .slice_mut(s![.., ..k])?
            .assign(&triangle.view())?;
        if k < n {
            let rest = q.times(Form::Adjoint, &*self.slice(s![.., k..])?)?;
            r.view_mut().slice_mut(s![.., k..])?.assign(&rest)?;
        }
        let signs: Vec<_> = triangle.diagonal()?.into_iter().map(direction).collect();
        r.update(|row, column, x| match row == column {
            true => Float::from_real(x.magnitude()),
            false => x * signs[row].conjugated(),
        });
        let mut diagonal = Work::<T::Double>::spread(group, (k, k))?;
        diagonal.update(|row, column, zero| if row == column { signs[row] } else { zero });
        Ok((
            narrowed(&q.times(Form::Plain, &diagonal.view())?)?,
            narrowed(&r.view())?,
        ))
    }

    /// `u`, the `k` singular values in descending order on every rank, and `vt`. Collective.
    ///
    /// `u` has orthonormal columns, `vt` has orthonormal rows, and `u diag(values) vt = self`.
    #[track_caller]
    pub fn svd(&self) -> Result<SvdArrays<T>> {
        let _call = Call::enter("svd");
        let _phase = Phase::open("svd", &[self.region()])?;
        let (group, (m, n)) = (self.group(), self.dim());
        let real = |values: &[f64]| {
            values
                .iter()
                .map(|&value| Float::from_real(value))
                .collect()
        };
        if self.is_empty() {
            return Ok((
                GlobalArray2::zeros(group, (m, 0))?,
                real(&[]),
                GlobalArray2::zeros(group, (0, n))?,
            ));
        }
        if m >= n {
            let svd = TallSvd::<T::Double>::of(self)?;
            return Ok((
                narrowed(&svd.u)?,
                real(&svd.values),
                narrowed(&svd.v_adjoint.view())?,
            ));
        }
        let of_transpose = TallSvd::<T::Double>::of(&self.t())?;
        let u = narrowed(&of_transpose.v_adjoint.view().t())?;
        Ok((
            u,
            real(&of_transpose.values),
            narrowed(&of_transpose.u.t())?,
        ))
    }
}
