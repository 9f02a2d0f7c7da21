//! Sorts the entries of a new matrix into rows.
//!
//! The sort has two steps, so that each step stays in the cache. First each rank deals its entries into
//! buckets of consecutive rows, and sends each bucket to the rank that owns those rows. Then the owner
//! sorts each bucket.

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

/// A bucket has 2 to this power of rows. It has fewer if the column needs more of a key's 64 bits.
const ROW_BITS: u32 = 11;

/// Packs an entry's position into one key. The low `row_bits` bits hold the row within its bucket, and
/// the other bits hold the column.
#[derive(Clone, Copy)]
struct Keys {
    row_bits: u32,
}

/// An entry that is already in its row.
#[derive(Clone, Copy)]
struct RowEntry<T> {
    slot: u32,
    value: T,
}

impl Keys {
    #[inline]
    fn rows_per_bucket(self) -> usize {
        1 << self.row_bits
    }

    #[inline]
    fn bucket_of(self, row: usize) -> usize {
        row >> self.row_bits
    }

    #[inline]
    fn pack(self, row: usize, column: usize) -> u64 {
        let row_in_bucket = row & (self.rows_per_bucket() - 1);
        ((column << self.row_bits) | row_in_bucket) as u64
    }

    #[inline]
    fn row_in_bucket(self, key: u64) -> usize {
        key as usize & (self.rows_per_bucket() - 1)
    }

    #[inline]
    fn column(self, key: u64) -> usize {
        key as usize >> self.row_bits
    }

    /// The buckets that hold some of `rows`.
    fn buckets(self, rows: &Range<usize>) -> Range<usize> {
        if rows.is_empty() {
            return 0..0;
        }
        self.bucket_of(rows.start)..rows.end.div_ceil(self.rows_per_bucket())
    }

    /// The part of `rows` that is in `bucket`, counting from the bucket's first row.
    fn within(self, bucket: usize, rows: &Range<usize>) -> Range<usize> {
        let first = bucket * self.rows_per_bucket();
        let start = rows.start.saturating_sub(first);
        let end = (rows.end - first).min(self.rows_per_bucket());
        start..end
    }
}

/// One rank's entries of a new matrix. They may lie in any rows.
pub(super) struct Assembly<'a, T> {
    group: &'a Group,
    /// The numbers of rows and columns of the whole matrix.
    height: usize,
    width: usize,
    keys: Keys,
    buckets: Vec<Vec<Entry<T>>>,
    room: Room<'a>,
}

impl<'a, T: Element> Assembly<'a, T> {
    /// The entries that `fill` adds to an empty matrix of this shape. Local.
    pub fn filled_by(
        group: &'a Group,
        (height, width): (usize, usize),
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let keys = Keys {
            row_bits: ROW_BITS.min(width.leading_zeros()),
        };
        let mut room = Room::new(group);
        let bucket_count = keys.buckets(&(0..height)).end;
        let buckets = room.filled(bucket_count, Vec::new())?;
        let mut assembly = Assembly {
            group,
            height,
            width,
            keys,
            buckets,
            room,
        };
        fill(&mut assembly)?;
        Ok(assembly)
    }

    /// Reserves capacity for `count` entries, on the guess that they fall evenly into the buckets.
    ///
    /// A wrong guess costs little, because capacity that is never written takes no memory.
    pub fn reserve_evenly(&mut self, count: usize) {
        /// Smaller buckets grow quickly enough by themselves.
        const LEAST_PER_BUCKET: usize = 1 << 10;
        let per_bucket = count / self.buckets.len().max(1);
        if per_bucket < LEAST_PER_BUCKET {
            return;
        }
        let bytes_with_margin = count.saturating_mul(2 * size_of::<Entry<T>>());
        if check_room(self.group, bytes_with_margin).is_err() {
            return;
        }
        for bucket in &mut self.buckets {
            // A failure is ignored, because the bucket may never need this much.
            let _ = bucket.try_reserve_exact(per_bucket + per_bucket / 8);
        }
    }

    #[inline(always)]
    pub fn add(&mut self, row: usize, column: usize, value: T) -> Result<()> {
        if row >= self.height {
            return Err(out_of_bounds(0, row as i128, self.height));
        }
        if column >= self.width {
            return Err(out_of_bounds(1, column as i128, self.width));
        }
        let key = self.keys.pack(row, column);
        let bucket = &mut self.buckets[self.keys.bucket_of(row)];
        self.room.push(bucket, Entry { key, value })
    }

    /// The matrix of every rank's entries, in which rank `i` has the rows from `cuts[i]`. Collective.
    pub fn finish(mut self, cuts: Vec<usize>) -> Result<SparseMatrix<T>> {
        let group = self.group;
        let rows_of = |rank: usize| cuts[rank]..cuts[rank + 1];
        let parcels_by_rank = (0..group.size())
            .map(|rank| self.take_rows(rows_of(rank)))
            .collect();
        let inbox = Inbox::exchange(group, group.all_ok(parcels_by_rank)?)?;
        let rows = self.compress(inbox, rows_of(group.rank()));
        SparseMatrix::from_rows(group, (self.height, self.width), cuts, rows)
    }

