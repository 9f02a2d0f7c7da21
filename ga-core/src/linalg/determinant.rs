//! Determinants, as products that cannot overflow on the way.

#![forbid(unsafe_code)]

use super::householder::direction;
use super::work::{reciprocal, scaled, size};
use crate::Float;
use crate::values::element::sealed::Double;

/// `mantissa * 2^exponent`.
pub(super) struct Determinant<W> {
    mantissa: W,
    exponent: i64,
}

impl<W: Double> Determinant<W> {
    /// The product of `factors`, over that of `divisors`, which are powers of two.
    pub fn of<'a>(
        factors: impl IntoIterator<Item = W>,
        divisors: impl IntoIterator<Item = &'a f64>,
    ) -> Self {
        let bits = |power_of_two: f64| power_of_two.log2().round() as i64;
        let mut exponent = -divisors
            .into_iter()
            .map(|&divisor| bits(divisor))
            .sum::<i64>();
        let mut near_one = |x: W| {
            let factor = reciprocal(size(x));
            exponent -= bits(factor);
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
        // Three steps reach both ends of the range, and none overflows by itself.
        let exponent = self.exponent.clamp(-3000, 3000) as i32;
        let steps = [exponent / 3, exponent / 3, exponent - 2 * (exponent / 3)];
        let value = steps
            .iter()
            .fold(self.mantissa, |x, &step| scaled(x, 2_f64.powi(step)));
        T::from_parts(value.parts())
    }

    /// The sign, and the natural logarithm of the magnitude.
    pub fn sign_and_log<T: Float>(&self) -> (T, f64) {
        let sign = match self.mantissa == W::zeroed() {
            true => T::zeroed(),
            false => T::from_parts(direction(self.mantissa).parts()),
        };
        (
            sign,
            self.mantissa.magnitude().ln() + self.exponent as f64 * std::f64::consts::LN_2,
        )
    }
}
