//! Runs one step of a contraction: scales the result, and gives the untyped pipeline its arithmetic.

use super::indices::{A, B, C, Contraction};
use super::long_sums::{Arithmetic, LongSums, OldValues};
use super::pipeline;
use crate::algorithms::update_lanes;
use crate::geometry::selection::Selection;
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::{Equation, Factor, Float, Result};
use rma_engine::Op;
use tensor_kernels::{Loop, Task};

/// A factor without its type.
#[derive(Clone)]
pub(crate) struct Input {
    pub region: Region,
    pub conjugated: bool,
}

impl Input {
    pub fn of<T, D>(factor: &(impl Factor<T, D> + ?Sized)) -> Input {
        Input {
            region: factor.stored().region().clone(),
            conjugated: factor.is_conjugated(),
        }
    }
}

/// What the ranks must agree on, beside the operands.
#[derive(Hash)]
struct Arguments<'a> {
    spec: &'a str,
    conjugated: Vec<bool>,
}

impl std::fmt::Debug for Arguments<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:?}", self.spec)?;
        if self.conjugated.contains(&true) {
            write!(out, " conjugating {:?}", self.conjugated)?;
        }
        Ok(())
    }
}

/// Opens the phase of the call `name`, which has a result or at least one input.
pub(crate) fn open<'a>(
    name: &'static str,
    spec: &str,
    result: Option<&'a Region>,
    inputs: &'a [Input],
) -> Result<Phase<'a>> {
    let input_regions = inputs.iter().map(|input| &input.region);
    let regions = Vec::from_iter(result.into_iter().chain(input_regions));
    let conjugated = inputs.iter().map(|input| input.conjugated).collect();
    let group = &regions[0].storage.group;
    Phase::on(group, name, &regions, &Arguments { spec, conjugated })
}

/// `result = alpha * equation(inputs) + beta * result`, for one or two inputs that repeat no index.
pub(crate) struct Product<'a, T> {
    pub equation: &'a Equation,
    pub alpha: T,
    pub inputs: &'a [Input],
    pub beta: T,
    pub result: &'a Region,
}

impl<T: Float> Product<'_, T> {
    /// # Safety
    /// `phase` is [`open`] on the operands, which hold `T` and whose shapes fit the equation. The caller
    /// has borrowed the result mutably.
    pub unsafe fn run(mut self, phase: Phase) -> Result<()> {
        let a = &self.inputs[A].region;
        // The pipeline moves three operands. Where there is no second factor, the first element of the
        // first factor stands in for it, and the arithmetic ignores that element.
        let stand_in = a.with(Selection {
            ndim: 0,
            ..a.selection
        });
        let b = self.inputs.get(B).map_or(&stand_in, |input| &input.region);
        let contraction = Contraction::new(self.equation, [a, b, self.result]);
        if contraction.indices.iter().any(|index| index.len == 0) {
            // SAFETY: the phase is open.
            return phase.finish(unsafe { self.scale_result() });
        }
        let stationary = contraction.choose_stationary();
        if stationary != C {
            // SAFETY: the phase is open.
            phase.step(unsafe { self.scale_result() })?;
            // The tiles go to buffers, whose old values mean nothing.
            self.beta = T::zeroed();
        }
        let sums = LongSums::new(&self);
        let accumulate = Op::Accumulate(T::UNIT.as_scale());
        // SAFETY: the phase borrows the operands, no index is empty, and the result is scaled unless it stays.
        phase.finish(unsafe { pipeline::run(&contraction, stationary, sums, accumulate) })
    }

    /// Multiplies this rank's elements of the result by `beta`.
    ///
    /// # Safety
    /// The phase is open.
    unsafe fn scale_result(&self) -> Result<()> {
        let beta = self.beta;
        if beta == T::UNIT {
            return Ok(());
        }
        // SAFETY: the result holds `T`, and the phase borrows it mutably.
        unsafe {
            update_lanes(&[self.result], &|lane| {
                if beta == T::zeroed() {
                    // An old NaN must not survive.
                    lane.write().fill(beta);
                } else {
                    for element in lane.write().iter_mut() {
                        *element = beta.times(*element);
                    }
                }
            })
        }
    }
}

impl<T: Float> Arithmetic for Product<'_, T> {
    fn element_bytes(&self) -> usize {
        size_of::<T>()
    }

    unsafe fn multiply(&self, loops: Vec<Loop>, starts: [*mut u8; 3], old: OldValues) {
        let factor = |number: usize| tensor_kernels::Factor {
            start: starts[number].cast_const().cast(),
            conjugated: self.inputs[number].conjugated,
        };
        let task = Task {
            loops,
            alpha: self.alpha,
            a: factor(A),
            b: (B < self.inputs.len()).then(|| factor(B)),
            beta: match old {
                OldValues::Ignored => T::zeroed(),
                OldValues::Scaled => self.beta,
                OldValues::Kept => T::UNIT,
            },
            c: starts[C].cast(),
        };
        // SAFETY: the caller vouches for the memory, which holds `T`.
        unsafe { tensor_kernels::contract(task) }
    }

    unsafe fn add(&self, loops: Vec<Loop>, from: *const u8, to: *mut u8) {
        let task = Task {
            loops,
            alpha: T::UNIT,
            a: tensor_kernels::Factor {
                start: from.cast(),
                conjugated: false,
            },
            b: None,
            beta: T::UNIT,
            c: to.cast(),
        };
        // SAFETY: the caller vouches for the memory, which holds `T`.
        unsafe { tensor_kernels::contract(task) }
    }
}
