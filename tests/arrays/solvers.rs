//! Dense linear algebra on views of any layout. `ndarray` checks the equations that define each result.

use crate::random::{Number, Random};
use crate::refusals::refused;
use ga_core::prelude::*;
use ga_core::{Error, Float, Result};

type Matrix = Array2<Complex64>;

/// An element type under test. The models hold complex doubles, whatever that type is.
trait Scalar: Number + Float<RealPart: Into<f64>> {
    const TOLERANCE: f64;
    fn wide(self) -> Complex64;
    fn narrow(wide: Complex64) -> Self;
}

macro_rules! scalars {
    ($($type:ty: $tolerance:literal, $wide:expr, $narrow:expr;)*) => {$(
        impl Scalar for $type {
            const TOLERANCE: f64 = $tolerance;
            fn wide(self) -> Complex64 { $wide(self) }
            fn narrow(wide: Complex64) -> Self { $narrow(wide) }
        }
    )*};
}

scalars! {
    f32: 1e-5, |x: f32| f64::from(x).into(), |z: Complex64| z.re as f32;
    f64: 1e-12, Complex64::from, |z: Complex64| z.re;
    Complex32: 1e-5, |z: Self| Complex64::new(z.re.into(), z.im.into()), |z: Complex64| Self::new(z.re as f32, z.im as f32);
    Complex64: 1e-12, |z| z, |z| z;
}

fn adjoint(a: &Matrix) -> Matrix {
    a.t().mapv(|z| z.conj())
}

fn norm(a: &Matrix) -> f64 {
    a.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt()
}

/// Panics unless the product of `a` and `b` equals `c`, to within the rounding of such a product.
#[track_caller]
fn assert_product<T: Scalar>(a: &Matrix, b: &Matrix, c: &Matrix) {
    let error = norm(&(a.dot(b) - c));
    let scale = norm(a) * norm(b) + norm(c);
    assert!(
        error <= T::TOLERANCE * scale,
        "{:?} by {:?} is off by {error}",
        a.dim(),
        b.dim()
    );
}

fn model<T: Scalar>(patch: &Patch<T, Ix2>) -> Result<Matrix> {
    Ok(patch.to_array()?.mapv(T::wide))
}

type Body<'a, T, R> = dyn FnMut(&Patch<T, Ix2>, &mut Random) -> Result<R> + 'a;

/// Calls `body` with a random view that holds `values`.
fn placed<T: Scalar, R>(
    world: &Group,
    random: &mut Random,
    values: &Matrix,
    body: &mut Body<T, R>,
) -> Result<R> {
    random
        .operand::<T>(world, values.shape())?
        .with(|patch, _| {
            let mut patch = patch.slice_mut(s![.., ..])?;
            patch.indexed_mapv_inplace(|index, _| T::narrow(values[index]))?;
            body(&patch, random)
        })
}

/// A random matrix whose diagonal dominates, which gives the matrix full rank.
fn full_rank<T: Scalar>(random: &mut Random, (m, n): (usize, usize)) -> Matrix {
    let mut a = random.values::<T, _>(Ix2(m, n)).mapv(T::wide);
    a.diag_mut().mapv_inplace(|x| x + 13.0 * m.max(n) as f64);
    a
}

fn hermitian<T: Scalar>(world: &Group, random: &mut Random, n: usize) -> Result<()> {
    let a = random.values::<T, _>(Ix2(n, n)).mapv(T::wide);
    let b = full_rank::<T>(random, (n, n));
    let a = &a + adjoint(&a);
    let b = &b + adjoint(&b);
    let identity = Matrix::eye(n);
    let lower = |a: &Matrix| {
        Matrix::from_shape_fn(
            (n, n),
            |(i, j)| if j > i { f64::NAN.into() } else { a[(i, j)] },
        )
    };
    let check = |(values, vectors): (Array1<T::RealPart>, GlobalArray2<T>), b: &Matrix| {
        let values = values.mapv(Into::<f64>::into);
        let x = model(&vectors)?;
        assert!(values.iter().is_sorted() && values.len() == n);
        assert_product::<T>(&a, &x, &(b.dot(&x) * values.mapv(Complex64::from)));
        assert_product::<T>(&adjoint(&x), &b.dot(&x), &identity);
        Ok(())
    };
    placed::<T, _>(world, random, &lower(&a), &mut |global_a, random| {
        check(global_a.eigh()?, &identity)?;
        placed::<T, _>(world, random, &lower(&b), &mut |global_b, _| {
            let l = model(&*global_b.cholesky()?)?;
            assert!(
                l.indexed_iter()
                    .all(|((i, j), x)| j <= i || *x == Complex64::ZERO)
            );
            assert_product::<T>(&l, &adjoint(&l), &b);
            check(global_a.eigh_generalized(global_b)?, &b)
        })
    })
}

