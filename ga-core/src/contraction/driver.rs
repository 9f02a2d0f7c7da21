//! Runs a contraction: scales the result, and gives the untyped pipeline its arithmetic.

use super::indices::{A, B, C, Contraction};
use super::kernel::{Kernel, Matrix, Old};
use super::long_sums::LongSums;
use super::pipeline;
use super::product::product;
use crate::algorithms::update_lanes;
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::{Factor, Float, Patch, Result};
use rma_engine::Op;

/// `c = alpha * a * b + beta * c`, for operands `[a, b, c]` that hold `T`.
pub(super) struct Product<'a, T> {
    spec: &'a str,
    alpha: T,
    beta: T,
    operands: [&'a Region; 3],
    conjugated: [bool; 2],
}

/// What the ranks must agree on, beside the operands.
#[derive(Hash)]
struct Arguments<'a> {
    spec: &'a str,
    conjugated: [bool; 2],
}

impl std::fmt::Debug for Arguments<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:?}", self.spec)?;
        match self.conjugated {
            [false, false] => Ok(()),
            conjugated => write!(out, " conjugating {conjugated:?}"),
        }
    }
}

impl<'a, T: Float> Product<'a, T> {
    pub fn new<DA: 'a, DB: 'a, DC>(
        spec: &'a str,
        [alpha, beta]: [T; 2],
        a: &'a (impl Factor<T, DA> + ?Sized),
        b: &'a (impl Factor<T, DB> + ?Sized),
        c: &'a Patch<T, DC>,
    ) -> Self {
        Product {
            spec,
            alpha,
            beta,
            operands: [a.stored().region(), b.stored().region(), c.region()],
            conjugated: [a.is_conjugated(), b.is_conjugated()],
        }
    }

    pub fn open(&self, name: &'static str) -> Result<Phase<'a>> {
        let Product {
            spec,
            conjugated,
            operands,
            ..
        } = *self;
        let result_first = [operands[C], operands[A], operands[B]];
        Phase::on(
            &operands[C].storage.group,
            name,
            &result_first,
            &Arguments { spec, conjugated },
        )
    }
}

/// # Safety
/// `phase` is from [`Product::open`], and the caller has borrowed the result mutably.
pub(super) unsafe fn contract<T: Float>(phase: Phase, of: &Product<T>) -> Result<()> {
    let Product {
        spec,
        alpha,
        beta,
        operands,
        conjugated,
    } = *of;
    let contraction = Contraction::new(spec, operands)?;
    let zero = T::zeroed();
    // SAFETY: `c` holds `T`, and the phase borrows it mutably.
    let scale = || unsafe {
        update_lanes(&[operands[C]], &|lane| match beta == zero {
            true => lane.write().fill(zero),
            false => lane.write().iter_mut().for_each(|x| *x = beta.times(*x)),
        })
    };
    if contraction.indices.iter().any(|index| index.len == 0) {
        return phase.finish(scale());
    }
    let stationary = contraction.choose_stationary();
    if stationary != C {
        phase.step(scale())?;
    }
    let beta = if stationary == C { beta } else { zero };
    let multiply = |sizes, old, matrices: [Matrix; 3]| {
        let element = size_of::<T>() as isize;
        let matrices =
            matrices.map(|(start, down, across)| (start.cast(), down / element, across / element));
        let beta = match old {
            Old::Ignored => zero,
            Old::Scaled => beta,
            Old::Kept => T::UNIT,
        };
        // SAFETY: the kernel passes matrices of these sizes, and only this rank has its `c`.
        unsafe { product(sizes, [alpha, beta], matrices, conjugated) }
    };
    let add = |total: *mut u8, more: *const u8, count: usize| {
        for i in 0..count {
            // SAFETY: `LongSums` passes two buffers of its own, which hold `count` elements.
            unsafe { *total.cast::<T>().add(i) += *more.cast::<T>().add(i) };
        }
    };
    let first_old = if beta == zero {
        Old::Ignored
    } else {
        Old::Scaled
    };
    let sums = LongSums::new(
        &contraction,
        Kernel::new(&multiply, size_of::<T>()),
        &add,
        first_old,
    );
    let accumulate = Op::Accumulate(T::UNIT.as_scale());
    // SAFETY: the phase borrows the operands, no index is empty, and `c` is scaled unless it stays.
    phase.finish(unsafe { pipeline::run(&contraction, stationary, sums, accumulate) })
}
