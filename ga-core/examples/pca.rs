//! The principal components of a table that NumPy has saved, a sample in each row: `pca table.npy`.

use ga_core::prelude::*;
use std::path::Path;

/// The variance along each component, in descending order.
pub fn run(path: &Path) -> ga_core::Result<Array1<f64>> {
    let world = ga_core::init()?;
    let mut table = GlobalArray2::<f64>::load(&world, path)?;
    let (samples, features) = table.dim();
    let means = table.mean_axis(Axis(0))?;
    table.scaled_add(-1.0, &*means.broadcast((samples, features))?)?;

    // A tall table is factorised in bands of rows, so no rank needs room for all of it.
    let (_, values, components) = table.svd()?;
    let variances = values.mapv(|value| value * value / (samples - 1) as f64);

    // Each sample's place along the first component.
    let first = components.index_axis(Axis(0), 0)?;
    let mut places = GlobalArray1::zeros(&world, samples)?;
    places.gemv(1.0, &table, &first, 0.0)?;
    let (least, _index) = places.min()?;
    let (greatest, _index) = places.max()?;
    if world.rank() == 0 {
        println!(
            "pca: shares of the variance {:.3}",
            &variances / variances.sum()
        );
        println!("the first component is {first:.3}, and spans {least:.3} to {greatest:.3}");
    }
    Ok(variances)
}

fn main() -> ga_core::Result<()> {
    let path = std::env::args_os().nth(1).expect("usage: pca FILE.npy");
    run(path.as_ref()).map(drop)
}
