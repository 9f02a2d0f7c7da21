//! Asking for memory before it is needed. The processor's own guesses fail on many short stretches.

use crate::task::{IN_A, Loop, Stride, Walk, fuse, sort_by_memory};

/// The bytes of a cache line.
pub(crate) const LINE: usize = 64;

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast())
    };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the instruction cannot fault, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
    };
    let _ = address;
}

/// Asks for the lines of `bytes` bytes from `start` on.
#[inline(always)]
pub(crate) fn prefetch_stretch<T>(start: *const T, bytes: usize) {
    let mut offset = 0;
    while offset < bytes {
        prefetch(start.wrapping_byte_add(offset).cast());
        offset += LINE;
    }
}

/// Asks for all of an operand in the order of its memory, if it lies in contiguous stretches.
pub(crate) fn prefetch_operand<T>(start: *const T, loops: &[Loop], stride: Stride) {
    // The loops that move through the operand, with the operand's strides in the field `a`.
    let own = loops.iter().filter(|each| stride(each) != 0);
    let mut own = Vec::from_iter(own.map(|each| Loop {
        len: each.len,
        a: stride(each),
        ..Loop::ONCE
    }));
    fuse(&mut own);
    sort_by_memory(&mut own, IN_A);
    let Some(stretch) = own.pop_if(|inner| inner.a == size_of::<T>() as isize) else {
        return;
    };
    let mut walk = Walk::new(own);
    loop {
        prefetch_stretch(
            start.wrapping_byte_offset(walk.offsets.a),
            stretch.len * size_of::<T>(),
        );
        if !walk.advance() {
            return;
        }
    }
}
