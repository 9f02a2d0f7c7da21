//! Factorisations by ScaLAPACK, of block-cyclic matrices.

use super::scalapack_sys::*;
use super::work::Work;
use crate::groups::communicators;
use crate::storage::memory;
use crate::values::element::sealed::Double;
use crate::values::error::{engine, refuse};
use crate::{Error, Group, Layout, Result};
use bytemuck::Pod;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;
use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard};

const BLOCK: usize = 64;

/// The backend on a grid of BLACS, which the first ranks of the group make up.
pub(super) struct Scalapack<'a> {
    group: &'a Group,
    grid: (usize, usize),
    /// BLACS's handles of the grid and its communicator, if this rank is in it.
    context: Option<(i32, i32, SimpleCommunicator)>,
    _exclusive: MutexGuard<'static, ()>,
}

/// The rows and columns of a grid of at most `ranks`, in which each owns a block of the matrix.
pub(super) fn grid(ranks: usize, (rows, columns): (usize, usize)) -> (usize, usize) {
    let across = |down: usize| (ranks / down).min(columns.div_ceil(BLOCK));
    let grids = (1..=ranks.min(rows.div_ceil(BLOCK))).map(|down| (down, across(down)));
    // The most ranks, then the squarest grid, then the fewer rows, as pivots are sought down columns.
    grids
        .rev()
        .max_by_key(|&(p, q)| (p * q, p.min(q)))
        .expect("a row of ranks")
}

/// ScaLAPACK calls MPI, so this keeps other threads out where MPI's thread level needs that. Collective.
fn with_mpi<T>(group: &Group, work: impl FnOnce() -> T) -> Result<T> {
    group.engine.with_mpi(work).map_err(engine)
}

fn is_real<W>() -> bool {
    size_of::<W>() == size_of::<f64>()
}

/// `info` is positive if the routine met the `failure`.
fn outcome(info: i32, failure: Error) -> Result<()> {
    match info {
        0 => Ok(()),
        1.. => Err(failure),
        _ => Err(Error::Runtime(format!(
            "ScaLAPACK refused its argument {}",
            -info
        ))),
    }
}

impl<'a> Scalapack<'a> {
    pub fn new(group: &'a Group, grid: (usize, usize)) -> Result<Self> {
        // Waiting for it could deadlock with a rank on which the other thread came second.
        static BLACS: Mutex<()> = Mutex::new(());
        let busy = |_| Error::Runtime("ScaLAPACK is in use on another thread".into());
        let _exclusive = group.all_ok(BLACS.try_lock().map_err(busy))?;
        let make_grid = |communicator: SimpleCommunicator| {
            // SAFETY: the communicator is live and has the grid's ranks, and the lock is held.
            unsafe {
                let handle = Csys2blacs_handle(communicator.as_raw());
                let mut context = handle;
                Cblacs_gridinit(
                    &mut context,
                    c"Column".as_ptr(),
                    grid.0 as i32,
                    grid.1 as i32,
                );
                (context, handle, communicator)
            }
        };
        let context = with_mpi(group, || {
            communicators::of_first(group, grid.0 * grid.1).map(make_grid)
        })?;
        Ok(Scalapack {
            group,
            grid,
            context,
            _exclusive,
        })
    }

    pub fn matrix<W: Double>(&self, shape @ (rows, columns): (usize, usize)) -> Result<Work<W>> {
        let (down, across) = self.grid;
        let most = |len: usize, parts| len.min(len.div_ceil(BLOCK).div_ceil(parts) * BLOCK);
        // Its 32-bit integers must also count workspaces, of up to three times a rank's part.
        if most(rows, down).saturating_mul(most(columns, across)) > 1 << 29
            || rows.max(columns) >= 1 << 31
        {
            refuse!(
                "ScaLAPACK takes 2^29 elements on each rank, too few for a matrix of {shape:?}"
            );
        }
        Work::zeros(
            self.group,
            Layout::new((columns, rows))
                .block_cyclic((BLOCK, BLOCK))
                .grid((across, down)),
        )
    }

    /// The elements and the descriptor of a matrix, if this rank is in the grid.
    fn describe<W: Double>(&self, work: &mut Work<W>) -> Option<(*mut c_void, [i32; 9])> {
        let ((m, n), context, block) = (work.dim(), self.context.as_ref()?.0, BLOCK as i32);
        let leading = work.rows.len().max(1) as i32;
        Some((
            work.local().as_mut_ptr().cast(),
            [1, context, m as i32, n as i32, block, block, 0, 0, leading],
        ))
    }

