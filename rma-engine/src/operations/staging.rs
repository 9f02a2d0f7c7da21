//! Transfers whose local side lies among their remote bytes. They go through a buffer, so that the
//! whole source is read before any of it is overwritten.

use super::bounds::{Flaw, check_local};
use super::route::Run;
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
    check_local(from as usize)?;
    check_local(to as usize)?;
    strided.extent(|level| level.local).ok_or(Flaw::TooLarge)?;
    strided.extent(|level| level.remote).ok_or(Flaw::TooLarge)?;
    // SAFETY: the caller answers for both sides, and their extents do not overflow.
    unsafe { Kernels::best().planes(Op::Put, None, from as usize, to as usize, &strided) };
    Ok(())
}

/// Whether a transfer whose sides may overlap needs a buffer. A put or get of one row needs
/// none, because one row is copied as by `memmove`.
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
    if !strided.outer.is_empty() || pitch != remote_pitch || pitch <= 0 {
        return false;
    }
    // The distance from the start of a remote row to the start of the next local row.
    let gap = (local.wrapping_sub(remote) as isize).rem_euclid(pitch) as usize;
    row <= gap && gap + row <= pitch as usize
}

/// The same shape with a contiguous buffer as its local side, and with the strides that `side` picks as
/// its remote side.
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

/// An empty vector with room for `bytes` bytes. `None` stands for a size that has overflowed.
fn buffer(memory: &NodeMemory, bytes: Option<usize>) -> Result<Vec<u8>> {
    let bytes = bytes.ok_or(Flaw::TooLarge)?;
    let mut buffer = Vec::new();
    let rank = memory.node.rank;
    let cause =
        format!("has no room to set aside {bytes} bytes of a transfer that overlaps itself");
    buffer
        .try_reserve_exact(bytes)
        .map_err(|_| Error::Resource { rank, cause })?;
    Ok(buffer)
}

/// A write fills the buffer and then sends it. A get receives into the buffer and then empties it.
///
/// `copy` treats the buffer as the local side, and the program's memory as the remote side. So `Op::Get`
/// fills the buffer, and `Op::Put` empties it.
fn through_buffer(op: Op, copy: impl Fn(Op), send: impl FnOnce() -> Result<()>) -> Result<()> {
    if op == Op::Get {
        send()?;
        copy(Op::Put);
        Ok(())
    } else {
        copy(Op::Get);
        send()
    }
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
    let start = buffer.as_mut_ptr() as usize;
    let mut copying_levels = Default::default();
    let mut sending_levels = Default::default();
    let copying = against_buffer(strided, |level| level.local, &mut copying_levels);
    // SAFETY: the buffer holds the whole transfer, and is written before it is read.
    let copy = |direction| unsafe {
        memory
            .kernels
            .planes(direction, None, start, local, &copying)
    };
    through_buffer(op, copy, || {
        send(
            start,
            &against_buffer(strided, |level| level.remote, &mut sending_levels),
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
    runs: &[Run],
    send: impl FnOnce(&[Run]) -> Result<()>,
) -> Result<()> {
    let add = |sum: usize, Run { vector, .. }: &Run| {
        sum.checked_add(vector.bytes.checked_mul(vector.local.len())?)
    };
    let mut buffer = buffer(memory, runs.iter().try_fold(0, add))?;
    // For each run, the addresses of its pieces in the buffer.
    let mut starts = Vec::new();
    let mut next = buffer.as_mut_ptr() as usize;
    for Run { vector, .. } in runs {
        starts.push(dense_starts(next, vector.bytes, vector.local.len()));
        next += vector.bytes * vector.local.len();
    }
    let copy = |direction| {
        for (Run { vector, .. }, starts) in runs.iter().zip(&starts) {
            // SAFETY: the buffer holds all the pieces, and is written before it is read.
            unsafe {
                memory.kernels.apply_each(
                    direction,
                    None,
                    starts,
                    vector.local,
                    &Plane::one_row(vector.bytes),
                )
            };
        }
    };
    let staged = runs.iter().zip(&starts).map(|(run, local)| Run {
        path: run.path,
        vector: IoVector {
            local,
            ..run.vector
        },
    });
    through_buffer(op, copy, || send(&staged.collect::<Vec<_>>()))
}
