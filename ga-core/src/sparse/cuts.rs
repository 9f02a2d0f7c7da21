//! How the rows of a matrix are divided among the ranks.

#![forbid(unsafe_code)]

use crate::geometry::distribution::Plan;
use crate::{Group, Result};

/// The cuts that divide `len` rows as a vector's regular blocks divide its elements.
pub(super) fn regular_cuts(group: &Group, len: usize) -> Result<Vec<usize>> {
    let distribution =
        Plan::regular(&[len]).resolve(group.size(), group.rank(), size_of::<usize>())?;
    let extents = &distribution.axes[0].extents;
    // A short vector has fewer blocks than there are ranks.
    let lens = (0..group.size()).map(|rank| extents.get(rank).copied().unwrap_or(0));
    Ok(cuts_of(lens))
}

/// Where each of some consecutive parts with these `lens` starts, followed by where the last part ends.
pub(super) fn cuts_of(lens: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut cuts = vec![0];
    let mut end = 0;
    for len in lens {
        end += len;
        cuts.push(end);
    }
    cuts
}
