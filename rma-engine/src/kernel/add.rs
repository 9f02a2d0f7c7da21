//! `y += a * x`. Rows are cut into blocks of fixed size, which the compiler turns into vectors.

use super::{Walk, keep_rounds_apart};
use crate::Scale;
use num_complex::Complex;

trait Number: Copy {
    /// `self + a * x`, with the product rounded first.
    fn add_scaled(self, a: Self, x: Self) -> Self;
}

macro_rules! number {
    ($($type:ty),* => |$y:ident, $a:ident, $x:ident| $sum:expr) => {$(
        impl Number for $type {
            #[inline(always)]
            fn add_scaled(self, $a: Self, $x: Self) -> Self {
                let $y = self;
                $sum
            }
        }
    )*};
}
number!(i32, i64 => |y, a, x| y.wrapping_add(a.wrapping_mul(x)));
number!(f32, f64, Complex<f32>, Complex<f64> => |y, a, x| y + a * x);

/// Updates `N` elements from element `at`, and returns the element after them.
#[inline(always)]
unsafe fn block<T: Number, const N: usize>(y: *mut T, x: *const T, a: T, at: usize) -> usize {
    // SAFETY: the caller's row has `N` elements from `at`. No alignment is assumed.
    unsafe {
        let y = y.add(at).cast::<[T; N]>();
        let x = x.add(at).cast::<[T; N]>().read_unaligned();
        let mut sum = y.read_unaligned();
        for lane in 0..N {
            sum[lane] = sum[lane].add_scaled(a, x[lane]);
        }
        y.write_unaligned(sum);
    }
    at + N
}

#[inline(always)]
pub(super) unsafe fn add_one(y: *mut u8, x: *const u8, a: f64) {
    // SAFETY: each side holds one double.
    unsafe { block::<f64, 1>(y.cast(), x.cast(), a, 0) };
}

/// Updates one row of `len` elements.
#[inline(always)]
unsafe fn row<T: Number>(y: *mut T, x: *const T, a: T, len: usize) {
    let mut at = 0;
    // SAFETY: the blocks add up to `len`: sixteens, and then one block for each lower bit.
    unsafe {
        while at + 16 <= len {
            at = block::<T, 16>(y, x, a, at);
            keep_rounds_apart();
        }
        if len & 8 != 0 {
            at = block::<T, 8>(y, x, a, at);
        }
        if len & 4 != 0 {
            at = block::<T, 4>(y, x, a, at);
        }
        if len & 2 != 0 {
            at = block::<T, 2>(y, x, a, at);
        }
        if len & 1 != 0 {
            block::<T, 1>(y, x, a, at);
        }
    }
}

#[inline(always)]
unsafe fn rows<T: Number>(walk: impl Walk, a: T) {
    // SAFETY: the rows are valid and apart.
    unsafe {
        // With a constant length, the compiler drops the tests of `row` for the shortest rows.
        match walk.row() / size_of::<T>() {
            1 => walk.for_each(
                #[inline(always)]
                |y, x| row(y.cast(), x.cast(), a, 1),
            ),
            2 => walk.for_each(
                #[inline(always)]
                |y, x| row(y.cast(), x.cast(), a, 2),
            ),
            len => walk.for_each(
                #[inline(always)]
                |y, x| row(y.cast(), x.cast(), a, len),
            ),
        }
    }
}

#[inline(always)]
pub(super) unsafe fn add(walk: impl Walk, scale: &Scale) {
    // SAFETY: the rows are valid and apart. A complex number is two reals.
    unsafe {
        match *scale {
            Scale::I32(a) => rows(walk, a),
            Scale::I64(a) => rows(walk, a),
            // A real factor scales each part alone, which is faster and keeps infinities.
            Scale::F32(a) | Scale::C32(Complex { re: a, im: 0.0 }) => rows(walk, a),
            Scale::F64(a) | Scale::C64(Complex { re: a, im: 0.0 }) => rows(walk, a),
            Scale::C32(a) => rows(walk, a),
            Scale::C64(a) => rows(walk, a),
        }
    }
}
