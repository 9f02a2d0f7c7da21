//! The sparse product, against `sprs` in one process.

use crate::{pattern, race, report};
use ga_core::Result;
use ga_core::prelude::*;

const SIDE: usize = 100;
const CELLS: usize = SIDE * SIDE * SIDE;

fn row(cell: usize) -> impl Iterator<Item = (usize, usize, f64)> {
    let neighbours = [1, SIDE, SIDE * SIDE].into_iter().flat_map(move |step| {
        let at = cell / step % SIDE;
        (at > 0)
            .then(|| cell - step)
            .into_iter()
            .chain((at + 1 < SIDE).then_some(cell + step))
    });
    neighbours
        .map(move |other| (cell, other, -1.0))
        .chain([(cell, cell, 6.0)])
}

/// 7 points on 100^3. `sprs` has 32-bit indices too.
pub fn stencil(world: &Group) -> Result<()> {
    let rows = (world.rank()..CELLS).step_by(world.size());
    let a = SparseMatrix::from_triplets(world, (CELLS, CELLS), rows.flat_map(row))?;
    let x = GlobalArray::from_shape_fn(world, CELLS, |i| pattern(&[i]))?;
    let mut y = GlobalArray::zeros_like(&x)?;

    let len = if world.rank() == 0 { CELLS } else { 0 };
    let mut triplets = sprs::TriMatI::<f64, u32>::new((len, CELLS));
    (0..len)
        .flat_map(row)
        .for_each(|(i, j, value)| triplets.add_triplet(i, j, value));
    let (whole, input, mut output) = (
        triplets.to_csr::<u32>(),
        x.to_array()?.to_vec(),
        vec![0.0; len],
    );
    let seconds = race(
        world,
        51,
        [&mut || y.spmv(1.0, &a, &x, 0.0), &mut || {
            output.fill(0.0);
            sprs::prod::mul_acc_mat_vec_csr(whole.view(), &input[..], &mut output[..]);
            Ok(())
        }],
    )?;
    assert_eq!(y.get(s![..len])?.to_vec(), output);
    report(world, "sparse product", seconds);
    Ok(())
}
