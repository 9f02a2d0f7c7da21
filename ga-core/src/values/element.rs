//! The types that arithmetic works on. Arrays of any other plain data can still be put and got.

#![expect(
    private_bounds,
    reason = "users can neither implement nor call the supertraits"
)]

use bytemuck::Pod;
use ndarray::ScalarOperand;
use num_complex::{Complex32, Complex64};
use num_traits::NumAssign;
use rma_engine::Scale;
use std::fmt::Display;
use std::iter::Sum;
use std::ops::{Add, Neg};

/// What [`Group::sum`](crate::Group::sum) adds: an [`Element`], or any other primitive integer.
pub trait Summand: Pod + Send + Sync + sealed::Addition {}

/// `i32`, `i64`, `f32`, `f64`, `Complex32` or `Complex64`. Integers wrap on overflow.
pub trait Element: Summand + PartialEq + std::fmt::Debug + sealed::Arithmetic {}

/// An [`Element`] with an order: any but the complex types.
pub trait Real: Element + PartialOrd {}

/// `i32` or `i64`.
pub trait Integer: Real + sealed::Atomic {}

/// An [`Element`] that is not an integer.
///
/// It has the operators, `zero()` and `one()`, and works in `ndarray`'s arithmetic.
///
/// ```
/// # use ga_core::prelude::*;
/// use ga_core::Float;
///
/// fn normalize<T: Float>(x: &mut Patch<T, Ix1>) -> ga_core::Result<()> {
///     let norm = T::from_real(x.norm_l2()?);
///     x.scale(T::one() / norm)
/// }
/// let mut x = GlobalArray::from_elem(&ga_core::init()?, 4, Complex32::new(0.0, 3.0))?;
/// normalize(&mut x)?;
/// assert_eq!(x.sum()?.modulus(), 2.0);
/// # Ok::<(), ga_core::Error>(())
/// ```
pub trait Float:
    Element + NumAssign + Neg<Output = Self> + Sum + Display + ScalarOperand + sealed::Field
{
    /// The type of the real part, of a Hermitian matrix's eigenvalues, and of singular values.
    type RealPart: Float + Real + Into<f64>;

    /// The nearest value of this type.
    fn from_real(value: f64) -> Self {
        Self::from_parts([value, 0.0])
    }

    /// The real part.
    fn real_part(self) -> f64 {
        let [real, _imaginary] = self.parts();
        real
    }

    /// The absolute value.
    fn modulus(self) -> f64 {
        self.magnitude()
    }

    /// The complex conjugate. A real number is its own conjugate.
    fn conjugate(self) -> Self {
        self.conjugated()
    }
}

#[inline]
pub(crate) fn is_nan<T: Real>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

pub(crate) mod sealed {
    /// The operations that algorithms need of every [`Element`](super::Element).
    pub(crate) trait Arithmetic: Copy {
        /// The number 1.
        const UNIT: Self;
        /// NumPy's name, without the byte order.
        const NUMPY: &str;
        /// The real and the imaginary part.
        fn parts(self) -> [f64; 2];
        /// Rounds or saturates, as `as` does.
        fn from_parts(parts: [f64; 2]) -> Self;
        /// `value`, if this type holds it exactly.
        fn from_integer(value: i128) -> Option<Self>;
        /// The value as the factor of an accumulate.
        fn as_scale(self) -> super::Scale;
        /// The product. Integers wrap on overflow.
        fn times(self, other: Self) -> Self;
        fn conjugated(self) -> Self;
        fn magnitude(self) -> f64;
        /// The square of the magnitude of `self * factor`.
        fn scaled_square(self, factor: f64) -> f64;
    }

    /// The types that the engine can fetch and add atomically.
    pub(crate) trait Atomic: rma_engine::Integer {}

    pub(crate) trait Addition: Copy {
        /// The sum. Integers wrap on overflow.
        fn plus(self, other: Self) -> Self;
    }

    pub(crate) trait Field: tensor_kernels::Scalar {
        /// The type of double precision that a matrix of this type is factorised in.
        #[cfg(feature = "linalg")]
        type Double: Double;
        /// The mean of two values, computed without overflow.
        fn mean_with(self, other: Self) -> Self;
    }

    /// The types that matrices are factorised in.
    #[cfg(feature = "linalg")]
    pub(crate) trait Double: super::Float + faer::traits::ComplexField<Real = f64> {}
    #[cfg(feature = "linalg")]
    impl Double for f64 {}
    #[cfg(feature = "linalg")]
    impl Double for super::Complex64 {}
}

