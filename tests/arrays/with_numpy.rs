//! Solvers and decompositions against NumPy, on seeded, badly scaled and rank-deficient matrices.

use crate::files::between_scripts;
use ga_core::prelude::*;
use ga_core::{Float, Result};

const WRITE: &str = include_str!("data/matrices.py");
const COMPARE: &str = include_str!("data/compare_solutions.py");

fn solve_case<T: Float>(world: &Group, file: &mut NpzReader, name: &str) -> Result<()> {
    let a = file.load::<T, Ix2>(name)?;
    let b = file.load::<T, Ix2>(&format!("b {name}"))?;
    let (q, r) = a.qr()?;
    let (u, values, vt) = a.svd()?;
    let qr = Qr::new(&a)?;
    let values = GlobalArray::from_array(world, &values)?;
    let least = a.solve_lstsq(&b)?;
    let again = qr.solve(&b)?;
    let arrays = [
        ("q", &q),
        ("r", &r),
        ("u", &u),
        ("vt", &vt),
        ("lstsq", &least),
        ("qr_solve", &again),
    ];
    let mut results = (arrays.iter()).fold(Checkpoint::new(), |all, (name, array)| {
        all.array(name, array)
    });
    results = results
        .array("values", &values)
        .scalar("rank", qr.rank() as i64);
    results = results.scalar("qr_rcond", qr.rcond()?);
    let path = format!("{name}.npz");
    if a.dim().0 != a.dim().1 || name.contains("deficient") {
        return results.save(world, path);
    }
    let lu = Lu::new(&a)?;
    let inverse = a.inverse()?;
    let x = lu.solve(&b)?;
    let (sign, log) = lu.log_determinant()?;
    results = results.array("solve", &x).array("inverse", &inverse);
    results = results
        .scalar("sign", sign)
        .scalar("log", log)
        .scalar("rcond", lu.rcond()?);
    results = results
        .scalar("det", lu.determinant()?)
        .scalar("qr_det", qr.determinant()?);
    if !name.contains("definite") {
        return results.save(world, path);
    }
    let cholesky = Cholesky::new(&a)?;
    let l = cholesky.l()?;
    let x = cholesky.solve(&b)?;
    results = results.array("l", &l).array("cholesky_solve", &x);
    results = results.scalar("cholesky_rcond", cholesky.rcond()?);
    results
        .scalar("cholesky_log", cholesky.log_determinant()?.1)
        .save(world, path)
}

fn solve_all(world: &Group) -> Result<()> {
    let mut file = NpzReader::open(world, "matrices.npz")?;
    for name in file.names().to_vec() {
        match name.split(' ').next() {
            Some("real") => solve_case::<f64>(world, &mut file, &name)?,
            Some("complex") => solve_case::<Complex64>(world, &mut file, &name)?,
            _ => (),
        }
    }
    Ok(())
}

#[test]
fn solvers_and_decompositions_agree() {
    between_scripts("solvers", WRITE, solve_all, COMPARE);
}
