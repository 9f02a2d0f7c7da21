//! The element types of accumulates and read-modify-writes.

#![forbid(unsafe_code)]

use num_complex::{Complex32, Complex64};

/// The factor `a` of an accumulate `y += a * x`, which also gives the elements' type.
///
/// Integers wrap. The product is rounded before it is added, so every route gives the same bits.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Scale {
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
    C32(Complex32),
    C64(Complex64),
}

impl Scale {
    /// The size of one element.
    #[inline]
    pub(crate) fn element_bytes(&self) -> usize {
        match self {
            Scale::I32(_) | Scale::F32(_) => 4,
            Scale::I64(_) | Scale::F64(_) | Scale::C32(_) => 8,
            Scale::C64(_) => 16,
        }
    }
}

/// `i32` or `i64`: the types of read-modify-writes.
pub trait Integer: sealed::Word {}
impl Integer for i32 {}
impl Integer for i64 {}

pub(crate) mod sealed {
    pub trait Word: Copy + Into<i64> {
        fn truncate(wide: i64) -> Self;
    }

    impl Word for i32 {
        #[inline]
        fn truncate(wide: i64) -> i32 {
            wide as i32
        }
    }

    impl Word for i64 {
        #[inline]
        fn truncate(wide: i64) -> i64 {
            wide
        }
    }
}
