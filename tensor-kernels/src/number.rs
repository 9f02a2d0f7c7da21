//! The arithmetic that the kernels need, on single values and on vectors.

use bytemuck::Pod;
use num_complex::Complex;
use num_traits::{Float, NumAssign};
use pulp::Simd;

/// A real or a complex element.
pub(crate) trait Number: Pod + NumAssign + Send + Sync {
    type Real: Real;

    /// The real numbers in one element.
    const PARTS: usize = size_of::<Self>() / size_of::<Self::Real>();

    /// A real element ignores `imaginary`.
    fn from_parts(real: Self::Real, imaginary: Self::Real) -> Self;

    fn real_part(self) -> Self::Real;

    fn conjugate_if(self, conjugated: bool) -> Self;

    /// `factor * self`. A real factor scales each part alone, so that an infinity does not become NaN.
    fn scaled_by(self, factor: Self) -> Self;
}

/// `f32` or `f64`, with the vectors that an instruction set has for it.
pub(crate) trait Real: Number<Real = Self> + Float {
    type Vector<S: Simd>: Pod;

    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;

    fn multiply<S: Simd>(simd: S, x: Self::Vector<S>, y: Self::Vector<S>) -> Self::Vector<S>;

    fn multiply_add<S: Simd>(
        simd: S,
        x: Self::Vector<S>,
        y: Self::Vector<S>,
        sum: Self::Vector<S>,
    ) -> Self::Vector<S>;
}

macro_rules! numbers {
    ($real:ty, $vector:ident, $splat:ident, $multiply:ident, $multiply_add:ident) => {
        impl Number for $real {
            type Real = $real;

            #[inline(always)]
            fn from_parts(real: $real, _: $real) -> Self {
                real
            }

            #[inline(always)]
            fn real_part(self) -> $real {
                self
            }

            #[inline(always)]
            fn conjugate_if(self, _: bool) -> Self {
                self
            }

            #[inline(always)]
            fn scaled_by(self, factor: Self) -> Self {
                factor * self
            }
        }

        impl Number for Complex<$real> {
            type Real = $real;

            #[inline(always)]
            fn from_parts(real: $real, imaginary: $real) -> Self {
                Complex::new(real, imaginary)
            }

            #[inline(always)]
            fn real_part(self) -> $real {
                self.re
            }

            #[inline(always)]
            fn conjugate_if(self, conjugated: bool) -> Self {
                if conjugated { self.conj() } else { self }
            }

            #[inline(always)]
            fn scaled_by(self, factor: Self) -> Self {
                if factor.im == 0.0 {
                    self * factor.re
                } else {
                    self * factor
                }
            }
        }

        impl Real for $real {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$vector {
                simd.$splat(self)
            }

            #[inline(always)]
            fn multiply<S: Simd>(simd: S, x: S::$vector, y: S::$vector) -> S::$vector {
                simd.$multiply(x, y)
            }

            #[inline(always)]
            fn multiply_add<S: Simd>(
                simd: S,
                x: S::$vector,
                y: S::$vector,
                sum: S::$vector,
            ) -> S::$vector {
                simd.$multiply_add(x, y, sum)
            }
        }
    };
}

numbers!(f32, f32s, splat_f32s, mul_f32s, mul_add_e_f32s);
numbers!(f64, f64s, splat_f64s, mul_f64s, mul_add_e_f64s);

/// Sets `cell` to `value + beta * cell`, and does not read `cell` if `beta` is 0.
///
/// # Safety
/// `cell` is valid, and nothing else uses it.
#[inline(always)]
pub(crate) unsafe fn update<T: Number>(cell: *mut T, value: T, beta: T) {
    // SAFETY: the caller vouches for the cell.
    unsafe {
        *cell = match beta.is_zero() {
            true => value,
            false => value + (*cell).scaled_by(beta),
        };
    }
}
