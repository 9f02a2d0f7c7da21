//! Long sums in single precision, on any view and layout.

use ga_core::Result;
use ga_core::prelude::*;
use harness::{Job, on_ranks};

/// Checks that `found` is the sum of `terms` copies of 0.1, within the relative `tolerance`.
/// Pairwise summation of these terms is off by at most 3e-7. A single running sum is off by 1e-3 or
/// more.
#[track_caller]
fn assert_tenths(found: f32, terms: usize, tolerance: f64) {
    let error = (f64::from(found) / (f64::from(0.1_f32) * terms as f64) - 1.0).abs();
    assert!(
        error < tolerance,
        "{found} for {terms} tenths is off by {error:e}"
    );
}

fn reductions(world: &Group, rows: usize) -> Result<()> {
    let layouts = [
        Layout::new((rows, 4)),
        Layout::new((rows, 4)).block_cyclic((16, 4)),
        Layout::new((rows, 4)).on_ranks([0]).ghosts((0, 1)),
    ];
    for layout in layouts {
        let a = GlobalArray::from_elem(world, layout, 0.1_f32)?;
        let part = a.slice(s![.., ..3])?;
        let one = GlobalArray::from_elem(world, (1, 1), 1.0_f32)?;
        let ones = one.broadcast((rows, 3))?;
        for sum in [
            part.sum()?,
            part.dot(&ones)?,
            world.dots(&[(&part, &ones)])?[0],
        ] {
            assert_tenths(sum, 3 * rows, 5e-7);
        }
        assert_tenths(part.mean()?, 1, 5e-7);
        assert_tenths(part.sum_axis(Axis(0))?.get_element(2)?, rows, 5e-7);
        assert_tenths(part.t().mean_axis(Axis(1))?.get_element(0)?, 1, 5e-7);
        let column = a.slice(s![.., 1])?;
        assert_tenths(column.sum_axis(Axis(0))?.get_element(())?, rows, 5e-7);
    }
    // A running sum of doubles also drifts, though by less.
    let a = GlobalArray::from_elem(world, (rows, 4), 0.1_f64)?;
    let part = a.slice(s![.., ..3])?;
    let exact = 0.1 * (3 * rows) as f64;
    for sum in [part.sum()?, part.norm_l1()?, 10.0 * part.norm_l2()?.powi(2)] {
        assert!((sum / exact - 1.0).abs() < 2e-15, "{sum}");
    }
    Ok(())
}

fn products(world: &Group, rows: usize) -> Result<()> {
    let tall = GlobalArray::from_elem(world, (rows, 2), 0.1_f32)?;
    let wide = GlobalArray::from_elem(world, (2, rows), 0.1_f32)?;
    let ones = GlobalArray::from_elem(world, (rows, 2), 1.0_f32)?;
    let vector = GlobalArray::from_elem(world, rows, 1.0_f32)?;
    let mut y = GlobalArray::from_elem(world, 2, 0.05_f32)?;
    for a in [tall.t(), wide.t().t()] {
        y.fill(0.05)?;
        y.gemv(1.0, &a, &vector, 2.0)?;
        assert_tenths(y.get_element(1)?, rows + 1, 3e-6);
        assert_tenths(a.matmul(&ones)?.get_element((1, 0))?, rows, 1e-5);
    }
    let mut total = GlobalArray::zeros(world, ())?;
    total.contract("ij,ij->", 1.0, &tall, &ones, 0.0)?;
    assert_tenths(total.get_element(())?, 2 * rows, 3e-6);

    let own = || (world.rank()..rows).step_by(world.size());
    let row = SparseMatrix::from_triplets(world, (2, rows), own().map(|j| (1, j, 0.1_f32)))?;
    let column = SparseMatrix::from_triplets(world, (rows, 2), own().map(|i| (i, 1, 1.0_f32)))?;
    y.spmv(1.0, &row, &vector, 0.0)?;
    assert_tenths(y.get_element(1)?, rows, 1e-6);
    y.spmv_transposed(0.1, &column, &vector, 0.0)?;
    assert_tenths(y.get_element(1)?, rows, 1e-6);
    let mut square = GlobalArray::zeros(world, (2, 2))?;
    square.spmm(1.0, &row, &ones, 0.0)?;
    assert_tenths(square.get_element((1, 1))?, rows, 1e-6);
    let repeated = SparseMatrix::from_triplets(world, (2, 2), own().map(|_| (1, 1, 0.1_f32)))?;
    for single in [row.matmul(&column)?, repeated] {
        let values = single.local_triplets().map(|(_, _, value)| value);
        assert_tenths(world.sum(values.sum())?, rows, 1e-6);
    }
    Ok(())
}

#[test]
fn long_sums_are_pairwise() {
    on_ranks([Job::over_ucx("AB")], || {
        let world = ga_core::init().unwrap();
        reductions(&world, 100_000).unwrap();
        products(&world, 200_000).unwrap();
    });
}

#[test]
#[ignore = "slow"]
fn sums_of_twenty_million_rows_are_pairwise() {
    let jobs = [Job::ranks(1), Job::over_ucx("AB")];
    on_ranks(jobs.map(|job| job.time_limit(600)), || {
        let world = ga_core::init().unwrap();
        reductions(&world, 20_000_000).unwrap();
        products(&world, 20_000_000).unwrap();
    });
}
