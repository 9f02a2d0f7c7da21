//! Checks that given elements have the structure that is declared for them.

use crate::call::refuse;
use crate::shape::Permutation;
use crate::views::permuted;
use ga_core::ndarray::ArrayViewD;
use ga_core::prelude::*;
use ga_core::{Float, Result};

// The differences that count as rounding, relative to the largest element.
const SINGLE_PRECISION_TOLERANCE: f64 = 2e-5;
const DOUBLE_PRECISION_TOLERANCE: f64 = 4e-11;

/// How far this rank's elements are from what the structure implies.
#[derive(Default)]
pub(crate) struct Deviation {
    largest_difference: f64,
    largest_element: f64,
}

impl Deviation {
    /// Records how far `given` is from `implied`. A NaN matches only another NaN.
    #[inline]
    pub fn compare<T: Float>(&mut self, implied: T, given: T) {
        let size = implied.modulus();
        if size.is_finite() && size > self.largest_element {
            self.largest_element = size;
        }
        let difference = (implied - given).modulus();
        if difference > self.largest_difference {
            self.largest_difference = difference;
        } else if difference.is_nan() && size.is_nan() != given.modulus().is_nan() {
            self.largest_difference = f64::INFINITY;
        }
    }

    /// Compares `given` with the image of the block `stored`.
    pub fn compare_image<T: Float>(
        &mut self,
        stored: ArrayViewD<T>,
        permutation: &Permutation,
        given: ArrayViewD<T>,
    ) {
        let sign = T::from_real(permutation.sign());
        Zip::from(permuted(stored, permutation))
            .and(given)
            .for_each(|&stored, &given| self.compare(sign * stored, given));
    }

    /// An error on every rank if a difference on any rank is more than rounding. Collective.
    pub fn check<T: Float>(self, group: &Group) -> Result<()> {
        let mut largest = [self.largest_difference, self.largest_element];
        group.all_reduce_slice(&mut largest, f64::max)?;
        let [difference, element] = largest;
        let is_single_precision = size_of::<T::RealPart>() == size_of::<f32>();
        let tolerance = if is_single_precision {
            SINGLE_PRECISION_TOLERANCE
        } else {
            DOUBLE_PRECISION_TOLERANCE
        };
        if difference > tolerance * element {
            refuse!(
                "the elements lack the declared symmetry or zero blocks: one is off by {difference:.1e}, and the largest is {element:.1e}"
            );
        }
        Ok(())
    }
}
