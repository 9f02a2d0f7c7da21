//! PageRank of a graph that SciPy has saved: `pagerank links.npz`. Entry `(i, j)` is a link from `i` to `j`.

use ga_core::prelude::*;
use std::path::Path;

const DAMPING: f64 = 0.85;

/// Each page's score. The scores add up to 1.
pub fn run(path: &Path) -> ga_core::Result<GlobalArray1<f64>> {
    let world = ga_core::init()?;
    let links = SparseMatrix::<f64>::load_npz(&world, path)?;
    let (pages, _) = links.dim();
    // A page's degree is the number of its outgoing links, which is the sum of its row.
    let mut degrees = GlobalArray1::zeros(&world, pages)?;
    let ones = GlobalArray::from_elem(&world, pages, 1.0)?;
    degrees.spmv(1.0, &links, &ones, 0.0)?;

    // A few pages have most of the links, so equal numbers of rows would be unequal work.
    let incoming = links.transpose()?.balanced()?;
    let mut scores = GlobalArray::from_elem(&world, incoming.row_layout(), 1.0 / pages as f64)?;
    let mut shares = GlobalArray1::zeros_like(&scores)?;
    let mut next = GlobalArray1::zeros_like(&scores)?;
    for step in 1..=1000 {
        // Each page divides its score equally among its links.
        let share = |score, degree| if degree > 0.0 { score / degree } else { 0.0 };
        shares.assign_zip(&scores, &degrees, share)?;
        next.spmv(DAMPING, &incoming, &shares, 0.0)?;
        // The part of the total score that no link has carried is spread over all pages.
        let rest = (1.0 - next.sum()?) / pages as f64;
        next.mapv_inplace(|score| score + rest)?;
        scores.scaled_add(-1.0, &next)?;
        let change = scores.norm_l1()?;
        scores.assign(&next)?;
        if change < 1e-12 {
            let (score, page) = scores.max()?;
            if world.rank() == 0 {
                println!("pagerank: page {page} leads with {score:.6}, after {step} steps");
            }
            break;
        }
    }
    Ok(scores)
}

fn main() -> ga_core::Result<()> {
    let path = std::env::args_os()
        .nth(1)
        .expect("usage: pagerank FILE.npz");
    run(path.as_ref()).map(drop)
}
