//! Copies a panel out of a tensor, so that its elements follow each other term by term.

/// Whether the elements at `offsets` follow each other in memory.
#[inline(always)]
pub(super) fn is_contiguous<T>(offsets: &[isize]) -> bool {
    let expected = |index: usize| offsets[0] + (index * size_of::<T>()) as isize;
    // This collects the bits in which any offset differs from its expected value. It has no early
    // exit, so that the compiler uses vectors.
    let gaps = offsets.iter().enumerate();
    gaps.fold(0, |gaps, (index, offset)| gaps | (offset ^ expected(index))) == 0
}

/// Copies `Group`s of contiguous elements, one for each term, to every `pitch`th element from `to` on.
///
/// # Safety
/// `from` is valid for a group at each of `terms`, and `to` has room.
#[inline(always)]
pub(super) unsafe fn copy_groups<T, Group>(
    from: *const T,
    terms: &[isize],
    to: *mut T,
    pitch: usize,
) {
    for (term, &offset) in terms.iter().enumerate() {
        // SAFETY: the caller vouches for both sides.
        unsafe {
            let group = from.byte_offset(offset).cast::<Group>().read_unaligned();
            to.add(term * pitch).cast::<Group>().write_unaligned(group);
        }
    }
}

/// [`copy_groups`] for a group of elements at `offsets`, which is filled up to `width` with copies of
/// its last element.
///
/// # Safety
/// `from` is valid at each sum of one of `offsets` and one of `terms`, and `to` has room.
#[inline(always)]
pub(super) unsafe fn gather_groups<T: Copy>(
    from: *const T,
    offsets: &[isize],
    width: usize,
    terms: &[isize],
    to: *mut T,
    pitch: usize,
) {
    /// The most elements in a vector: 64 bytes of `f32`.
    const WIDEST: usize = 16;
    let mut starts = [from; WIDEST];
    for (index, start) in starts[..width].iter_mut().enumerate() {
        *start = from.wrapping_byte_offset(offsets[index.min(offsets.len() - 1)]);
    }
    for (term, &offset) in terms.iter().enumerate() {
        for (index, start) in starts[..width].iter().enumerate() {
            // SAFETY: the caller vouches for both sides.
            unsafe { *to.add(term * pitch + index) = *start.byte_offset(offset) };
        }
    }
}
