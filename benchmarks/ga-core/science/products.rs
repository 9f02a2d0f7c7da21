//! Contractions, and products of tall matrices.

use crate::{pattern, race, report};
use ga_core::Result;
use ga_core::ndarray::linalg::general_mat_vec_mul;
use ga_core::prelude::*;

type Tensor = GlobalArray<f64, Ix4>;

/// Each *quarter* of a four-index transform changes the basis of one axis.
const QUARTERS: [&str; 4] = [
    "pi,pqrs->iqrs",
    "qi,pqrs->pirs",
    "ri,pqrs->pqis",
    "si,pqrs->pqri",
];

/// Transforms one axis with `get`, `dot` and `put`, on slabs that are this rank's own if they can be.
fn quarter_by_hand(axis: usize, c: &Array2<f64>, from: &Tensor, to: &mut Tensor) -> Result<()> {
    let world = from.group();
    let n = c.nrows();
    let first_slab = world.rank() * n / world.size();
    let end_slab = (world.rank() + 1) * n / world.size();
    for i in first_slab..end_slab {
        let part = if axis == 0 {
            s![.., i, .., ..]
        } else {
            s![i, .., .., ..]
        };
        let mut slab = from.get(part)?;
        let flat = |shape| {
            slab.view()
                .into_shape_with_order(shape)
                .expect("it is dense")
        };
        let product = match axis {
            0 | 1 => c.t().dot(&flat((n, n * n))),
            2 => {
                for mut matrix in slab.outer_iter_mut() {
                    let product = c.t().dot(&matrix);
                    matrix.assign(&product);
                }
                to.put(part, &slab)?;
                continue;
            }
            _ => flat((n * n, n)).dot(c),
        };
        to.put(
            part,
            &product.into_shape_with_order([n; 3]).expect("it is dense"),
        )?;
    }
    world.sync()
}

/// The two tensors that the quarters of a transform write in turn.
struct Stages {
    latest: Tensor,
    next: Tensor,
}

impl Stages {
    fn zeros_like(source: &Tensor) -> Result<Stages> {
        Ok(Stages {
            latest: Tensor::zeros_like(source)?,
            next: Tensor::zeros_like(source)?,
        })
    }

    /// Calls `quarter(axis, from, to)` for each axis, and leaves the transform of `source` in `latest`.
    fn transform(
        &mut self,
        source: &Tensor,
        quarter: impl Fn(usize, &Tensor, &mut Tensor) -> Result<()>,
    ) -> Result<()> {
        for axis in 0..QUARTERS.len() {
            let from = if axis == 0 { source } else { &self.latest };
            quarter(axis, from, &mut self.next)?;
            std::mem::swap(&mut self.latest, &mut self.next);
        }
        Ok(())
    }
}

/// Transforms all four indices of a tensor over 58 basis functions.
pub fn transform(world: &Group) -> Result<()> {
    const N: usize = 58;
    let c = GlobalArray::from_shape_fn(world, (N, N), |(i, j)| pattern(&[i, j]))?;
    let source = GlobalArray::from_shape_fn(world, [N; 4], |(p, q, r, s)| pattern(&[p, q, r, s]))?;
    let mut ours = Stages::zeros_like(&source)?;
    let mut by_hand = Stages::zeros_like(&source)?;
    let local_c = c.to_array()?;
    let mut run_ours = || {
        ours.transform(&source, |axis, from, to| {
            to.contract(QUARTERS[axis], 1.0, &c, from, 0.0)
        })
    };
    let mut run_by_hand = || {
        by_hand.transform(&source, |axis, from, to| {
            quarter_by_hand(axis, &local_c, from, to)
        })
    };
    let seconds = race(world, 9, [&mut run_ours, &mut run_by_hand])?;
    ours.latest.scaled_add(-1.0, &by_hand.latest)?;
    assert_eq!(ours.latest.norm_max()?, 0.0);
    report(world, "four-index transform", seconds);
    Ok(())
}

/// A matrix of 400,000 by 8, against `ndarray` on each rank's block and a reduction.
pub fn tall(world: &Group) -> Result<()> {
    const REPEATS: usize = 101;
    let t = GlobalArray::from_shape_fn(world, (400_000, 8), |(i, j)| pattern(&[i, j]))?;
    let x = GlobalArray::from_shape_fn(world, 400_000, |i| pattern(&[i]))?;
    let add = |values: &mut [f64]| world.all_reduce_slice(values, |a, b| a + b);

    let mut ours = GlobalArray::zeros(world, (8, 8))?;
    let mut by_hand = Array2::zeros((8, 8));
    let mut run_ours = || {
        ours = t.t().matmul(&t)?;
        Ok(())
    };
    let mut run_by_hand = || {
        by_hand = t.local(|t| t[0].view().t().dot(&t[0].view()))?;
        add(by_hand.as_slice_memory_order_mut().expect("it is dense"))
    };
    let seconds = race(world, REPEATS, [&mut run_ours, &mut run_by_hand])?;
    assert_eq!(ours.to_array()?, by_hand);
    report(world, "t.t().matmul(&t)", seconds);

    let mut ours = GlobalArray::zeros(world, 8)?;
    let mut by_hand = Array1::zeros(8);
    let mut run_ours = || ours.gemv(1.0, &t.t(), &x, 0.0);
    let mut run_by_hand = || {
        by_hand = world.local((&t, &x), |(t, x)| x[0].view().dot(&t[0].view()))?;
        add(by_hand.as_slice_mut().expect("it is dense"))
    };
    let seconds = race(world, REPEATS, [&mut run_ours, &mut run_by_hand])?;
    assert_eq!(ours.to_array()?, by_hand);
    report(world, "gemv by t.t()", seconds);

    let mut long = GlobalArray::zeros_like(&x)?;
    let mut expected = GlobalArray::zeros_like(&x)?;
    let mut run_ours = || long.gemv(1.0, &t, &ours, 0.0);
    let mut run_by_hand = || {
        let short = ours.to_array()?;
        world.local((&t, &mut expected), |(t, mut y)| {
            general_mat_vec_mul(1.0, &t[0].view(), &short, 0.0, &mut y[0].view_mut())
        })
    };
    let seconds = race(world, REPEATS, [&mut run_ours, &mut run_by_hand])?;
    assert_eq!(long.to_array()?, expected.to_array()?);
    report(world, "gemv by t", seconds);
    Ok(())
}
