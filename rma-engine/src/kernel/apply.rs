//! Operations on memory that is mapped here, for this rank and for the ranks that it serves.
//!
//! A write ends in a full fence and a read in an acquiring fence. So each operation takes effect before
//! the caller's next operation, and `Runtime::fence` has nothing left to do for shared memory.
//!
//! Every function requires that both sides are valid for its plane, and that they do not overlap.

use super::add::add_one;
use super::copy::copy_bytes;
use super::{Kernels, Pairs, Rows, prefetch_for_writing};
use crate::shape::{Plane, Strided};
use crate::sync::backoff::Backoff;
use crate::sync::stripes::{Stripes, covering, of_byte};
use crate::types::Update;
use crate::{Address, Op, Scale};
use std::sync::atomic::{Ordering, fence};

/// An accumulate lets go of its locks after this many bytes or rows.
const HOLD_BYTES: usize = 64 << 10;
const HOLD_ROWS: usize = 1024;

/// The rows of `plane`, with the local side as their source.
#[inline(always)]
fn local_to_remote(plane: &Plane, local: usize, remote: usize) -> Rows {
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

/// Runs `operation` between the fences that order it with the caller's other operations.
#[inline(always)]
fn ordered(op: Op, operation: impl FnOnce()) {
    fence(Ordering::Release);
    operation();
    match op {
        Op::Get => fence(Ordering::Acquire),
        _ => fence(Ordering::SeqCst),
    }
}

/// The locks of the rank that owns the remote side.
#[derive(Clone, Copy)]
pub(crate) struct Locks<'a> {
    pub stripes: &'a Stripes,
    pub oversubscribed: bool,
}

/// Runs `update` under the stripe locks that `set` picks, or with no lock if there are no `locks`.
#[inline(always)]
fn locked<T>(locks: Option<Locks>, set: impl FnOnce() -> u64, update: impl FnOnce() -> T) -> T {
    let Some(locks) = locks else { return update() };
    let mut backoff = Backoff::new(locks.oversubscribed);
    (locks.stripes).with(set(), || backoff.pause_ever_longer(), update)
}

/// The starts of `count` runs of `bytes` bytes that follow each other from `first`.
pub(crate) fn dense_starts(first: usize, bytes: usize, count: usize) -> Vec<usize> {
    (0..count).map(|index| first + index * bytes).collect()
}

