//! Eigenvalues and singular values.

use super::sys::*;
use super::{BLOCK, Scalapack, is_real, outcome, with_mpi};
use crate::Result;
use crate::linalg::routines::Svd;
use crate::linalg::work::Work;
use crate::values::element::sealed::Double;
use crate::values::origin::Fieldless;

impl Scalapack<'_> {
    pub fn eigh<W: Double>(
        &self,
        a: &mut Work<W>,
        values: &mut [f64],
        vectors: &mut Work<W>,
    ) -> Result<()> {
        let (n, w, mut info) = (&(values.len() as i32), values.as_mut_ptr(), 0);
        let (part, side) = (
            a.local().len() as f64,
            (a.rows.len() + a.columns.len() + BLOCK) as f64,
        );
        let matrices = self.describe_mut(a).zip(self.describe_mut(vectors));
        let mut call = |(work, lwork): (&mut [W], i32),
                        (rwork, lrwork): (&mut [f64], i32),
                        (iwork, liwork): (&mut [i32], i32)| {
            let (work, rwork, iwork) = (
                work.as_mut_ptr().cast(),
                rwork.as_mut_ptr(),
                iwork.as_mut_ptr(),
            );
            // SAFETY: the descriptors match the matrices, `w` has room for `n` values, and each
            // workspace has its stated length, or one element for a query.
            #[rustfmt::skip]
            matrices.inspect(|&((a, da), (z, dz))| unsafe {
                match is_real::<W>() {
                    true => pdsyevd_(&b'V', &b'L', n, a, &1, &1, &da, w, z, &1, &1, &dz,
                        work, &lwork, iwork, &liwork, &mut info, 1, 1),
                    false => pzheevd_(&b'V', &b'L', n, a, &1, &1, &da, w, z, &1, &1, &dz,
                        work, &lwork, rwork, &lrwork, iwork, &liwork, &mut info, 1, 1),
                }
            });
        };
        let (mut work, mut rwork, mut iwork) = ([W::zeroed()], [0.0], [0]);
        with_mpi(self.group, || {
            call((&mut work, -1), (&mut rwork, -1), (&mut iwork, -1))
        })?;
        // The answers leave out what the back transformation takes of small or uneven matrices.
        let spare = (2.0 * side + f64::from(*n)) * BLOCK as f64;
        let mut work = self.workspace(work[0].parts()[0] + spare)?;
        let mut rwork = self.workspace(if is_real::<W>() {
            0.0
        } else {
            rwork[0].max(3.0 * part) + spare
        })?;
        let mut iwork = self.workspace(f64::from(iwork[0]) + spare)?;
        with_mpi(self.group, || {
            call(
                (&mut work.0, work.1),
                (&mut rwork.0, rwork.1),
                (&mut iwork.0, iwork.1),
            )
        })?;
        outcome(info, Fieldless::NoConvergence)
    }

    pub fn fill_svd<W: Double>(&self, a: &mut Work<W>, svd: &mut Svd<W>) -> Result<()> {
        let n = &(svd.values.len() as i32);
        let mut rwork = vec![0.0; 1 + 4 * svd.values.len()];
        let (values, rwork, mut info) = (svd.values.as_mut_ptr(), rwork.as_mut_ptr(), 0);
        let vectors = self
            .describe_mut(&mut svd.u)
            .zip(self.describe_mut(&mut svd.v_adjoint));
        let matrices = self.describe_mut(a).zip(vectors);
        self.with_workspace::<W>(|work, lwork| {
            // SAFETY: the descriptors match the matrices, which are square. `values` and `rwork` have
            // their documented lengths, and the workspace has its stated length, or one for a query.
            #[rustfmt::skip]
            matrices.inspect(|&((a, da), ((u, du), (vt, dvt)))| unsafe {
                match is_real::<W>() {
                    true => pdgesvd_(&b'V', &b'V', n, n, a, &1, &1, &da, values, u, &1, &1, &du,
                        vt, &1, &1, &dvt, work, lwork, &mut info, 1, 1),
                    false => pzgesvd_(&b'V', &b'V', n, n, a, &1, &1, &da, values, u, &1, &1, &du,
                        vt, &1, &1, &dvt, work, lwork, rwork, &mut info, 1, 1),
                }
            });
        })?;
        outcome(info, Fieldless::NoConvergence)
    }
}
