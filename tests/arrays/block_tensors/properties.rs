//! Random equations, tilings and symmetries.

use super::model::{Model, assert_close, assert_holds, tiling};
use crate::einsum::{Terms, pick};
use crate::random::{Number, Random};
use ga_core::{Float, Result};
use ga_tensor::prelude::*;

pub fn contractions<T: Number + Float>(world: &Group, random: &mut Random) -> Result<()> {
    let letters = 2 + random.below(4);
    let count = [1, 2, 2, 2, 3, 4][random.below(6)];
    let terms = Terms::random(random, count, letters);
    let spec = terms.spec();
    // Most letters have the same tiling, because only axes with equal tilings can be symmetric.
    let pool = [(); 2].map(|()| tiling(random, if letters < 5 { 3 } else { 2 }));
    let tilings = Vec::from_iter((0..letters).map(|_| pool[usize::from(random.one_in(6))].clone()));

    let mut tensors = Vec::<BlockTensor<T>>::new();
    let mut dense_forms = Vec::<ArrayD<T>>::new();
    let mut chosen = Vec::new();
    for term in &terms.operands {
        let axes = pick(term, &tilings);
        let earlier = tensors
            .iter()
            .position(|it| it.structure().tilings() == axes);
        if let Some(earlier) = earlier.filter(|_| !random.one_in(3)) {
            chosen.push(earlier);
            continue;
        }
        let (tensor, dense) = Model::random(random, &axes).fill(world, random)?;
        chosen.push(tensors.len());
        tensors.push(tensor);
        dense_forms.push(dense);
    }
    let operands = || Vec::from_iter(chosen.iter().map(|&number| &tensors[number]));
    let dense = Vec::from_iter(chosen.iter().map(|&number| dense_forms[number].clone()));
    let expected = terms.evaluate(&Vec::from_iter(tilings.iter().map(Tiling::len)), &dense);

    let mut made: BlockTensor<T> = einsum(&spec, operands())?;
    assert_holds(&made, &expected, &spec);
    let alpha = random.number::<T>();
    made.add_projection(&spec, alpha, operands())?;
    assert_holds(&made, &(&expected * (alpha + T::one())), &spec);

    let model = Model::random(random, &pick(&terms.result, &tilings));
    let (mut sum, mut dense_sum) = model.fill::<T>(world, random)?;
    sum.add_projection(&spec, alpha, operands())?;
    dense_sum.scaled_add(alpha, &model.project(&expected));
    assert_holds(&sum, &dense_sum, &spec);
    // If `add_einsum` accepts the sum, it must add the whole result. If it refuses, it must change
    // nothing.
    match sum.add_einsum(&spec, alpha, operands()) {
        Ok(()) => dense_sum.scaled_add(alpha, &expected),
        Err(error) => assert!(error.to_string().contains("add_projection"), "{error}"),
    }
    assert_holds(&sum, &dense_sum, &spec);
    Ok(())
}

