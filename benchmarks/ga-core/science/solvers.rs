//! `solve` and `eigh` of regular blocks, against ScaLAPACK on a matrix that is already dealt out for it.

use crate::{race, report};
use ga_core::Result;
use ga_core::prelude::*;
use std::ffi::c_char;

const N: i32 = 2000;
const BLOCK: i32 = 64;

type Descriptor = [i32; 9];

#[rustfmt::skip]
unsafe extern "C" {
    fn Cblacs_get(context: i32, what: i32, value: &mut i32);
    fn Cblacs_gridinit(context: &mut i32, order: *const c_char, rows: i32, columns: i32);
    fn pdgesv_(n: &i32, nrhs: &i32, a: *mut f64, ia: &i32, ja: &i32, desca: &Descriptor, ipiv: *mut i32,
        b: *mut f64, ib: &i32, jb: &i32, descb: &Descriptor, info: &mut i32);
    fn pdsyevd_(jobz: &u8, uplo: &u8, n: &i32, a: *mut f64, ia: &i32, ja: &i32, desca: &Descriptor, w: *mut f64,
        z: *mut f64, iz: &i32, jz: &i32, descz: &Descriptor, work: *mut f64, lwork: &i32, iwork: *mut i32,
        liwork: &i32, info: &mut i32, jobz_len: usize, uplo_len: usize);
}

/// Symmetric, and with no structure.
fn element((i, j): (usize, usize)) -> f64 {
    ((i * j * 7919 + (i + j) * (i + j) * 31 + i.abs_diff(j)) % 10007) as f64 / 10007.0 - 0.5
}

/// The matrix, this rank's columns of it on a grid of one row, and their descriptor.
fn matrices(world: &Group) -> Result<(GlobalArray2<f64>, Vec<f64>, Descriptor)> {
    let (n, mut context) = (N as usize, 0);
    // SAFETY: MPI has been started, and every rank calls this.
    unsafe {
        Cblacs_get(0, 0, &mut context);
        Cblacs_gridinit(&mut context, c"Row".as_ptr(), 1, world.size() as i32);
    }
    let columns = (0..n).filter(|j| j / BLOCK as usize % world.size() == world.rank());
    let own = columns
        .flat_map(|j| (0..n).map(move |i| element((i, j))))
        .collect();
    let whole = GlobalArray::from_shape_fn(world, (n, n), element)?;
    Ok((whole, own, [1, context, N, N, BLOCK, BLOCK, 0, 0, N]))
}

pub fn solve(world: &Group) -> Result<()> {
    const REPEATS: usize = 15;
    let ((a, own, da), b) = (
        matrices(world)?,
        GlobalArray::from_elem(world, N as usize, 1.0)?,
    );
    let (mut copies, mut used) = (vec![own; REPEATS], 0);
    let (mut ours, mut direct, mut db) = (b.duplicate()?, Vec::new(), da);
    db[3] = 1;
    let seconds = race(
        world,
        REPEATS,
        [&mut || a.solve(&b).map(|x| ours = x), &mut || {
            let (mut pivots, mut info) = (vec![0; (N + BLOCK) as usize], 0);
            (direct, used) = (vec![1.0; N as usize], used + 1);
            let (a, b) = (copies[used - 1].as_mut_ptr(), direct.as_mut_ptr());
            // SAFETY: the arrays have the sizes that the descriptors and the routine ask for.
            unsafe {
                pdgesv_(
                    &N,
                    &1,
                    a,
                    &1,
                    &1,
                    &da,
                    pivots.as_mut_ptr(),
                    b,
                    &1,
                    &1,
                    &db,
                    &mut info,
                )
            };
            assert_eq!(info, 0);
            Ok(())
        }],
    )?;
    assert!((ours.get_element(7)? / world.broadcast(0, direct[7])? - 1.0).abs() < 1e-6);
    report(world, "solve", seconds);
    Ok(())
}

pub fn eigh(world: &Group) -> Result<()> {
    const REPEATS: usize = 5;
    let ((a, own, da), mut values) = (matrices(world)?, vec![0.0; N as usize]);
    let (mut vectors, mut work) = (own.clone(), vec![0.0; 3 * own.len() + 1000 * N as usize]);
    let (mut copies, mut integers) = (vec![own; REPEATS].into_iter(), vec![0; 10 * N as usize]);
    let mut ours = Array1::zeros(0);
    let seconds = race(
        world,
        REPEATS,
        [&mut || a.eigh().map(|found| ours = found.0), &mut || {
            let (mut a, lens, mut info) = (
                copies.next().expect("one each"),
                [work.len() as i32, 10 * N],
                0,
            );
            let [a, w, z, work] =
                [&mut a, &mut values, &mut vectors, &mut work].map(|it| it.as_mut_ptr());
            // SAFETY: the arrays have the sizes that the descriptors and the routine ask for.
            #[rustfmt::skip]
        unsafe {
            pdsyevd_(&b'V', &b'L', &N, a, &1, &1, &da, w, z, &1, &1, &da, work, &lens[0],
                integers.as_mut_ptr(), &lens[1], &mut info, 1, 1)
        };
            assert_eq!(info, 0);
            Ok(())
        }],
    )?;
    assert!(
        ours.iter()
            .zip(values)
            .all(|(ours, direct)| (ours - direct).abs() < 1e-10)
    );
    report(world, "eigh", seconds);
    Ok(())
}
