//! `einsum` and `contract` on global arrays.

use super::{Einsum, Operands, check_axes};
use crate::contraction::{self, Product, take_diagonal};
use crate::geometry::distribution::Plan;
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::error::refuse;
use crate::{
    Conjugated, Equation, Factor, Float, GlobalArray, GlobalArrayD, GlobalView, GlobalViewMut,
    LastStep, MAX_AXES, Patch, Result,
};
use ndarray::Dimension;
use rma_engine::Call;
use std::marker::PhantomData;

/// What [`einsum`](crate::einsum) turns a reference to a global array or view into.
pub struct GlobalOperand<'a, T> {
    input: contraction::Input,
    borrow: PhantomData<&'a T>,
}

impl<'a, T> GlobalOperand<'a, T> {
    fn of<D>(factor: &'a (impl Factor<T, D> + ?Sized)) -> Self {
        GlobalOperand {
            input: contraction::Input::of(factor),
            borrow: PhantomData,
        }
    }
}

macro_rules! are_operands {
    ($($type:ty),*) => {$(
        impl<'a, T, D> From<&'a $type> for GlobalOperand<'a, T> {
            fn from(factor: &'a $type) -> Self {
                GlobalOperand::of::<D>(factor)
            }
        }
    )*};
}

are_operands!(
    Patch<T, D>,
    GlobalArray<T, D>,
    GlobalView<'_, T, D>,
    GlobalViewMut<'_, T, D>,
    Conjugated<'_, T, D>
);

impl<T> std::fmt::Debug for GlobalOperand<'_, T> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "GlobalOperand({})", self.input.region)
    }
}

impl<'a, T: Float, D: Dimension> Einsum<'a> for GlobalArray<T, D> {
    type Operand = GlobalOperand<'a, T>;

    fn einsum(spec: &str, operands: Vec<GlobalOperand<'a, T>>) -> Result<Self> {
        let _call = Call::enter("einsum");
        let inputs = inputs_of(operands);
        if inputs.is_empty() {
            refuse!("einsum has no operands");
        }
        // The ranks agree on the call first, so that a bad equation fails on all of them.
        let call = format!("{spec} to {}", std::any::type_name::<D>());
        drop(contraction::open("einsum", &call, None, &inputs)?);
        make(&Equation::parse(spec)?, &inputs)
    }
}

/// # Contractions
///
/// The operands may have any layouts, and the shapes decide which of them stays in place. Where the
/// result is the smaller and ranks add their parts to it, the order of those additions, and so the
/// rounding, may differ from run to run.
///
/// A long sum is cut into runs, which are added pairwise. A run has at most 4096 terms.
impl<T: Float, D: Dimension> Patch<T, D> {
    /// Adds `alpha` times the contraction that `spec` describes, as for [`einsum`](crate::einsum). Collective.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let a = GlobalArray::from_shape_fn(&world, (2, 3, 4), |(k, _, _)| k as f64)?;
    /// let mut b = GlobalArray::from_elem(&world, (4, 2, 3), 1.0)?;
    /// b.add_einsum("kci->ikc", 2.0, &a)?;
    /// assert_eq!(b.get_element((3, 1, 0))?, 3.0);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn add_einsum<'a>(
        &mut self,
        spec: &str,
        alpha: T,
        operands: impl Operands<GlobalOperand<'a, T>>,
    ) -> Result<()> {
        let _call = Call::enter("add_einsum");
        let inputs = inputs_of(operands.into_vec());
        // SAFETY: `self` is borrowed mutably, and the operands hold `T`.
        unsafe { update("add_einsum", spec, alpha, &inputs, T::UNIT, self.region()) }
    }

    /// Sets the patch to `alpha` times a contraction of `a` and `b`, plus `beta * self`. Collective.
    ///
    /// `spec` is as for [`einsum`](crate::einsum). Pass `a.conj()` to conjugate `a`. If `beta` is 0, the
    /// old elements are not read, so they may be NaN.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let a = GlobalArray::from_elem(&world, (2, 3), 1.0)?;
    /// let b = GlobalArray::from_shape_fn(&world, (3, 4, 5), |(p, _, _)| p as f64)?;
    /// let mut c = GlobalArray::zeros(&world, (5, 2, 4))?;
    /// c.contract("ip,pqr->riq", 2.0, &a, &b, 0.0)?;
    /// assert_eq!(c.get_element((4, 1, 3))?, 6.0);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn contract<A: Dimension, B: Dimension>(
        &mut self,
        spec: &str,
        alpha: T,
        a: &(impl Factor<T, A> + ?Sized),
        b: &(impl Factor<T, B> + ?Sized),
        beta: T,
    ) -> Result<()> {
        let _call = Call::enter("contract");
        let inputs = [contraction::Input::of(a), contraction::Input::of(b)];
        // SAFETY: `self` is borrowed mutably, and the operands hold `T`.
        unsafe { update("contract", spec, alpha, &inputs, beta, self.region()) }
    }
}

