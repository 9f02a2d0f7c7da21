//! Factorisations by `faer`, of matrices that rank 0 holds whole.

#![forbid(unsafe_code)]

use super::caches::prepare_gemm;
use super::householder;
use super::routines::{Coefficients, Form, Pivots, Svd, Triangle};
use super::work::Work;
use crate::storage::memory;
use crate::values::element::sealed::Double;
use crate::values::error::fieldless;
use crate::values::origin::Fieldless;
use crate::{Error, Group, Layout, Origin, Result};
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::lu::partial_pivoting as lu;
use faer::linalg::{evd, svd, triangular_solve};
use faer::perm::PermRef;
use faer::{ColMut, Conj, MatMut, MatRef, Par};

/// The backend in which rank 0 does all the work. Its routines are described in `backend.rs`.
pub(super) struct Gathered<'a> {
    group: &'a Group,
    threads: Par,
}

/// Makes `faer` ready for use, and returns the threads that it may run on.
pub(super) fn faer_threads() -> Par {
    prepare_gemm();
    #[cfg(feature = "rayon")]
    return Par::rayon(0);
    #[cfg(not(feature = "rayon"))]
    Par::Seq
}

/// The matrix as `faer` takes it. Only rank 0 may call this, because only it has the elements.
fn whole<W: Double>(work: &Work<W>) -> MatRef<'_, W> {
    let (rows, columns) = work.dim();
    MatRef::from_column_major_slice(work.local(), rows, columns)
}

fn whole_mut<W: Double>(work: &mut Work<W>) -> MatMut<'_, W> {
    let (rows, columns) = work.dim();
    MatMut::from_column_major_slice_mut(work.local_mut(), rows, columns)
}

fn too_large(bytes: usize) -> Error {
    let origin = Origin::here();
    Error::TooLargeToGather { bytes, origin }
}

fn real_parts<W: Double>(to: &mut [f64], from: &[W]) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = from.real_part();
    }
}

impl<'a> Gathered<'a> {
    pub fn new(group: &'a Group) -> Self {
        Gathered {
            group,
            threads: faer_threads(),
        }
    }

    fn is_idle(&self) -> bool {
        self.group.rank() != 0
    }

    pub fn matrix<W: Double>(&self, (rows, columns): (usize, usize)) -> Result<Work<W>> {
        let layout = Layout::new((columns, rows)).on_ranks([0]);
        Work::zeros(self.group, layout).map_err(|error| match error {
            Error::OutOfMemory { .. } | Error::Overflow { .. } => {
                too_large(rows.saturating_mul(columns).saturating_mul(size_of::<W>()))
            }
            other => other,
        })
    }

    /// Scratch space for a routine of `faer`, or an error if this rank lacks the memory.
    fn scratch(&self, wanted: StackReq) -> Result<MemBuffer> {
        let bytes = wanted.size_bytes();
        memory::check_room(self.group, bytes).map_err(|_| too_large(bytes))?;
        MemBuffer::try_new(wanted).map_err(|_| too_large(bytes))
    }

    pub fn eigh<W: Double>(
        &self,
        a: &mut Work<W>,
        values: &mut [f64],
        vectors: &mut Work<W>,
    ) -> Result<()> {
        if self.is_idle() {
            return Ok(());
        }
        let n = values.len();
        let wanted = evd::ComputeEigenvectors::Yes;
        let mut scratch = self.scratch(evd::self_adjoint_evd_scratch::<W>(
            n,
            wanted,
            self.threads,
            Default::default(),
        ))?;
        let mut found = vec![W::zeroed(); n];
        evd::self_adjoint_evd(
            whole(a),
            ColMut::from_slice_mut(&mut found).as_diagonal_mut(),
            Some(whole_mut(vectors)),
            self.threads,
            MemStack::new(&mut scratch),
            Default::default(),
        )
        .map_err(|_| fieldless(Fieldless::NoConvergence))?;
        real_parts(values, &found);
        Ok(())
    }

    pub fn fill_svd<W: Double>(&self, a: &mut Work<W>, out: &mut Svd<W>) -> Result<()> {
        if self.is_idle() {
            return Ok(());
        }
        let n = out.values.len();
        let wanted = svd::ComputeSvdVectors::Full;
        let mut scratch = self.scratch(svd::svd_scratch::<W>(
            n,
            n,
            wanted,
            wanted,
            self.threads,
            Default::default(),
        ))?;
        let mut found = vec![W::zeroed(); n];
        svd::svd(
            whole(a),
            ColMut::from_slice_mut(&mut found).as_diagonal_mut(),
            Some(whole_mut(&mut out.u)),
            Some(whole_mut(&mut out.v_adjoint)),
            self.threads,
            MemStack::new(&mut scratch),
            Default::default(),
        )
        .map_err(|_| fieldless(Fieldless::NoConvergence))?;
        real_parts(&mut out.values, &found);
        // `faer` has given `V`, and the caller wants its adjoint. `a` serves as scratch space.
        whole_mut(a).copy_from(whole(&out.v_adjoint).adjoint());
        out.v_adjoint.local_mut().copy_from_slice(a.local());
        Ok(())
    }

