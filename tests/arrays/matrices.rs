//! Diagonals and products, on patches and transposes of any distribution.

use crate::random::{Number, Operand, Random};
use ga_core::prelude::*;
use ga_core::{Float, Result};

type Body<'a, T> = dyn FnMut(&mut Patch<T, Ix2>, ArrayViewMut2<T>) -> Result<()> + 'a;

impl<T: Number> Operand<T> {
    /// [`Operand::with`], for two axes.
    fn matrix(&mut self, body: &mut Body<T>) -> Result<()> {
        self.with(|patch, model| {
            body(
                &mut *patch.slice_mut(s![.., ..])?,
                model.slice_move(s![.., ..]),
            )
        })
    }
}

pub fn diagonals(world: &Group, random: &mut Random) -> Result<()> {
    let rows = random.below(20);
    let columns = if random.one_in(2) {
        rows
    } else {
        random.below(20)
    };
    let mut operand = random.operand::<f64>(world, &[rows, columns])?;
    let mut vector = |len| random.pair::<f64, _>(world, Ix1(len));
    let left = vector(rows)?;
    let right = vector(columns)?;
    let diagonal = vector(rows.min(columns))?;
    for kind in 0..5 {
        operand.matrix(&mut |a, mut model| {
            assert_eq!(
                (a.diag()?.to_array()?.view(), a.trace()?),
                (model.diag(), model.diag().sum())
            );
            match kind {
                0 => {
                    model
                        .diag_mut()
                        .zip_mut_with(&diagonal.model, |a, d| *a += d + 3.0);
                    a.add_diag(&diagonal.global).and(a.shift_diag(3.0))
                }
                1 => {
                    model
                        .indexed_iter_mut()
                        .for_each(|((i, j), a)| *a *= left.model[i] * right.model[j]);
                    a.scale_rows(&left.global)
                        .and(a.scale_columns(&right.global))
                }
                2 => {
                    model.diag_mut().assign(&diagonal.model);
                    a.assign_diag(&diagonal.global)
                }
                3 if rows == columns => {
                    let mean = (&model + &model.t()) / 2.0;
                    model.assign(&mean);
                    a.symmetrize()
                }
                _ => {
                    model.diag_mut().fill(7.0);
                    a.fill_diag(7.0)
                }
            }
        })?;
        operand.pair.check();
    }
    Ok(())
}

fn product<T: Number + Float>(
    world: &Group,
    random: &mut Random,
    [m, k, n]: [usize; 3],
) -> Result<()> {
    let mut operand = |shape: [usize; 2]| random.operand::<T>(world, &shape);
    let mut a = operand([m, k])?;
    let mut b = operand([k, n])?;
    let mut c = operand([m, n])?;
    let alpha = random.number::<T>();
    let zero = T::of(0, 0);
    let beta = if random.one_in(3) {
        zero
    } else {
        random.number()
    };
    a.matrix(&mut |a, left| {
        b.matrix(&mut |b, right| {
            c.matrix(&mut |c, mut model| {
                for ((i, j), c) in model.indexed_iter_mut() {
                    *c = alpha * (0..k).fold(zero, |sum, l| sum + left[(i, l)] * right[(l, j)])
                        + beta * *c;
                }
                c.gemm(alpha, a, b, beta)
            })
        })
    })?;
    c.pair.check();
    Ok(())
}

pub fn products(world: &Group, random: &mut Random) -> Result<()> {
    let products = [
        product::<f32>,
        product::<f64>,
        product::<Complex32>,
        product::<Complex64>,
    ];
    for product in products {
        let sizes = [(); 3].map(|()| random.below(24));
        product(world, random, sizes)?;
    }
    let m = 1 + random.below(20);
    let k = random.below(3) * 9;
    let a = random.pair::<f64, _>(world, Ix2(m, k))?;
    let x = random.pair::<f64, _>(world, Ix1(k))?;
    let mut y = GlobalArray::from_elem(world, m, f64::NAN)?;
    y.gemv(2.0, &a.global, &x.global, 0.0)?;
    assert_eq!(y.to_array()?, 2.0 * a.model.dot(&x.model));
    assert_eq!(
        a.global.matmul(&a.global.t())?.to_array()?,
        a.model.dot(&a.model.t())
    );
    Ok(())
}

/// Makes each of the product's three dimensions in turn too long for a single local product, so
/// that the work is cut into panels.
pub fn many_panels(world: &Group, random: &mut Random) -> Result<()> {
    let sizes = [[9, 1100, 11], [2300, 5, 4], [3, 6, 2300]];
    (sizes.into_iter()).try_for_each(|sizes| product::<f64>(world, random, sizes))
}
