//! Sparse products, scans and packing.

use crate::random::{Number, Random};
use crate::refusals::refused;
use ga_core::prelude::*;
use ga_core::{Error, Result};

fn product<T: Number>(world: &Group, random: &mut Random, (m, n): (usize, usize)) -> Result<()> {
    let mut triplets = Vec::new();
    let zero = T::of(0, 0);
    // The first `m` entries lie on diagonals, which gives long runs of consecutive columns. Later
    // entries fall in random columns, so now and then two entries share a place.
    for i in 0..if n == 0 { 0 } else { random.below(3 * m + 1) } {
        let column = if i < m { i % n } else { random.below(n) };
        triplets.push((
            random.below(world.size()),
            (i % m, column, random.number::<T>()),
        ));
    }
    let own = triplets.iter().filter(|(rank, _)| *rank == world.rank());
    let a = SparseMatrix::from_triplets(world, (m, n), own.map(|&(_, triplet)| triplet))?;
    let mut entries = std::collections::BTreeMap::new();
    for &(_, (i, j, value)) in &triplets {
        let entry = entries.entry((i, j)).or_insert(zero);
        *entry = *entry + value;
    }
    let rows = a.local_rows();
    let expected = entries
        .range((rows.start, 0)..(rows.end, 0))
        .map(|(&(i, j), &value)| (i, j, value));
    assert!(a.local_triplets().eq(expected));
    assert_eq!(
        (a.dim(), a.nnz(), world.sum(rows.len())?),
        ((m, n), entries.len(), m)
    );

    if m.max(n) < 30 {
        let dense = Array2::from_shape_fn((m, n), |place| *entries.get(&place).unwrap_or(&zero));
        let transposed = a.transpose()?.balanced()?;
        let mut square = Array2::from_elem((m, m), zero);
        a.matmul(&transposed)?
            .local_triplets()
            .for_each(|(i, j, x)| square[(i, j)] = x);
        for (i, j) in rows.flat_map(|i| (0..m).map(move |j| (i, j))) {
            assert_eq!(
                square[(i, j)],
                (0..n).fold(zero, |sum, k| sum + dense[(i, k)] * dense[(j, k)])
            );
        }
    }

    if m.max(n) < 1000 {
        let width = random.below(20);
        let x = random.pair::<T, _>(world, Ix2(n, width))?;
        let mut y = random.pair::<T, _>(world, Ix2(m, width))?;
        let alpha = random.number::<T>();
        let beta = T::of(random.below(2) as _, 0);
        y.global.spmm(alpha, &a, &x.global, beta)?;
        y.model.mapv_inplace(|y| beta * y);
        for ((&(i, j), &value), k) in entries
            .iter()
            .flat_map(|entry| (0..width).map(move |k| (entry, k)))
        {
            y.model[(i, k)] = y.model[(i, k)] + alpha * value * x.model[(j, k)];
        }
        y.check();
        let u = random.pair::<T, _>(world, Ix1(m))?;
        let mut v = random.pair::<T, _>(world, Ix1(n))?;
        v.global
            .spmv_transposed(alpha, &a, &u.global, T::of(1, 0))?;
        (entries.iter())
            .for_each(|(&(i, j), &value)| v.model[j] = v.model[j] + alpha * value * u.model[i]);
        v.check();
    }

    let mut x = random.operand::<T>(world, &[n])?;
    let mut y = random.operand::<T>(world, &[m])?;
    let alpha = random.number::<T>();
    let beta = if random.one_in(2) {
        zero
    } else {
        random.number()
    };
    x.with(|x, x_model| {
        y.with(|y, mut model| {
            model.mapv_inplace(|y| beta * y);
            (entries.iter())
                .for_each(|(&(i, j), &value)| model[i] = model[i] + alpha * value * x_model[j]);
            y.slice_mut(s![..])?
                .spmv(alpha, &a, &*x.slice(s![..])?, beta)
        })
    })?;
    y.pair.check();
    Ok(())
}

pub fn products(world: &Group, random: &mut Random) -> Result<()> {
    let most = [4, 30, 700][random.below(3)];
    let shape = (random.below(most), random.below(most));
    [
        product::<f32>,
        product::<f64>,
        product::<Complex32>,
        product::<Complex64>,
    ][random.below(4)](world, random, shape)
}

/// Very wide matrices, and rows of very different lengths.
pub fn uneven(world: &Group, _: &mut Random) -> Result<()> {
    let last = usize::MAX - 1 - world.rank();
    let a = SparseMatrix::from_csr(world, usize::MAX, &[5, 5, 8], &[last, 7, last], &[1, 2, 3])?;
    let row = 2 * world.rank() + 1;
    assert!(a.local_triplets().eq([(row, 7, 2), (row, last, 4)]));
    refused(
        SparseMatrix::from_csr(world, 2, &[0, 3], &[0, 1], &[1, 1]),
        "must ascend over 2 entries",
    );
    refused(
        SparseMatrix::from_csr(world, 2, &[0, 1], &[0, 1], &[1, 1]),
        "covers 1 entries, but there are 2",
    );

    // Row `i` has `i` entries.
    let rows = (world.rank()..200).step_by(world.size());
    let triangle = rows.flat_map(|i| (0..i).map(move |j| (i, j, 1)));
    let a = SparseMatrix::from_triplets(world, (200, 200), triangle)?.balanced()?;
    assert!(a.local_triplets().count().abs_diff(a.nnz() / world.size()) <= 250);
    let mut lens = GlobalArray::zeros(world, a.row_layout())?;
    assert!(
        lens.local_bounds()
            .concat()
            .into_iter()
            .eq([a.local_rows()])
    );
    lens.spmv(1, &a, &*GlobalArray::from_elem(world, 200, 1)?, 0)?;
    assert!(lens.to_array()?.into_iter().eq(0..200));
    Ok(())
}

