//! Sharing out one rank's work among `rayon`'s threads. Without that feature there is one share.

#![forbid(unsafe_code)]

use crate::Group;
use crate::geometry::tile::Tile;
use std::ops::Range;

/// One of `count` equal parts of some work.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    index: usize,
    count: usize,
}

impl Share {
    pub const ALL: Share = Share { index: 0, count: 1 };

    /// Rank `index` of `count`, or a thread.
    pub fn new(index: usize, count: usize) -> Share {
        Share { index, count }
    }

    /// This part of `0..len`.
    pub fn of(self, len: usize) -> Range<usize> {
        let (least, rest) = (len / self.count, len % self.count);
        let start = |index: usize| index * least + index.min(rest);
        start(self.index)..start(self.index + 1)
    }

    /// This part of a box of `shape`, cut across the first axis that is long enough to cut evenly.
    pub fn of_box(self, shape: &[usize]) -> Option<Tile> {
        let mut tile = Tile::whole(shape);
        let long = |&along: &usize| shape[along].min(8 * self.count);
        let Some(along) = (0..shape.len()).rev().max_by_key(long) else {
            return (self.index == 0).then_some(tile);
        };
        let range = self.of(shape[along]);
        (tile.first[along], tile.shape[along]) = (range.start, range.len());
        (!range.is_empty()).then_some(tile)
    }
}

/// Runs `task` on the shares of this rank's work on about `elements`, and lists the results in order.
#[cfg(feature = "rayon")]
pub(crate) fn in_shares<V: Send>(
    group: &Group,
    elements: usize,
    task: &(dyn Fn(Share) -> V + Sync),
) -> Vec<V> {
    use mpi::{Threading, environment::threading_support};
    use rayon::prelude::*;
    /// Fewer elements than this are not worth waking a thread.
    const LEAST: usize = 1 << 15;
    let may_transfer = || group.one_host || threading_support() >= Threading::Serialized;
    if elements < 2 * LEAST || !may_transfer() {
        return vec![task(Share::ALL)];
    }
    let count = rayon::current_num_threads().min(elements / LEAST);
    let shares = (0..count).into_par_iter();
    shares.map(|index| task(Share::new(index, count))).collect()
}

#[cfg(not(feature = "rayon"))]
pub(crate) fn in_shares<V: Send>(
    _: &Group,
    _: usize,
    task: &(dyn Fn(Share) -> V + Sync),
) -> Vec<V> {
    vec![task(Share::ALL)]
}
