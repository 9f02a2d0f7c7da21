//! Operations on memory that is mapped here, for this rank and for the ranks that it serves.
//!
//! A write ends in a full fence and a read in an acquiring one, so each takes effect before the
//! caller's next operation, and a fence has nothing left to do.
//!
//! Every function requires that both sides are valid for its plane, and that they do not overlap.

use super::{Op, Update};
use crate::kernel::{Pairs, Rows, copy_bytes, prefetch_for_writing};
use crate::protocol::stripes::{covering, of_byte};
use crate::runtime::Host;
use crate::shape::{Patch, Plane};
use crate::wait::Backoff;
use crate::{Address, Scale};
use std::sync::atomic::{Ordering, fence};

/// An accumulate lets go of its locks after this many bytes or rows.
const HOLD_BYTES: usize = 64 << 10;
const HOLD_ROWS: usize = 1024;

/// Towards the remote side.
#[inline(always)]
fn outward(plane: &Plane, local: usize, remote: usize) -> Rows {
    let Plane {
        row,
        rows,
        local: from_stride,
        remote: to_stride,
    } = *plane;
    Rows {
        to: remote as *mut u8,
        to_stride,
        from: local as *const u8,
        from_stride,
        row,
        rows,
    }
}

#[inline(always)]
fn reversed(rows: Rows) -> Rows {
    Rows {
        to: rows.from.cast_mut(),
        to_stride: rows.from_stride,
        from: rows.to,
        from_stride: rows.to_stride,
        ..rows
    }
}

#[inline(always)]
fn ordered(op: Op, operation: impl FnOnce()) {
    fence(Ordering::Release);
    operation();
    match op {
        Op::Get => fence(Ordering::Acquire),
        _ => fence(Ordering::SeqCst),
    }
}

impl Host {
    #[inline(always)]
    fn locked<T>(
        &self,
        seat: Option<usize>,
        set: impl FnOnce() -> u64,
        update: impl FnOnce() -> T,
    ) -> T {
        let Some(seat) = seat else { return update() };
        let mut backoff = Backoff::new(self.crowded);
        let stripes = self.control.stripes(seat);
        stripes.with(set(), || backoff.pause_ever_longer(), update)
    }

    #[inline(always)]
    pub(crate) unsafe fn apply(
        &self,
        op: Op,
        seat: usize,
        local: usize,
        remote: Address,
        patch: &Patch,
    ) {
        ordered(
            op,
            #[inline(always)]
            || {
                // SAFETY: the module's contract.
                unsafe {
                    match patch.outer {
                        [] => self.plane(op, Some(seat), local, remote, &patch.plane),
                        _ => self.planes(op, Some(seat), local, remote, &{ *patch }),
                    }
                }
            },
        );
    }

    /// With no `seat`, the remote side is private memory and needs no lock.
    #[inline(never)]
    pub(crate) unsafe fn planes(
        &self,
        op: Op,
        seat: Option<usize>,
        local: usize,
        remote: usize,
        patch: &Patch,
    ) {
        patch.for_each_plane(|here, there| {
            let (local, remote) = (
                local.wrapping_add_signed(here),
                remote.wrapping_add_signed(there),
            );
            // SAFETY: the module's contract.
            unsafe { self.plane(op, seat, local, remote, &patch.plane) }
        });
    }

    #[inline(always)]
    unsafe fn plane(
        &self,
        op: Op,
        seat: Option<usize>,
        local: usize,
        remote: usize,
        plane: &Plane,
    ) {
        let rows = outward(plane, local, remote);
        // SAFETY: the module's contract.
        unsafe {
            match op {
                Op::Put => self.copy(rows),
                Op::Get => self.copy(reversed(rows)),
                Op::Accumulate(scale)
                    if plane.rows <= HOLD_ROWS
                        && plane.row.saturating_mul(plane.rows) <= HOLD_BYTES =>
                {
                    self.add(&scale, seat, rows)
                }
                Op::Accumulate(scale) => self.add_in_parts(&scale, seat, local, remote, *plane),
            }
        }
    }

    #[inline(always)]
    unsafe fn copy(&self, rows: Rows) {
        // SAFETY: the module's contract.
        unsafe {
            match rows.rows {
                1 => copy_bytes(rows.to, rows.from, rows.row),
                _ => (self.kernels.copy_rows)(&{ rows }),
            }
        }
    }

    #[inline(always)]
    unsafe fn add(&self, scale: &Scale, seat: Option<usize>, rows: Rows) {
        let reach = (rows.rows - 1) as isize * rows.to_stride;
        let set = || {
            covering(
                (rows.to as usize).wrapping_add_signed(reach.min(0)),
                reach.unsigned_abs() + rows.row,
            )
        };
        // SAFETY: the module's contract.
        self.locked(seat, set, || unsafe {
            (self.kernels.add_rows)(&rows, scale)
        });
    }

    #[inline(never)]
    unsafe fn add_in_parts(
        &self,
        scale: &Scale,
        seat: Option<usize>,
        local: usize,
        remote: usize,
        plane: Plane,
    ) {
        plane.for_each_part(HOLD_BYTES, HOLD_ROWS, |part, here, there| {
            let rows = outward(
                &part,
                local.wrapping_add_signed(here),
                remote.wrapping_add_signed(there),
            );
            // SAFETY: the module's contract.
            unsafe { self.add(scale, seat, rows) }
        });
    }

    /// Applies `op` to the plane at each pair of starts, in order.
    pub(crate) unsafe fn apply_each(
        &self,
        op: Op,
        seat: Option<usize>,
        locals: &[usize],
        remotes: &[usize],
        plane: &Plane,
    ) {
        let row = plane.row;
        // SAFETY: the module's contract.
        ordered(op, || unsafe {
            match op {
                Op::Put if plane.rows == 1 => (self.kernels.copy_pairs)(&Pairs {
                    to: remotes,
                    from: locals,
                    row,
                }),
                Op::Get if plane.rows == 1 => (self.kernels.copy_pairs)(&Pairs {
                    to: locals,
                    from: remotes,
                    row,
                }),
                Op::Accumulate(scale) if plane.rows == 1 && row <= HOLD_BYTES => {
                    let run = (HOLD_BYTES / row).min(HOLD_ROWS);
                    for (to, from) in remotes.chunks(run).zip(locals.chunks(run)) {
                        let set = || self.kernels.locks(to, row);
                        self.locked(seat, set, || {
                            (self.kernels.add_pairs)(&Pairs { to, from, row }, &scale)
                        });
                    }
                }
                _ => locals
                    .iter()
                    .zip(remotes)
                    .for_each(|(&local, &remote)| self.plane(op, seat, local, remote, plane)),
            }
        });
    }

    #[inline(always)]
    pub(crate) unsafe fn update(&self, seat: usize, address: Address, update: Update) -> i64 {
        // The lock's line and the cell's are often both with the last rank that drew a ticket.
        prefetch_for_writing(address);
        let next = |old: i64| {
            if update.swap {
                update.operand
            } else {
                old.wrapping_add(update.operand)
            }
        };
        // SAFETY: the module's contract, and the lock keeps other updates out.
        let old = self.locked(
            Some(seat),
            || of_byte(address),
            || unsafe {
                if update.bytes == 4 {
                    let old = (address as *const i32).read_unaligned().into();
                    (address as *mut i32).write_unaligned(next(old) as i32);
                    old
                } else {
                    let old = (address as *const i64).read_unaligned();
                    (address as *mut i64).write_unaligned(next(old));
                    old
                }
            },
        );
        fence(Ordering::SeqCst);
        old
    }
}