impl Kernels {
    /// Carries out a strided transfer. `locks` is called only for an accumulate.
    ///
    /// Here and below, `&{ value }` passes a copy to a function that is not inlined. The original can
    /// then stay in registers on the paths that do not make that call.
    #[inline(always)]
    pub(crate) unsafe fn apply<'a>(
        &self,
        op: Op,
        locks: impl FnOnce() -> Locks<'a>,
        local: usize,
        remote: Address,
        strided: &Strided,
    ) {
        let locks = op.is_atomic().then(locks);
        ordered(
            op,
            #[inline(always)]
            || {
                // SAFETY: the sides are valid and apart, as this module requires.
                unsafe {
                    match strided.outer {
                        [] => self.plane(op, locks, local, remote, &strided.plane),
                        _ => self.planes(op, locks, local, remote, &{ *strided }),
                    }
                }
            },
        );
    }

    /// Carries out a strided transfer, plane by plane, with no fences. Only an accumulate uses `locks`,
    /// so a put or a get passes `None`, whether its remote side is shared or private.
    #[inline(never)]
    pub(crate) unsafe fn planes(
        &self,
        op: Op,
        locks: Option<Locks>,
        local: usize,
        remote: usize,
        strided: &Strided,
    ) {
        strided.for_each_plane(|local_offset, remote_offset| {
            let local = local.wrapping_add_signed(local_offset);
            let remote = remote.wrapping_add_signed(remote_offset);
            // SAFETY: the sides are valid and apart, as this module requires.
            unsafe { self.plane(op, locks, local, remote, &strided.plane) }
        });
    }

    #[inline(always)]
    unsafe fn plane(
        &self,
        op: Op,
        locks: Option<Locks>,
        local: usize,
        remote: usize,
        plane: &Plane,
    ) {
        let rows = local_to_remote(plane, local, remote);
        // SAFETY: the sides are valid and apart, as this module requires.
        unsafe {
            match op {
                Op::Put => self.copy(rows),
                Op::Get => self.copy(reversed(rows)),
                Op::Accumulate(scale)
                    if plane.rows <= HOLD_ROWS
                        && plane.row.saturating_mul(plane.rows) <= HOLD_BYTES =>
                {
                    self.add(&scale, locks, rows)
                }
                Op::Accumulate(scale) => self.add_in_parts(&scale, locks, local, remote, *plane),
            }
        }
    }

    #[inline(always)]
    unsafe fn copy(&self, rows: Rows) {
        // SAFETY: the sides are valid and apart, as this module requires.
        unsafe {
            match rows.rows {
                1 => copy_bytes(rows.to, rows.from, rows.row),
                _ => (self.copy_rows)(&{ rows }),
            }
        }
    }

    #[inline(always)]
    unsafe fn add(&self, scale: &Scale, locks: Option<Locks>, rows: Rows) {
        // The distance from the first row to the last. It is negative if the stride is.
        let reach = (rows.rows - 1) as isize * rows.to_stride;
        let set = || {
            covering(
                (rows.to as usize).wrapping_add_signed(reach.min(0)),
                reach.unsigned_abs() + rows.row,
            )
        };
        // SAFETY: the sides are valid and apart, as this module requires.
        locked(locks, set, || unsafe {
            match *scale {
                // One double is not worth a call.
                Scale::F64(a) if rows.row == size_of::<f64>() && rows.rows == 1 => {
                    add_one(rows.to, rows.from, a)
                }
                _ => (self.add_rows)(&{ rows }, &{ *scale }),
            }
        });
    }

    #[inline(never)]
    unsafe fn add_in_parts(
        &self,
        scale: &Scale,
        locks: Option<Locks>,
        local: usize,
        remote: usize,
        plane: Plane,
    ) {
        plane.for_each_part(
            HOLD_BYTES,
            HOLD_ROWS,
            |part, local_offset, remote_offset| {
                let rows = local_to_remote(
                    &part,
                    local.wrapping_add_signed(local_offset),
                    remote.wrapping_add_signed(remote_offset),
                );
                // SAFETY: the sides are valid and apart, as this module requires.
                unsafe { self.add(scale, locks, rows) }
            },
        );
    }

    /// Applies `op` to the plane at each pair of starts, in order.
    pub(crate) unsafe fn apply_each(
        &self,
        op: Op,
        locks: Option<Locks>,
        locals: &[usize],
        remotes: &[usize],
        plane: &Plane,
    ) {
        let row = plane.row;
        // SAFETY: the sides are valid and apart, as this module requires.
        ordered(op, || unsafe {
            match op {
                Op::Put if plane.rows == 1 => (self.copy_pairs)(&Pairs {
                    to: remotes,
                    from: locals,
                    row,
                }),
                Op::Get if plane.rows == 1 => (self.copy_pairs)(&Pairs {
                    to: locals,
                    from: remotes,
                    row,
                }),
                Op::Accumulate(scale) if plane.rows == 1 && row <= HOLD_BYTES => {
                    let rows_per_hold = (HOLD_BYTES / row).min(HOLD_ROWS);
                    for (to, from) in remotes
                        .chunks(rows_per_hold)
                        .zip(locals.chunks(rows_per_hold))
                    {
                        let set = || self.locks(to, row);
                        locked(locks, set, || {
                            (self.add_pairs)(&Pairs { to, from, row }, &scale)
                        });
                    }
                }
                _ => {
                    for (&local, &remote) in locals.iter().zip(remotes) {
                        self.plane(op, locks, local, remote, plane);
                    }
                }
            }
        });
    }

    #[inline(always)]
    pub(crate) unsafe fn update(&self, locks: Locks, address: Address, update: Update) -> i64 {
        // The cache lines of the lock and of the cell are often both with the rank that last updated the
        // cell. The prefetch lets the two lines travel at the same time.
        prefetch_for_writing(address);
        // The lock only acquires, so on Arm earlier loads and stores could otherwise pass the update.
        fence(Ordering::Release);
        let next = |old: i64| {
            if update.swap {
                update.operand
            } else {
                old.wrapping_add(update.operand)
            }
        };
        // SAFETY: the sides are valid and apart, as this module requires, and the lock keeps other updates out.
        let old = locked(
            Some(locks),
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
