//! Conjugate gradients on a dense, positive definite matrix. They must find a known solution.

use ga_core::prelude::*;

const N: usize = 300;

/// Runs on any number of ranks.
pub fn main() -> ga_core::Result<()> {
    let world = ga_core::init()?;
    let entry = |(i, j): (usize, usize)| 1.0 / (1 + i.abs_diff(j)) as f64;
    let mut a = GlobalArray::from_shape_fn(&world, (N, N), entry)?;
    a.shift_diag(1.0)?;
    let solution = GlobalArray::from_shape_fn(&world, N, |i| (i as f64).sin())?;

    // From x = 0, the residual is the right-hand side.
    let mut x = GlobalArray::zeros_like(&solution)?;
    let (mut residual, mut image) = (x.duplicate()?, x.duplicate()?);
    residual.gemv(1.0, &a, &solution, 0.0)?;
    let mut direction = residual.duplicate()?;
    let (mut square, mut steps) = (residual.dot(&residual)?, 0);
    while square > 1e-22 && steps < N {
        image.gemv(1.0, &a, &direction, 0.0)?;
        let alpha = square / direction.dot(&image)?;
        x.scaled_add(alpha, &direction)?;
        residual.scaled_add(-alpha, &image)?;
        let next = residual.dot(&residual)?;
        direction.zip_mut_with(&residual, |p, r| *p = r + next / square * *p)?;
        (square, steps) = (next, steps + 1);
    }

    x.scaled_add(-1.0, &solution)?;
    let error = x.norm_l2()?;
    assert!(error < 1e-10, "the solution is off by {error}");
    if world.rank() == 0 {
        println!("cg: {steps} steps, off by {error:.1e}");
    }
    Ok(())
}