    pub fn cholesky<W: Double>(&self, a: &mut Work<W>) -> Result<()> {
        if self.is_idle() {
            return Ok(());
        }
        let mut scratch = self.scratch(llt::cholesky_in_place_scratch::<W>(
            a.nrows(),
            self.threads,
            Default::default(),
        ))?;
        let stack = MemStack::new(&mut scratch);
        let factored = llt::cholesky_in_place(
            whole_mut(a),
            Default::default(),
            self.threads,
            stack,
            Default::default(),
        );
        match factored {
            Ok(_) => Ok(()),
            Err(_) => Err(fieldless(Fieldless::NotPositiveDefinite)),
        }
    }

    pub fn solve_triangular<W: Double>(
        &self,
        a: &Work<W>,
        triangle: Triangle,
        form: Form,
        b: &mut Work<W>,
    ) -> Result<()> {
        if self.is_idle() {
            return Ok(());
        }
        let mut a = whole(a);
        let mut conjugate = Conj::No;
        let mut is_lower = triangle == Triangle::Lower;
        if form == Form::Adjoint {
            a = a.transpose();
            conjugate = Conj::Yes;
            is_lower = !is_lower;
        }
        let b = whole_mut(b);
        let threads = self.threads;
        if is_lower {
            triangular_solve::solve_lower_triangular_in_place_with_conj(a, conjugate, b, threads);
        } else {
            triangular_solve::solve_upper_triangular_in_place_with_conj(a, conjugate, b, threads);
        }
        Ok(())
    }

    /// The pivots' `rows` hold the permutation, followed by its inverse.
    pub fn lu<W: Double>(&self, a: &mut Work<W>) -> Result<Pivots> {
        if self.is_idle() {
            return Ok(Pivots {
                rows: Vec::new(),
                exchanges: 0,
            });
        }
        let n = a.nrows();
        let mut scratch = self.scratch(lu::factor::lu_in_place_scratch::<usize, W>(
            n,
            n,
            self.threads,
            Default::default(),
        ))?;
        let mut rows = vec![0; 2 * n];
        let (forward, back) = rows.split_at_mut(n);
        let stack = MemStack::new(&mut scratch);
        let (info, _) = lu::factor::lu_in_place(
            whole_mut(a),
            forward,
            back,
            self.threads,
            stack,
            Default::default(),
        );
        Ok(Pivots {
            rows,
            exchanges: info.transposition_count,
        })
    }

    pub fn solve_lu<W: Double>(
        &self,
        factors: &Work<W>,
        pivots: &Pivots,
        form: Form,
        b: &mut Work<W>,
    ) -> Result<()> {
        if self.is_idle() {
            return Ok(());
        }
        let (n, columns) = b.dim();
        let mut scratch = self.scratch(lu::solve::solve_in_place_scratch::<usize, W>(
            n,
            columns,
            self.threads,
        ))?;
        let (forward, back) = pivots.rows.split_at(n);
        let rows = PermRef::new_checked(forward, back, n);
        // `faer` takes `L` and `U` separately. They are the two triangles of this matrix.
        let a = whole(factors);
        let b = whole_mut(b);
        let stack = MemStack::new(&mut scratch);
        match form {
            Form::Plain => {
                lu::solve::solve_in_place_with_conj(a, a, rows, Conj::No, b, self.threads, stack)
            }
            Form::Adjoint => lu::solve::solve_transpose_in_place_with_conj(
                a,
                a,
                rows,
                Conj::Yes,
                b,
                self.threads,
                stack,
            ),
        }
        Ok(())
    }

    /// The coefficients are the square matrix `T` of `Q = I - V T Vᴴ`.
    pub fn qr<W: Double>(&self, a: &mut Work<W>, r: &mut Work<W>) -> Result<Coefficients<W>> {
        if self.is_idle() {
            return Ok(Coefficients {
                values: Vec::new(),
                determinant: W::UNIT,
            });
        }
        let n = a.ncols();
        let mut values =
            memory::zeros(self.group, n * n).map_err(|_| too_large(n * n * size_of::<W>()))?;
        let t = MatMut::from_column_major_slice_mut(&mut values, n, n);
        let determinant = householder::factorize(whole_mut(a), whole_mut(r), t, self.threads);
        Ok(Coefficients {
            values,
            determinant,
        })
    }

    pub fn reflect<W: Double>(
        &self,
        vectors: &mut Work<W>,
        coefficients: &[W],
        form: Form,
        b: &mut Work<W>,
    ) -> Result<()> {
        if !self.is_idle() {
            let n = vectors.ncols();
            let t = MatRef::from_column_major_slice(coefficients, n, n);
            householder::reflect(whole(vectors), t, form, whole_mut(b), self.threads);
        }
        Ok(())
    }
}
