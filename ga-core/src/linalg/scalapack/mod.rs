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

/// The side of the square blocks that are dealt to the ranks.
const BLOCK: usize = 64;

/// The most elements of one rank's part. ScaLAPACK's 32-bit integers must also count workspaces, which
/// are up to three times as large as the part.
const LARGEST_PART: usize = 1 << 29;

/// The backend in which ScaLAPACK does the work. Its routines are described in `backend.rs`.
pub(super) struct Scalapack<'a> {
    group: &'a Group,
    /// `None` on a rank that is outside the grid.
    blacs: Option<BlacsGrid>,
    /// Keeps this process's other threads out of BLACS and ScaLAPACK.
    _exclusive: MutexGuard<'static, ()>,
}

/// The shape of a grid of ranks. The first ranks of the group make up the grid.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    rows: usize,
    columns: usize,
}

/// A grid that BLACS, ScaLAPACK's layer of communication, has set up.
struct BlacsGrid {
    /// BLACS's handle of the grid.
    context: i32,
    /// BLACS's handle of the communicator.
    system_handle: i32,
    _communicator: SimpleCommunicator,
}

/// A matrix as ScaLAPACK takes it.
struct Operand {
    /// This rank's part.
    elements: *mut c_void,
    descriptor: ArrayDescriptor,
}

/// Scratch space for a routine.
struct Workspace<V> {
    /// There is always at least one element.
    values: Vec<V>,
    /// The length to tell the routine.
    len: i32,
}

impl<V: Pod> Workspace<V> {
    /// A workspace that asks the routine which length it wants.
    fn query() -> Self {
        Workspace {
            values: vec![V::zeroed()],
            len: QUERY,
        }
    }

    /// The length that the routine has written to a [`query`](Self::query).
    fn answer(&self) -> V {
        self.values[0]
    }
}

impl Grid {
    /// The best grid of at most `ranks` ranks, in which every rank owns a block of a matrix of this shape.
    /// It is `None` if that grid has only one rank.
    pub fn choose(ranks: usize, (rows, columns): (usize, usize)) -> Option<Grid> {
        let most_rows = ranks.min(rows.div_ceil(BLOCK));
        let candidates = (1..=most_rows).map(|grid_rows| Grid {
            rows: grid_rows,
            columns: (ranks / grid_rows).min(columns.div_ceil(BLOCK)),
        });
        // The grid with the most ranks wins, and then the squarest grid. Of equal grids, `max_by_key` takes
        // the last, which has the fewest rows. Fewer rows help, because pivots are sought down columns.
        let merit = |grid: &Grid| (grid.ranks(), grid.rows.min(grid.columns));
        let best = candidates.rev().max_by_key(merit);
        best.filter(|grid| grid.ranks() > 1)
    }

    fn ranks(self) -> usize {
        self.rows * self.columns
    }
}

/// A block-cyclic matrix of zeros on `grid`. Collective.
pub(super) fn matrix<W: Double>(
    group: &Group,
    grid: Grid,
    shape: (usize, usize),
) -> Result<Work<W>> {
    let (rows, columns) = shape;
    let longest_share = |len: usize, ranks| len.min(len.div_ceil(BLOCK).div_ceil(ranks) * BLOCK);
    let part_rows = longest_share(rows, grid.rows);
    let part_columns = longest_share(columns, grid.columns);
    if part_rows.saturating_mul(part_columns) > LARGEST_PART
        || rows.max(columns) > i32::MAX as usize
    {
        refuse!("ScaLAPACK takes 2^29 elements on each rank, too few for a matrix of {shape:?}");
    }
    let transposed = Layout::new((columns, rows))
        .block_cyclic((BLOCK, BLOCK))
        .grid((grid.columns, grid.rows));
    Work::zeros(group, transposed)
}

/// ScaLAPACK calls MPI. So under `MPI_THREAD_SERIALIZED`, the program's other threads wait if they need
/// MPI. The helper thread goes on serving, since it never calls MPI at that level. Collective.
fn with_mpi<T>(group: &Group, work: impl FnOnce() -> T) -> Result<T> {
    group.engine.with_mpi(work).map_err(engine)
}

fn is_real<W>() -> bool {
    size_of::<W>() == size_of::<f64>()
}

