//! The free ranges of an arena: best fit, with neighbours joined.

#![forbid(unsafe_code)]

use super::HeapOffset;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Ranges of different segments never touch, because a segment is smaller than its share of the offsets.
#[derive(Default)]
pub struct Extents {
    /// The length of each range, by its start.
    by_start: BTreeMap<HeapOffset, u64>,
    /// The same ranges as pairs of length and start, so that the shortest comes first.
    by_len: BTreeSet<(u64, HeapOffset)>,
}

impl Extents {
    /// Takes `len` bytes from the smallest range that has them, unless that is longer than `most`.
    pub fn take(&mut self, len: u64, most: u64) -> Option<HeapOffset> {
        let &(found, start) = self.by_len.range((len, 0)..=(most, u64::MAX)).next()?;
        self.remove(start);
        if found > len {
            self.insert(start + len, found - len);
        }
        Some(start)
    }

    /// Adds `len` free bytes at `start`. Returns the range that they form with their free neighbours.
    pub fn give(&mut self, mut start: HeapOffset, len: u64) -> Range<HeapOffset> {
        let len_after = self.remove(start + len);
        let end = start + len + len_after;
        if let Some((&before, &len_before)) = self.by_start.range(..start).next_back()
            && before + len_before == start
        {
            start -= self.remove(before);
        }
        self.insert(start, end - start);
        start..end
    }

    /// Takes out the range that begins at `start`, and returns its length, or 0.
    pub fn remove(&mut self, start: HeapOffset) -> u64 {
        let len = self.by_start.remove(&start).unwrap_or(0);
        self.by_len.remove(&(len, start));
        len
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<HeapOffset>> {
        self.by_start
            .iter()
            .map(|(&start, &len)| start..start + len)
    }

    fn insert(&mut self, start: HeapOffset, len: u64) {
        self.by_start.insert(start, len);
        self.by_len.insert((len, start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_best_fit_and_joins_on_both_sides() {
        let mut free = Extents::default();
        free.give(0, 100);
        let taken = [10, 20, 10, 5, 10].map(|len| free.take(len, 100).unwrap());
        assert_eq!(taken, [0, 10, 30, 40, 45]);
        assert_eq!((free.give(10, 20), free.give(40, 5)), (10..30, 40..45));
        assert_eq!((free.take(46, 100), free.take(5, 100)), (None, Some(40)));
        assert_eq!((free.give(40, 5), free.give(30, 10)), (40..45, 10..45));
        assert_eq!((free.give(45, 10), free.give(0, 10)), (10..100, 0..100));
    }
}
