//! Shares the products of a step among the ranks.
//!
//! The products are lined up by the block that they use of the largest tensor, and the line is cut into
//! shares of equal cost. That tensor's blocks are dealt to the ranks in the same order. So most products
//! go to the owner of their largest block, and only the smaller tensors travel.

use super::products::{Product, Products};
use crate::BlockTensor;
use crate::call::refuse;
use crate::shape::{Image, Permutation, Structure};
use ga_core::{Float, Result};

/// The costs of touching one element and of starting one product, in multiplications.
const COST_OF_AN_ELEMENT: f64 = 12.0;
const COST_OF_A_PRODUCT: f64 = 50_000.0;

/// A view of a stored block.
#[derive(Clone, Copy)]
pub(super) struct BlockUse {
    pub stored: usize,
    pub permutation: Permutation,
}

/// A product that this rank computes.
pub(super) struct Job {
    pub first: BlockUse,
    pub second: Option<BlockUse>,
    pub result: BlockUse,
    /// The product's factor, with the signs of its blocks.
    pub weight: f64,
}

/// The tensor whose blocks order the line of products.
#[derive(Clone, Copy)]
enum Largest {
    First,
    Second,
    Result,
}

struct Structures<'a> {
    first: &'a Structure,
    second: Option<&'a Structure>,
    result: &'a Structure,
}

impl Structures<'_> {
    fn largest(&self) -> Largest {
        // A block of the result that travels is written to a buffer and then added, so it counts more.
        let result = self.result.stored_len().saturating_mul(2);
        let second = self.second.map_or(0, Structure::stored_len);
        if result >= self.first.stored_len().max(second) {
            Largest::Result
        } else if self.first.stored_len() >= second {
            Largest::First
        } else {
            Largest::Second
        }
    }

    fn cost(&self, product: &Product, result: &Image) -> f64 {
        let size = |structure: &Structure, image: &Image| structure.cells(image.stored).len();
        let second = match (self.second, product.second) {
            (Some(structure), Some(image)) => size(structure, image),
            _ => 0,
        };
        let elements = size(self.first, product.first) + second + size(self.result, result);
        product.multiplications + COST_OF_AN_ELEMENT * elements as f64 + COST_OF_A_PRODUCT
    }

    fn job(&self, product: &Product, result: &Image) -> Job {
        let block_use = |image: &Image| BlockUse {
            stored: image.stored,
            permutation: image.permutation,
        };
        let mut sign = product.first.permutation.sign() * result.permutation.sign();
        if let Some(second) = product.second {
            sign *= second.permutation.sign();
        }
        // The projection spreads a product evenly over the distinct images of its block.
        let fixing = self.result.symmetry().fixing(result.key).count();
        let distinct_images = self.result.symmetry_order() / fixing;
        Job {
            first: block_use(product.first),
            second: product.second.map(block_use),
            result: block_use(result),
            weight: sign * product.weight as f64 / distinct_images as f64,
        }
    }
}

/// This rank's products, in the order of the result's blocks. Local, and an error is the same on all ranks.
pub(super) fn share<T: Float>(
    products: &Products,
    factors: &[&BlockTensor<T>],
    result: &BlockTensor<T>,
    refuses_outside: bool,
) -> Result<Vec<Job>> {
    let structures = Structures {
        first: factors[0].structure(),
        second: factors.get(1).map(|second| second.structure()),
        result: result.structure(),
    };
    let largest = structures.largest();
    let place_in_line = |product: &Product, result: &Image| match largest {
        Largest::First => product.first.stored,
        Largest::Second => product.second.map_or(0, |second| second.stored),
        Largest::Result => result.stored,
    };
    let places = factors
        .iter()
        .chain([&result])
        .map(|tensor| tensor.structure.keys().len())
        .max();

    // For each place in the line, the cost of all its products.
    let mut costs = vec![0.0; places.unwrap_or(0)];
    let mut outside = None;
    products.each(|product| match structures.result.find(product.result) {
        Some(result) => {
            costs[place_in_line(&product, &result)] += structures.cost(&product, &result)
        }
        None => outside = Some(product.result),
    });
    if refuses_outside && let Some(key) = outside {
        let tiles = &key[..structures.result.ndim()];
        refuse!(
            "the contraction reaches the block {tiles:?}, which the result does not allow: add_projection drops such blocks"
        );
    }

    // From here on, each entry is the cost of the line up to the next product of that place.
    let mut total = 0.0;
    for cost in &mut costs {
        let cost_of_place = *cost;
        *cost = total;
        total += cost_of_place;
    }
    let group = result.group();
    let mut jobs = Vec::new();
    products.each(|product| {
        let Some(result) = structures.result.find(product.result) else {
            return;
        };
        let cost = structures.cost(&product, &result);
        let before = &mut costs[place_in_line(&product, &result)];
        // A product goes to the rank whose share of the line holds the product's middle.
        let middle = *before + cost / 2.0;
        *before += cost;
        let rank = (middle / total * group.size() as f64) as usize;
        if rank.min(group.size() - 1) == group.rank() {
            jobs.push(structures.job(&product, &result));
        }
    });
    // Ranks start at different blocks, so that they do not all add to the same owner at once.
    // Each rank starts at its own first block, and the blocks before that block wrap round to the end.
    let first_own = result.owned.start;
    jobs.sort_by_key(|job| job.result.stored.wrapping_sub(first_own));
    Ok(jobs)
}
