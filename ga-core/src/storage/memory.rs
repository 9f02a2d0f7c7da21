//! Strided memory of this process, without its type, and local buffers.

use crate::geometry::selection::{NEW, Selection};
use crate::values::error::no_room;
use crate::{Axes, Group, MAX_AXES, Result};
use bytemuck::Pod;
use ndarray::{ArrayRef, Dimension};
use tensor_kernels::Buffer;

/// The first element of some memory, and the bytes from one element to the next on each axis.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub start: *mut u8,
    pub strides: Axes<isize>,
}

impl Memory {
    /// The memory of `view`, which must only be read.
    #[inline(always)]
    pub fn of<T, D: Dimension>(view: &ArrayRef<T, D>) -> Memory {
        let mut strides = [0; MAX_AXES];
        for (bytes, stride) in strides.iter_mut().zip(view.strides()) {
            // The stride of an axis of one element may be anything, so the product may wrap.
            *bytes = stride.wrapping_mul(size_of::<T>() as isize);
        }
        let start = view.as_ptr().cast_mut().cast();
        Memory { start, strides }
    }

    #[inline(always)]
    pub fn of_mut<T, D: Dimension>(view: &mut ArrayRef<T, D>) -> Memory {
        let start = view.as_mut_ptr().cast();
        let strides = Memory::of(view).strides;
        Memory { start, strides }
    }

    /// Row-major memory with no gaps, for elements of `element` bytes.
    pub fn dense(start: *mut u8, shape: &[usize], element: usize) -> Memory {
        let row_major = std::array::from_fn(|along| along);
        Memory::ordered(start, shape, element, row_major)
    }

    /// Makes room in `buffer` for `selection`'s elements, in the order that they have in global memory.
    ///
    /// An element that a broadcast axis repeats is stored only once.
    pub fn staging(buffer: &mut Buffer, selection: &Selection, element: usize) -> Memory {
        let distinct = selection.unbroadcast();
        let start = buffer.reserve(distinct.len() * element);
        let mut memory = Memory::ordered(start, distinct.shape(), element, distinct.memory_order());
        for along in 0..selection.ndim {
            if selection.axis(along) == NEW {
                memory.strides[along] = 0;
            }
        }
        memory
    }

    /// Memory with no gaps. `order` lists the axes from the slowest to the fastest.
    fn ordered(start: *mut u8, shape: &[usize], element: usize, order: Axes<usize>) -> Memory {
        let mut strides = [0; MAX_AXES];
        let mut stride = element;
        for &along in order[..shape.len()].iter().rev() {
            strides[along] = stride as isize;
            stride *= shape[along];
        }
        Memory { start, strides }
    }

    /// The same memory, starting from the element at `index`.
    #[inline(always)]
    pub fn at(&self, index: &[usize]) -> Memory {
        let mut start = self.start;
        for (&steps, stride) in index.iter().zip(self.strides) {
            start = start.wrapping_offset((steps as isize).wrapping_mul(stride));
        }
        Memory { start, ..*self }
    }

    /// How many elements of a box of `shape`, taken in row-major order, lie next to each other before
    /// the first gap.
    pub fn contiguous_len(&self, shape: &[usize], element: usize) -> usize {
        let mut run_len = 1;
        for (&len, &stride) in shape.iter().zip(&self.strides).rev() {
            if len > 1 && stride != (run_len * element) as isize {
                break;
            }
            run_len *= len;
        }
        run_len
    }

    /// The axis along which elements lie next to each other, if there is such an axis.
    pub fn fast_axis(&self, shape: &[usize], element: usize) -> Option<usize> {
        (0..shape.len()).rfind(|&along| shape[along] > 1 && self.strides[along] == element as isize)
    }
}

/// Checks that the host has room for a local buffer of `bytes`.
///
/// The allocator's answer is not enough. Linux grants more memory than it has, and kills the process
/// when the pages are touched.
pub(crate) fn check_room(group: &Group, bytes: usize) -> Result<()> {
    /// Smaller buffers are not checked, because the check would cost too much beside filling them.
    const CHECKED_FROM: usize = 64 << 20;
    if bytes >= CHECKED_FROM && bytes as u64 > group.runtime().setup().available_bytes {
        return Err(no_room(bytes));
    }
    Ok(())
}

/// Advises Linux to fill a long list with fewer and larger pages.
pub(crate) fn prefer_huge_pages<V>(list: &mut Vec<V>) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = list.as_mut_ptr().addr();
    let end = start + list.capacity() * size_of::<V>();
    let whole_pages = start.next_multiple_of(HUGE_PAGE)..end / HUGE_PAGE * HUGE_PAGE;
    if !whole_pages.is_empty() {
        let first = list.as_mut_ptr().with_addr(whole_pages.start).cast();
        // SAFETY: the pages are the list's own, and the advice changes no contents.
        unsafe { libc::madvise(first, whole_pages.len(), libc::MADV_HUGEPAGE) };
    }
}

/// A list of `len` zeros, or an error if there is no room for the list.
pub(crate) fn zeros<T: Pod>(group: &Group, len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    check_room(group, bytes)?;
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| no_room(bytes))?;
    values.resize(len, T::zeroed());
    Ok(values)
}