fn inputs_of<T>(operands: Vec<GlobalOperand<T>>) -> Vec<contraction::Input> {
    operands.into_iter().map(|operand| operand.input).collect()
}

/// The input keeps the array's storage alive.
fn into_input<T: Float>(array: GlobalArrayD<T>) -> contraction::Input {
    contraction::Input::of(&array)
}

fn shapes_of(inputs: &[contraction::Input]) -> Vec<&[usize]> {
    (inputs.iter().map(|input| input.region.selection.shape())).collect()
}

/// The result of `equation` in a new array. The inputs hold `T`, and the ranks agree on them.
fn make<T: Float, D: Dimension>(
    equation: &Equation,
    inputs: &[contraction::Input],
) -> Result<GlobalArray<T, D>> {
    let shape = equation.result_shape(&shapes_of(inputs))?;
    check_axes::<D>(equation, &shape)?;
    let result = GlobalArray::unsynced(&inputs[0].region.storage.group, Plan::regular(&shape))?;
    let spec = equation.to_string();
    // SAFETY: no other code has the new array yet.
    unsafe {
        update(
            "einsum",
            &spec,
            T::UNIT,
            inputs,
            T::zeroed(),
            &result.region,
        )?
    };
    Ok(result)
}

/// Sets `result` to `alpha` times the contraction of `inputs`, plus `beta * result`.
///
/// # Safety
/// The caller has borrowed the inputs, and `result` mutably. All hold `T`.
unsafe fn update<T: Float>(
    name: &'static str,
    spec: &str,
    alpha: T,
    inputs: &[contraction::Input],
    beta: T,
    result: &Region,
) -> Result<()> {
    let phase: Phase = contraction::open(name, spec, Some(result), inputs)?;
    let equation = Equation::parse(spec)?;
    let shapes = shapes_of(inputs);
    equation.check_shapes(&shapes, result.selection.shape())?;
    let diagonal = equation.diagonal();
    if equation.is_one_step() && diagonal.is_none() {
        let product = Product {
            equation: &equation,
            alpha,
            inputs,
            beta,
            result,
        };
        // SAFETY: the phase is on these operands, whose shapes fit the equation.
        return unsafe { product.run(phase) };
    }
    // Intermediates come first. Each step then opens a phase of its own.
    drop(phase);
    let last = match diagonal {
        Some(diagonal) => {
            let array = take_diagonal::<T>(&inputs[0].region, &diagonal.axes)?;
            let mut input = into_input(array);
            input.conjugated = inputs[0].conjugated;
            LastStep {
                equation: diagonal.rest,
                operands: vec![input],
            }
        }
        None => {
            let evaluate =
                |step: &Equation, inputs: Vec<_>| make(step, &inputs).map(into_input::<T>);
            equation.reduce(inputs.to_vec(), &shapes, MAX_AXES, evaluate)?
        }
    };
    let last_spec = last.equation.to_string();
    // SAFETY: each of the last inputs is one of the caller's, or a new array of `T`.
    unsafe { update(name, &last_spec, alpha, &last.operands, beta, result) }
}
