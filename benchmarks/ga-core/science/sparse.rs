//! The sparse product, against `sprs` in one process.

use crate::{pattern, race, report};
use ga_core::Result;
use ga_core::prelude::*;

const SIDE: usize = 100;
const CELLS: usize = SIDE * SIDE * SIDE;

/// The triplets of one cell: its neighbours along each axis of the cube, and then the cell itself.
fn row(cell: usize) -> impl Iterator<Item = (usize, usize, f64)> {
    let neighbours = [1, SIDE, SIDE * SIDE].into_iter().flat_map(move |step| {
        let at = cell / step % SIDE;
        let before = (at > 0).then(|| cell - step);
        let after = (at + 1 < SIDE).then_some(cell + step);
        before.into_iter().chain(after)
    });
    neighbours
        .map(move |other| (cell, other, -1.0))
        .chain([(cell, cell, 6.0)])
}

/// A stencil of 7 points on a cube of 100^3 cells. Both contenders have 32-bit indices.
pub fn stencil(world: &Group) -> Result<()> {
    let rows = (world.rank()..CELLS).step_by(world.size());
    let a = SparseMatrix::from_triplets(world, (CELLS, CELLS), rows.flat_map(row))?;
    let x = GlobalArray::from_shape_fn(world, CELLS, |i| pattern(&[i]))?;
    let mut y = GlobalArray::zeros_like(&x)?;

    // Rank 0 runs `sprs` on the whole matrix. The other ranks give `sprs` no rows.
    let len = if world.rank() == 0 { CELLS } else { 0 };
    let mut triplets = sprs::TriMatI::<f64, u32>::new((len, CELLS));
    for (i, j, value) in (0..len).flat_map(row) {
        triplets.add_triplet(i, j, value);
    }
    let whole = triplets.to_csr::<u32>();
    let input = x.to_array()?.to_vec();
    let mut output = vec![0.0; len];
    let mut run_ours = || y.spmv(1.0, &a, &x, 0.0);
    let mut run_sprs = || {
        output.fill(0.0);
        sprs::prod::mul_acc_mat_vec_csr(whole.view(), &input[..], &mut output[..]);
        Ok(())
    };
    let seconds = race(world, 51, [&mut run_ours, &mut run_sprs])?;
    assert_eq!(y.get(s![..len])?.to_vec(), output);
    report(world, "sparse product", seconds);
    Ok(())
}
