//! Transposes a matrix that one rank holds whole, by counting each column's entries.
//!
//! Nothing has to travel, so each entry is written once. Sorting into buckets would write it three times.

#![forbid(unsafe_code)]

use super::room::Room;
use super::rows::Rows;
use crate::geometry::tile::chunks;
use crate::{Element, Result};

/// The number of entries whose new places are found at once.
const BATCH: usize = 1 << 12;

impl<T: Element> Rows<T> {
    /// The transpose of a matrix with `width` columns, which must have fewer than 2^32 entries.
    ///
    /// An entry's "place" is its position in the transpose. With that limit a place is a `u32`, so twice
    /// as many places fit in the cache.
    pub(super) fn transposed(&self, width: usize, room: &mut Room) -> Result<Rows<T>> {
        // For each slot, this first counts the entries of that column.
        let mut next_places = room.filled(self.columns.len(), 0_u32)?;
        for &slot in &self.slots {
            next_places[slot as usize] += 1;
        }
        // The counts become the place of each column's first entry, and the starts of the new rows.
        let mut starts = room.with_capacity(width.saturating_add(1))?;
        let mut start = 0;
        for (&column, place) in self.columns.iter().zip(&mut next_places) {
            // The unused columns before this one become empty rows.
            starts.resize(column + 1, start as usize);
            let count = *place;
            *place = start;
            start += count;
        }
        starts.resize(width + 1, start as usize);

        let mut slots = room.filled(self.slots.len(), 0)?;
        let mut values = room.filled(self.slots.len(), T::zeroed())?;
        // The transpose uses one column for each of our rows that is not empty.
        let mut columns = Vec::new();
        let mut used_rows = (0..self.starts.len() - 1).filter(|&row| !self.span(row).is_empty());
        let mut row_end = 0;
        // All the places of a batch are found before any entry is written, so that the processor waits
        // for many cache lines at once.
        let mut places = Vec::new();
        for batch in chunks(0..self.slots.len(), BATCH) {
            places.clear();
            places.extend(self.slots[batch.clone()].iter().map(|&slot| {
                let next_place = &mut next_places[slot as usize];
                let place = *next_place;
                *next_place += 1;
                place
            }));
            for (&place, &value) in places.iter().zip(&self.values[batch.clone()]) {
                values[place as usize] = value;
            }
            for (entry, &place) in batch.zip(&places) {
                if entry == row_end {
                    let row = used_rows.next().expect("every entry is in a row");
                    row_end = self.span(row).end;
                    room.push(&mut columns, row)?;
                }
                slots[place as usize] = (columns.len() - 1) as u32;
            }
        }
        Ok(Rows {
            starts,
            slots,
            values,
            columns,
        })
    }
}
