//! Cholesky, LU and QR factors, and the solutions that they give.
//!
//! A rank outside the grid has no operands, so it skips the calls to ScaLAPACK.

use super::sys::*;
use super::{BLOCK, Scalapack, is_real, outcome, with_mpi};
use crate::Result;
use crate::linalg::routines::{Coefficients, Form, Pivots, Triangle};
use crate::linalg::scalars::direction;
use crate::linalg::work::Work;
use crate::values::element::sealed::Double;
use crate::values::origin::Fieldless;
use ndarray::s;

/// The letter that selects `form`.
fn transposition<W>(form: Form) -> &'static u8 {
    match form {
        Form::Plain => NO_TRANSPOSE,
        Form::Adjoint if is_real::<W>() => TRANSPOSE,
        Form::Adjoint => CONJUGATE_TRANSPOSE,
    }
}

impl Scalapack<'_> {
    pub fn cholesky<W: Double>(&self, a: &mut Work<W>) -> Result<()> {
        let potrf = if is_real::<W>() { pdpotrf_ } else { pzpotrf_ };
        let mut info = 0;
        with_mpi(self.group, || {
            let Some(a) = self.describe_mut(a) else {
                return;
            };
            // SAFETY: the descriptor matches the matrix, which is square.
            #[rustfmt::skip]
            unsafe {
                potrf(
                    LOWER, &a.descriptor.rows,
                    a.elements, FIRST, FIRST, &a.descriptor,
                    &mut info, LETTER_LEN,
                )
            };
        })?;
        outcome(info, Fieldless::NotPositiveDefinite)
    }

    pub fn solve_triangular<W: Double>(
        &self,
        a: &Work<W>,
        triangle: Triangle,
        form: Form,
        b: &mut Work<W>,
    ) -> Result<()> {
        /// The factor for `b`, as a complex number. The real routine reads only the real part.
        const ONE: [f64; 2] = [1.0, 0.0];
        let trsm = if is_real::<W>() { pdtrsm_ } else { pztrsm_ };
        let triangle = match triangle {
            Triangle::Lower => LOWER,
            Triangle::Upper => UPPER,
        };
        with_mpi(self.group, || {
            let Some(a) = self.describe(a) else { return };
            let Some(b) = self.describe_mut(b) else {
                return;
            };
            // SAFETY: the descriptors match the matrices, which have the same rows.
            #[rustfmt::skip]
            unsafe {
                trsm(
                    FROM_THE_LEFT, triangle, transposition::<W>(form), NON_UNIT_DIAGONAL,
                    &b.descriptor.rows, &b.descriptor.columns, &ONE,
                    a.elements, FIRST, FIRST, &a.descriptor,
                    b.elements, FIRST, FIRST, &b.descriptor,
                )
            };
        })
    }

    /// For each of this rank's rows, the pivots name the row that it was exchanged with, counting from 1.
    pub fn lu<W: Double>(&self, a: &mut Work<W>) -> Result<Pivots> {
        let getrf = if is_real::<W>() { pdgetrf_ } else { pzgetrf_ };
        let mut pivots = vec![0; a.rows.len() + BLOCK];
        let mut info = 0;
        with_mpi(self.group, || {
            let Some(a) = self.describe_mut(a) else {
                return;
            };
            // SAFETY: the descriptor matches the matrix, and `pivots` has the documented length.
            #[rustfmt::skip]
            unsafe {
                getrf(
                    &a.descriptor.rows, &a.descriptor.columns,
                    a.elements, FIRST, FIRST, &a.descriptor,
                    pivots.as_mut_ptr(), &mut info,
                )
            };
        })?;
        // A positive `info` reports a pivot of zero. That is no error here, because the factors are whole.
        outcome(info.min(0), Fieldless::Singular)?;

        // Several ranks know each row's pivot. The rank that owns the row's diagonal element counts it.
        let rows: Vec<_> = pivots.into_iter().map(|row| row as usize).collect();
        let mut exchanges = 0;
        for (&row, &pivot) in a.rows.iter().zip(&rows) {
            let is_exchanged = pivot != row + 1;
            if is_exchanged && a.columns.binary_search(&row).is_ok() {
                exchanges += 1;
            }
        }
        Ok(Pivots { rows, exchanges })
    }

    pub fn solve_lu<W: Double>(
        &self,
        factors: &Work<W>,
        pivots: &Pivots,
        form: Form,
        b: &mut Work<W>,
    ) -> Result<()> {
        let getrs = if is_real::<W>() { pdgetrs_ } else { pzgetrs_ };
        let mut pivots: Vec<_> = pivots.rows.iter().map(|&row| row as i32).collect();
        let mut info = 0;
        with_mpi(self.group, || {
            let Some(a) = self.describe(factors) else {
                return;
            };
            let Some(b) = self.describe_mut(b) else {
                return;
            };
            // SAFETY: the descriptors match the matrices, and the pivots are those of the factors.
            #[rustfmt::skip]
            unsafe {
                getrs(
                    transposition::<W>(form), &b.descriptor.rows, &b.descriptor.columns,
                    a.elements, FIRST, FIRST, &a.descriptor, pivots.as_mut_ptr(),
                    b.elements, FIRST, FIRST, &b.descriptor,
                    &mut info, LETTER_LEN,
                )
            };
        })?;
        outcome(info, Fieldless::Singular)
    }

    /// For each of this rank's columns, the coefficients hold the `tau` of its reflection `I - tau v vᴴ`.
    pub fn qr<W: Double>(&self, a: &mut Work<W>, r: &mut Work<W>) -> Result<Coefficients<W>> {
        let geqrf = if is_real::<W>() { pdgeqrf_ } else { pzgeqrf_ };
        let mut taus = vec![W::zeroed(); a.columns.len() + BLOCK];
        let operand = self.describe_mut(a);
        let mut info = 0;
        self.with_workspace::<W>(|work, work_len| {
            let Some(a) = &operand else { return };
            // SAFETY: the descriptor matches the matrix, and `taus` has the documented length. The
            // workspace has its stated length, or one element for a query.
            #[rustfmt::skip]
            unsafe {
                geqrf(
                    &a.descriptor.rows, &a.descriptor.columns,
                    a.elements, FIRST, FIRST, &a.descriptor, taus.as_mut_ptr().cast(),
                    work, work_len, &mut info,
                )
            };
        })?;

        // `R` is the upper triangle of the top rows of `a`.
        r.view_mut()
            .assign(&*a.view().slice(s![..a.ncols(), ..])?)?;
        r.update(|row, column, x| if row <= column { x } else { W::zeroed() });

        // The determinant of a reflection is `-tau / conj(tau)`, or 1 if `tau` is 0. Several ranks know
        // each column's `tau`. The rank that owns the column's diagonal element counts it.
        let mut determinant = W::UNIT;
        for (column, &tau) in a.columns.iter().zip(&taus) {
            if tau != W::zeroed() && a.rows.binary_search(column).is_ok() {
                determinant = -determinant * direction(tau * tau);
            }
        }
        outcome(info, Fieldless::Singular)?;
        Ok(Coefficients {
            values: taus,
            determinant,
        })
    }

    pub fn reflect<W: Double>(
        &self,
        vectors: &mut Work<W>,
        taus: &[W],
        form: Form,
        b: &mut Work<W>,
    ) -> Result<()> {
        let ormqr = if is_real::<W>() { pdormqr_ } else { pzunmqr_ };
        let vectors = self.describe_mut(vectors);
        let b = self.describe_mut(b);
        let mut info = 0;
        self.with_workspace::<W>(|work, work_len| {
            let Some(vectors) = &vectors else { return };
            let Some(b) = &b else { return };
            // SAFETY: the descriptors match the matrices, which have the same rows. `taus` belongs to
            // the vectors. The workspace has its stated length, or one element for a query.
            #[rustfmt::skip]
            unsafe {
                ormqr(
                    FROM_THE_LEFT, transposition::<W>(form),
                    &b.descriptor.rows, &b.descriptor.columns, &vectors.descriptor.columns,
                    vectors.elements, FIRST, FIRST, &vectors.descriptor, taus.as_ptr().cast(),
                    b.elements, FIRST, FIRST, &b.descriptor,
                    work, work_len, &mut info, LETTER_LEN, LETTER_LEN,
                )
            };
        })?;
        outcome(info, Fieldless::Singular)
    }
}
