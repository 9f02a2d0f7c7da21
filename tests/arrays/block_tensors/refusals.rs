//! Bad structures, calls and files.

use crate::refusals::refused;
use ga_core::Result;
use ga_tensor::prelude::*;

pub fn structures() {
    refused(Tiling::new(5, 0), "a tile cannot have the length 0");
    refused(Tiling::new(usize::MAX, 1), "at most 16777216 tiles");
    refused(Tiling::with_labels(&[1, 2], &[0]), "1 labels for 2 tiles");
    let axis = Tiling::new(4, 2).unwrap();
    let other = Tiling::new(4, 1).unwrap();
    let square = || Structure::builder([&axis; 2]);
    let huge = Tiling::from_lengths(&[1 << 40]).unwrap();
    for (builder, phrase) in [
        (Structure::builder([&axis; 8]), "at most 7 axes, not 8"),
        (
            square().symmetric([1, 1]),
            "does not list each of 2 axes once",
        ),
        (
            square().symmetric([1, 0]).antisymmetric([1, 0]),
            "contradict each other",
        ),
        (
            Structure::builder([&axis, &other]).symmetric([1, 0]),
            "whose tilings differ",
        ),
        (
            square()
                .symmetric([1, 0])
                .allow_tiles(|tiles| tiles[0] == 0),
            "[0, 1] and [1, 0], but only one is allowed",
        ),
        (square().allow_blocks([[0, 2]]), "there is no block [0, 2]"),
        (
            Structure::builder([&Tiling::new(1000, 1).unwrap(); 3]),
            "use longer tiles",
        ),
        (Structure::builder([&huge; 2]), "overflows"),
    ] {
        refused(builder.build(), phrase);
    }
}

pub fn calls(world: &Group) -> Result<()> {
    let axis = Tiling::new(4, 2)?;
    let square = || Structure::builder([&axis; 2]);
    let symmetric = square().symmetric([1, 0]).build()?;
    let diagonal = square().allow_tiles(|tiles| tiles[0] == tiles[1]).build()?;
    let plain = BlockTensor::from_shape_fn(world, &square().build()?, |at| at[0] as f64)?;
    let mut a = BlockTensor::from_shape_fn(world, &symmetric, |_| 1.0)?;
    let mut b = BlockTensor::from_shape_fn(world, &diagonal, |_| 1.0)?;

    refused(a.scaled_add(1.0, &plain), "symmetric under [1, 0], but");
    refused(
        a.add_einsum("ik,kj->ij", 1.0, (&plain, &plain)),
        &format!("in add_einsum at {}:", file!()),
    );
    refused(b.scaled_add(1.0, &plain), "which the result does not allow");
    refused(
        b.accumulate_block(&[0, 1], 1.0, &Array2::ones((2, 2))),
        "[0, 1] is not allowed",
    );
    refused(
        b.accumulate_block(&[0, 0], 1.0, &Array2::ones((2, 1))),
        "[2, 2], not [2, 1]",
    );
    refused(b.get_block(&[0]), "there is no block [0]");
    let vast = Tiling::from_lengths(&[1, 1 << 32])?;
    let corner = Structure::builder([&vast; 2])
        .allow_blocks([[0, 0]])
        .build()?;
    refused(
        BlockTensor::<f64>::zeros(world, &corner)?.get_block(&[1, 1]),
        "overflows",
    );
    refused(b.to_dense::<Ix3>(), "has 2 axes");
    refused(b.without_small_blocks(f64::NAN), "NaN");

    let lacking = "lack the declared symmetry";
    let dense = plain.to_dense::<Ix2>()?;
    refused(BlockTensor::from_dense(&dense, &symmetric), lacking);
    refused(BlockTensor::from_dense(&dense, &diagonal), lacking);
    refused(
        BlockTensor::from_dense(&dense.slice(s![1.., ..])?, &diagonal),
        "shape [3, 4]",
    );
    refused(a.indexed_mapv(|at, x| x + at[0] as f64), lacking);
    refused(
        a.indexed_mapv(|at, x| if at == [3, 0] { f64::NAN } else { x }),
        lacking,
    );
    let lopsided = BlockTensor::from_blocks(world, &symmetric, |_, mut block| {
        block[[0, 1]] = 1.0;
        Ok(())
    });
    refused(lopsided, lacking);
    // Only the owner of the first block fails, and every rank learns the cause.
    let unfilled = BlockTensor::<f64>::from_blocks(world, &symmetric, |bounds, _| {
        if bounds.iter().all(|range| range.start == 0) {
            return Err(ga_core::Error::BadArgument("no integrals".into()));
        }
        Ok(())
    });
    refused(unfilled, "no integrals");

    let finer = BlockTensor::zeros(
        world,
        &Structure::builder([&Tiling::new(4, 1)?; 2]).build()?,
    )?;
    refused(
        a.dot(&finer),
        "is cut at [0, 2, 4] in one tensor but at [0, 1, 2, 3, 4]",
    );
    if world.size() > 1 {
        let first = world.rank() == 0;
        let structure = if first { &symmetric } else { &diagonal };
        refused(
            BlockTensor::<f64>::zeros(world, structure),
            "disagree on the structure",
        );
        let mut twin = a.duplicate()?;
        let target = if first { &mut a } else { &mut twin };
        refused(
            target.add_projection("ij->ij", 1.0, &plain),
            "the ranks disagree",
        );
        let alone = BlockTensor::zeros(&world.split(world.rank())?, &symmetric)?;
        assert!(a.add_einsum("ij->ij", 1.0, &alone).is_err());
    }
    assert_eq!([a.sum()?, b.sum()?], [16.0, 8.0]);
    Ok(())
}

