//! Transposes a matrix that one rank holds whole, by counting each column's entries.
//!
//! Nothing has to travel, so each entry is written once. Sorting into buckets would write it three times.

#![forbid(unsafe_code)]

use super::room::Room;
use super::rows::Rows;
use crate::geometry::tile::chunks;
use crate::{Element, Result};

const BATCH: usize = 1 << 12;

impl<T: Element> Rows<T> {
    /// The `width` rows of the transpose. There must be fewer than 2^32 entries, so that twice as many
    /// places fit in the cache.
    pub(super) fn transposed(&self, width: usize, room: &mut Room) -> Result<Rows<T>> {
        let mut next_places = room.filled(self.columns.len(), 0_u32)?;
        for &slot in &self.slots {
            next_places[slot as usize] += 1;
        }
        // The counts become the place of each column's first entry, and the starts of the new rows.
        let mut starts = room.list(width.saturating_add(1))?;
        let mut start = 0;
        for (&column, place) in self.columns.iter().zip(&mut next_places) {
            starts.resize(column + 1, start as usize);
            start += std::mem::replace(place, start);
        }
        starts.resize(width + 1, start as usize);

        let mut slots = room.filled(self.slots.len(), 0)?;
        let mut values = room.filled(self.slots.len(), T::zeroed())?;
        let mut columns = Vec::new();
        let mut rows = (0..self.starts.len() - 1).filter(|&row| !self.span(row).is_empty());
        let mut row_end = 0;
        // A batch's places are found before any is written, so that the processor waits for many cache lines at once.
        let mut places = Vec::new();
        for batch in chunks(0..self.slots.len(), BATCH) {
            places.clear();
            places.extend(self.slots[batch.clone()].iter().map(|&slot| {
                let next_place = &mut next_places[slot as usize];
                *next_place += 1;
                *next_place - 1
            }));
            for (&place, &value) in places.iter().zip(&self.values[batch.clone()]) {
                values[place as usize] = value;
            }
            for (entry, &place) in batch.zip(&places) {
                if entry == row_end {
                    let row = rows.next().expect("every entry is in a row");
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
