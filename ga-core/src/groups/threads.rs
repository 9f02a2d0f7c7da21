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

    /// The share of worker `index` out of `count` workers, which may be ranks or threads.
    pub fn new(index: usize, count: usize) -> Share {
        Share { index, count }
    }

    /// This share of `0..len`. If the shares cannot be equal, the first ones are longer by 1.
    pub fn of(self, len: usize) -> Range<usize> {
        let short_len = len / self.count;
        let long_shares = len % self.count;
        let start = |index: usize| index * short_len + index.min(long_shares);
        start(self.index)..start(self.index + 1)
    }

    /// This share of a box of `shape`, or `None` if the share is empty.
    ///
    /// The box is cut across the first axis that is long enough to cut evenly. If no axis is that
    /// long, it is cut across the longest.
    pub fn of_box(self, shape: &[usize]) -> Option<Tile> {
        /// With this many indices for each share, the shares are nearly equal.
        const ENOUGH_PER_SHARE: usize = 8;
        let mut tile = Tile::whole(shape);
        let useful_len = |&along: &usize| shape[along].min(ENOUGH_PER_SHARE * self.count);
        // `max_by_key` picks the last of equals, so the reversal makes it pick the first axis.
        let Some(along) = (0..shape.len()).rev().max_by_key(useful_len) else {
            // A box with no axes has one element, which goes to the first share.
            return (self.index == 0).then_some(tile);
        };
        let range = self.of(shape[along]);
        if range.is_empty() {
            return None;
        }
        tile.set_range(along, range);
        Some(tile)
    }
}

/// Runs `task` on each share of this rank's work, and lists the results in order.
///
/// `elements` is the rough size of the work, which decides the number of shares.
#[cfg(feature = "rayon")]
pub(crate) fn in_shares<V: Send>(
    group: &Group,
    elements: usize,
    task: &(dyn Fn(Share) -> V + Sync),
) -> Vec<V> {
    use mpi::{Threading, environment::threading_support};
    use rayon::prelude::*;
    /// Fewer elements than this are not worth waking a thread.
    const LEAST_PER_THREAD: usize = 1 << 15;
    let threads_may_transfer = || group.one_host || threading_support() >= Threading::Serialized;
    if elements < 2 * LEAST_PER_THREAD || !threads_may_transfer() {
        return vec![task(Share::ALL)];
    }
    let count = rayon::current_num_threads().min(elements / LEAST_PER_THREAD);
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
