//! A product of block-banded matrices, against the time of its flops at the rate of a square `gemm`.

use crate::contractions::seconds_per_product;
use crate::{race, report};
use ga_core::Result;
use ga_tensor::prelude::*;

const TILE: usize = 64;
const TILES: usize = 128;
/// The blocks on each side of the diagonal, which makes a tenth of all blocks.
const REACH: usize = 6;

pub fn product(world: &Group) -> Result<()> {
    let axis = Tiling::new(TILES * TILE, TILE)?;
    let is_near = |i: usize, j: usize| i.abs_diff(j) <= REACH;
    let band = Structure::builder([&axis; 2])
        .allow_tiles(|at| is_near(at[0], at[1]))
        .build()?;
    let a = BlockTensor::from_shape_fn(world, &band, |_| 1.0)?;
    let b = a.duplicate()?;
    let mut c: BlockTensor<f64> = einsum("ik,kj->ij", (&a, &b))?;
    const REPEATS: usize = 9;
    let [seconds] = race(
        world,
        REPEATS,
        [&mut || c.add_einsum("ik,kj->ij", 1.0, (&a, &b))],
    )?;

    let neighbours = |k: usize| (0..TILES).filter(|&i| is_near(i, k)).count();
    let products = (0..TILES).map(|k| neighbours(k).pow(2)).sum::<usize>() * TILE.pow(3);
    // `einsum` added the product once, and each repeat added the product again.
    assert_eq!(c.sum()?, (1 + REPEATS) as f64 * products as f64);
    report(
        world,
        "block-banded product",
        [seconds, products as f64 * seconds_per_product(world)?],
    );
    Ok(())
}
