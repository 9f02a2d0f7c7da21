//! The least and the greatest element of a patch, with its index.

use super::lanes::{Access, Lane, Order, lanes};
use crate::geometry::tile::{dimension, unravel};
use crate::storage::phase::Phase;
use crate::values::element::is_nan;
use crate::values::error::refuse;
use crate::{Patch, Real, Result};
use bytemuck::{Pod, Zeroable, bytes_of, bytes_of_mut, pod_read_unaligned};
use ndarray::Dimension;
use rma_engine::Call;

/// The best element found so far. It has no type, so that it is plain data with no padding.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Candidate {
    /// The bytes of the element, followed by zeros.
    bits: u64,
    /// The element's number in row-major order.
    number: u64,
}

impl Candidate {
    /// Stands for no element. Its number comes after that of every element.
    const NONE: Candidate = Candidate {
        bits: 0,
        number: u64::MAX,
    };

    fn new<T: Real>(value: T, number: usize) -> Candidate {
        let mut bits = 0_u64;
        bytes_of_mut(&mut bits)[..size_of::<T>()].copy_from_slice(bytes_of(&value));
        Candidate {
            bits,
            number: number as u64,
        }
    }

    fn value<T: Real>(self) -> T {
        pod_read_unaligned(&bytes_of(&self.bits)[..size_of::<T>()])
    }

    fn is_none(self) -> bool {
        self.number == Candidate::NONE.number
    }
}

impl<T: Real, D: Dimension> Patch<T, D> {
    /// The least element and its index. Collective.
    ///
    /// As in NumPy, a NaN wins, and a tie goes to the first in row-major order. An empty patch is an error.
    #[track_caller]
    pub fn min(&self) -> Result<(T, D::Pattern)> {
        let _call = Call::enter("min");
        self.extreme("min", |a, b| a < b)
    }

    /// The greatest element and its index, by the rules of [`min`](Self::min). Collective.
    #[track_caller]
    pub fn max(&self) -> Result<(T, D::Pattern)> {
        let _call = Call::enter("max");
        self.extreme("max", |a, b| a > b)
    }

    /// `is_beyond(a, b)` says whether `a` is strictly more extreme than `b`.
    fn extreme(
        &self,
        name: &'static str,
        is_beyond: impl Fn(T, T) -> bool,
    ) -> Result<(T, D::Pattern)> {
        let phase = Phase::open(name, &[self.region()])?;
        if self.is_empty() {
            refuse!("a patch of shape {:?} has no {name}", self.shape());
        }
        let beats = |a: T, b: T| is_beyond(a, b) || (is_nan(a) && !is_nan(b));
        let better = |mut earlier: Candidate, mut later: Candidate| {
            if later.number <= earlier.number {
                std::mem::swap(&mut earlier, &mut later);
            }
            // The later element must win outright, because a tie goes to the earlier.
            if !later.is_none() && beats(later.value(), earlier.value()) {
                later
            } else {
                earlier
            }
        };

        let mut own_best = Candidate::NONE;
        let mut search = |lane: &Lane| {
            // SAFETY: the operand holds `T`.
            let values = unsafe { lane.read::<T>(0) };
            let Some(&first) = values.first() else {
                return;
            };
            let mut best_value = first;
            let mut best_offset = 0;
            for (offset, &value) in values.iter().enumerate() {
                if beats(value, best_value) {
                    best_value = value;
                    best_offset = offset;
                }
            }
            own_best = better(own_best, Candidate::new(best_value, lane.at + best_offset));
        };
        // SAFETY: the phase borrows the patch, which is only read.
        phase.own_part(unsafe {
            lanes(&[self.region()], Access::Read, Order::RowMajor, &mut search)
        });

        let best = phase.close_with(own_best, &better);
        let index = unravel(best.number as usize, self.shape());
        let index = dimension::<D>(&index[..self.ndim()]).into_pattern();
        Ok((best.value(), index))
    }
}
