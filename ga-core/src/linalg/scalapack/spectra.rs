//! Eigenvalues and singular values.

use super::sys::*;
use super::{BLOCK, Scalapack, Workspace, is_real, outcome, with_mpi};
use crate::Result;
use crate::linalg::routines::Svd;
use crate::linalg::work::Work;
use crate::values::element::sealed::Double;
use crate::values::origin::Fieldless;

/// The workspaces of the eigensolver.
struct Workspaces<W> {
    elements: Workspace<W>,
    /// Only the complex routine takes this.
    reals: Workspace<f64>,
    integers: Workspace<i32>,
}

impl Scalapack<'_> {
    pub fn eigh<W: Double>(
        &self,
        a: &mut Work<W>,
        values: &mut [f64],
        vectors: &mut Work<W>,
    ) -> Result<()> {
        let n = values.len() as i32;
        let part_len = a.local().len() as f64;
        let part_sides = (a.rows.len() + a.columns.len() + BLOCK) as f64;
        let a = self.describe_mut(a);
        let vectors = self.describe_mut(vectors);
        let mut info = 0;
        let mut call = |work: &mut Workspaces<W>| {
            let Some(a) = &a else { return };
            let Some(vectors) = &vectors else { return };
            // SAFETY: the descriptors match the matrices, and `values` has room for `n` values. Each
            // workspace has its stated length, or one element for a query.
            #[rustfmt::skip]
            unsafe {
                if is_real::<W>() {
                    pdsyevd_(
                        WITH_VECTORS, LOWER, &n,
                        a.elements, FIRST, FIRST, &a.descriptor, values.as_mut_ptr(),
                        vectors.elements, FIRST, FIRST, &vectors.descriptor,
                        work.elements.values.as_mut_ptr().cast(), &work.elements.len,
                        work.integers.values.as_mut_ptr(), &work.integers.len,
                        &mut info, LETTER_LEN, LETTER_LEN,
                    )
                } else {
                    pzheevd_(
                        WITH_VECTORS, LOWER, &n,
                        a.elements, FIRST, FIRST, &a.descriptor, values.as_mut_ptr(),
                        vectors.elements, FIRST, FIRST, &vectors.descriptor,
                        work.elements.values.as_mut_ptr().cast(), &work.elements.len,
                        work.reals.values.as_mut_ptr(), &work.reals.len,
                        work.integers.values.as_mut_ptr(), &work.integers.len,
                        &mut info, LETTER_LEN, LETTER_LEN,
                    )
                }
            };
        };

        let mut query = Workspaces {
            elements: Workspace::query(),
            reals: Workspace::query(),
            integers: Workspace::query(),
        };
        with_mpi(self.group, || call(&mut query))?;

        // For small or unevenly dealt matrices, ScaLAPACK asks for too little. Its answers leave out
        // what the back transformation of the eigenvectors needs.
        let spare = (2.0 * part_sides + f64::from(n)) * BLOCK as f64;
        let reals_len = if is_real::<W>() {
            0.0
        } else {
            query.reals.answer().max(3.0 * part_len) + spare
        };
        let mut work = Workspaces {
            elements: self.workspace(query.elements.answer().real_part() + spare)?,
            reals: self.workspace(reals_len)?,
            integers: self.workspace(f64::from(query.integers.answer()) + spare)?,
        };
        with_mpi(self.group, || call(&mut work))?;
        outcome(info, Fieldless::NoConvergence)
    }

    pub fn fill_svd<W: Double>(&self, a: &mut Work<W>, svd: &mut Svd<W>) -> Result<()> {
        let n = svd.values.len() as i32;
        // Only the complex routine takes this workspace.
        let mut real_work = vec![0.0; 1 + 4 * svd.values.len()];
        let u = self.describe_mut(&mut svd.u);
        let v_adjoint = self.describe_mut(&mut svd.v_adjoint);
        let a = self.describe_mut(a);
        let mut info = 0;
        self.with_workspace::<W>(|work, work_len| {
            let Some(a) = &a else { return };
            let Some(u) = &u else { return };
            let Some(v_adjoint) = &v_adjoint else { return };
            // SAFETY: the descriptors match the matrices, which are square. The values and `real_work`
            // have their documented lengths. The workspace has its stated length, or one element for a
            // query.
            #[rustfmt::skip]
            unsafe {
                if is_real::<W>() {
                    pdgesvd_(
                        WITH_VECTORS, WITH_VECTORS, &n, &n,
                        a.elements, FIRST, FIRST, &a.descriptor, svd.values.as_mut_ptr(),
                        u.elements, FIRST, FIRST, &u.descriptor,
                        v_adjoint.elements, FIRST, FIRST, &v_adjoint.descriptor,
                        work, work_len,
                        &mut info, LETTER_LEN, LETTER_LEN,
                    )
                } else {
                    pzgesvd_(
                        WITH_VECTORS, WITH_VECTORS, &n, &n,
                        a.elements, FIRST, FIRST, &a.descriptor, svd.values.as_mut_ptr(),
                        u.elements, FIRST, FIRST, &u.descriptor,
                        v_adjoint.elements, FIRST, FIRST, &v_adjoint.descriptor,
                        work, work_len, real_work.as_mut_ptr(),
                        &mut info, LETTER_LEN, LETTER_LEN,
                    )
                }
            };
        })?;
        outcome(info, Fieldless::NoConvergence)
    }
}