/// Turns a routine's `info` into a result. A positive `info` means that the routine met the `failure`.
/// A negative `info` names an illegal argument.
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
    /// Sets up `grid` in BLACS. Collective.
    pub fn new(group: &'a Group, grid: Grid) -> Result<Self> {
        // Waiting for this lock could deadlock, because two threads may take it in one order on this rank
        // and in the opposite order on another rank.
        static BLACS: Mutex<()> = Mutex::new(());
        let busy = |_| runtime_error("ScaLAPACK is in use on another thread");
        let _exclusive = group.all_ok(BLACS.try_lock().map_err(busy))?;
        let blacs = with_mpi(group, || {
            let communicator = communicators::of_first(group, grid.ranks())?;
            // SAFETY: the communicator is live, and the lock is held.
            let system_handle = unsafe { Csys2blacs_handle(communicator.as_raw()) };
            // BLACS replaces the handle of the communicator with that of the new grid.
            let mut context = system_handle;
            let order = c"Column".as_ptr();
            // SAFETY: the communicator has the grid's ranks, and the lock is held.
            unsafe { Cblacs_gridinit(&mut context, order, grid.rows as i32, grid.columns as i32) };
            Some(BlacsGrid {
                context,
                system_handle,
                _communicator: communicator,
            })
        })?;
        Ok(Scalapack {
            group,
            blacs,
            _exclusive,
        })
    }

    /// A matrix that the routine only reads. It is `None` on a rank that is outside the grid.
    fn describe<W: Double>(&self, work: &Work<W>) -> Option<Operand> {
        let blacs = self.blacs.as_ref()?;
        let (rows, columns) = work.dim();
        Some(Operand {
            elements: work.local().as_ptr().cast_mut().cast(),
            descriptor: ArrayDescriptor {
                kind: DENSE,
                context: blacs.context,
                rows: rows as i32,
                columns: columns as i32,
                block_rows: BLOCK as i32,
                block_columns: BLOCK as i32,
                first_grid_row: 0,
                first_grid_column: 0,
                leading_dimension: work.rows.len().max(1) as i32,
            },
        })
    }

    /// [`describe`](Self::describe), for a matrix that the routine writes.
    fn describe_mut<W: Double>(&self, work: &mut Work<W>) -> Option<Operand> {
        let descriptor = self.describe(work)?.descriptor;
        Some(Operand {
            elements: work.local_mut().as_mut_ptr().cast(),
            descriptor,
        })
    }

    /// Calls `routine(workspace, length)` twice. The first call asks which length the routine wants, and
    /// the second call does the work. Collective.
    fn with_workspace<W: Double>(&self, mut routine: impl FnMut(*mut c_void, &i32)) -> Result<()> {
        let mut call =
            |work: &mut Workspace<W>| routine(work.values.as_mut_ptr().cast(), &work.len);
        let mut query = Workspace::<W>::query();
        with_mpi(self.group, || call(&mut query))?;
        let mut work = self.workspace(query.answer().real_part())?;
        with_mpi(self.group, || call(&mut work))
    }

    /// Allocates a workspace, on every rank of the group or on none. Collective.
    fn workspace<V: Pod>(&self, len: f64) -> Result<Workspace<V>> {
        let values = if len <= i32::MAX.into() {
            memory::zeros(self.group, (len as usize).max(1))
        } else {
            Err(bad_argument(
                "ScaLAPACK's workspace would pass 2^31 elements",
            ))
        };
        Ok(Workspace {
            values: self.group.all_ok(values)?,
            len: len as i32,
        })
    }
}

impl Drop for Scalapack<'_> {
    fn drop(&mut self) {
        let mut blacs = self.blacs.take();
        let free = || {
            // Dropping `grid` frees its communicator, which is a call to MPI too.
            if let Some(grid) = blacs.take() {
                // SAFETY: `new` made both handles, and the lock is still held.
                unsafe {
                    Cblacs_gridexit(grid.context);
                    Cfree_blacs_system_handle(grid.system_handle);
                }
            }
        };
        if with_mpi(self.group, free).is_err() {
            // The runtime has stopped, and perhaps MPI with it, so the communicator must not be freed.
            std::mem::forget(blacs);
        }
    }
}
