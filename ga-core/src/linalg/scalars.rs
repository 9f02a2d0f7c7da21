//! Measuring and scaling single numbers.

#![forbid(unsafe_code)]

use crate::values::element::sealed::Double;

/// The sum of the absolute values of both parts, or NaN if either part is NaN.
///
/// This is within a factor of 1.5 of the magnitude, and is quicker to compute.
#[inline]
pub(super) fn size<W: Double>(x: W) -> f64 {
    let [re, im] = x.parts();
    re.abs() + im.abs()
}

/// The greater number, or NaN if either is NaN. `f64::max` would hide the NaN.
#[inline]
pub(super) fn greater(a: f64, b: f64) -> f64 {
    if (a < b) | b.is_nan() { b } else { a }
}

/// The greatest of 0 and `values`, or NaN if any value is NaN.
pub(super) fn greatest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, greater)
}

/// `x` times a real `factor`.
#[inline]
pub(super) fn scaled<W: Double>(x: W, factor: f64) -> W {
    W::from_parts(x.parts().map(|part| part * factor))
}

/// A factor that brings `size` near 1. It is a power of two, so that multiplying by it is exact.
pub(super) fn scaling_factor(size: f64) -> f64 {
    /// Keeps the factor and its reciprocal within the normal range of `f64`.
    const LARGEST_EXPONENT: f64 = 1000.0;
    if size == 0.0 {
        return 1.0;
    }
    let exponent = size.log2().clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT);
    2_f64.powi(-exponent as i32)
}

/// `x` divided by its magnitude, or 1 if `x` is zero.
pub(super) fn direction<W: Double>(x: W) -> W {
    let near_one = scaled(x, scaling_factor(size(x)));
    let magnitude = near_one.magnitude();
    if magnitude == 0.0 {
        return W::UNIT;
    }
    W::from_parts(near_one.parts().map(|part| part / magnitude))
}