pub fn one_tensor(world: &Group, random: &mut Random) -> Result<()> {
    let axes = vec![tiling(random, 3); random.below(5)];
    let model = Model::random(random, &axes);
    let (mut a, mut dense) = model.fill::<f64>(world, random)?;
    assert_eq!(a.structure().symmetry_order(), model.symmetry.len());
    assert_eq!(world.sum(a.local_len())?, a.structure().stored_len());
    let (b, dense_b) = Model::random(random, &axes).fill::<f64>(world, random)?;
    let scalars = array![a.dot(&b)?, a.sum()?, a.norm_l2()?.powi(2)];
    let expected = array![(&dense * &dense_b).sum(), dense.sum(), dense.pow2().sum()];
    assert_close(
        &scalars.into_dyn(),
        &expected.into_dyn(),
        "dot, sum and norm",
    );

    let mut blocks = model.blocks();
    for tiles in &blocks {
        assert_eq!(a.structure().allows(tiles), model.allows(tiles));
        assert_close(
            &a.get_block(tiles)?,
            &model.block(&mut dense, tiles),
            "get_block",
        );
    }
    world.sync()?;
    blocks.retain(|tiles| model.allows(tiles));
    if !blocks.is_empty() {
        let tiles = &blocks[random.below(blocks.len())];
        let mut added = ArrayD::zeros(dense.shape());
        let mut block = model.block(&mut added, tiles);
        block.mapv_inplace(|_| random.number::<f64>());
        a.accumulate_block(tiles, 2.0, &block)?;
        let fixes_block = |axes: &&Vec<usize>| axes.iter().map(|&axis| &tiles[axis]).eq(tiles);
        let images = model.symmetry.len() / model.symmetry.keys().filter(fixes_block).count();
        dense.scaled_add((2 * images * world.size()) as f64, &model.project(&added));
        assert_holds(&a, &dense, "accumulate_block");
    }

    let weight = |index: &[usize]| 1.0 + index.iter().sum::<usize>() as f64;
    let mut mapped = a.indexed_mapv(|index, x| x * weight(index))?;
    mapped.scale(3.0)?;
    mapped.scaled_add(-2.0, &a)?;
    let expected = ArrayD::from_shape_fn(dense.shape(), |index| {
        dense[&index] * (3.0 * weight(index.slice()) - 2.0)
    });
    assert_holds(&mapped, &expected, "indexed_mapv");

    let threshold = random.below(12) as f64 + 0.123;
    let large = a.without_small_blocks(threshold)?;
    for tiles in &model.blocks() {
        let mut block = model.block(&mut dense, tiles);
        let is_large = block.pow2().sum().sqrt() >= threshold;
        assert_eq!(large.structure().allows(tiles), is_large);
        block *= f64::from(is_large);
    }
    assert_holds(&large, &dense, "without_small_blocks");

    let path = harness::scratch().join(format!(
        "tensor-{}.npz",
        world.broadcast(0, std::process::id())?
    ));
    large.save(&path)?;
    let part = world.split(random.below(2) * world.rank().min(1))?;
    let loaded = BlockTensor::<f64>::load(&part, &path)?;
    assert_eq!(loaded.structure(), large.structure());
    assert_holds(&loaded, &dense, "load");
    world.sync()?;
    std::fs::remove_file(path).ok();
    Ok(())
}

pub fn inferred_structures(world: &Group) -> Result<()> {
    let axis = Tiling::new(8, 2)?;
    let symmetric = Structure::builder([&axis; 3])
        .symmetric([0, 2, 1])
        .build()?;
    let factors = BlockTensor::<f64>::zeros(world, &symmetric)?;
    let integrals: BlockTensor<f64> = einsum("xpq,xrs->pqrs", (&factors, &factors))?;
    assert_eq!(integrals.structure().symmetry_order(), 8);
    assert_eq!(integrals.structure().stored_blocks().len(), 55);

    let band = Structure::builder([&axis; 2])
        .allow_blocks([[0, 1], [1, 2], [2, 3]])
        .build()?;
    let band = BlockTensor::<f64>::zeros(world, &band)?;
    let square: BlockTensor<f64> = einsum("ij,jk->ik", (&band, &band))?;
    assert!(square.structure().stored_blocks().eq([[0, 2], [1, 3]]));

    // `add_einsum` must prove that the result is symmetric. The proof must consider all three
    // operands together, in whatever order they are multiplied.
    let both_ways = Structure::builder([&axis; 2]).symmetric([1, 0]).build()?;
    let metric = BlockTensor::zeros(world, &both_ways)?;
    BlockTensor::zeros_like(&metric)?.add_einsum("pi,pq,qj->ij", 1.0, (&band, &metric, &band))
}

/// Each rank needs the whole of a factor of 72 MB, and needs it several times.
pub fn large_factors(world: &Group) -> Result<()> {
    let few = Tiling::new(4, 1)?;
    let long = Tiling::new(9 << 20, 1 << 18)?;
    let vector = BlockTensor::from_blocks(
        world,
        &Structure::builder([&long]).build()?,
        |bounds, mut block| {
            block.fill((bounds[0].start >> 18) as f64);
            Ok(())
        },
    )?;
    let rows = Structure::builder([&few, &long])
        .allow_tiles(|tiles| !(tiles[0] + tiles[1]).is_multiple_of(4))
        .build()?;
    let matrix = BlockTensor::from_blocks(world, &rows, |_, mut block| {
        block.fill(1.0);
        Ok(())
    })?;
    let product: BlockTensor<f64> = einsum("ij,j->i", (&matrix, &vector))?;
    let row = |i: usize| {
        ((0..36)
            .filter(|j| !(i + j).is_multiple_of(4))
            .sum::<usize>()
            << 18) as f64
    };
    assert_holds(
        &product,
        &Array1::from_shape_fn(4, row).into_dyn(),
        "a large product",
    );
    Ok(())
}
