//! Copies. A short row is two moves of fixed size that may overlap, with no call and no loop.

use super::Walk;
use std::mem::MaybeUninit;
use std::ptr;

/// Up to this size, a loop of vector moves beats a call to `memcpy`.
const INLINE_UP_TO: usize = 512;

/// Copies a row of between `N` and `2 * N` bytes, as its first `N` bytes and its last `N` bytes.
/// Both loads come first, so the sides may overlap.
#[inline(always)]
unsafe fn ends<const N: usize>(to: *mut u8, from: *const u8, row: usize) {
    type Block<const N: usize> = MaybeUninit<[u8; N]>;
    // SAFETY: the caller's row holds at least `N` bytes, and a `Block` has alignment 1.
    unsafe {
        let head = from.cast::<Block<N>>().read();
        let tail = from.add(row - N).cast::<Block<N>>().read();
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
    // SAFETY: `row` bytes are valid on both sides, and each arm gets a size that it can handle.
    unsafe {
        match row {
            // These sizes may be flags, and take exactly one store. `memmove` may store twice, and the
            // second store would set a flag again that its reader has already reset.
            8 => ends::<8>(to, from, 8),
            4 => ends::<4>(to, from, 4),
            16 => ends::<16>(to, from, 16),
            #[cfg(target_arch = "x86_64")]
            STREAM_FROM.. if to.addr().abs_diff(from.addr()) >= row => stream(to, from, row),
            _ => ptr::copy(from, to, row),
        }
    }
}

/// From this size, source and copy would not stay in a core's share of the cache anyway.
#[cfg(target_arch = "x86_64")]
const STREAM_FROM: usize = 12 << 20;

/// Copies with stores that bypass the cache, and so need not read the lines that they replace.
#[cfg(target_arch = "x86_64")]
#[inline(never)]
unsafe fn stream(to: *mut u8, from: *const u8, row: usize) {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    const LINE: usize = 64;
    // The offsets `head..tail` are the whole cache lines of the destination.
    let head = to.addr().wrapping_neg() % LINE;
    let tail = row - (row - head) % LINE;
    // SAFETY: the caller's sides hold `row` bytes and are apart. The stores are aligned, and are
    // fenced before anything else touches their bytes.
    unsafe {
        ptr::copy(from, to, head);
        for line in (head..tail).step_by(LINE) {
            for at in [line, line + 16, line + 32, line + 48] {
                _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
            }
        }
        _mm_sfence();
        ptr::copy(from.add(tail), to.add(tail), row - tail);
    }
}

#[inline(always)]
pub(super) unsafe fn copy(walk: impl Walk) {
    let row = walk.row();
    // SAFETY: the rows are valid and apart, and each arm gets a size that it can handle.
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
