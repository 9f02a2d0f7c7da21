//! Contractions, and products of tall matrices.

use crate::{pattern, race, report};
use ga_core::Result;
use ga_core::prelude::*;

type Tensor = GlobalArray<f64, Ix4>;

const QUARTERS: [&str; 4] = [
    "pi,pqrs->iqrs",
    "qi,pqrs->pirs",
    "ri,pqrs->pqis",
    "si,pqrs->pqri",
];

fn operands(world: &Group, n: usize) -> Result<(GlobalArray2<f64>, Tensor)> {
    let matrix = GlobalArray::from_shape_fn(world, (n, n), |(i, j)| pattern(&[i, j]))?;
    let tensor = GlobalArray::from_shape_fn(world, [n; 4], |(p, q, r, s)| pattern(&[p, q, r, s]))?;
    Ok((matrix, tensor))
}

/// Transforms one axis with `get`, `dot` and `put`, on slabs that are this rank's own if they can be.
fn quarter_by_hand(axis: usize, c: &Array2<f64>, from: &Tensor, to: &mut Tensor) -> Result<()> {
    let (world, n) = (from.group(), c.nrows());
    for i in world.rank() * n / world.size()..(world.rank() + 1) * n / world.size() {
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

/// All four indices of 58 functions.
pub fn transform(world: &Group) -> Result<()> {
    let (c, source) = operands(world, 58)?;
    let pair =
        || Ok::<_, ga_core::Error>([Tensor::zeros_like(&source)?, Tensor::zeros_like(&source)?]);
    let (mut ours, mut by_hand, local) = (pair()?, pair()?, c.to_array()?);
    type Quarter<'a> = dyn Fn(usize, &Tensor, &mut Tensor) -> Result<()> + 'a;
    let all = |[last, next]: &mut [Tensor; 2], quarter: &Quarter| {
        (0..4).try_for_each(|axis| {
            quarter(axis, if axis == 0 { &source } else { last }, next)
                .map(|()| std::mem::swap(last, next))
        })
    };
    let seconds = race(
        world,
        9,
        [
            &mut || {
                all(&mut ours, &|axis, from, to| {
                    to.contract(QUARTERS[axis], 1.0, &c, from, 0.0)
                })
            },
            &mut || {
                all(&mut by_hand, &|axis, from, to| {
                    quarter_by_hand(axis, &local, from, to)
                })
            },
        ],
    )?;
    ours[0].scaled_add(-1.0, &by_hand[0])?;
    assert_eq!(ours[0].norm_max()?, 0.0);
    report(world, "four-index transform", seconds);
    Ok(())
}

/// A matrix of 400,000 by 8, against `ndarray` on each rank's block and a reduction.
pub fn tall(world: &Group) -> Result<()> {
    let t = GlobalArray::from_shape_fn(world, (400_000, 8), |(i, j)| pattern(&[i, j]))?;
    let x = GlobalArray::from_shape_fn(world, 400_000, |i| pattern(&[i]))?;
    let add = |values: &mut [f64]| world.all_reduce_slice(values, |a, b| a + b);

    let (mut ours, mut by_hand) = (GlobalArray::zeros(world, (8, 8))?, Array2::zeros((8, 8)));
    let seconds = race(
        world,
        101,
        [
            &mut || t.t().matmul(&t).map(|product| ours = product),
            &mut || {
                by_hand = t.local(|t| t[0].view().t().dot(&t[0].view()))?;
                add(by_hand.as_slice_memory_order_mut().expect("it is dense"))
            },
        ],
    )?;
    assert_eq!(ours.to_array()?, by_hand);
    report(world, "t.t().matmul(&t)", seconds);

    let (mut ours, mut by_hand) = (GlobalArray::zeros(world, 8)?, Array1::zeros(8));
    let seconds = race(
        world,
        101,
        [&mut || ours.gemv(1.0, &t.t(), &x, 0.0), &mut || {
            by_hand = world.local((&t, &x), |(t, x)| x[0].view().dot(&t[0].view()))?;
            add(by_hand.as_slice_mut().expect("it is dense"))
        }],
    )?;
    assert_eq!(ours.to_array()?, by_hand);
    report(world, "gemv by t.t()", seconds);

    let (mut long, mut expected) = (GlobalArray::zeros_like(&x)?, GlobalArray::zeros_like(&x)?);
    let seconds = race(
        world,
        101,
        [&mut || long.gemv(1.0, &t, &ours, 0.0), &mut || {
            let short = ours.to_array()?;
            world.local((&t, &mut expected), |(t, mut y)| {
                ga_core::ndarray::linalg::general_mat_vec_mul(
                    1.0,
                    &t[0].view(),
                    &short,
                    0.0,
                    &mut y[0].view_mut(),
                )
            })
        }],
    )?;
    assert_eq!(long.to_array()?, expected.to_array()?);
    report(world, "gemv by t", seconds);
    Ok(())
}
