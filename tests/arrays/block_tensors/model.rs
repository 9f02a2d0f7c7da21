//! Random structures, and what they mean for a dense array.

use crate::random::{Number, Random};
use ga_core::{Float, Result};
use ga_tensor::prelude::*;
use std::collections::BTreeMap;
use std::ops::Range;

pub fn tiling(random: &mut Random, most_tiles: usize) -> Tiling {
    let tiles = if random.one_in(30) {
        0
    } else {
        1 + random.below(most_tiles)
    };
    let lengths = Vec::from_iter((0..tiles).map(|_| 1 + random.below(2)));
    let labels = Vec::from_iter((0..tiles).map(|_| random.below(2) as i32));
    Tiling::with_labels(&lengths, &labels).unwrap()
}

/// A structure, with its symmetry and its allowed blocks. The model works those two out by itself,
/// so that they can be compared with the structure's answers.
pub struct Model {
    pub structure: Structure,
    /// The sign of each permutation.
    pub symmetry: BTreeMap<Vec<usize>, i8>,
    rule: Rule,
}

#[derive(Clone, Copy)]
enum Rule {
    All,
    EvenLabels,
    SumOfTilesIsNot(usize),
}

/// Every permutation that the generators produce, with its sign. Returns `None` if the generators
/// contradict each other, by giving a permutation both signs.
fn closure(ndim: usize, generators: &[(Vec<usize>, i8)]) -> Option<BTreeMap<Vec<usize>, i8>> {
    let mut group = BTreeMap::from([(Vec::from_iter(0..ndim), 1)]);
    loop {
        let before = group.clone();
        for (known, known_sign) in &before {
            for (axes, sign) in generators {
                let product = axes.iter().map(|&axis| known[axis]).collect();
                if *group.entry(product).or_insert(sign * known_sign) != sign * known_sign {
                    return None;
                }
            }
        }
        if group == before {
            return Some(group);
        }
    }
}

impl Model {
    pub fn random(random: &mut Random, tilings: &[Tiling]) -> Model {
        let ndim = tilings.len();
        let mut generators = Vec::new();
        for _ in 0..random.below(4) {
            let axes = random.shuffled(ndim);
            let fits = (0..ndim).all(|axis| tilings[axis] == tilings[axes[axis]]);
            generators.push((axes, [1, -1][random.below(2)]));
            if !fits || closure(ndim, &generators).is_none() {
                generators.pop();
            }
        }
        let rule = [
            Rule::All,
            Rule::EvenLabels,
            Rule::SumOfTilesIsNot(random.below(3)),
        ][random.below(3)];
        let mut builder = match rule {
            Rule::All => Structure::builder(tilings),
            Rule::EvenLabels => Structure::builder(tilings)
                .allow_labels(|labels| labels.iter().sum::<i32>() % 2 == 0),
            Rule::SumOfTilesIsNot(sum) => Structure::builder(tilings)
                .allow_tiles(move |tiles| tiles.iter().sum::<usize>() != sum),
        };
        for (axes, sign) in &generators {
            builder = if *sign == 1 {
                builder.symmetric(axes)
            } else {
                builder.antisymmetric(axes)
            };
        }
        Model {
            structure: builder.build().unwrap(),
            symmetry: closure(ndim, &generators).unwrap(),
            rule,
        }
    }

    pub fn allows(&self, tiles: &[usize]) -> bool {
        let labels = self
            .structure
            .tilings()
            .iter()
            .zip(tiles)
            .map(|(tiling, &tile)| tiling.label(tile));
        match self.rule {
            Rule::All => true,
            Rule::EvenLabels => labels.sum::<i32>() % 2 == 0,
            Rule::SumOfTilesIsNot(sum) => tiles.iter().sum::<usize>() != sum,
        }
    }

    pub fn blocks(&self) -> Vec<Vec<usize>> {
        let counts = Vec::from_iter(self.structure.tilings().iter().map(Tiling::tiles));
        let all = ga_core::ndarray::indices(counts).into_iter();
        all.map(|tiles| tiles.slice().to_vec()).collect()
    }

    pub fn block<'a, T>(&self, dense: &'a mut ArrayD<T>, tiles: &[usize]) -> ArrayViewMutD<'a, T> {
        let range =
            |axis: usize| -> Range<usize> { self.structure.tilings()[axis].range(tiles[axis]) };
        dense.slice_each_axis_mut(|axis| range(axis.axis.0).into())
    }

    /// Makes `dense` fit the structure. Takes the mean of `dense` under each signed permutation of
    /// the symmetry, and sets the blocks that are not allowed to zero.
    pub fn project<T: Float>(&self, dense: &ArrayD<T>) -> ArrayD<T> {
        let mut sum = ArrayD::zeros(dense.shape());
        for (axes, &sign) in &self.symmetry {
            sum.scaled_add(
                T::from_real(sign.into()),
                &dense.view().permuted_axes(&axes[..]),
            );
        }
        for tiles in self.blocks().iter().filter(|tiles| !self.allows(tiles)) {
            self.block(&mut sum, tiles).fill(T::zero());
        }
        sum / T::from_real(self.symmetry.len() as f64)
    }

    /// Returns a tensor of random values, and the same values as a dense array.
    pub fn fill<T: Number + Float>(
        &self,
        world: &Group,
        random: &mut Random,
    ) -> Result<(BlockTensor<T>, ArrayD<T>)> {
        let dense = self.project(&random.values::<T, _>(IxDyn(self.structure.shape())));
        let tensor = match random.below(3) {
            0 => {
                BlockTensor::from_dense(&*GlobalArray::from_array(world, &dense)?, &self.structure)?
            }
            1 => BlockTensor::from_shape_fn(world, &self.structure, |index| dense[index])?,
            _ => BlockTensor::from_blocks(world, &self.structure, |bounds, mut block| {
                block.assign(&dense.slice_each_axis(|axis| bounds[axis.axis.0].clone().into()));
                Ok(())
            })?,
        };
        Ok((tensor, dense))
    }
}

#[track_caller]
pub fn assert_close<T: Float>(
    found: &ArrayRef<T, IxDyn>,
    expected: &ArrayRef<T, IxDyn>,
    what: &str,
) {
    let largest = expected.fold(1.0, |largest, x| x.modulus().max(largest));
    assert_eq!(found.shape(), expected.shape(), "{what}");
    let is_close = Zip::from(found)
        .and(expected)
        .all(|&x, &y| (x - y).modulus() < 1e-11 * largest);
    assert!(is_close, "{what} gives\n{found:?}\nand not\n{expected:?}");
}

#[track_caller]
pub fn assert_holds<T: Float>(tensor: &BlockTensor<T>, expected: &ArrayD<T>, what: &str) {
    let found = tensor.to_dense::<IxDyn>().unwrap().to_array().unwrap();
    assert_close(&found, expected, &format!("{what} as {tensor:?}"));
}