    /// Removes the entries of `rows`, and returns them as one parcel for each bucket.
    ///
    /// All the rows before `rows` must have been taken already.
    fn take_rows(&mut self, rows: Range<usize>) -> Result<Vec<Vec<Entry<T>>>> {
        let keys = self.keys;
        let mut parcels = self.room.with_capacity(keys.buckets(&rows).len())?;
        for bucket in keys.buckets(&rows) {
            let mut parcel = std::mem::take(&mut self.buckets[bucket]);
            let end = keys.within(bucket, &rows).end;
            let has_later_rows = end < keys.rows_per_bucket() && rows.end < self.height;
            if has_later_rows {
                // The entries of those rows belong to later ranks, so they go back into the bucket.
                let is_later = |entry: &Entry<T>| keys.row_in_bucket(entry.key) >= end;
                let later_count = parcel.iter().filter(|entry| is_later(entry)).count();
                self.buckets[bucket] = self.room.with_capacity(later_count)?;
                self.buckets[bucket].extend(parcel.extract_if(.., |entry| is_later(entry)));
            }
            parcels.push(parcel);
        }
        Ok(parcels)
    }

    /// Turns the entries that this rank has received into its compressed rows.
    ///
    /// Each sender has sent one parcel for each bucket that holds some of `own_rows`.
    fn compress(&mut self, mut inbox: Inbox<Entry<T>>, own_rows: Range<usize>) -> Result<Rows<T>> {
        let keys = self.keys;
        let room = &mut self.room;
        let buckets = keys.buckets(&own_rows);
        let all_parcels = || (0..buckets.len()).flat_map(|number| inbox.parcels(number));
        let count = all_parcels().map(|parcel| parcel.len()).sum();
        let used_columns = all_parcels().flatten().map(|entry| keys.column(entry.key));
        let columns = Columns::new(room, self.width, count, used_columns)?;
        let mut rows = Rows {
            starts: room.with_capacity(own_rows.len() + 1)?,
            slots: room.with_capacity(count)?,
            values: room.with_capacity(count)?,
            columns: Vec::new(),
        };
        rows.starts.push(0);

        // These two buffers serve every bucket in turn.
        let mut sorted = Vec::new();
        let mut row_ends = vec![0; keys.rows_per_bucket()];
        let blank = RowEntry {
            slot: 0,
            value: T::zeroed(),
        };
        for (number, bucket) in buckets.enumerate() {
            let parcels: Vec<_> = inbox.parcels(number).collect();
            let bucket_len: usize = parcels.iter().map(|parcel| parcel.len()).sum();
            let missing = bucket_len.saturating_sub(sorted.len());
            room.reserve(&mut sorted, missing)?;
            sorted.resize(sorted.len() + missing, blank);
            sort_into_rows(&parcels, keys, &columns, &mut row_ends, &mut sorted);
            inbox.release(number);
            let mut start = 0;
            for &end in &row_ends[keys.within(bucket, &own_rows)] {
                append_row(&mut rows, &mut sorted[start..end]);
                start = end;
            }
        }
        // Entries for the same element have been merged, so some capacity may be left over.
        rows.slots.shrink_to_fit();
        rows.values.shrink_to_fit();
        rows.columns = columns.ascending;
        Ok(rows)
    }
}

/// Sorts a bucket's entries by row, with a counting sort.
///
/// The entries go to `sorted`, and the end of each row in `sorted` goes to `row_ends`.
fn sort_into_rows<T: Copy>(
    parcels: &[&[Entry<T>]],
    keys: Keys,
    columns: &Columns,
    row_ends: &mut [usize],
    sorted: &mut [RowEntry<T>],
) {
    // At first, `row_ends` counts the entries of each row.
    row_ends.fill(0);
    for parcel in parcels {
        for entry in *parcel {
            row_ends[keys.row_in_bucket(entry.key)] += 1;
        }
    }
    // Every row begins empty, so its end is at its start.
    let mut start = 0;
    for end in row_ends.iter_mut() {
        let count = *end;
        *end = start;
        start += count;
    }
    // A row's end moves up as the row fills.
    for parcel in parcels {
        for &Entry { key, value } in *parcel {
            let end = &mut row_ends[keys.row_in_bucket(key)];
            let slot = columns.slot(keys.column(key));
            sorted[*end] = RowEntry { slot, value };
            *end += 1;
        }
    }
}

/// Sorts a row's entries by slot, and appends them to `rows`, which has the capacity for them.
///
/// Entries with the same slot become one entry. Their values are added by pairwise summation.
#[inline]
fn append_row<T: Element>(rows: &mut Rows<T>, entries: &mut [RowEntry<T>]) {
    entries.sort_unstable_by_key(|entry| entry.slot);
    let all_distinct = entries.is_sorted_by(|a, b| a.slot < b.slot);
    if all_distinct {
        rows.slots.extend(entries.iter().map(|entry| entry.slot));
        rows.values.extend(entries.iter().map(|entry| entry.value));
    } else {
        for same_slot in entries.chunk_by(|a, b| a.slot == b.slot) {
            let sum = |range: Range<usize>| {
                let values = same_slot[range].iter().map(|entry| entry.value);
                values.reduce(T::plus).expect("no part is empty")
            };
            rows.slots.push(same_slot[0].slot);
            rows.values
                .push(by_halves(0..same_slot.len(), &sum, &T::plus));
        }
    }
    rows.starts.push(rows.slots.len());
}