/// Implements [`Summand`] for types that add by the method `$plus`.
macro_rules! summands {
    ($plus:ident: $($type:ty),*) => {$(
        impl Summand for $type {}
        impl sealed::Addition for $type {
            #[inline]
            fn plus(self, other: Self) -> Self { self.$plus(other) }
        }
    )*};
}

summands!(wrapping_add: i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
summands!(add: f32, f64, Complex32, Complex64);

/// Implements [`Real`]. A row gives the type, its variant of `Scale`, its name in NumPy, and the
/// function that multiplies.
macro_rules! real {
    ($($type:ty: $scale:ident, $numpy:literal, $times:path;)*) => {$(
        impl Element for $type {}
        impl Real for $type {}
        impl sealed::Arithmetic for $type {
            const UNIT: Self = 1 as $type;
            const NUMPY: &str = $numpy;
            #[inline]
            fn parts(self) -> [f64; 2] { [self as f64, 0.0] }
            #[inline]
            fn from_parts([re, _]: [f64; 2]) -> Self { re as Self }
            #[inline]
            fn from_integer(value: i128) -> Option<Self> {
                let nearest = value as Self;
                let is_exact = nearest as i128 == value;
                is_exact.then_some(nearest)
            }
            #[inline]
            fn as_scale(self) -> Scale { Scale::$scale(self) }
            #[inline]
            fn times(self, other: Self) -> Self { $times(self, other) }
            #[inline]
            fn conjugated(self) -> Self { self }
            #[inline]
            fn magnitude(self) -> f64 { (self as f64).abs() }
            #[inline]
            fn scaled_square(self, factor: f64) -> f64 { (self as f64 * factor).powi(2) }
        }
    )*};
}

real! {
    i32: I32, "i4", i32::wrapping_mul;
    i64: I64, "i8", i64::wrapping_mul;
    f32: F32, "f4", std::ops::Mul::mul;
    f64: F64, "f8", std::ops::Mul::mul;
}

impl Integer for i32 {}
impl Integer for i64 {}
impl sealed::Atomic for i32 {}
impl sealed::Atomic for i64 {}

/// Implements [`Element`]. A row gives the type, its variant of `Scale`, and its name in NumPy.
macro_rules! complex {
    ($($type:ty: $scale:ident, $numpy:literal;)*) => {$(
        impl Element for $type {}
        impl sealed::Arithmetic for $type {
            const UNIT: Self = Self::new(1.0, 0.0);
            const NUMPY: &str = $numpy;
            #[inline]
            fn parts(self) -> [f64; 2] { [self.re.into(), self.im.into()] }
            #[inline]
            fn from_parts([re, im]: [f64; 2]) -> Self { Self::new(re as _, im as _) }
            #[inline]
            fn from_integer(value: i128) -> Option<Self> {
                Some(Self::new(sealed::Arithmetic::from_integer(value)?, 0.0))
            }
            #[inline]
            fn as_scale(self) -> Scale { Scale::$scale(self) }
            #[inline]
            fn times(self, other: Self) -> Self { self * other }
            #[inline]
            fn conjugated(self) -> Self { self.conj() }
            #[inline]
            fn magnitude(self) -> f64 { self.re.magnitude().hypot(self.im.magnitude()) }
            #[inline]
            fn scaled_square(self, factor: f64) -> f64 {
                self.re.scaled_square(factor) + self.im.scaled_square(factor)
            }
        }
    )*};
}

complex! {
    Complex32: C32, "c8";
    Complex64: C64, "c16";
}

/// Implements [`Float`]. A row gives the type, the type of its real part, the type of double
/// precision, and the function that takes the mean of two values.
macro_rules! float {
    ($($type:ty: $real:ty, $double:ty, $mean:expr;)*) => {$(
        impl Float for $type {
            type RealPart = $real;
        }
        impl sealed::Field for $type {
            #[cfg(feature = "linalg")]
            type Double = $double;
            #[inline]
            fn mean_with(self, other: Self) -> Self { $mean(self, other) }
        }
    )*};
}

float! {
    f32: f32, f64, f32::midpoint;
    f64: f64, f64, f64::midpoint;
    Complex32: f32, Complex64, |a: Self, b: Self| Self::new(a.re.midpoint(b.re), a.im.midpoint(b.im));
    Complex64: f64, Complex64, |a: Self, b: Self| Self::new(a.re.midpoint(b.re), a.im.midpoint(b.im));
}
