//! Conjugate gradients on a dense, positive definite matrix. The result is checked against a known solution.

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
    let mut residual = x.duplicate()?;
    let mut a_direction = x.duplicate()?;
    residual.gemv(1.0, &a, &solution, 0.0)?;
    let mut direction = residual.duplicate()?;
    let mut squared_norm = residual.dot(&residual)?;
    let mut steps = 0;
    while squared_norm > 1e-22 && steps < N {
        // Moves `x` along the direction, to where the error is least.
        a_direction.gemv(1.0, &a, &direction, 0.0)?;
        let alpha = squared_norm / direction.dot(&a_direction)?;
        x.scaled_add(alpha, &direction)?;
        residual.scaled_add(-alpha, &a_direction)?;

        // The next direction is the residual, made conjugate to the directions before it.
        let next_squared_norm = residual.dot(&residual)?;
        let beta = next_squared_norm / squared_norm;
        direction.zip_mut_with(&residual, |p, r| *p = r + beta * *p)?;
        squared_norm = next_squared_norm;
        steps += 1;
    }

    x.scaled_add(-1.0, &solution)?;
    let error = x.norm_l2()?;
    assert!(error < 1e-10, "the solution is off by {error}");
    if world.rank() == 0 {
        println!("cg: {steps} steps, off by {error:.1e}");
    }
    Ok(())
}
