//! `einsum`, sums and dot products.

use crate::call::{agree, in_call, refuse};
use crate::contraction::{self, Outside, check_tilings, proves_symmetry};
use crate::shape::{MAX_AXES, Structure};
use crate::tensor::BlockTensor;
use crate::views::{copy_equation, letters};
use ga_core::{Einsum, Equation, Float, LastStep, Operands, Result};

/// A factor of a step: an operand that the caller gave, or an intermediate that an earlier step made.
enum Factor<'a, T> {
    Given(&'a BlockTensor<T>),
    Made(Box<BlockTensor<T>>),
}

fn tensors<'a, T>(factors: &'a [Factor<T>]) -> Vec<&'a BlockTensor<T>> {
    let tensor = |factor: &'a Factor<T>| match factor {
        Factor::Given(tensor) => *tensor,
        Factor::Made(tensor) => tensor,
    };
    factors.iter().map(tensor).collect()
}

fn shapes<'a, T: Float>(tensors: &[&'a BlockTensor<T>]) -> Vec<&'a [usize]> {
    tensors.iter().map(|tensor| tensor.shape()).collect()
}

/// Checks that the ranks make the same call, and that its tensors fit `spec`. Collective.
fn check_call<T: Float>(
    spec: &str,
    operands: &[&BlockTensor<T>],
    result: Option<&BlockTensor<T>>,
    outside: Outside,
) -> Result<Equation> {
    let all = Vec::from_iter(operands.iter().copied().chain(result));
    let Some(group) = all.last().map(|tensor| tensor.group()) else {
        refuse!("there are no operands");
    };
    let ids = Vec::from_iter(all.iter().map(|tensor| tensor.id));
    agree(group, "the equation or its tensors", (spec, ids, outside))?;
    if all.iter().any(|tensor| tensor.group() != group) {
        refuse!("the tensors belong to different groups");
    }
    let equation = Equation::parse(spec)?;
    match result {
        Some(result) => equation.check_shapes(&shapes(operands), result.shape())?,
        None => {
            equation.result_shape(&shapes(operands))?;
        }
    }
    if equation.result().len() > MAX_AXES {
        refuse!(
            "a tensor has at most {MAX_AXES} axes, not {}",
            equation.result().len()
        );
    }
    check_tilings(&equation, all.iter().map(|tensor| tensor.structure()))?;
    Ok(equation)
}

/// An error unless the operands' symmetries give the contraction every symmetry of `result`.
fn check_symmetry<T>(
    equation: &Equation,
    operands: &[&BlockTensor<T>],
    result: &Structure,
) -> Result<()> {
    for permutation in result.symmetry().permutations() {
        if proves_symmetry(equation, operands, permutation) {
            continue;
        }
        let kind = if permutation.negates {
            "antisymmetric"
        } else {
            "symmetric"
        };
        let axes = &permutation.axes()[..result.ndim()];
        refuse!(
            "the result is {kind} under {axes:?}, but the operands do not make \"{equation}\" so: add_projection enforces it"
        );
    }
    Ok(())
}

/// Makes the intermediates. Collective.
fn all_but_last_step<'a, T: Float>(
    equation: &Equation,
    operands: &[&'a BlockTensor<T>],
) -> Result<LastStep<Factor<'a, T>>> {
    let given = operands.iter().copied().map(Factor::Given).collect();
    let make = |step: &Equation, factors: Vec<_>| {
        contraction::make(step, &tensors(&factors)).map(|made| Factor::Made(Box::new(made)))
    };
    equation.reduce(given, &shapes(operands), MAX_AXES, make)
}

/// The result has the symmetry and the zero blocks that follow from those of each step's factors.
impl<'a, T: Float> Einsum<'a> for BlockTensor<T> {
    type Operand = &'a BlockTensor<T>;

    fn einsum(spec: &str, operands: Vec<&'a BlockTensor<T>>) -> Result<Self> {
        in_call("einsum", || {
            let equation = check_call(spec, &operands, None, Outside::Drop)?;
            let last = all_but_last_step(&equation, &operands)?;
            contraction::make(&last.equation, &tensors(&last.operands))
        })
    }
}

