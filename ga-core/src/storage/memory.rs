//! Strided memory of this process, without its type, and copies within it.

use crate::geometry::selection::{NEW, Selection};
use crate::geometry::tile::each_index;
use crate::values::error::no_room;
use crate::{Axes, Group, MAX_AXES, Result};
use bytemuck::Pod;
use ndarray::{ArrayRef, Dimension};
use rma_engine::{Level, Shape};
use std::mem::MaybeUninit;

/// The first element of some memory, and the bytes from one element to the next on each axis.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub start: *mut u8,
    pub strides: Axes<isize>,
}

impl Memory {
    /// For reading only.
    #[inline(always)]
    pub fn of<T, D: Dimension>(view: &ArrayRef<T, D>) -> Memory {
        let mut strides = [0; MAX_AXES];
        for (bytes, stride) in strides.iter_mut().zip(view.strides()) {
            // The stride of an axis of one element may be anything.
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

    /// Row-major, with no gaps.
    pub fn dense(start: *mut u8, shape: &[usize], element: usize) -> Memory {
        Memory::ordered(start, shape, element, std::array::from_fn(|along| along))
    }

    /// Room in `buffer` for `selection`'s elements, once each and in their order in global memory.
    pub fn staging(buffer: &mut Buffer, selection: &Selection, element: usize) -> Memory {
        let distinct = selection.unbroadcast();
        let start = buffer.reserve(distinct.len() * element);
        let mut memory = Memory::ordered(start, distinct.shape(), element, distinct.memory_order());
        for along in (0..selection.ndim).filter(|&along| selection.axis(along) == NEW) {
            memory.strides[along] = 0;
        }
        memory
    }

    fn ordered(start: *mut u8, shape: &[usize], mut bytes: usize, order: Axes<usize>) -> Memory {
        let mut strides = [0; MAX_AXES];
        for &along in order[..shape.len()].iter().rev() {
            strides[along] = bytes as isize;
            bytes *= shape[along];
        }
        Memory { start, strides }
    }

    /// The same memory, from the element at `index`.
    #[inline(always)]
    pub fn at(&self, index: &[usize]) -> Memory {
        let steps = index.iter().zip(self.strides);
        let start = steps.fold(self.start, |start, (&index, stride)| {
            start.wrapping_offset((index as isize).wrapping_mul(stride))
        });
        Memory { start, ..*self }
    }

    /// The axis along which elements touch.
    pub fn fast_axis(&self, shape: &[usize], element: usize) -> Option<usize> {
        (0..shape.len()).rfind(|&along| shape[along] > 1 && self.strides[along] == element as isize)
    }
}

/// Room for elements of any type, which grows as needed.
#[derive(Default)]
pub(crate) struct Buffer(Vec<Line>);

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "reached through pointers")] [u8; 64]);

impl Buffer {
    /// Room for `bytes`, to be written before they are read. Earlier contents are lost if it grows.
    pub fn reserve(&mut self, bytes: usize) -> *mut u8 {
        self.0.reserve_exact(bytes.div_ceil(size_of::<Line>()));
        self.start()
    }

    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

/// Linux grants more than it has, and then kills. So a large buffer is checked first.
pub(crate) fn check_room(group: &Group, bytes: usize) -> Result<()> {
    /// Beside this many bytes, asking costs little.
    const ASK_FROM: usize = 64 << 20;
    match bytes < ASK_FROM || bytes as u64 <= group.runtime().setup().available_bytes {
        true => Ok(()),
        false => Err(no_room(bytes)),
    }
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

pub(crate) fn zeros<T: Pod>(group: &Group, len: usize) -> Result<Vec<T>> {
    let (mut values, bytes) = (Vec::new(), len.saturating_mul(size_of::<T>()));
    check_room(group, bytes)?;
    (values.try_reserve_exact(len)).map_err(|_| no_room(bytes))?;
    values.resize(len, T::zeroed());
    Ok(values)
}

/// Copies elements of `element` bytes between any two orders.
///
/// # Safety
/// Both sides are valid for `shape` and do not overlap, and nothing else writes to either.
pub(crate) unsafe fn copy(from: &Memory, to: &Memory, shape: &[usize], element: usize) {
    let kernel = match element {
        4 => Some(transpose::<4> as unsafe fn(_, _, _, _, _)),
        8 => Some(transpose::<8> as _),
        16 => Some(transpose::<16> as _),
        _ => None,
    };
    let fast = [from, to].map(|side| side.fast_axis(shape, element));
    if let (Some(kernel), [Some(read), Some(written)]) = (kernel, fast)
        && read != written
    {
        let mut outer = [1; MAX_AXES];
        outer[..shape.len()].copy_from_slice(shape);
        (outer[read], outer[written]) = (1, 1);
        let sizes = [shape[read], shape[written]];
        return each_index(&outer[..shape.len()], |index| {
            let (source, target) = (from.at(index).start, to.at(index).start);
            // SAFETY: the plane at `index` lies within both sides, which do not overlap.
            unsafe {
                kernel(
                    source,
                    from.strides[written],
                    target,
                    to.strides[read],
                    sizes,
                )
            }
        });
    }
    let mut levels = [Level::default(); MAX_AXES];
    for (level, (along, &count)) in levels.iter_mut().zip(shape.iter().enumerate().rev()) {
        (level.count, level.local, level.remote) = (count, from.strides[along], to.strides[along]);
    }
    let (row, levels) = (element, &levels[..shape.len()]);
    // SAFETY: the levels name the elements of `shape`, for which both sides are valid.
    unsafe { rma_engine::copy_local(from.start, to.start, Shape { row, levels }) }
        .expect("the sizes of valid memory do not overflow");
}

/// Writes `rows` rows of `columns` elements, from `columns` rows of `rows` elements.
///
/// It moves 8 by 8 squares, so that a cache line is used up before a pitch of a power of two evicts it.
unsafe fn transpose<const BYTES: usize>(
    from: *mut u8,
    from_pitch: isize,
    to: *mut u8,
    to_pitch: isize,
    [rows, columns]: [usize; 2],
) {
    const SIDE: usize = 8;
    type Cell<const BYTES: usize> = MaybeUninit<[u8; BYTES]>;
    let cell = |start: *mut u8, pitch: isize, row: usize, column: usize| {
        let row = start.wrapping_offset(row as isize * pitch);
        row.cast::<Cell<BYTES>>().wrapping_add(column)
    };
    let source = |row, column| cell(from, from_pitch, column, row);
    let target = |row, column| cell(to, to_pitch, row, column);
    for top in (0..rows).step_by(SIDE) {
        for left in (0..columns).step_by(SIDE) {
            // SAFETY: the cells are within both sides, and have an alignment of 1.
            unsafe {
                if top + SIDE <= rows && left + SIDE <= columns {
                    for row in top..top + SIDE {
                        let line: [_; SIDE] = std::array::from_fn(|i| source(row, left + i).read());
                        target(row, left).cast::<[_; SIDE]>().write(line);
                    }
                    continue;
                }
                for row in top..rows.min(top + SIDE) {
                    for column in left..columns.min(left + SIDE) {
                        target(row, column).write(source(row, column).read());
                    }
                }
            }
        }
    }
}
