//! Element-wise algorithms and reductions, on patches of arrays with different distributions.

use crate::random::{Number, Random};
use ga_core::Result;
use ga_core::prelude::*;

pub fn elementwise<T: Number>(world: &Group, random: &mut Random) -> Result<()> {
    let shape = random.shape();
    elementwise_on::<T>(world, random, &shape)
}

fn elementwise_on<T: Number>(world: &Group, random: &mut Random, shape: &[usize]) -> Result<()> {
    let mut target = random.operand::<T>(world, shape)?;
    let mut source = random.operand::<T>(world, shape)?;
    let third = random.pair::<i64, _>(world, IxDyn(shape))?;
    let alpha = random.number::<T>();
    let beta = random.number::<T>();
    let mix = |x: T, z: i64| x * T::of(z as i8, 1);
    for kind in 0..6 {
        source.with(|x, xs| {
            target.with(|y, mut ys| match kind {
                0 => {
                    ys.zip_mut_with(&xs, |y, &x| *y = beta * (*y + alpha * x));
                    y.scaled_add(alpha, x).and(y.scale(beta))
                }
                1 => {
                    ys.zip_mut_with(&third.model, |y, &z| *y = mix(*y, z) + alpha);
                    y.zip_mut_with(&third.global, |y, &z| *y = mix(*y, z))?;
                    y.mapv_inplace(|y| y + alpha)
                }
                2 => {
                    ys.zip_mut_with(&xs, |y, &x| *y = alpha * x + beta * (x * x));
                    y.assign_sum(alpha, x, beta, &*x.mapv(|x| x * x)?)
                }
                3 => {
                    ys.assign(&xs);
                    y.assign(x)
                }
                4 => {
                    ys.zip_mut_with(&third.model, |y, &z| *y = mix(*y, z));
                    y.assign_zip(&*x.duplicate()?, &third.global, mix)
                }
                _ => {
                    ys.fill(alpha);
                    y.fill(alpha)
                }
            })
        })?;
        target.pair.check();
    }
    source.pair.check();
    Ok(())
}

pub fn reductions(world: &Group, random: &mut Random) -> Result<()> {
    let shape = random.shape();
    reductions_on(world, random, &shape)
}

fn reductions_on(world: &Group, random: &mut Random, shape: &[usize]) -> Result<()> {
    let mut left = random.operand::<f64>(world, shape)?;
    let mut right = random.operand::<f64>(world, shape)?;
    left.with(|a, model| {
        let dot =
            |other: &ArrayViewMutD<f64>| model.iter().zip(other).map(|(a, b)| a * b).sum::<f64>();
        right.with(|b, other| a.dot(b).map(|found| assert_eq!(found, dot(&other))))?;
        assert_eq!(a.sum()?, model.sum());
        assert_eq!(a.norm_l1()?, model.iter().map(|x| x.abs()).sum::<f64>());
        assert_eq!(a.norm_l2()?, dot(&model).sqrt());
        assert_eq!(
            a.norm_max()?,
            model.iter().fold(0.0, |most, x| x.abs().max(most))
        );
        let first = |sign: f64| {
            let all = model.indexed_iter().map(|(at, &x)| (x, at));
            all.reduce(|best, next| {
                if sign * next.0 > sign * best.0 {
                    next
                } else {
                    best
                }
            })
        };
        assert_eq!((a.min().ok(), a.max().ok()), (first(-1.0), first(1.0)));
        Ok(())
    })?;
    // Sums a patch of a single element, so only one rank has anything to add.
    if !right.pair.model.is_empty() {
        let last = &vec![(-1).into(); shape.len()][..];
        assert_eq!(
            right.pair.global.slice(last)?.sum()?,
            right.pair.model.slice(last).sum()
        );
    }
    Ok(())
}

/// Uses arrays so large that each rank's piece is cut into tiles.
pub fn many_tiles(world: &Group, random: &mut Random) -> Result<()> {
    let rows = 300 + random.below(20);
    let columns = 530;
    let model = Array2::from_shape_fn((rows, columns), |(i, j)| (i * columns + j) as f64);
    let a =
        GlobalArray::from_shape_fn(world, random.layout(world, model.raw_dim()), |at| model[at])?;
    let mut b = GlobalArray::zeros(
        world,
        Layout::new((columns, rows)).on_ranks([world.size() - 1]),
    )?;
    b.assign(&a.t())?;
    b.slice_mut(s![.., ..;-1])?
        .scaled_add(2.0, &*a.t().slice(s![.., ..;-1])?)?;
    assert_eq!(
        b.t().max()?,
        (3.0 * (model.len() - 1) as f64, (rows - 1, columns - 1))
    );
    if world.rank() == 0 {
        assert!(b.t().to_array()? == 3.0 * model);
    }
    Ok(())
}

fn arithmetic<T: Number>(world: &Group, random: &mut Random) -> Result<()> {
    let alpha = T::of(2, -3);
    let x = |i: usize, j: usize| T::of(i as i8, j as i8 - 4) + T::of(j as i8, 0);
    let a = GlobalArray::from_shape_fn(world, random.layout(world, Ix2(19, 21)), |(i, j)| x(i, j))?;
    let mut b = a.t().duplicate()?;
    b.accumulate(s![.., 3], alpha, &Array1::from_elem(21, alpha))?;
    let added = T::of(world.size() as i8, 0) * alpha * alpha;
    let y = |i, j| x(i, j) + if i == 3 { added } else { T::of(0, 0) };
    let dot = (0..19 * 21).fold(T::of(0, 0), |sum, at| {
        sum + x(at / 21, at % 21) * y(at / 21, at % 21)
    });
    assert_eq!(a.dot(&b.t())?, dot);
    Ok(())
}

pub fn every_type(world: &Group, random: &mut Random) -> Result<()> {
    arithmetic::<i32>(world, random)?;
    arithmetic::<i64>(world, random)?;
    arithmetic::<f32>(world, random)?;
    arithmetic::<f64>(world, random)?;
    arithmetic::<Complex32>(world, random)?;
    arithmetic::<Complex64>(world, random)?;
    let z = GlobalArray::from_elem(world, 16, Complex64::new(3.0, -4.0))?;
    assert_eq!(
        (z.norm_l1()?, z.norm_l2()?, z.norm_max()?),
        (80.0, 20.0, 5.0)
    );
    assert_eq!(
        z.conj_dot(&*z.mapv(|z| z * Complex64::I)?)?,
        Complex64::new(0.0, 400.0)
    );
    Ok(())
}

pub fn extreme_values(world: &Group, _: &mut Random) -> Result<()> {
    for size in [2_f64.powi(1000), 2_f64.powi(-1000), 0.0, f64::INFINITY] {
        assert_eq!(
            GlobalArray::from_elem(world, 16, size)?.norm_l2()?,
            4.0 * size
        );
    }
    let a = GlobalArray::from_shape_fn(
        world,
        50,
        |i| if i % 20 == 19 { f64::NAN } else { i as f64 },
    )?;
    assert!(a.norm_max()?.is_nan() && a.norm_l2()?.is_nan());
    assert_eq!((a.min()?.1, a.max()?.1), (19, 19));
    let wrapping = GlobalArray::from_elem(world, 2, i32::MIN)?;
    assert_eq!((wrapping.sum()?, wrapping.norm_max()?), (0, 2_f64.powi(31)));
    Ok(())
}