/// Lets the calling rank's address space grow by at most `bytes`.
fn limit_memory(bytes: u64) {
    let pages: u64 = std::fs::read_to_string("/proc/self/statm")
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let most = pages * 4096 + bytes;
    let limit = libc::rlimit {
        rlim_cur: most,
        rlim_max: most,
    };
    // SAFETY: the limit is a valid value.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

#[test]
fn a_product_needs_room_for_its_result_only_and_a_shortage_is_an_error() {
    harness::on_ranks([harness::Job::ranks(2)], || {
        let world = ga_core::init().unwrap();
        let own = |len| (world.rank()..len).step_by(world.size());
        let band = own(4000).flat_map(|i| (0..40).map(move |d| (i, (i + d) % 4000, 1.0)));
        let band = SparseMatrix::from_triplets(&world, (4000, 4000), band).unwrap();
        let column =
            SparseMatrix::from_triplets(&world, (100_000, 1), own(100_000).map(|i| (i, 0, 1.0)))
                .unwrap();
        let row = column.transpose().unwrap();
        limit_memory(64 << 20);
        assert_eq!(band.matmul(&band).unwrap().nnz(), 4000 * 79);
        let endless = (0..).map(|i| (i % 10, 0, 1.0));
        for too_large in [
            column.matmul(&row),
            SparseMatrix::from_triplets(&world, (10, 1), endless),
        ] {
            assert!(
                matches!(too_large, Err(Error::NoRoomForCopy { .. })),
                "{too_large:?}"
            );
        }
    });
}

fn scan(world: &Group, random: &mut Random, len: usize) -> Result<()> {
    let rarity = 1 + random.below(len + 1);
    let flags: Vec<i32> = (0..len)
        .map(|_| -i32::from(random.one_in(rarity)))
        .collect();
    let mask = GlobalArray::from_shape_fn(world, random.layout(world, Ix1(len)), |i| flags[i])?;
    let mut operand = random.operand::<Complex64>(world, &[len])?;
    // This operation is associative but not commutative, so it shows a scan that swaps its
    // operands.
    let combine = |a: Complex64, b: Complex64| Complex64::new(a.re, a.im + b.im);
    operand.with(|a, mut model| {
        let mut a = a.slice_mut(s![..])?;
        let selected: Vec<_> = (0..len).filter(|&i| flags[i] != 0).collect();
        let mut packed = a.pack(&mask)?;
        assert!(
            packed
                .to_array()?
                .iter()
                .eq(selected.iter().map(|&i| &model[i]))
        );
        packed
            .scale(2.0.into())
            .and_then(|()| a.unpack(&mask, &packed))?;
        selected.iter().for_each(|&i| model[i] *= 2.0);
        (1..len)
            .filter(|&i| flags[i] == 0)
            .for_each(|i| model[i] = combine(model[i - 1], model[i]));
        a.scan_segments(&mask, combine)?;
        assert_eq!(a.to_array()?.into_dyn(), model);
        model.accumulate_axis_inplace(Axis(0), |&before, x| *x = combine(before, *x));
        a.scan(combine)
    })?;
    operand.pair.check();
    Ok(())
}

pub fn scans(world: &Group, random: &mut Random) -> Result<()> {
    let most = [6, 80][random.below(2)];
    let len = random.below(most);
    scan(world, random, len)
}

pub fn many_chunks(world: &Group, random: &mut Random) -> Result<()> {
    // With more ranks, these vectors would be too short to give each rank several chunks.
    if world.size() > 2 {
        return Ok(());
    }
    scan(world, random, 140_000)?;
    product::<f64>(world, random, (70_000, 50_000))
}

pub fn refusals(world: &Group, _: &mut Random) -> Result<()> {
    let stray = (world.rank() == world.size() - 1).then_some((1, 3, 1.0));
    let error = SparseMatrix::from_triplets(world, (2, 3), stray).unwrap_err();
    assert!(
        matches!(
            error,
            Error::OutOfBounds {
                axis: 1,
                index: 3,
                len: 3,
                ..
            }
        ),
        "{error}"
    );
    let a = SparseMatrix::from_triplets(world, (2, 3), [(0, 0, 1.0)])?;
    let x = GlobalArray::from_elem(world, 3, 1.0)?;
    let mut y = GlobalArray::from_elem(world, 2, f64::NAN)?;
    refused(
        y.spmv(1.0, &a, &*x.slice(s![1..])?, 0.0),
        "expected [3], found [2]",
    );
    y.spmv(1.0, &a, &x, 0.0)?;
    assert_eq!(y.to_array()?, array![world.size() as f64, 0.0]);
    refused(a.matmul(&a), "expected [3, 3], found [2, 3]");
    let mask = GlobalArray::from_elem(world, 2, 1)?;
    refused(y.unpack(&mask, &x), "expected [2], found [3]");
    refused(x.pack(&mask), "expected [3], found [2]");
    Ok(())
}
