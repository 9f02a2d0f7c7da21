//! Copies within this process, between any two orders of the axes.

use crate::MAX_AXES;
use crate::geometry::tile::each_index;
use crate::storage::memory::Memory;
use rma_engine::{Level, Shape};
use std::mem::MaybeUninit;

/// Copies a box of `shape`, whose elements have `element` bytes each.
///
/// # Safety
/// Both sides are valid for `shape` and do not overlap, and nothing else writes to either.
pub(crate) unsafe fn copy(from: &Memory, to: &Memory, shape: &[usize], element: usize) {
    if let Some(kernel) = transposing_kernel(element)
        && let Some(read_axis) = from.fast_axis(shape, element)
        && let Some(write_axis) = to.fast_axis(shape, element)
        && read_axis != write_axis
    {
        // The two axes span a plane that must be transposed. Each index of the other axes has one.
        let mut planes = [1; MAX_AXES];
        planes[..shape.len()].copy_from_slice(shape);
        planes[read_axis] = 1;
        planes[write_axis] = 1;
        return each_index(&planes[..shape.len()], |index| {
            let source = Plane {
                start: from.at(index).start,
                pitch: from.strides[write_axis],
            };
            let target = Plane {
                start: to.at(index).start,
                pitch: to.strides[read_axis],
            };
            // SAFETY: the plane at `index` lies within both sides, which do not overlap.
            unsafe { kernel(source, target, shape[read_axis], shape[write_axis]) }
        });
    }

    // The engine lists the innermost level first, and copies from `local` to `remote`.
    let mut levels = [Level::default(); MAX_AXES];
    for (level, along) in levels.iter_mut().zip((0..shape.len()).rev()) {
        *level = Level {
            count: shape[along],
            local: from.strides[along],
            remote: to.strides[along],
        };
    }
    let bytes = Shape {
        row: element,
        levels: &levels[..shape.len()],
    };
    // SAFETY: the levels name the elements of `shape`, for which both sides are valid.
    unsafe { rma_engine::copy_local(from.start, to.start, bytes) }
        .expect("the sizes of valid memory do not overflow");
}

/// Contiguous rows at equal distances.
#[derive(Clone, Copy)]
struct Plane {
    start: *mut u8,
    /// The bytes from one row to the next.
    pitch: isize,
}

impl Plane {
    #[inline(always)]
    fn cell<const BYTES: usize>(self, row: usize, column: usize) -> *mut MaybeUninit<[u8; BYTES]> {
        let row_start = self.start.wrapping_offset(row as isize * self.pitch);
        row_start.wrapping_add(column * BYTES).cast()
    }
}

/// [`transpose`] for elements of `element` bytes, if that size is a common one.
fn transposing_kernel(element: usize) -> Option<unsafe fn(Plane, Plane, usize, usize)> {
    match element {
        4 => Some(transpose::<4>),
        8 => Some(transpose::<8>),
        16 => Some(transpose::<16>),
        _ => None,
    }
}

/// Writes `rows` rows of `columns` elements, from `columns` rows of `rows` elements.
///
/// The elements move in squares of 8 by 8. Rows whose pitch is a power of two evict each other from
/// the cache, and a square uses up its cache lines before that can happen.
///
/// # Safety
/// Both planes are valid for those sizes, and do not overlap.
unsafe fn transpose<const BYTES: usize>(from: Plane, to: Plane, rows: usize, columns: usize) {
    const SIDE: usize = 8;
    let source = |row, column| from.cell::<BYTES>(column, row);
    let target = |row, column| to.cell::<BYTES>(row, column);
    for top in (0..rows).step_by(SIDE) {
        for left in (0..columns).step_by(SIDE) {
            let is_whole_square = top + SIDE <= rows && left + SIDE <= columns;
            if is_whole_square {
                for row in top..top + SIDE {
                    // SAFETY: the cells are within both planes, and have an alignment of 1.
                    unsafe {
                        let line: [_; SIDE] = std::array::from_fn(|i| source(row, left + i).read());
                        target(row, left).cast::<[_; SIDE]>().write(line);
                    }
                }
            } else {
                for row in top..rows.min(top + SIDE) {
                    for column in left..columns.min(left + SIDE) {
                        // SAFETY: the cell is within both planes, and has an alignment of 1.
                        unsafe { target(row, column).write(source(row, column).read()) };
                    }
                }
            }
        }
    }
}