/// # Contractions and sums
///
/// The axes that have one index must be cut into the same tiles. Ranks add their parts to the result in
/// any order, so its rounding may differ from run to run.
impl<T: Float> BlockTensor<T> {
    /// Adds `alpha` times the contraction that `spec` describes, as for [`einsum`](ga_core::einsum). Collective.
    ///
    /// It is an error unless the operands' structures prove that the contraction has this tensor's
    /// symmetry, and is zero in the blocks that this tensor does not allow.
    #[track_caller]
    pub fn add_einsum<'a>(
        &mut self,
        spec: &str,
        alpha: T,
        operands: impl Operands<&'a Self>,
    ) -> Result<()> {
        in_call("add_einsum", || {
            self.add(spec, alpha, &operands.into_vec(), Outside::Refuse)
        })
    }

    /// Adds `alpha` times the part of a contraction that fits this tensor's structure. Collective.
    ///
    /// That part is the mean of the contraction's images under this tensor's symmetry, without the blocks
    /// that this tensor does not allow. So with one antisymmetric pair, an `alpha` of 2 adds
    /// x(i, j) - x(j, i), which the equations of chemistry write as P(ij) x(i, j).
    #[track_caller]
    pub fn add_projection<'a>(
        &mut self,
        spec: &str,
        alpha: T,
        operands: impl Operands<&'a Self>,
    ) -> Result<()> {
        in_call("add_projection", || {
            self.add(spec, alpha, &operands.into_vec(), Outside::Drop)
        })
    }

    /// What `add_einsum` and `add_projection` share. Collective.
    fn add(&mut self, spec: &str, alpha: T, operands: &[&Self], outside: Outside) -> Result<()> {
        let equation = check_call(spec, operands, Some(self), outside)?;
        if outside == Outside::Refuse {
            check_symmetry(&equation, operands, &self.structure)?;
        }
        let last = all_but_last_step(&equation, operands)?;
        contraction::add(
            &last.equation,
            alpha,
            &tensors(&last.operands),
            self,
            outside,
        )
    }

    /// Adds `alpha * other`, on the conditions of [`add_einsum`](Self::add_einsum). Collective.
    #[track_caller]
    pub fn scaled_add(&mut self, alpha: T, other: &Self) -> Result<()> {
        let has_same_blocks = self.structure == other.structure;
        in_call("scaled_add", || {
            agree(self.group(), "the tensors", (self.id, other.id))
        })?;
        if has_same_blocks {
            return self.cells.scaled_add(alpha, &other.cells);
        }
        let spec = copy_equation(self.structure.ndim()).to_string();
        in_call("scaled_add", || {
            self.add(&spec, alpha, &[other], Outside::Refuse)
        })
    }

    /// Multiplies every element by `alpha`. Collective.
    #[track_caller]
    pub fn scale(&mut self, alpha: T) -> Result<()> {
        self.cells.scale(alpha)
    }

    /// The sum of the products of all elements, stored or not. It conjugates nothing. Collective.
    #[track_caller]
    pub fn dot(&self, other: &Self) -> Result<T> {
        let spec = format!("{0},{0}->", letters(self.structure.ndim()));
        in_call("dot", || scalar(&spec, &[self, other]))
    }

    /// The sum of all elements, stored or not. Collective.
    #[track_caller]
    pub fn sum(&self) -> Result<T> {
        let spec = format!("{}->", letters(self.structure.ndim()));
        in_call("sum", || scalar(&spec, &[self]))
    }
}

/// The value of a contraction whose result has no axes. Collective.
fn scalar<T: Float>(spec: &str, operands: &[&BlockTensor<T>]) -> Result<T> {
    let mut total = BlockTensor::zeros(operands[0].group(), &Structure::builder([]).build()?)?;
    total.add(spec, T::one(), operands, Outside::Drop)?;
    total.cells.get_element(0)
}
