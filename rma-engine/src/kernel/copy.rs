//! Copies. A short row is two moves of fixed size that may overlap, with no call and no loop.

use super::Walk;
use std::mem::MaybeUninit;
use std::ptr;

/// Up to this size, a loop of vector moves beats a call to `memcpy`.
const INLINE_UP_TO: usize = 512;

/// Copies `N` to `2 * N` bytes. Both loads come first, so the sides may overlap.
#[inline(always)]
unsafe fn ends<const N: usize>(to: *mut u8, from: *const u8, row: usize) {
    type Block<const N: usize> = MaybeUninit<[u8; N]>;
    // SAFETY: the caller's row holds at least `N` bytes, and a `Block` has alignment 1.
    unsafe {
        let (head, tail) = (
            from.cast::<Block<N>>().read(),
            from.add(row - N).cast::<Block<N>>().read(),
        );
        to.cast::<Block<N>>().write(head);
        to.add(row - N).cast::<Block<N>>().write(tail);
    }
}

/// Copies one row, whose sides may overlap.
///
/// # Safety
/// `row` bytes are readable at `from` and writable at `to`.
#[inline(always)]
pub(crate) unsafe fn copy_bytes(to: *mut u8, from: *const u8, row: usize) {
    // SAFETY: the caller's promise, and each arm gets a size that it can handle.
    unsafe {
        match row {
            // One store each, so that a flag which its reader resets at once is not set again.
            8 => ends::<8>(to, from, 8),
            4 => ends::<4>(to, from, 4),
            16 => ends::<16>(to, from, 16),
            _ => ptr::copy(from, to, row),
        }
    }
}

#[inline(always)]
pub(super) unsafe fn copy(walk: impl Walk) {
    let row = walk.row();
    // SAFETY: the contract of `Kernels`, and each arm gets a size that it can handle.
    unsafe {
        match row {
            4 => walk.for_each(|to, from| ends::<4>(to, from, 4)),
            8 => walk.for_each(|to, from| ends::<8>(to, from, 8)),
            16 => walk.for_each(|to, from| ends::<16>(to, from, 16)),
            9..16 => walk.for_each(|to, from| ends::<8>(to, from, row)),
            17..=32 => walk.for_each(|to, from| ends::<16>(to, from, row)),
            33..=64 => walk.for_each(|to, from| ends::<32>(to, from, row)),
            65..=128 => walk.for_each(|to, from| ends::<64>(to, from, row)),
            129..=256 => walk.for_each(|to, from| ends::<128>(to, from, row)),
            257..=INLINE_UP_TO => walk.for_each(|to, from| {
                ends::<128>(to, from, 256);
                ends::<128>(to.add(row - 256), from.add(row - 256), 256);
            }),
            _ => walk.for_each(|to, from| ptr::copy(from, to, row)),
        }
    }
}
