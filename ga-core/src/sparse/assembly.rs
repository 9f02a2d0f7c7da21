//! Sorts entries into rows, in two steps that each stay in the cache: into buckets of rows, and then
//! within each bucket. Buckets travel to their owners in between.

#![forbid(unsafe_code)]

use super::columns::Columns;
use super::exchange::Inbox;
use super::matrix::SparseMatrix;
use super::room::Room;
use super::rows::{Entry, Rows};
use crate::geometry::selection::out_of_bounds;
use crate::storage::memory::check_room;
use crate::values::summation::by_halves;
use crate::{Element, Group, Result};
use std::ops::Range;

/// A bucket has 2 to this power of rows, unless the columns leave a key fewer bits.
const ROW_BITS: u32 = 11;

/// An entry's key holds its column, and below that its row within its bucket.
#[derive(Clone, Copy)]
struct Keys {
    row_bits: u32,
}

impl Keys {
    #[inline]
    fn of(self, row: usize, column: usize) -> u64 {
        (column << self.row_bits | self.row(row as u64)) as u64
    }

    #[inline]
    fn row(self, key: u64) -> usize {
        key as usize & ((1 << self.row_bits) - 1)
    }

    #[inline]
    fn column(self, key: u64) -> usize {
        key as usize >> self.row_bits
    }

    /// The buckets that hold some of `rows`.
    fn buckets(self, rows: &Range<usize>) -> Range<usize> {
        match rows.is_empty() {
            true => 0..0,
            false => rows.start >> self.row_bits..rows.end.div_ceil(1 << self.row_bits),
        }
    }

    /// The part of `rows` that is in `bucket`, counting from the bucket's first row.
    fn within(self, bucket: usize, rows: &Range<usize>) -> Range<usize> {
        let first = bucket << self.row_bits;
        rows.start.saturating_sub(first)..(rows.end - first).min(1 << self.row_bits)
    }
}

/// One rank's entries of a new matrix, in any rows.
pub(super) struct Assembly<'a, T> {
    group: &'a Group,
    shape: (usize, usize),
    keys: Keys,
    buckets: Vec<Vec<Entry<T>>>,
    room: Room<'a>,
}

impl<'a, T: Element> Assembly<'a, T> {
    pub fn new(group: &'a Group, shape: (usize, usize)) -> Result<Self> {
        let keys = Keys {
            row_bits: ROW_BITS.min(shape.1.leading_zeros()),
        };
        let mut room = Room::new(group);
        let buckets = room.filled(keys.buckets(&(0..shape.0)).end, Vec::new())?;
        Ok(Assembly {
            group,
            shape,
            keys,
            buckets,
            room,
        })
    }

    /// Makes room for `count` entries, in case they fall evenly. Unused room takes no memory.
    pub fn expect(&mut self, count: usize) {
        let each = count / self.buckets.len().max(1);
        if each >= 1 << 10
            && check_room(self.group, count.saturating_mul(2 * size_of::<Entry<T>>())).is_ok()
        {
            // A refusal here is no shortage yet.
            (self.buckets.iter_mut())
                .for_each(|bucket| drop(bucket.try_reserve_exact(each + each / 8)));
        }
    }

    #[inline(always)]
    pub fn add(&mut self, row: usize, column: usize, value: T) -> Result<()> {
        if row >= self.shape.0 {
            return Err(out_of_bounds(0, row as i128, self.shape.0));
        } else if column >= self.shape.1 {
            return Err(out_of_bounds(1, column as i128, self.shape.1));
        }
        let key = self.keys.of(row, column);
        (self.room).push(
            &mut self.buckets[row >> self.keys.row_bits],
            Entry { key, value },
        )
    }

    /// The matrix of every rank's entries, in which rank `i` has the rows from `cuts[i]`. Collective.
    pub fn finish(mut self, cuts: Vec<usize>) -> Result<SparseMatrix<T>> {
        let group = self.group;
        let parcels = (cuts.windows(2))
            .map(|ends| self.take_rows(ends[0]..ends[1]))
            .collect();
        let inbox = Inbox::exchange(group, group.all_ok(parcels)?)?;
        let rows = self.compress(inbox, cuts[group.rank()]..cuts[group.rank() + 1]);
        SparseMatrix::from_rows(group, self.shape, cuts, rows)
    }

