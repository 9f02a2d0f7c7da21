//! `solve` and `eigh` of regular blocks, against ScaLAPACK on a matrix that is already dealt out for it.

use crate::{race, report};
use ga_core::Result;
use ga_core::prelude::*;
use std::ffi::c_char;

const N: i32 = 2000;
const BLOCK: i32 = 64;

/// ScaLAPACK's description of a distributed matrix, which is nine integers.
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor {
    kind: i32,
    context: i32,
    rows: i32,
    columns: i32,
    block_rows: i32,
    block_columns: i32,
    first_grid_row: i32,
    first_grid_column: i32,
    leading_dimension: i32,
}

/// The `kind` of a dense, block-cyclic matrix.
const DENSE: i32 = 1;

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

/// The same matrix in the form that each contender takes.
struct Matrices {
    global: GlobalArray2<f64>,
    /// This rank's columns, on a grid of one row.
    own_columns: Vec<f64>,
    descriptor: Descriptor,
}

fn matrices(world: &Group) -> Result<Matrices> {
    let n = N as usize;
    let mut context = 0;
    // SAFETY: MPI has been started, and every rank calls this.
    unsafe {
        Cblacs_get(0, 0, &mut context);
        Cblacs_gridinit(&mut context, c"Row".as_ptr(), 1, world.size() as i32);
    }
    let mut own_columns = Vec::new();
    for j in 0..n {
        let owner = j / BLOCK as usize % world.size();
        if owner == world.rank() {
            own_columns.extend((0..n).map(|i| element((i, j))));
        }
    }
    Ok(Matrices {
        global: GlobalArray::from_shape_fn(world, (n, n), element)?,
        own_columns,
        descriptor: Descriptor {
            kind: DENSE,
            context,
            rows: N,
            columns: N,
            block_rows: BLOCK,
            block_columns: BLOCK,
            first_grid_row: 0,
            first_grid_column: 0,
            leading_dimension: N,
        },
    })
}

pub fn solve(world: &Group) -> Result<()> {
    const REPEATS: usize = 15;
    let Matrices {
        global,
        own_columns,
        descriptor,
    } = matrices(world)?;
    let b = GlobalArray::from_elem(world, N as usize, 1.0)?;
    let descriptor_of_b = Descriptor {
        columns: 1,
        ..descriptor
    };
    // ScaLAPACK overwrites its matrix, so each repeat has a copy that is made beforehand.
    let mut copies = vec![own_columns; REPEATS];
    let mut unused_copies = copies.iter_mut();
    let mut ours = b.duplicate()?;
    let mut direct = Vec::new();
    let mut run_ours = || {
        ours = global.solve(&b)?;
        Ok(())
    };
    let mut run_direct = || {
        let mut pivots = vec![0; (N + BLOCK) as usize];
        let mut info = 0;
        direct = vec![1.0; N as usize];
        let a = unused_copies.next().expect("each repeat has a copy");
        // SAFETY: the arrays have the sizes that the descriptors and the routine ask for.
        #[rustfmt::skip]
        unsafe {
            pdgesv_(&N, &1, a.as_mut_ptr(), &1, &1, &descriptor, pivots.as_mut_ptr(),
                direct.as_mut_ptr(), &1, &1, &descriptor_of_b, &mut info)
        };
        assert_eq!(info, 0);
        Ok(())
    };
    let seconds = race(world, REPEATS, [&mut run_ours, &mut run_direct])?;
    assert!((ours.get_element(7)? / world.broadcast(0, direct[7])? - 1.0).abs() < 1e-6);
    report(world, "solve", seconds);
    Ok(())
}

pub fn eigh(world: &Group) -> Result<()> {
    const REPEATS: usize = 5;
    let Matrices {
        global,
        own_columns,
        descriptor,
    } = matrices(world)?;
    let mut values = vec![0.0; N as usize];
    let mut vectors = own_columns.clone();
    let mut work = vec![0.0; 3 * own_columns.len() + 1000 * N as usize];
    let mut copies = vec![own_columns; REPEATS].into_iter();
    let mut integer_work = vec![0; 10 * N as usize];
    let work_len = work.len() as i32;
    let integer_work_len = integer_work.len() as i32;
    let mut ours = Array1::zeros(0);
    let mut run_ours = || {
        let (eigenvalues, _eigenvectors) = global.eigh()?;
        ours = eigenvalues;
        Ok(())
    };
    let mut run_direct = || {
        let mut a = copies.next().expect("each repeat has a copy");
        let mut info = 0;
        // SAFETY: the arrays have the sizes that the descriptors and the routine ask for.
        #[rustfmt::skip]
        unsafe {
            pdsyevd_(&b'V', &b'L', &N, a.as_mut_ptr(), &1, &1, &descriptor, values.as_mut_ptr(),
                vectors.as_mut_ptr(), &1, &1, &descriptor, work.as_mut_ptr(), &work_len,
                integer_work.as_mut_ptr(), &integer_work_len, &mut info, 1, 1)
        };
        assert_eq!(info, 0);
        Ok(())
    };
    let seconds = race(world, REPEATS, [&mut run_ours, &mut run_direct])?;
    let mut pairs = ours.iter().zip(values);
    assert!(pairs.all(|(ours, direct)| (ours - direct).abs() < 1e-10));
    report(world, "eigh", seconds);
    Ok(())
}
