//! Direct loads and stores on memory that others may be writing.

use crate::handles::Hold;
use crate::{Element, Error, Result};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

/// Window memory that this process can load and store. Nothing on it is collective.
///
/// It copies values in and out and lends no reference, since peers may write at any time. An access
/// that races gives undefined values in those cells, and nothing worse. To order it against
/// transfers and peers' stores, use an epoch's start or end, or [`sync`](crate::Passive::sync).
pub struct Memory<'a, T> {
    base: NonNull<T>,
    len: usize,
    _hold: Option<Hold<'a>>,
}

impl<'a, T> Memory<'a, T> {
    /// # Safety
    ///
    /// For `'a`, `base` is aligned and valid for `len` elements, and no reference to them is in use.
    pub(super) unsafe fn new(base: NonNull<T>, len: usize, _hold: Option<Hold<'a>>) -> Self {
        Memory { base, len, _hold }
    }
}

impl<T: Element> Memory<'_, T> {
    /// The number of elements. Not collective.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements. Not collective.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the first element in this process. Not collective.
    pub fn as_ptr(&self) -> *mut T {
        self.base.as_ptr()
    }

    /// Loads one element. Not collective.
    #[inline]
    pub fn load(&self, offset: usize) -> Result<T> {
        let mut value = [T::zeroed()];
        self.read(offset, &mut value).map(|()| value[0])
    }

    /// Stores one element. Not collective.
    #[inline]
    pub fn store(&self, offset: usize, value: T) -> Result<()> {
        self.write(offset, &[value])
    }

    /// Fills `values` from `offset` on. Not collective.
    #[inline]
    pub fn read(&self, offset: usize, values: &mut [T]) -> Result<()> {
        let cells = self.cells(offset, values.len())?;
        // SAFETY: both hold that many elements, and `values` is writable.
        unsafe { copy::<T, true>(cells, values.as_mut_ptr(), values.len()) };
        Ok(())
    }

    /// Stores `values` from `offset` on. Not collective.
    #[inline]
    pub fn write(&self, offset: usize, values: &[T]) -> Result<()> {
        let cells = self.cells(offset, values.len())?;
        // SAFETY: both hold that many elements, and `values` is only read.
        unsafe { copy::<T, false>(cells, values.as_ptr().cast_mut(), values.len()) };
        Ok(())
    }

    /// The address of `count` elements at `offset`, if they all lie in the memory.
    #[inline]
    fn cells(&self, offset: usize, count: usize) -> Result<*mut T> {
        if offset <= self.len && count <= self.len - offset {
            Ok(self.base.as_ptr().wrapping_add(offset))
        } else {
            Err(Error::out_of_range(count, offset, self.len, "the memory"))
        }
    }
}

/// Copies from window cells to private values if `LOAD`, and otherwise the other way.
///
/// The cells are touched only by relaxed atomics as wide as `T`'s alignment. So the compiler does not
/// assume that they keep their values.
///
/// # Safety
///
/// Both are aligned and valid for `count` elements, and `values` is writable if `LOAD`.
#[inline]
unsafe fn copy<T: Element, const LOAD: bool>(cells: *mut T, values: *mut T, count: usize) {
    macro_rules! copy_words {
        ($atomic:ty, $word:ty) => {
            for index in 0..count * size_of::<T>() / size_of::<$word>() {
                // SAFETY: both sides hold `count` aligned elements, and a `Pod` is whole words.
                unsafe {
                    let cell = <$atomic>::from_ptr(cells.cast::<$word>().add(index));
                    let value = values.cast::<$word>().add(index);
                    if LOAD {
                        *value = cell.load(Relaxed);
                    } else {
                        cell.store(*value, Relaxed);
                    }
                }
            }
        };
    }
    match align_of::<T>() {
        1 => copy_words!(AtomicU8, u8),
        2 => copy_words!(AtomicU16, u16),
        4 => copy_words!(AtomicU32, u32),
        _ => copy_words!(AtomicU64, u64),
    }
}