    /// A workspace and its length, on every rank of the group or on none. Collective.
    fn workspace<V: Pod>(&self, len: f64) -> Result<(Vec<V>, i32)> {
        let values = match len <= i32::MAX.into() {
            true => memory::zeros(self.group, (len as usize).max(1)),
            false => Err(Error::BadArgument(
                "ScaLAPACK's workspace would pass 2^31 elements".into(),
            )),
        };
        Ok((self.group.all_ok(values)?, len as i32))
    }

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
        let matrices = self.describe(a).zip(self.describe(vectors));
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
        outcome(info, Error::NoConvergence)
    }

    pub fn cholesky<W: Double>(&self, a: &mut Work<W>) -> Result<()> {
        let (potrf, mut info) = (if is_real::<W>() { pdpotrf_ } else { pzpotrf_ }, 0);
        with_mpi(self.group, || {
            if let Some((a, da)) = self.describe(a) {
                // SAFETY: the descriptor matches the matrix, which is square.
                unsafe { potrf(&b'L', &da[2], a, &1, &1, &da, &mut info, 1) };
            }
        })?;
        outcome(info, Error::NotPositiveDefinite)
    }

    pub fn solve_lower<W: Double>(
        &self,
        l: &mut Work<W>,
        adjoint: bool,
        b: &mut Work<W>,
    ) -> Result<()> {
        let (trsm, trans) = (
            if is_real::<W>() { pdtrsm_ } else { pztrsm_ },
            if adjoint { b'C' } else { b'N' },
        );
        with_mpi(self.group, || {
            if let Some(((l, dl), (b, db))) = self.describe(l).zip(self.describe(b)) {
                let (m, n, one) = (&db[2], &db[3], &[1.0, 0.0]);
                // SAFETY: the descriptors match the matrices, which have the same rows.
                unsafe {
                    trsm(
                        &b'L', &b'L', &trans, &b'N', m, n, one, l, &1, &1, &dl, b, &1, &1, &db,
                    )
                };
            }
        })
    }

    pub fn solve<W: Double>(&self, a: &mut Work<W>, b: &mut Work<W>) -> Result<()> {
        let (gesv, mut info) = (if is_real::<W>() { pdgesv_ } else { pzgesv_ }, 0);
        let mut pivots = vec![0; a.rows.len() + BLOCK];
        with_mpi(self.group, || {
            if let Some(((a, da), (b, db))) = self.describe(a).zip(self.describe(b)) {
                let pivots = pivots.as_mut_ptr();
                // SAFETY: the descriptors match the matrices, and `pivots` has the documented length.
                unsafe {
                    gesv(
                        &db[2], &db[3], a, &1, &1, &da, pivots, b, &1, &1, &db, &mut info,
                    )
                };
            }
        })?;
        outcome(info, Error::Singular)
    }

    pub fn solve_lstsq<W: Double>(&self, a: &mut Work<W>, b: &mut Work<W>) -> Result<()> {
        let (gels, mut info) = (if is_real::<W>() { pdgels_ } else { pzgels_ }, 0);
        let matrices = self.describe(a).zip(self.describe(b));
        let mut call = |work: &mut [W], len: i32| {
            let work = work.as_mut_ptr().cast();
            // SAFETY: the descriptors match the matrices, and the workspace has its stated length, or
            // one element for a query.
            matrices.inspect(|&((a, da), (b, db))| unsafe {
                let (m, n, columns) = (&da[2], &da[3], &db[3]);
                gels(
                    &b'N', m, n, columns, a, &1, &1, &da, b, &1, &1, &db, work, &len, &mut info, 1,
                )
            });
        };
        let mut wanted = [W::zeroed()];
        with_mpi(self.group, || call(&mut wanted, -1))?;
        let (mut work, len) = self.workspace(wanted[0].parts()[0])?;
        with_mpi(self.group, || call(&mut work, len))?;
        outcome(info, Error::Singular)
    }
}

impl Drop for Scalapack<'_> {
    fn drop(&mut self) {
        let mut context = self.context.take();
        let free = || {
            if let Some((context, handle, _communicator)) = context.take() {
                // SAFETY: `new` made both, and the lock is still held.
                unsafe {
                    Cblacs_gridexit(context);
                    Cfree_blacs_system_handle(handle);
                }
            }
        };
        if with_mpi(self.group, free).is_err() {
            // The runtime has stopped, and perhaps MPI with it.
            std::mem::forget(context);
        }
    }
}
