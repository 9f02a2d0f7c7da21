//! The two ends of a transfer: a borrowed buffer here, and a place at a target.

use crate::Layout;
use mpi::{Address, Rank};
pub(crate) use sealed::Buffer;

/// A borrowed buffer that a transfer reads. A sealed marker: nothing on it is collective.
///
/// It is a reference to a `T`, or to a slice, array or `Vec` of them. The pair
/// `(reference, &layout)` selects elements by a [`Layout`].
pub trait Source<T>: sealed::Source<T> {}

/// A borrowed buffer that a transfer writes: a [`Source`] whose reference is `&mut`. A sealed
/// marker: nothing on it is collective.
pub trait Sink<T>: sealed::Sink<T> {}

impl<T, B: sealed::Source<T>> Source<T> for B {}
impl<T, B: sealed::Sink<T>> Sink<T> for B {}

/// Only references implement these traits. So moving a source or a sink does not move its elements,
/// and they stay borrowed for the whole lifetime in its type.
pub(crate) mod sealed {
    use crate::Layout;

    /// The elements of a source or a sink, and the layout that selects among them.
    pub struct Buffer<'a, T> {
        /// The elements of a source are never written through this pointer.
        pub(crate) elements: *mut [T],
        pub(crate) layout: Option<&'a Layout>,
    }

    pub trait Source<T> {
        fn buffer(&self) -> Buffer<'_, T>;
    }

    pub trait Sink<T> {
        fn buffer_mut(&mut self) -> Buffer<'_, T>;
    }
}

impl<'a, T> Buffer<'a, T> {
    #[inline(always)]
    fn read_only(elements: *const [T], layout: Option<&'a Layout>) -> Self {
        Buffer {
            elements: elements.cast_mut(),
            layout,
        }
    }

    #[inline(always)]
    fn writable(elements: *mut [T], layout: Option<&'a Layout>) -> Self {
        Buffer { elements, layout }
    }
}

/// Makes sources and sinks of the references to each type, alone and paired with a layout.
///
/// A line gives the generic parameters, the type, and the functions that turn a shared and a mutable
/// reference to the type into a slice.
macro_rules! buffers {
    ($([$($generics:tt)*] $type:ty, $as_slice:expr, $as_mut_slice:expr;)*) => {$(
        buffers!(@source [$($generics)*] &$type, $as_slice);
        buffers!(@source [$($generics)*] &mut $type, $as_slice);

        impl<$($generics)*> sealed::Sink<T> for &mut $type {
            #[inline(always)]
            fn buffer_mut(&mut self) -> Buffer<'_, T> {
                Buffer::writable($as_mut_slice(&mut **self), None)
            }
        }

        impl<$($generics)*> sealed::Sink<T> for (&mut $type, &Layout) {
            #[inline(always)]
            fn buffer_mut(&mut self) -> Buffer<'_, T> {
                let (elements, layout) = self;
                Buffer::writable($as_mut_slice(&mut **elements), Some(*layout))
            }
        }
    )*};
    (@source [$($generics:tt)*] $reference:ty, $as_slice:expr) => {
        impl<$($generics)*> sealed::Source<T> for $reference {
            #[inline(always)]
            fn buffer(&self) -> Buffer<'_, T> {
                Buffer::read_only($as_slice(&**self), None)
            }
        }

        impl<$($generics)*> sealed::Source<T> for ($reference, &Layout) {
            #[inline(always)]
            fn buffer(&self) -> Buffer<'_, T> {
                let (elements, layout) = self;
                Buffer::read_only($as_slice(&**elements), Some(*layout))
            }
        }
    };
}

buffers! {
    [T] T, std::slice::from_ref, std::slice::from_mut;
    [T] [T], std::ptr::from_ref, std::ptr::from_mut;
    [T] Vec<T>, Vec::as_slice, Vec::as_mut_slice;
    [T, const N: usize] [T; N], <[T; N]>::as_slice, <[T; N]>::as_mut_slice;
}

/// A place in a member's memory. A plain value: nothing on it is collective.
///
/// The pair `(rank, offset)` converts to one, and so does `(rank, offset, &layout)`. Offsets count
/// elements.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub(crate) rank: Rank,
    pub(crate) start: Start,
    pub(crate) layout: Option<&'a Layout>,
}

/// Where a target begins.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Start {
    /// In elements, from the start of the member's memory.
    Offset(usize),
    /// In a region of a dynamic window.
    Address(Address),
}

impl Target<'_> {
    /// The elements from `address` on, at `rank` of a dynamic window. Not collective.
    ///
    /// # Safety
    ///
    /// `address` is a [`Region::address`](crate::Region::address) of `rank` in the window that the
    /// target is used on, plus a whole number of elements. Every element accessed lies in that
    /// region, which stays attached until the operation is complete at the target.
    #[inline]
    pub unsafe fn address(rank: Rank, address: Address) -> Self {
        let start = Start::Address(address);
        Target {
            rank,
            start,
            layout: None,
        }
    }

    /// Selects elements by `layout`, counted from the target's start. Not collective.
    #[inline]
    pub fn with_layout(self, layout: &Layout) -> Target<'_> {
        Target {
            rank: self.rank,
            start: self.start,
            layout: Some(layout),
        }
    }
}

impl From<(Rank, usize)> for Target<'_> {
    #[inline]
    fn from((rank, offset): (Rank, usize)) -> Self {
        let start = Start::Offset(offset);
        Target {
            rank,
            start,
            layout: None,
        }
    }
}

impl<'a> From<(Rank, usize, &'a Layout)> for Target<'a> {
    #[inline]
    fn from((rank, offset, layout): (Rank, usize, &'a Layout)) -> Self {
        Target::from((rank, offset)).with_layout(layout)
    }
}
