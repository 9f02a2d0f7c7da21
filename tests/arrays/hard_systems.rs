//! Systems in awkward units, and matrices that defeat partial pivoting.

use crate::random::Random;
use crate::refusals::refused;
use ga_core::prelude::*;
use ga_core::{Error, Result};
use harness::{Job, on_ranks};

#[track_caller]
fn assert_near(found: &Patch<f64, Ix1>, expected: &[f64], tolerance: f64) {
    let found = found.to_array().unwrap();
    let mut errors = found
        .iter()
        .zip(expected)
        .map(|(found, expected)| (found / expected - 1.0).abs());
    assert!(
        errors.all(|error| error < tolerance),
        "{found:e} is not {expected:?}"
    );
}

fn solve(world: &Group, a: &Array2<f64>, b: &Array1<f64>) -> Result<GlobalArray1<f64>> {
    GlobalArray::from_array(world, a)?.solve(&*GlobalArray::from_array(world, b)?)
}

pub fn units(world: &Group, _: &mut Random) -> Result<()> {
    let tridiagonal = array![[4.0, -1.0, 0.0], [-1.0, 4.0, -1.0], [0.0, -1.0, 4.0]];
    let b = array![3.0, 2.0, 3.0];
    let units = array![1e16, 1.0, 1.0];
    assert_near(
        &solve(world, &(&tridiagonal * &units), &b)?,
        &[1e-16, 1.0, 1.0],
        1e-14,
    );
    let by_rows = (&tridiagonal * &units).reversed_axes();
    assert_near(&solve(world, &by_rows, &(&b * &units))?, &[1.0; 3], 1e-14);

    // The matrix of a late step of DIIS, which chemistry codes use to speed up an iteration. By
    // then the residuals are tiny beside the border of -1.
    for small in [1e-14, 1e-24] {
        let diis = array![
            [1.0, 0.0, 0.0, -1.0],
            [0.0, small, 0.0, -1.0],
            [0.0, 0.0, small / 2.0, -1.0],
            [-1.0, -1.0, -1.0, 0.0]
        ];
        let x = solve(world, &diis, &array![0.0, 0.0, 0.0, -1.0])?;
        assert_near(&x, &[small / 3.0, 1.0 / 3.0, 2.0 / 3.0, small / 3.0], 1e-13);
    }
    for (diagonal, b) in [
        ([1e200, 1e-200], [1e200, 1e-200]),
        ([1e300, 1e300], [1e300, 1e270]),
        ([1e-300, 1e-300], [1e-290, 1e-310]),
    ] {
        let x = solve(world, &Array2::from_diag(&arr1(&diagonal)), &arr1(&b))?;
        assert_near(&x, &[b[0] / diagonal[0], b[1] / diagonal[1]], 1e-15);
    }
    let overflows = solve(world, &array![[1e-200]], &array![1e200]);
    assert!(matches!(overflows, Err(Error::Inaccurate { .. })));
    Ok(())
}

fn growth(world: &Group, n: usize) -> Result<()> {
    let wilkinson = Array2::from_shape_fn((n, n), |(i, j)| match i == j || j == n - 1 {
        true => 1.0,
        false => -f64::from(i > j),
    });
    let x = Array1::from_shape_fn(n, |i| 2.0 + (i as f64).sin());
    assert_near(
        &solve(world, &wilkinson, &wilkinson.dot(&x))?,
        &x.to_vec(),
        1e-11,
    );
    let a = GlobalArray::from_array(world, &wilkinson)?;
    let mut identity = a.matmul(&a.inverse()?)?;
    identity.shift_diag(-1.0)?;
    assert!(identity.norm_max()? < 1e-11);
    let lu = Lu::new(&a)?;
    let (sign, log) = lu.log_determinant()?;
    assert!(
        sign == 1.0 && (log / 2_f64.ln() - (n - 1) as f64).abs() < 1e-8,
        "{sign} {log}"
    );
    assert!((0.9..3.0).contains(&(lu.rcond()? * n as f64)));
    Ok(())
}

fn line(world: &Group, points: usize) -> Result<()> {
    let time = |i| 1.7e9 + i as f64 / points as f64;
    let a = GlobalArray::from_shape_fn(world, (points, 2), |(i, j)| [1.0, time(i)][j])?;
    let b = GlobalArray::from_shape_fn(world, points, |i| 5.0 + 3.0 * (time(i) - 1.7e9))?;
    assert_near(&a.solve_lstsq(&b)?, &[5.0 - 3.0 * 1.7e9, 3.0], 1e-4);
    Ok(())
}

#[test]
fn growth_in_lu_and_a_line_far_from_the_origin() {
    on_ranks([Job::over_ucx("AAB")], || {
        let world = ga_core::init().unwrap();
        for n in [40, 70] {
            growth(&world, n).unwrap();
        }
        line(&world, 100_000).unwrap();
    });
}

#[test]
#[ignore = "slow"]
fn growth_that_overflows_and_a_line_of_ten_million_points() {
    on_ranks([Job::ranks(1), Job::over_ucx("AAB")], || {
        let world = ga_core::init().unwrap();
        growth(&world, 1100).and(line(&world, 10_000_000)).unwrap();
    });
}

pub fn singular_and_empty(world: &Group, _: &mut Random) -> Result<()> {
    let flat = GlobalArray::from_elem(world, (3, 3), 1.0_f64)?;
    let lu = Lu::new(&flat)?;
    assert!(lu.determinant()? == 0.0 && lu.rcond()? < 1e-15);
    let doubled = GlobalArray::from_array(world, &array![[1e10, 2e10], [2e10, 4e10]])?;
    assert_eq!(
        Lu::new(&doubled)?.log_determinant()?,
        (0.0, f64::NEG_INFINITY)
    );
    assert_eq!(lu.solve(&flat).err(), Some(Error::Singular));
    let nearly = GlobalArray::from_array(world, &array![[1.0, 1.0], [1.0, 1.0 + 4e-16]])?;
    assert_eq!(
        Cholesky::new(&nearly)?.solve(&nearly).err(),
        Some(Error::Singular)
    );
    refused(
        Qr::new(&*flat.slice(s![1.., ..])?)?.determinant(),
        "[2, 3] is not square",
    );

    let empty = flat.slice(s![..0, ..0])?;
    let determinants = [
        Lu::new(&empty)?.determinant()?,
        Cholesky::new(&empty)?.determinant()?,
        Qr::new(&empty)?.determinant()?,
    ];
    assert_eq!(determinants, [1.0; 3]);
    let no_rows = flat.slice(s![..0, ..])?;
    assert_eq!(
        (no_rows.qr()?.1.dim(), no_rows.svd()?.2.dim()),
        ((0, 3), (0, 3))
    );
    Ok(())
}
