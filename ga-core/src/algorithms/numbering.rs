//! The number that each element of a patch has in row-major order.

#![forbid(unsafe_code)]

use crate::storage::memory::Memory;

/// Numbers the elements of a box within a patch.
///
/// It is the memory of a row-major array of bytes at address 0, so each address is an element's number.
/// No such address is ever read.
#[derive(Clone, Copy)]
pub(super) struct Numbering(Memory);

impl Numbering {
    /// For the whole of a patch of `shape`.
    pub fn new(shape: &[usize]) -> Numbering {
        Numbering(Memory::dense(std::ptr::null_mut(), shape, 1))
    }

    /// For a box that starts at `index`.
    #[inline(always)]
    pub fn at(&self, index: &[usize]) -> Numbering {
        Numbering(self.0.at(index))
    }

    /// The number of the element at `index`.
    #[inline(always)]
    pub fn number_of(&self, index: &[usize]) -> usize {
        self.0.at(index).start.addr()
    }

    /// How many elements of a box of `shape` have consecutive numbers, before the first gap.
    pub fn consecutive_len(&self, shape: &[usize]) -> usize {
        self.0.contiguous_len(shape, 1)
    }
}
