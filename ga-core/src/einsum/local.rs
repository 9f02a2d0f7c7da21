//! `einsum` on `ndarray`'s arrays, in this process's memory.

use super::{Einsum, Operands, check_axes};
use crate::geometry::tile::dimension;
use crate::values::error::{no_room, overflow};
use crate::{Equation, Float, Result};
use ndarray::{Array, ArrayBase, ArrayRef, ArrayView, CowArray, Data, Dimension, IxDyn};
use rma_engine::Call;
use tensor_kernels::{Factor, Loop, Task};

/// What [`einsum`](crate::einsum) turns an array or a view of `ndarray` into.
#[derive(Debug)]
pub struct LocalOperand<'a, T>(CowArray<'a, T, IxDyn>);

impl<'a, T, D: Dimension> From<ArrayView<'a, T, D>> for LocalOperand<'a, T> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        LocalOperand(view.into_dyn().into())
    }
}

impl<'a, T, D: Dimension> From<&'a ArrayRef<T, D>> for LocalOperand<'a, T> {
    fn from(array: &'a ArrayRef<T, D>) -> Self {
        array.view().into()
    }
}

impl<'a, T, S: Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>> for LocalOperand<'a, T> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

/// Gives `ndarray`'s arrays the second form of [`einsum`](crate::einsum).
pub trait AddEinsum<T> {
    /// Adds `alpha` times the contraction that `spec` describes. Local.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// let a = array![[1.0, 2.0], [3.0, 4.0]];
    /// let mut sum = a.clone();
    /// sum.add_einsum("ji->ij", -1.0, &a)?;
    /// assert_eq!(sum, array![[0.0, -1.0], [1.0, 0.0]]);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    fn add_einsum<'a>(
        &mut self,
        spec: &str,
        alpha: T,
        operands: impl Operands<LocalOperand<'a, T>>,
    ) -> Result<()>
    where
        T: 'a;
}

impl<T: Float, D: Dimension> AddEinsum<T> for ArrayRef<T, D> {
    fn add_einsum<'a>(
        &mut self,
        spec: &str,
        alpha: T,
        operands: impl Operands<LocalOperand<'a, T>>,
    ) -> Result<()> {
        let _call = Call::enter("add_einsum");
        Equation::parse(spec)?.apply(alpha, operands, T::UNIT, self)
    }
}

impl<'a, T: Float, D: Dimension> Einsum<'a> for Array<T, D> {
    type Operand = LocalOperand<'a, T>;

    fn einsum(spec: &str, operands: Vec<LocalOperand<'a, T>>) -> Result<Self> {
        let _call = Call::enter("einsum");
        make(&Equation::parse(spec)?, operands)
    }
}

fn shapes_of<'a, T>(operands: &'a [LocalOperand<T>]) -> Vec<&'a [usize]> {
    operands.iter().map(|operand| operand.0.shape()).collect()
}

fn make<T: Float, D: Dimension>(
    equation: &Equation,
    operands: Vec<LocalOperand<T>>,
) -> Result<Array<T, D>> {
    let shape = equation.result_shape(&shapes_of(&operands))?;
    check_axes::<D>(equation, &shape)?;
    let bytes = checked_bytes::<T>(&shape).ok_or_else(|| overflow(&shape, size_of::<T>()))?;
    let cells = bytemuck::try_zeroed_vec(shape.iter().product()).map_err(|()| no_room(bytes))?;
    let mut result =
        Array::from_shape_vec(dimension::<D>(&shape), cells).expect("the size is checked");
    equation.apply(T::UNIT, operands, T::zeroed(), &mut result)?;
    Ok(result)
}

/// The bytes of an array of `shape`, or `None` if `ndarray` cannot address so many.
fn checked_bytes<T>(shape: &[usize]) -> Option<usize> {
    let mut bytes = size_of::<T>();
    for &len in shape {
        // `ndarray` needs the product of the other lengths to fit even if an axis is empty.
        bytes = bytes.checked_mul(len.max(1))?;
    }
    isize::try_from(bytes).is_ok().then_some(bytes)
}

