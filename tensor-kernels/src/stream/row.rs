//! Reads the factors along the innermost loop of a tile.

use crate::number::Number;
use crate::prefetch::prefetch_stretch;
use crate::task::Loop;
use std::ops::Range;

/// How many bytes ahead of a contiguous row its operand is prefetched. Memory delivers about this many
/// bytes in the time that one request takes.
pub(super) const PREFETCH_DISTANCE: usize = 4096;

// How the innermost loop moves through a factor. These are numbers because they are generic constants.
pub(super) const CONTIGUOUS: u8 = 0;
pub(super) const FIXED: u8 = 1;
pub(super) const STRIDED: u8 = 2;
pub(super) const ABSENT: u8 = 3;

/// The products along the innermost loop, for one trip of all other loops.
///
/// `A` and `B` say how that loop moves through each factor: `CONTIGUOUS`, `FIXED`, `STRIDED` or `ABSENT`.
#[derive(Clone, Copy)]
pub(super) struct Row<T, const A: u8, const B: u8> {
    pub a: *const T,
    pub b: *const T,
    pub inner: Loop,
    pub conjugates_a: bool,
    pub conjugates_b: bool,
}

impl<T: Number, const A: u8, const B: u8> Row<T, A, B> {
    /// The row that lies `a` bytes further in the first factor, and `b` bytes further in the second.
    #[inline(always)]
    pub fn shifted(mut self, a: isize, b: isize) -> Self {
        self.a = self.a.wrapping_byte_offset(a);
        self.b = self.b.wrapping_byte_offset(b);
        self
    }

    /// Asks for the memory that lies some way after the elements `range`, which is most likely needed next.
    #[inline(always)]
    pub fn prefetch(&self, range: Range<usize>) {
        let bytes = range.len() * size_of::<T>();
        for (start, access) in [(self.a, A), (self.b, B)] {
            if access == CONTIGUOUS {
                prefetch_stretch(
                    start
                        .wrapping_add(range.start)
                        .wrapping_byte_add(PREFETCH_DISTANCE),
                    bytes,
                );
            }
        }
    }

    /// # Safety
    /// The row has an element number `index`.
    #[inline(always)]
    pub unsafe fn product(&self, index: usize) -> T {
        // SAFETY: the element exists in each factor that is present.
        unsafe {
            let a = match A {
                CONTIGUOUS => *self.a.add(index),
                _ => *self.a.byte_offset(index as isize * self.inner.a),
            };
            let a = a.conjugate_if(self.conjugates_a);
            let b = match B {
                ABSENT => return a,
                CONTIGUOUS => *self.b.add(index),
                FIXED => *self.b,
                _ => *self.b.byte_offset(index as isize * self.inner.b),
            };
            a * b.conjugate_if(self.conjugates_b)
        }
    }
}
