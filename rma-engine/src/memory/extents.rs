//! The free ranges of an arena: best fit, with neighbours joined.

#![forbid(unsafe_code)]

use super::Place;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Ranges of different slabs never touch, because a slab is smaller than its share of the places.
#[derive(Default)]
pub struct Extents {
    by_start: BTreeMap<Place, u64>,
    by_len: BTreeSet<(u64, Place)>,
}

impl Extents {
    pub fn take(&mut self, len: u64) -> Option<Place> {
        let &(found, start) = self.by_len.range((len, 0)..).next()?;
        self.remove(start);
        if found > len {
            self.insert(start + len, found - len);
        }
        Some(start)
    }

    /// Returns the free range that the bytes are now part of.
    pub fn give(&mut self, mut start: Place, len: u64) -> Range<Place> {
        let end = start + len + self.remove(start + len);
        if let Some((&before, &len)) = self.by_start.range(..start).next_back()
            && before + len == start
        {
            start -= self.remove(before);
        }
        self.insert(start, end - start);
        start..end
    }

    /// Takes out the range that begins at `start`, and returns its length, or 0.
    pub fn remove(&mut self, start: Place) -> u64 {
        let len = self.by_start.remove(&start).unwrap_or(0);
        self.by_len.remove(&(len, start));
        len
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<Place>> {
        self.by_start
            .iter()
            .map(|(&start, &len)| start..start + len)
    }

    fn insert(&mut self, start: Place, len: u64) {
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
        let taken = [10, 20, 10, 5, 10].map(|len| free.take(len).unwrap());
        assert_eq!(taken, [0, 10, 30, 40, 45]);
        assert_eq!((free.give(10, 20), free.give(40, 5)), (10..30, 40..45));
        assert_eq!((free.take(46), free.take(5)), (None, Some(40)));
        assert_eq!((free.give(40, 5), free.give(30, 10)), (40..45, 10..45));
        assert_eq!((free.give(45, 10), free.give(0, 10)), (10..100, 0..100));
    }
}
