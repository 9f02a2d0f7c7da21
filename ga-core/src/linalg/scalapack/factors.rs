//! Cholesky, LU and QR factors, and the solutions that they give.

use super::sys::*;
use super::{BLOCK, Scalapack, is_real, outcome, with_mpi};
use crate::Result;
use crate::linalg::householder::direction;
use crate::linalg::routines::{Coefficients, Form, Pivots, Triangle};
use crate::linalg::work::Work;
use crate::values::element::sealed::Double;
use crate::values::origin::Fieldless;
use ndarray::s;

fn letter<W>(form: Form) -> u8 {
    match form {
        Form::Plain => b'N',
        Form::Adjoint if is_real::<W>() => b'T',
        Form::Adjoint => b'C',
    }
}

impl Scalapack<'_> {
    pub fn cholesky<W: Double>(&self, a: &mut Work<W>) -> Result<()> {
        let (potrf, mut info) = (if is_real::<W>() { pdpotrf_ } else { pzpotrf_ }, 0);
        with_mpi(self.group, || {
            if let Some((a, da)) = self.describe_mut(a) {
                // SAFETY: the descriptor matches the matrix, which is square.
                unsafe { potrf(&b'L', &da[2], a, &1, &1, &da, &mut info, 1) };
            }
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
        let trsm = if is_real::<W>() { pdtrsm_ } else { pztrsm_ };
        let uplo = if triangle == Triangle::Lower {
            b'L'
        } else {
            b'U'
        };
        let trans = letter::<W>(form);
        with_mpi(self.group, || {
            if let Some(((a, da), (b, db))) = self.describe(a).zip(self.describe_mut(b)) {
                let (m, n, one) = (&db[2], &db[3], &[1.0, 0.0]);
                // SAFETY: the descriptors match the matrices, which have the same rows.
                #[rustfmt::skip]
                unsafe { trsm(&b'L', &uplo, &trans, &b'N', m, n, one, a, &1, &1, &da, b, &1, &1, &db) };
            }
        })
    }

    /// For each own row, the pivots name the row that it was exchanged with, counting from 1.
    pub fn lu<W: Double>(&self, a: &mut Work<W>) -> Result<Pivots> {
        let getrf = if is_real::<W>() { pdgetrf_ } else { pzgetrf_ };
        let mut pivots = vec![0; a.rows.len() + BLOCK];
        let mut info = 0;
        with_mpi(self.group, || {
            if let Some((a, da)) = self.describe_mut(a) {
                // SAFETY: the descriptor matches the matrix, and `pivots` has the documented length.
                unsafe {
                    getrf(
                        &da[2],
                        &da[3],
                        a,
                        &1,
                        &1,
                        &da,
                        pivots.as_mut_ptr(),
                        &mut info,
                    )
                };
            }
        })?;
        // A pivot of zero still leaves whole factors.
        outcome(info.min(0), Fieldless::Singular)?;
        let rows: Vec<_> = pivots.into_iter().map(|row| row as usize).collect();
        let counts_here = |row: &usize| a.columns.binary_search(row).is_ok();
        let exchanged = (a.rows.iter().zip(&rows))
            .filter(|&(row, &pivot)| pivot != row + 1 && counts_here(row));
        Ok(Pivots {
            exchanges: exchanged.count(),
            rows,
        })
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
        let (trans, mut info) = (letter::<W>(form), 0);
        with_mpi(self.group, || {
            if let Some(((a, da), (b, db))) = self.describe(factors).zip(self.describe_mut(b)) {
                let pivots = pivots.as_mut_ptr();
                // SAFETY: the descriptors match the matrices, and the pivots are those of the factors.
                #[rustfmt::skip]
                unsafe { getrs(&trans, &db[2], &db[3], a, &1, &1, &da, pivots, b, &1, &1, &db, &mut info, 1) };
            }
        })?;
        outcome(info, Fieldless::Singular)
    }

    /// The coefficients are `tau` for each own column.
    pub fn qr<W: Double>(&self, a: &mut Work<W>, r: &mut Work<W>) -> Result<Coefficients<W>> {
        let geqrf = if is_real::<W>() { pdgeqrf_ } else { pzgeqrf_ };
        let mut values = vec![W::zeroed(); a.columns.len() + BLOCK];
        let (matrix, tau, mut info) = (self.describe_mut(a), values.as_mut_ptr().cast(), 0);
        self.with_workspace::<W>(|work, lwork| {
            // SAFETY: the descriptor matches the matrix, `tau` has the documented length, and the
            // workspace has its stated length, or one for a query.
            matrix.inspect(|&(a, da)| unsafe {
                geqrf(&da[2], &da[3], a, &1, &1, &da, tau, work, lwork, &mut info)
            });
        })?;
        r.view_mut()
            .assign(&*a.view().slice(s![..a.dim().1, ..])?)?;
        r.update(|row, column, x| if row <= column { x } else { W::zeroed() });
        // The determinant of `I - tau v vᴴ` is `-tau / conj(tau)`, unless `tau` is 0.
        let counts_here = |column: &usize| a.rows.binary_search(column).is_ok();
        let reflections = (a.columns.iter().zip(&values))
            .filter(|&(column, &tau)| tau != W::zeroed() && counts_here(column));
        let determinant = reflections.fold(W::UNIT, |all, (_, &tau)| -all * direction(tau * tau));
        outcome(info, Fieldless::Singular).map(|()| Coefficients {
            values,
            determinant,
        })
    }

    pub fn reflect<W: Double>(
        &self,
        vectors: &mut Work<W>,
        tau: &[W],
        form: Form,
        b: &mut Work<W>,
    ) -> Result<()> {
        let ormqr = if is_real::<W>() { pdormqr_ } else { pzunmqr_ };
        let (trans, tau, mut info) = (letter::<W>(form), tau.as_ptr().cast(), 0);
        let matrices = self.describe_mut(vectors).zip(self.describe_mut(b));
        self.with_workspace::<W>(|work, lwork| {
            // SAFETY: the descriptors match the matrices, which have the same rows. `tau` is that of
            // the vectors, and the workspace has its stated length, or one for a query.
            #[rustfmt::skip]
            matrices.inspect(|&((a, da), (b, db))| unsafe {
                ormqr(&b'L', &trans, &db[2], &db[3], &da[3], a, &1, &1, &da, tau, b, &1, &1, &db,
                    work, lwork, &mut info, 1, 1)
            });
        })?;
        outcome(info, Fieldless::Singular)
    }
}