    /// Takes out the entries of `rows`, a parcel for each bucket. Earlier rows have been taken.
    fn take_rows(&mut self, rows: Range<usize>) -> Result<Vec<Vec<Entry<T>>>> {
        let keys = self.keys;
        let mut parcels = self.room.list(keys.buckets(&rows).len())?;
        for number in keys.buckets(&rows) {
            let mut parcel = std::mem::take(&mut self.buckets[number]);
            let end = keys.within(number, &rows).end;
            if end < 1 << keys.row_bits && rows.end < self.shape.0 {
                let is_later = |entry: &Entry<T>| keys.row(entry.key) >= end;
                self.buckets[number] = self
                    .room
                    .list(parcel.iter().filter(|entry| is_later(entry)).count())?;
                self.buckets[number].extend(parcel.extract_if(.., |entry| is_later(entry)));
            }
            parcels.push(parcel);
        }
        Ok(parcels)
    }

    fn compress(&mut self, mut inbox: Inbox<Entry<T>>, own: Range<usize>) -> Result<Rows<T>> {
        let (keys, room) = (self.keys, &mut self.room);
        let buckets = keys.buckets(&own);
        let parcels = || (0..buckets.len()).flat_map(|number| inbox.parcels(number));
        let count = parcels().map(<[_]>::len).sum();
        let used = parcels().flatten().map(|entry| keys.column(entry.key));
        let columns = Columns::new(room, self.shape.1, count, used)?;
        let mut rows = Rows {
            starts: room.list(own.len() + 1)?,
            slots: room.list(count)?,
            values: room.list(count)?,
            columns: Vec::new(),
        };
        rows.starts.push(0);
        let mut sorted = Vec::new();
        let mut ends = vec![0; 1 << keys.row_bits];
        for (number, bucket) in buckets.enumerate() {
            let total = inbox.parcels(number).map(<[_]>::len).sum::<usize>();
            let missing = total.saturating_sub(sorted.len());
            room.reserve(&mut sorted, missing)?;
            sorted.resize(sorted.len() + missing, (0, T::zeroed()));
            sort_into_rows(
                &Vec::from_iter(inbox.parcels(number)),
                keys,
                &columns,
                &mut ends,
                &mut sorted,
            );
            inbox.release(number);
            let mut start = 0;
            for &end in &ends[keys.within(bucket, &own)] {
                append_row(&mut rows, &mut sorted[start..end]);
                start = end;
            }
        }
        rows.slots.shrink_to_fit();
        rows.values.shrink_to_fit();
        Ok(Rows {
            columns: columns.ascending,
            ..rows
        })
    }
}

/// Puts a bucket's slots and values in `sorted`, a row after another, and each row's end in `ends`.
fn sort_into_rows<T: Copy>(
    parcels: &[&[Entry<T>]],
    keys: Keys,
    columns: &Columns,
    ends: &mut [usize],
    sorted: &mut [(u32, T)],
) {
    ends.fill(0);
    for parcel in parcels {
        parcel
            .iter()
            .for_each(|entry| ends[keys.row(entry.key)] += 1);
    }
    // Each row's end starts at its start, and moves up as the row fills.
    (ends.iter_mut()).fold(0, |start, end| start + std::mem::replace(end, start));
    for parcel in parcels {
        for &Entry { key, value } in *parcel {
            let end = &mut ends[keys.row(key)];
            sorted[*end] = (columns.slot(keys.column(key)), value);
            *end += 1;
        }
    }
}

/// Sorts a row's slots and values, and adds those of one slot pairwise. `rows` has room for them.
#[inline]
fn append_row<T: Element>(rows: &mut Rows<T>, entries: &mut [(u32, T)]) {
    entries.sort_unstable_by_key(|&(slot, _)| slot);
    if entries.is_sorted_by(|a, b| a.0 < b.0) {
        rows.slots.extend(entries.iter().map(|&(slot, _)| slot));
        rows.values.extend(entries.iter().map(|&(_, value)| value));
    } else {
        for same in entries.chunk_by(|a, b| a.0 == b.0) {
            let sum = |range: Range<usize>| {
                let values = same[range].iter().map(|&(_, value)| value);
                values.reduce(T::plus).expect("no part is empty")
            };
            rows.slots.push(same[0].0);
            rows.values.push(by_halves(0..same.len(), &sum, &T::plus));
        }
    }
    rows.starts.push(rows.slots.len());
}
