//! Factorisations by `faer`, of matrices that rank 0 holds whole.

#![forbid(unsafe_code)]

use super::work::Work;
use crate::contraction::product;
use crate::storage::memory;
use crate::values::element::sealed::Double;
use crate::{Error, Group, Layout, Result};
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::lu::partial_pivoting as lu;
use faer::linalg::qr::no_pivoting as qr;
use faer::linalg::{evd, householder, triangular_solve};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{ColMut, Conj, MatMut, Par};

/// The backend whose factorisations are local to rank 0.
pub(super) struct Gathered<'a> {
    group: &'a Group,
    threads: Par,
}

fn whole<W: Double>(work: &mut Work<W>) -> MatMut<'_, W> {
    let (rows, columns) = work.dim();
    MatMut::from_column_major_slice_mut(work.local(), rows, columns)
}

impl<'a> Gathered<'a> {
    pub fn new(group: &'a Group) -> Self {
        product::prepare_gemm();
        #[cfg(feature = "rayon")]
        let threads = Par::rayon(0);
        #[cfg(not(feature = "rayon"))]
        let threads = Par::Seq;
        Gathered { group, threads }
    }

    pub fn matrix<W: Double>(&self, (rows, columns): (usize, usize)) -> Result<Work<W>> {
        Work::zeros(self.group, Layout::new((columns, rows)).on_ranks([0])).map_err(|error| {
            match error {
                Error::OutOfMemory { .. } | Error::Overflow { .. } => {
                    let bytes = rows.saturating_mul(columns).saturating_mul(size_of::<W>());
                    Error::TooLargeToGather { bytes }
                }
                other => other,
            }
        })
    }

    fn scratch(&self, wanted: StackReq) -> Result<MemBuffer> {
        let bytes = wanted.size_bytes();
        let fits = memory::check_room(self.group, bytes).ok();
        (fits.and_then(|()| MemBuffer::try_new(wanted).ok()))
            .ok_or(Error::TooLargeToGather { bytes })
    }

    pub fn eigh<W: Double>(
        &self,
        a: &mut Work<W>,
        values: &mut [f64],
        vectors: &mut Work<W>,
    ) -> Result<()> {
        if self.group.rank() != 0 {
            return Ok(());
        }
        let (n, wanted) = (values.len(), evd::ComputeEigenvectors::Yes);
        let mut scratch = self.scratch(evd::self_adjoint_evd_scratch::<W>(
            n,
            wanted,
            self.threads,
            Default::default(),
        ))?;
        let mut found = vec![W::zeroed(); n];
        let (diagonal, stack) = (
            ColMut::from_slice_mut(&mut found).as_diagonal_mut(),
            MemStack::new(&mut scratch),
        );
        evd::self_adjoint_evd(
            whole(a).rb(),
            diagonal,
            Some(whole(vectors)),
            self.threads,
            stack,
            Default::default(),
        )
        .map_err(|_| Error::NoConvergence)?;
        (values.iter_mut().zip(found)).for_each(|(value, found)| *value = found.parts()[0]);
        Ok(())
    }

    pub fn cholesky<W: Double>(&self, a: &mut Work<W>) -> Result<()> {
        if self.group.rank() != 0 {
            return Ok(());
        }
        let mut scratch = self.scratch(llt::cholesky_in_place_scratch::<W>(
            a.dim().0,
            self.threads,
            Default::default(),
        ))?;
        let stack = MemStack::new(&mut scratch);
        let factored = llt::cholesky_in_place(
            whole(a),
            Default::default(),
            self.threads,
            stack,
            Default::default(),
        );
        factored.map(drop).map_err(|_| Error::NotPositiveDefinite)
    }

    pub fn solve_lower<W: Double>(
        &self,
        l: &mut Work<W>,
        adjoint: bool,
        b: &mut Work<W>,
    ) -> Result<()> {
        if self.group.rank() != 0 {
            return Ok(());
        }
        let (l, b, threads) = (whole(l), whole(b), self.threads);
        match adjoint {
            true => triangular_solve::solve_upper_triangular_in_place_with_conj(
                l.rb().transpose(),
                Conj::Yes,
                b,
                threads,
            ),
            false => triangular_solve::solve_lower_triangular_in_place_with_conj(
                l.rb(),
                Conj::No,
                b,
                threads,
            ),
        }
        Ok(())
    }

    pub fn solve<W: Double>(&self, a: &mut Work<W>, b: &mut Work<W>) -> Result<()> {
        if self.group.rank() != 0 {
            return Ok(());
        }
        let ((n, columns), threads, mut a) = (b.dim(), self.threads, whole(a));
        let wanted = lu::factor::lu_in_place_scratch::<usize, W>(n, n, threads, Default::default());
        let mut scratch = self.scratch(wanted.or(
            lu::solve::solve_in_place_scratch::<usize, W>(n, columns, threads),
        ))?;
        let (stack, [mut forward, mut back]) =
            (MemStack::new(&mut scratch), [vec![0_usize; n], vec![0; n]]);
        let (_, rows) = lu::factor::lu_in_place(
            a.rb_mut(),
            &mut forward,
            &mut back,
            threads,
            stack,
            Default::default(),
        );
        lu::solve::solve_in_place_with_conj(
            a.rb(),
            a.rb(),
            rows,
            Conj::No,
            whole(b),
            threads,
            stack,
        );
        Ok(())
    }

    pub fn solve_lstsq<W: Double>(&self, a: &mut Work<W>, b: &mut Work<W>) -> Result<()> {
        if self.group.rank() != 0 {
            return Ok(());
        }
        let (wide, threads, mut b) = (a.dim().0 < a.dim().1, self.threads, whole(b));
        let mut tall = if wide {
            whole(a).transpose_mut()
        } else {
            whole(a)
        };
        let ((m, n), columns) = (tall.shape(), b.ncols());
        let block = qr::factor::recommended_block_size::<W>(m, n);
        let mut scratch = self.scratch(StackReq::any_of(&[
            qr::factor::qr_in_place_scratch::<W>(m, n, block, threads, Default::default()),
            qr::solve::solve_lstsq_in_place_scratch::<W>(m, n, block, columns, threads),
            householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<W>(
                m, block, columns,
            ),
        ]))?;
        let (stack, mut factors) = (MemStack::new(&mut scratch), vec![W::zeroed(); block * n]);
        let mut factors = MatMut::from_column_major_slice_mut(&mut factors, block, n);
        if qr::factor::qr_in_place(
            tall.rb_mut(),
            factors.rb_mut(),
            threads,
            stack,
            Default::default(),
        )
        .rank
            < n
        {
            return Err(Error::Singular);
        }
        let (q, factors, r) = (tall.rb(), factors.rb(), tall.rb().subrows(0, n));
        if wide {
            // The matrix is Rᵀ Qᵀ.
            let top = b.rb_mut().subrows_mut(0, n);
            triangular_solve::solve_lower_triangular_in_place_with_conj(
                r.transpose(),
                Conj::No,
                top,
                threads,
            );
            householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
                q,
                factors,
                Conj::Yes,
                b,
                threads,
                stack,
            );
        } else {
            qr::solve::solve_lstsq_in_place_with_conj(q, factors, r, Conj::No, b, threads, stack);
        }
        Ok(())
    }
}