impl Equation {
    /// Sets `result` to `alpha` times the contraction of `ndarray`'s arrays, plus `beta * result`.
    ///
    /// If `beta` is 0, the old elements are not read, so they may be NaN.
    #[track_caller]
    pub fn apply<'a, T: Float, D: Dimension>(
        &self,
        alpha: T,
        operands: impl Operands<LocalOperand<'a, T>>,
        beta: T,
        result: &mut ArrayRef<T, D>,
    ) -> Result<()> {
        let _call = Call::enter("apply");
        let operands = operands.into_vec();
        self.check_shapes(&shapes_of(&operands), result.shape())?;
        if self.is_one_step() {
            apply_step(self, alpha, &operands, beta, result);
            return Ok(());
        }
        let views = Vec::from_iter(operands.iter().map(|operand| operand.0.view().into()));
        let last = self.reduce(views, &shapes_of(&operands), usize::MAX, intermediate)?;
        apply_step(&last.equation, alpha, &last.operands, beta, result);
        Ok(())
    }
}

fn intermediate<'a, T: Float>(
    step: &Equation,
    operands: Vec<LocalOperand<'a, T>>,
) -> Result<LocalOperand<'a, T>> {
    Ok(LocalOperand(make::<T, IxDyn>(step, operands)?.into()))
}

/// The loops of one step, with the letter of each loop.
struct LoopNest {
    letters: Vec<u8>,
    loops: Vec<Loop>,
}

impl LoopNest {
    fn new() -> LoopNest {
        const USUAL_LOOPS: usize = 8;
        LoopNest {
            letters: Vec::with_capacity(USUAL_LOOPS),
            loops: Vec::with_capacity(USUAL_LOOPS),
        }
    }

    /// The loop of `letter`. A new letter gets a loop of `len` trips, with all strides 0.
    fn loop_of(&mut self, letter: u8, len: usize) -> &mut Loop {
        if let Some(number) = self.letters.iter().position(|&known| known == letter) {
            return &mut self.loops[number];
        }
        let number = self.loops.len();
        self.letters.push(letter);
        self.loops.push(Loop {
            len,
            a: 0,
            b: 0,
            c: 0,
        });
        &mut self.loops[number]
    }

    /// Enters the axes of `array`, whose indices are `term`. `stride_in` picks the array's field of a loop.
    fn add_axes<T, D: Dimension>(
        &mut self,
        term: &str,
        array: &ArrayRef<T, D>,
        stride_in: fn(&mut Loop) -> &mut isize,
    ) {
        for (axis, letter) in term.bytes().enumerate() {
            let len = array.shape()[axis];
            let index_loop = self.loop_of(letter, len);
            // An axis of one element may have any stride, so that stride is left out.
            if len > 1 {
                // The strides of a repeated index add up.
                *stride_in(index_loop) += array.strides()[axis] * size_of::<T>() as isize;
            }
        }
    }
}

/// `step` has one or two operands, and the shapes fit it.
fn apply_step<T: Float, D: Dimension>(
    step: &Equation,
    alpha: T,
    operands: &[LocalOperand<T>],
    beta: T,
    result: &mut ArrayRef<T, D>,
) {
    let a = &operands[0].0;
    let b = operands.get(1).map(|operand| &operand.0);
    let mut nest = LoopNest::new();
    nest.add_axes(&step.operands()[0], a, |each| &mut each.a);
    if let Some(b) = b {
        nest.add_axes(&step.operands()[1], b, |each| &mut each.b);
    }
    nest.add_axes(step.result(), result, |each| &mut each.c);
    let factor = |array: &CowArray<T, IxDyn>| Factor {
        start: array.as_ptr(),
        conjugated: false,
    };
    if result.is_empty() {
        return;
    }
    let task = Task {
        loops: nest.loops,
        alpha,
        a: factor(a),
        b: b.map(factor),
        beta,
        c: result.as_mut_ptr(),
    };
    // SAFETY: the loops have the arrays' own lengths and strides. The result is borrowed mutably, so it
    // overlaps no factor and has no element twice.
    unsafe { tensor_kernels::contract(task) };
}
