//! Transfers whose local side lies among their remote bytes. The source is read first.

use super::bounds::{Flaw, check_local};
use super::route::Path;
use crate::heap::NodeMemory;
use crate::kernel::{Kernels, dense_starts};
use crate::shape::{Plane, Strided};
use crate::{Address, Error, IoVector, Level, MAX_LEVELS, Op, Result, Shape};

/// Copies the bytes of `shape` from `from`, at its local strides, to `to`, at its remote strides.
///
/// Both are this process's own memory, and no runtime is needed.
///
/// # Safety
///
/// Both sides are valid for the shape, and do not overlap.
pub unsafe fn copy_local(from: *const u8, to: *mut u8, shape: Shape) -> Result<()> {
    let mut kept = Default::default();
    let Some(strided) = Strided::simplify(shape, &mut kept)? else {
        return Ok(());
    };
    check_local(from as usize).and(check_local(to as usize))?;
    strided
        .extent(|level| level.local)
        .and(strided.extent(|level| level.remote))
        .ok_or(Flaw::TooLarge)?;
    // SAFETY: the caller answers for both sides, and their extents do not overflow.
    unsafe { Kernels::best().planes(Op::Put, None, from as usize, to as usize, &strided) };
    Ok(())
}

/// Whether a transfer whose sides may overlap needs a buffer. One row is moved as `memmove` does it.
pub(super) fn is_needed(op: Op, local: usize, remote: Address, strided: &Strided) -> bool {
    (strided.plane.rows != 1 || op.is_atomic()) && !interleaved(strided, local, remote)
}

/// Whether the two sides are planes of one pitch whose rows fall between each other, as two
/// blocks of columns of one matrix do.
fn interleaved(strided: &Strided, local: usize, remote: Address) -> bool {
    let Plane {
        row,
        local: pitch,
        remote: remote_pitch,
        ..
    } = strided.plane;
    strided.outer.is_empty() && pitch == remote_pitch && pitch > 0 && {
        let gap = (local.wrapping_sub(remote) as isize).rem_euclid(pitch) as usize;
        row <= gap && gap + row <= pitch as usize
    }
}

/// The same shape with a contiguous buffer as its local side, and `side` as its remote one.
fn against_buffer<'a>(
    strided: &Strided,
    side: fn(Level) -> isize,
    levels: &'a mut [Level; MAX_LEVELS],
) -> Strided<'a> {
    let mut bytes = strided.plane.row;
    for (dense, level) in levels.iter_mut().zip(strided.levels()) {
        *dense = Level {
            count: level.count,
            local: bytes as isize,
            remote: side(level),
        };
        bytes *= level.count;
    }
    Strided {
        plane: Plane::new(strided.plane.row, levels[0]),
        outer: &levels[1..=strided.outer.len()],
    }
}

fn buffer(memory: &NodeMemory, bytes: Option<usize>) -> Result<Vec<u8>> {
    let (bytes, mut buffer, rank) = (bytes.ok_or(Flaw::TooLarge)?, Vec::new(), memory.node.rank);
    let cause =
        format!("has no room to set aside {bytes} bytes of a transfer that overlaps itself");
    buffer
        .try_reserve_exact(bytes)
        .map_err(|_| Error::Resource { rank, cause })?;
    Ok(buffer)
}

/// Fills the buffer and sends it, or for a get the reverse. `copy` has the buffer as its local side.
fn through_buffer(op: Op, copy: impl Fn(Op), send: impl FnOnce() -> Result<()>) -> Result<()> {
    if op == Op::Get {
        return send().map(|()| copy(Op::Put));
    }
    copy(Op::Get);
    send()
}

/// Runs a strided transfer through a buffer. `send` blocks.
///
/// # Safety
/// The local side is valid.
#[cold]
pub(super) unsafe fn strided(
    memory: &NodeMemory,
    op: Op,
    local: usize,
    strided: &Strided,
    send: impl FnOnce(usize, &Strided) -> Result<()>,
) -> Result<()> {
    let mut buffer = buffer(memory, strided.bytes())?;
    let (start, [for_local, for_remote]) = (buffer.as_mut_ptr() as usize, &mut <[_; 2]>::default());
    let copying = against_buffer(strided, |level| level.local, for_local);
    // SAFETY: the buffer holds the whole transfer, and is written before it is read.
    let copy = |direction| unsafe {
        memory
            .kernels
            .planes(direction, None, start, local, &copying)
    };
    through_buffer(op, copy, || {
        send(
            start,
            &against_buffer(strided, |level| level.remote, for_remote),
        )
    })
}

/// Runs all the runs of a vector transfer through one buffer. `send` blocks.
///
/// # Safety
/// The local pieces are valid.
#[cold]
pub(super) unsafe fn vectors(
    memory: &NodeMemory,
    op: Op,
    runs: &[(Path, IoVector)],
    send: impl FnOnce(&[(Path, IoVector)]) -> Result<()>,
) -> Result<()> {
    let add = |sum: usize, (_, run): &(Path, IoVector)| {
        sum.checked_add(run.bytes.checked_mul(run.local.len())?)
    };
    let mut buffer = buffer(memory, runs.iter().try_fold(0, add))?;
    let (mut next, mut starts) = (buffer.as_mut_ptr() as usize, Vec::new());
    for (_, run) in runs {
        starts.push(dense_starts(next, run.bytes, run.local.len()));
        next += run.bytes * run.local.len();
    }
    let copy = |direction| {
        for ((_, run), starts) in runs.iter().zip(&starts) {
            // SAFETY: the buffer holds all the pieces, and is written before it is read.
            unsafe {
                memory.kernels.apply_each(
                    direction,
                    None,
                    starts,
                    run.local,
                    &Plane::one_row(run.bytes),
                )
            };
        }
    };
    let staged = runs
        .iter()
        .zip(&starts)
        .map(|(&(path, run), local)| (path, IoVector { local, ..run }));
    through_buffer(op, copy, || send(&staged.collect::<Vec<_>>()))
}
