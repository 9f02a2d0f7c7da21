//! Factorisations by ScaLAPACK, of block-cyclic matrices.

mod factors;
mod spectra;
mod sys;

use super::work::Work;
use crate::groups::communicators;
use crate::storage::memory;
use crate::values::element::sealed::Double;
use crate::values::error::{bad_argument, engine, fieldless, refuse, runtime_error};
use crate::values::origin::Fieldless;
use crate::{Group, Layout, Result};
use bytemuck::Pod;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;
use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard};
use sys::*;

const BLOCK: usize = 64;

/// The backend on a grid of BLACS, which the first ranks of the group make up.
pub(super) struct Scalapack<'a> {
    group: &'a Group,
    /// BLACS's handles of the grid and its communicator, if this rank is in it.
    context: Option<(i32, i32, SimpleCommunicator)>,
    _exclusive: MutexGuard<'static, ()>,
}

/// The rows and columns of a grid of at most `ranks`, in which each owns a block of the matrix, unless
/// that leaves one rank.
pub(super) fn grid(ranks: usize, (rows, columns): (usize, usize)) -> Option<(usize, usize)> {
    let across = |down: usize| (ranks / down).min(columns.div_ceil(BLOCK));
    let grids = (1..=ranks.min(rows.div_ceil(BLOCK))).map(|down| (down, across(down)));
    // The most ranks, then the squarest grid, then the fewer rows, as pivots are sought down columns.
    let best = grids.rev().max_by_key(|&(p, q)| (p * q, p.min(q)));
    best.filter(|(p, q)| p * q > 1)
}

/// Zeros on `grid`. Collective.
pub(super) fn matrix<W: Double>(
    group: &Group,
    (down, across): (usize, usize),
    shape @ (rows, columns): (usize, usize),
) -> Result<Work<W>> {
    let most = |len: usize, parts| len.min(len.div_ceil(BLOCK).div_ceil(parts) * BLOCK);
    // Its 32-bit integers must also count workspaces, of up to three times a rank's part.
    if most(rows, down).saturating_mul(most(columns, across)) > 1 << 29
        || rows.max(columns) >= 1 << 31
    {
        refuse!("ScaLAPACK takes 2^29 elements on each rank, too few for a matrix of {shape:?}");
    }
    Work::zeros(
        group,
        Layout::new((columns, rows))
            .block_cyclic((BLOCK, BLOCK))
            .grid((across, down)),
    )
}

/// ScaLAPACK calls MPI, so this keeps other threads out where MPI's thread level needs that. Collective.
fn with_mpi<T>(group: &Group, work: impl FnOnce() -> T) -> Result<T> {
    group.engine.with_mpi(work).map_err(engine)
}

fn is_real<W>() -> bool {
    size_of::<W>() == size_of::<f64>()
}

/// `info` is positive if the routine met the `failure`.
fn outcome(info: i32, failure: Fieldless) -> Result<()> {
    match info {
        0 => Ok(()),
        1.. => Err(fieldless(failure)),
        _ => Err(runtime_error(format!(
            "ScaLAPACK refused its argument {}",
            -info
        ))),
    }
}

impl<'a> Scalapack<'a> {
    pub fn new(group: &'a Group, grid: (usize, usize)) -> Result<Self> {
        // Waiting for it could deadlock with a rank on which the other thread came second.
        static BLACS: Mutex<()> = Mutex::new(());
        let busy = |_| runtime_error("ScaLAPACK is in use on another thread");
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
            context,
            _exclusive,
        })
    }

    /// The elements and the descriptor of a matrix that is only read, if this rank is in the grid.
    fn describe<W: Double>(&self, work: &Work<W>) -> Option<(*mut c_void, [i32; 9])> {
        let ((m, n), context, block) = (work.dim(), self.context.as_ref()?.0, BLOCK as i32);
        let leading = work.rows.len().max(1) as i32;
        let descriptor = [1, context, m as i32, n as i32, block, block, 0, 0, leading];
        Some((work.local().as_ptr().cast_mut().cast(), descriptor))
    }

    /// [`describe`](Self::describe), for a matrix that is written.
    fn describe_mut<W: Double>(&self, work: &mut Work<W>) -> Option<(*mut c_void, [i32; 9])> {
        let (_, descriptor) = self.describe(work)?;
        Some((work.local_mut().as_mut_ptr().cast(), descriptor))
    }

    /// Runs a routine twice: to learn the length of its workspace, and with that workspace. Collective.
    fn with_workspace<W: Double>(&self, mut routine: impl FnMut(*mut c_void, &i32)) -> Result<()> {
        let mut wanted = [W::zeroed()];
        with_mpi(self.group, || routine(wanted.as_mut_ptr().cast(), &-1))?;
        let (mut work, len) = self.workspace::<W>(wanted[0].real_part())?;
        with_mpi(self.group, || routine(work.as_mut_ptr().cast(), &len))
    }

    /// A workspace and its length, on every rank of the group or on none. Collective.
    fn workspace<V: Pod>(&self, len: f64) -> Result<(Vec<V>, i32)> {
        let values = match len <= i32::MAX.into() {
            true => memory::zeros(self.group, (len as usize).max(1)),
            false => Err(bad_argument(
                "ScaLAPACK's workspace would pass 2^31 elements",
            )),
        };
        Ok((self.group.all_ok(values)?, len as i32))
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
