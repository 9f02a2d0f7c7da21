//! Transfers whose local side lies among their remote bytes. The source is read first.

use super::route::Path;
use super::{Handle, Op, reach::Flaw};
use crate::kernel::{Kernels, Rows};
use crate::runtime::Core;
use crate::shape::{Patch, Plane};
use crate::{Address, Error, Level, MAX_LEVELS, Result, Shape};

/// Copies the bytes of `shape` from `from`, at its local strides, to `to`, at its remote strides.
///
/// Both are this process's own memory, and no runtime is needed.
///
/// # Safety
///
/// Both sides are valid for the shape, and do not overlap.
pub unsafe fn copy_local(from: *const u8, to: *mut u8, shape: Shape) -> Result<()> {
    let mut kept = Default::default();
    let Some(patch) = Patch::simplify(shape, &mut kept)? else {
        return Ok(());
    };
    if from.is_null() || to.is_null() {
        return Err(Flaw::NullBuffer.into());
    }
    patch
        .extent(|level| level.local)
        .and(patch.extent(|level| level.remote))
        .ok_or(Flaw::TooLarge)?;
    let (
        kernels,
        Plane {
            row,
            rows,
            local: from_stride,
            remote: to_stride,
        },
    ) = (Kernels::best(), patch.plane);
    patch.for_each_plane(|here, there| {
        let (from, to) = (from.wrapping_offset(here), to.wrapping_offset(there));
        // SAFETY: the caller's contract.
        unsafe {
            (kernels.copy_rows)(&Rows {
                to,
                to_stride,
                from,
                from_stride,
                row,
                rows,
            })
        }
    });
    Ok(())
}

/// Whether the two sides are planes of one pitch whose rows fall between each other, as two
/// blocks of columns of one matrix do.
fn interleaved(patch: &Patch, local: usize, remote: Address) -> bool {
    let Plane {
        row,
        local: pitch,
        remote: remote_pitch,
        ..
    } = patch.plane;
    patch.outer.is_empty() && pitch == remote_pitch && pitch > 0 && {
        let gap = (local.wrapping_sub(remote) as isize).rem_euclid(pitch) as usize;
        row <= gap && gap + row <= pitch as usize
    }
}

/// The same patch with a contiguous buffer as its local side, and `side` as its remote one.
fn against_buffer<'a>(
    patch: &Patch,
    side: fn(Level) -> isize,
    levels: &'a mut [Level; MAX_LEVELS],
) -> Patch<'a> {
    let mut bytes = patch.plane.row;
    for (dense, level) in levels.iter_mut().zip(patch.levels()) {
        *dense = Level {
            count: level.count,
            local: bytes as isize,
            remote: side(level),
        };
        bytes *= level.count;
    }
    Patch {
        plane: Plane::new(patch.plane.row, levels[0]),
        outer: &levels[1..=patch.outer.len()],
    }
}

impl Core {
    pub(super) fn staging_buffer(&self, bytes: Option<usize>) -> Result<Vec<u8>> {
        let (bytes, mut buffer) = (bytes.ok_or(Flaw::TooLarge)?, Vec::new());
        let cause =
            format!("has no room to set aside {bytes} bytes of a transfer that overlaps itself");
        buffer
            .try_reserve_exact(bytes)
            .map_err(|_| Error::Resource {
                rank: self.host.rank,
                cause,
            })?;
        Ok(buffer)
    }

    /// # Safety
    /// As for `Runtime::transfer`, and `path` is the route to the patch.
    #[inline(never)]
    pub(super) unsafe fn transfer_touching(
        &self,
        op: Op,
        local: usize,
        path: Path,
        remote: Address,
        patch: &Patch,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        // SAFETY: the caller's contract, and `local` is apart from the remote bytes, or is one row.
        let send = |local, patch: &Patch, handle| unsafe {
            match path {
                Path::Shared { seat } => self.host.apply(op, seat, local, remote, patch),
                Path::Network(spot) => {
                    self.patch_by_network(op, local, spot, remote, patch, handle)?
                }
            }
            Ok(())
        };
        let moves_one_row = patch.plane.rows == 1 && matches!(op, Op::Put | Op::Get);
        if moves_one_row || interleaved(patch, local, remote) {
            return send(local, patch, handle);
        }
        let mut buffer = self.staging_buffer(patch.bytes())?;
        let (buffer, mut levels) = (buffer.as_mut_ptr() as usize, <[_; 2]>::default());
        let [for_local, for_remote] = &mut levels;
        let packing = against_buffer(patch, |level| level.local, for_local);
        let sending = against_buffer(patch, |level| level.remote, for_remote);
        // SAFETY: the buffer holds the whole patch, and is written before it is read.
        let pack =
            |direction| unsafe { self.host.planes(direction, None, buffer, local, &packing) };
        if op == Op::Get {
            send(buffer, &sending, None).map(|()| pack(Op::Put))
        } else {
            pack(Op::Get);
            send(buffer, &sending, None)
        }
    }
}

/// The starts of `count` runs of `bytes` bytes that follow each other from `first`.
pub(crate) fn dense_starts(first: usize, bytes: usize, count: usize) -> Vec<usize> {
    (0..count).map(|index| first + index * bytes).collect()
}