/// `block-tensor-1.npz` is a file of the format's first version, which every release must read.
pub fn files(world: &Group) -> Result<()> {
    let data = harness::root().join("tests/arrays/data");
    let stored = BlockTensor::<f64>::load(world, data.join("block-tensor-1.npz"))?;
    let expected = array![[0.0, 1.0, 0.0], [-1.0, 0.0, 0.0], [0.0, 0.0, 0.0]];
    assert_eq!(stored.to_dense::<Ix2>()?.to_array()?, expected);
    let axis = Tiling::with_labels(&[2, 1], &[5, -7])?;
    let declared = Structure::builder([&axis; 2])
        .antisymmetric([1, 0])
        .allow_labels(|it| it[0] == it[1]);
    assert_eq!(*stored.structure(), declared.build()?);

    let other = BlockTensor::<f64>::load(world, data.join("water-sto-3g.npz"));
    refused(other, "water-sto-3g.npz: the file holds no block tensor");
    let path = harness::scratch().join(format!(
        "damaged-{}.npz",
        world.broadcast(0, std::process::id())?
    ));
    for (version, tiles, blocks, phrase) in [
        (2, array![[0, 2, 0]], array![[0]], "version 2 of the format"),
        (1, array![[0, -2, 0]], array![[0]], "are damaged"),
        (1, array![[0, 2, 0]], array![[-1]], "there is no block"),
        (
            1,
            array![[0, 1, 0], [0, 1, 0]],
            array![[1], [0]],
            "ascending order",
        ),
        (1, array![[0, 3, 0]], array![[0]], "expected [3], found [2]"),
    ] {
        let table = |values: &Array2<i64>| GlobalArray::from_array(world, values);
        Checkpoint::new()
            .scalar("block_tensor_version", version as i64)
            .array("tiles", &*table(&tiles)?)
            .array("symmetry", &*table(&array![[0, 1]])?)
            .array("blocks", &*table(&blocks)?)
            .array("elements", &*GlobalArray::from_elem(world, 2, 1.0)?)
            .save(world, &path)?;
        refused(BlockTensor::<f64>::load(world, &path), phrase);
    }
    std::fs::remove_file(path).ok();
    Ok(())
}
