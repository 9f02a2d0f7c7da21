//! One step of a contraction of block tensors, with one or two factors.
//!
//! A step is a sum of *products*, one for each way to give every index a tile at which the factors'
//! blocks are allowed. The step adds the projection of that sum onto the result's structure: the mean
//! of its images under the result's symmetry, without the blocks that the result does not allow.
//!
//! Products that are images of each other have the same projection, so only one of them is computed,
//! with their number as its weight. Every rank lists the products in the same order, and keeps a share
//! of equal cost. While a rank computes some products, it fetches the blocks for its next products.

mod execute;
mod fetch;
mod products;
mod renaming;
mod schedule;

pub(crate) use renaming::proves_symmetry;

use crate::BlockTensor;
use crate::call::refuse;
use crate::shape::{Structure, Symmetry, Tiling};
use ga_core::{Equation, Float, Result};
use products::Products;
use std::collections::BTreeSet;

/// What to do with a product that falls in a block that the result does not allow.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) enum Outside {
    Refuse,
    Drop,
}

/// The tiling of each index of the result, from the first operand that has the index. It is an error if
/// two axes with one index are cut differently.
pub(crate) fn check_tilings<'a>(
    equation: &Equation,
    structures: impl IntoIterator<Item = &'a Structure>,
) -> Result<Vec<Tiling>> {
    let terms = equation
        .operands()
        .iter()
        .map(String::as_str)
        .chain([equation.result()]);
    let mut known = std::collections::HashMap::<char, &Tiling>::new();
    for (term, structure) in terms.zip(structures) {
        for (letter, tiling) in term.chars().zip(structure.tilings()) {
            let first = known.entry(letter).or_insert(tiling);
            if first.starts() != tiling.starts() {
                refuse!(
                    "the index {letter:?} of \"{equation}\" is cut at {:?} in one tensor but at {:?} in another",
                    first.starts(),
                    tiling.starts(),
                );
            }
        }
    }
    Ok(equation
        .result()
        .chars()
        .map(|letter| known[&letter].clone())
        .collect())
}

/// The result of a step, with all the symmetry and the zero blocks that its factors imply. Collective.
pub(crate) fn make<T: Float>(
    step: &Equation,
    factors: &[&BlockTensor<T>],
) -> Result<BlockTensor<T>> {
    let tilings = check_tilings(step, factors.iter().map(|factor| factor.structure()))?;
    let mut renamings = renaming::all(step, factors);
    // A symmetry may exchange only axes with equal labels, but the factors may label one index
    // differently. So a renaming counts only if the result's tilings allow it.
    renamings.retain(|renaming| {
        let axes = renaming.on_result.axes();
        (0..tilings.len()).all(|axis| tilings[axis] == tilings[axes[axis]])
    });
    let on_result = BTreeSet::from_iter(renamings.iter().map(|renaming| renaming.on_result));
    let structure = match Symmetry::generated_by(&Vec::from_iter(on_result)) {
        Some(symmetry) => {
            let mut stored = BTreeSet::new();
            Products::new(step, factors, renamings).each(|product| {
                stored.insert(symmetry.least_image(&product.result));
            });
            Structure::new(tilings, symmetry, Vec::from_iter(stored))?
        }
        // The result equals its own negative. So the result is all zeros, and allows no block.
        None => Structure::builder(&tilings)
            .allow_blocks(Vec::<Vec<usize>>::new())
            .build()?,
    };
    let mut result = BlockTensor::zeros(factors[0].group(), &structure)?;
    add(step, T::one(), factors, &mut result, Outside::Drop)?;
    Ok(result)
}

/// Adds `alpha` times the projection of a step to `result`. Collective.
///
/// The ranks agree on the arguments, and the tilings fit the step.
pub(crate) fn add<T: Float>(
    step: &Equation,
    alpha: T,
    factors: &[&BlockTensor<T>],
    result: &mut BlockTensor<T>,
    outside: Outside,
) -> Result<()> {
    let mut renamings = renaming::all(step, factors);
    renamings.retain(|renaming| result.structure.symmetry().contains(&renaming.on_result));
    let products = Products::new(step, factors, renamings);
    let share = schedule::share(&products, factors, result, outside == Outside::Refuse)?;
    execute::run(step, alpha, factors, result, &share)
}
