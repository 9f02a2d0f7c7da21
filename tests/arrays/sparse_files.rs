//! Sparse matrices from SciPy's files and from Matrix Market's, and the examples that read users' files.

#[path = "../../ga-core/examples/pagerank.rs"]
#[expect(dead_code, reason = "its `main` only reads the command line")]
mod pagerank;
#[path = "../../ga-core/examples/pca.rs"]
#[expect(dead_code, reason = "its `main` only reads the command line")]
mod pca;

use crate::files::between_scripts;
use crate::refusals::refused;
use ga_core::prelude::*;
use ga_core::{Element, Result};

const WRITE: &str = include_str!("data/sparse_files.py");

fn assert_holds<T: Element>(world: &Group, a: SparseMatrix<T>, dense: &str) -> Result<()> {
    let expected = GlobalArray2::<T>::load(world, dense)?.to_array()?;
    let mut found = expected.mapv(|_| T::zeroed());
    a.local_triplets()
        .for_each(|(i, j, value)| found[(i, j)] = value);
    let own = s![a.local_rows(), ..];
    assert_eq!(
        (a.dim(), found.slice(own)),
        (expected.dim(), expected.slice(own)),
        "{dense}"
    );
    Ok(())
}

fn formats(world: &Group) -> Result<()> {
    for format in ["coo", "csr", "csc", "bsr", "dia"] {
        assert_holds::<f64>(
            world,
            SparseMatrix::load_npz(world, format!("{format}.npz"))?,
            "integer.npy",
        )?;
    }
    assert_eq!(
        SparseMatrix::<f32>::load_npz(world, "empty.npz")?.dim(),
        (3, 4)
    );
    for name in [
        "integer",
        "real",
        "symmetric",
        "skew",
        "pattern",
        "signs",
        "real_hermitian",
    ] {
        let a = SparseMatrix::<f64>::load_matrix_market(world, format!("{name}.mtx"))?;
        assert_holds(world, a, &format!("{name}.npy"))?;
    }
    assert_holds::<Complex64>(
        world,
        SparseMatrix::load_matrix_market(world, "hermitian.mtx")?,
        "hermitian.npy",
    )?;
    assert_holds::<f32>(
        world,
        SparseMatrix::load_matrix_market(world, "real.mtx")?,
        "single.npy",
    )?;
    for name in ["integer.mtx.gz", "windows.mtx", "utf16.mtx", "loose.mtx"] {
        assert_holds::<i32>(
            world,
            SparseMatrix::load_matrix_market(world, name)?,
            "integer.npy",
        )?;
    }
    Ok(())
}

fn bad_files(world: &Group) -> Result<()> {
    for (name, phrase) in [
        ("dense.npz", "and no format"),
        ("descending.npz", "the index pointer must ascend"),
        ("negative.npz", "-1 is no index"),
        (
            "outside.npz",
            "index 9 is out of bounds for axis 1, of length 2",
        ),
    ] {
        refused(SparseMatrix::<f64>::load_npz(world, name), phrase);
    }
    for (name, phrase) in [
        ("csr.npz", "its first line is"),
        ("array.mtx", "a dense matrix"),
        ("no_sizes.mtx", "its sizes are \"\""),
        (
            "short.mtx",
            "truncated: it declares 1000000000000 entries, but has 1",
        ),
        ("long.mtx", "has another on line 4"),
        ("zero.mtx", "on line 4, \"0 1 1\". Indices count from 1"),
        ("outside.mtx", "passes the shape 2 x 2 on line 3"),
        ("comma.mtx", "on line 3, \"1 1 1,5\""),
        ("half.mtx", "i32 cannot hold the value 0.5 on line 3"),
        ("vast.mtx", "out of memory"),
    ] {
        refused(SparseMatrix::<i32>::load_matrix_market(world, name), phrase);
    }
    Ok(())
}

fn examples(world: &Group) -> Result<()> {
    let mut scores = pagerank::run("links.npz".as_ref())?;
    scores.scaled_add(-1.0, &*GlobalArray1::load(world, "scores.npy")?)?;
    assert!(scores.norm_l1()? < 1e-10);
    let expected = GlobalArray1::<f64>::load(world, "variances.npy")?.to_array()?;
    let ratios = pca::run("table.npy".as_ref())? / expected;
    assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-10));
    Ok(())
}

#[test]
fn scipys_files_load_and_the_examples_agree_with_it() {
    let body = |world: &Group| formats(world).and(bad_files(world)).and(examples(world));
    between_scripts("sparse", WRITE, body, "");
}
