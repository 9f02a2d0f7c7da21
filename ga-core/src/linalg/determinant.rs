//! Determinants, as products that cannot overflow on the way.

#![forbid(unsafe_code)]

use super::scalars::{direction, scaled, scaling_factor, size};
use crate::Float;
use crate::values::element::sealed::Double;

/// `mantissa * 2^exponent`.
pub(super) struct Determinant<W> {
    mantissa: W,
    exponent: i64,
}

impl<W: Double> Determinant<W> {
    /// The product of `factors`, divided by the product of `divisors`. The divisors are powers of two.
    pub fn of<'a>(
        factors: impl IntoIterator<Item = W>,
        divisors: impl IntoIterator<Item = &'a f64>,
    ) -> Self {
        let exponent_of = |power_of_two: f64| power_of_two.log2().round() as i64;
        let mut exponent = 0;
        for &divisor in divisors {
            exponent -= exponent_of(divisor);
        }
        // Scales `x` to near 1, and makes up for that in the exponent.
        let mut near_one = |x: W| {
            let factor = scaling_factor(size(x));
            exponent -= exponent_of(factor);
            scaled(x, factor)
        };
        let mut mantissa = W::UNIT;
        for factor in factors {
            let product = mantissa * near_one(factor);
            mantissa = near_one(product);
        }
        Determinant { mantissa, exponent }
    }

    pub fn value<T: Float>(&self) -> T {
        // Beyond this range the result is 0 or infinite anyway. `2^exponent` may overflow even if the
        // result does not, so the exponent is applied in three steps that each fit an `f64`.
        let exponent = self.exponent.clamp(-3000, 3000) as i32;
        let third = exponent / 3;
        let mut value = self.mantissa;
        for step in [third, third, exponent - 2 * third] {
            value = scaled(value, 2_f64.powi(step));
        }
        T::from_parts(value.parts())
    }

    /// The sign, and the natural logarithm of the magnitude.
    pub fn sign_and_log<T: Float>(&self) -> (T, f64) {
        let sign = if self.mantissa == W::zeroed() {
            T::zeroed()
        } else {
            T::from_parts(direction(self.mantissa).parts())
        };
        let log = self.mantissa.magnitude().ln() + self.exponent as f64 * std::f64::consts::LN_2;
        (sign, log)
    }
}