fn systems<T: Scalar>(world: &Group, random: &mut Random, n: usize) -> Result<()> {
    for m in [n, n + 1 + random.below(n + 1), random.below(n + 1)] {
        // Reversing the rows makes LU pivot.
        let a = full_rank::<T>(random, (m, n)).slice_move(s![..;-1, ..]);
        let columns = 1 + random.below(n + 1);
        let b = random.values::<T, _>(Ix2(m, columns)).mapv(T::wide);
        placed::<T, _>(world, random, &a, &mut |global_a, random| {
            let x = placed::<T, _>(world, random, &b, &mut |b, _| {
                let x = if m == n {
                    global_a.solve(b)?
                } else {
                    global_a.solve_lstsq(b)?
                };
                let first = global_a.solve_lstsq(&*b.index_axis(Axis(1), 0)?)?;
                let x = model(&x)?;
                let first = model(&*first.slice(s![.., NewAxis])?)?;
                assert_product::<T>(&Matrix::eye(n), &first, &x.slice(s![.., ..1]).to_owned());
                Ok(x)
            })?;
            assert_product::<T>(&adjoint(&a).dot(&a), &x, &adjoint(&a).dot(&b));
            if m == n {
                assert_product::<T>(&a, &model(&*global_a.inverse()?)?, &Matrix::eye(n));
            } else if m < n {
                // The solution of least norm is a combination of the rows.
                let weights = placed::<T, _>(world, random, &adjoint(&a), &mut |rows, random| {
                    placed::<T, _>(world, random, &x, &mut |x, _| model(&*rows.solve_lstsq(x)?))
                })?;
                assert_product::<T>(&adjoint(&a), &weights, &x);
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn all<T: Scalar>(world: &Group, random: &mut Random, n: usize) -> Result<()> {
    hermitian::<T>(world, random, n).and_then(|()| systems::<T>(world, random, n))
}

pub fn small(world: &Group, random: &mut Random) -> Result<()> {
    for all in [all::<f32>, all::<f64>, all::<Complex32>, all::<Complex64>] {
        let n = random.below(12);
        all(world, random, n)?;
    }
    Ok(())
}

pub fn large(world: &Group, random: &mut Random, sizes: [usize; 2]) -> Result<()> {
    all::<f64>(world, random, sizes[0]).and_then(|()| all::<Complex64>(world, random, sizes[1]))
}

pub fn refusals(world: &Group, random: &mut Random) -> Result<()> {
    let of = |a: Array2<f64>| GlobalArray::from_shape_fn(world, a.dim(), |index| a[index]);
    let ones = |n| GlobalArray::from_elem(world, n, 1.0);
    for n in [3, 4, 9, 70] {
        // These matrices are singular, but rounding leaves most of them with no pivot of exactly 0.
        let deficient = random
            .values::<f64, _>(Ix2(n, n - 1))
            .dot(&random.values(Ix2(n - 1, n)));
        let a = of(deficient)?;
        assert_eq!(a.solve(&*ones(n)?).err(), Some(Error::Singular));
        assert_eq!(a.inverse().err(), Some(Error::Singular));
    }
    // Least squares accepts a matrix of any rank, and gives the solution of least norm.
    for (shape, value, least) in [
        ((2, 2), 0.0, 0.0),
        ((3, 2), 0.0, 0.0),
        ((3, 2), 1.0, 0.5),
        ((2, 3), 1.0, 1.0 / 3.0),
    ] {
        let x = of(Array2::from_elem(shape, value))?.solve_lstsq(&*ones(shape.0)?)?;
        assert!(
            x.to_array()?.iter().all(|x| (x - least).abs() < 1e-15),
            "{x}"
        );
    }
    let flat = of(Array2::ones((70, 66)))?;
    assert_eq!(
        flat.slice(s![..66, ..])?.cholesky().err(),
        Some(Error::NotPositiveDefinite)
    );
    let units = of(array![[1e-150, 1e-140], [1e150, -1e160]])?;
    let x = units.solve(&*of(array![[3e-150], [1e150]])?)?.to_array()?;
    assert!(
        (x[(0, 0)] - 2.0).abs() < 1e-14 && (x[(1, 0)] - 1e-10).abs() < 1e-24,
        "{x}"
    );
    for scale in [1e-200, 1e200] {
        let values = of(array![[2.0, 1.0], [1.0, 2.0]] * scale)?.eigh()?.0 / scale;
        assert!(
            (values[0] - 1.0).abs() + (values[1] - 3.0).abs() < 1e-14,
            "{values}"
        );
    }

    let indefinite = of(array![[1.0, 2.0], [2.0, 1.0]])?;
    let holed = of(array![[1.0, 0.0], [f64::NAN, 1.0]])?;
    assert_eq!(
        indefinite.cholesky().err(),
        Some(Error::NotPositiveDefinite)
    );
    assert_eq!(
        indefinite.eigh_generalized(&indefinite).err(),
        Some(Error::NotPositiveDefinite)
    );
    for error in [
        holed.eigh().err(),
        holed.inverse().err(),
        indefinite.solve(&holed).err(),
    ] {
        assert_eq!(error, Some(Error::NotFinite));
    }
    refused(
        indefinite.slice(s![..1, ..])?.eigh(),
        "[1, 2] is not square",
    );
    refused(indefinite.solve(&*ones(3)?), "expected [2], found [3]");
    refused(
        indefinite.solve(&*holed.broadcast((2, 2, 2))?),
        "1 or 2 axes, not 3",
    );
    let huge = ones(1)?.broadcast((1 << 19, 1 << 19))?.eigh().map(drop);
    match crate::features::with_scalapack() && world.size() > 1 {
        true => refused(huge, "2^29 elements on each rank"),
        false => assert!(matches!(
            huge,
            Err(Error::TooLargeToGather {
                bytes: 0x200_0000_0000,
                ..
            })
        )),
    }
    Ok(())
}
