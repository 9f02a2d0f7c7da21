//! Fetches rows of a sparse matrix from the ranks that own them.
//!
//! Each rank sends each owner a request, which lists rows. The owner replies with the lengths of those
//! rows, and with their entries. Every message is a single parcel.

#![forbid(unsafe_code)]

use super::columns::Columns;
use super::exchange::Inbox;
use super::matrix::SparseMatrix;
use super::room::Room;
use super::rows::{Entry, Rows};
use crate::{Element, Result};
use std::ops::Range;

/// The number of the only parcel in a message.
const ONLY_PARCEL: usize = 0;

/// An owner's replies. Each field has a list of parcels for each rank.
struct Replies<T> {
    lens: Vec<Vec<Vec<usize>>>,
    /// The key of an entry is its column.
    entries: Vec<Vec<Vec<Entry<T>>>>,
}

/// The `wanted` rows of `matrix`, which are listed in ascending order. Collective.
///
/// An outer error is the same on every rank. An inner error has arisen on this rank alone, after the last
/// collective step, so the caller must pass it on to the other ranks.
pub(super) fn fetch_rows<T: Element>(
    matrix: &SparseMatrix<T>,
    room: &mut Room,
    wanted: &[usize],
) -> Result<Result<Rows<T>>> {
    let group = &matrix.group;
    let requests = group.all_ok(make_requests(&matrix.cuts, room, wanted))?;
    let requests = Inbox::exchange(group, requests)?;
    let replies = group.all_ok(make_replies(matrix, room, &requests))?;
    let lens = Inbox::exchange(group, replies.lens)?;
    let entries = Inbox::exchange(group, replies.entries)?;

    // The entries in the order of their rows. This rank's own entries were not sent.
    let me = group.rank();
    let sent_by = |ranks: Range<usize>| {
        let sent = ranks.flat_map(|rank| entries.parcel(rank, ONLY_PARCEL));
        sent.map(|&Entry { key, value }| (key as usize, value))
    };
    let all_entries = || {
        let own = matrix.rows.entries_of(requests.parcel(me, ONLY_PARCEL));
        sent_by(0..me)
            .chain(own)
            .chain(sent_by(me + 1..group.size()))
    };
    let (_, width) = matrix.shape;
    Ok(compress(room, wanted.len(), width, &lens, all_entries))
}

/// For each owner, the `wanted` rows that it has, counting from its first row.
fn make_requests(
    cuts: &[usize],
    room: &mut Room,
    wanted: &[usize],
) -> Result<Vec<Vec<Vec<usize>>>> {
    let mut requests = Vec::new();
    for owner in 0..cuts.len() - 1 {
        let start = wanted.partition_point(|&row| row < cuts[owner]);
        let end = wanted.partition_point(|&row| row < cuts[owner + 1]);
        let mut rows = room.with_capacity(end - start)?;
        rows.extend(wanted[start..end].iter().map(|row| row - cuts[owner]));
        requests.push(vec![rows]);
    }
    Ok(requests)
}

fn make_replies<T: Element>(
    matrix: &SparseMatrix<T>,
    room: &mut Room,
    requests: &Inbox<usize>,
) -> Result<Replies<T>> {
    let mut replies = Replies {
        lens: Vec::new(),
        entries: Vec::new(),
    };
    for (asker, rows) in requests.parcels(ONLY_PARCEL).enumerate() {
        let mut lens = room.with_capacity(rows.len())?;
        lens.extend(rows.iter().map(|&row| matrix.rows.span(row).len()));
        let mut entries = Vec::new();
        // This rank needs no copy of its own entries.
        if asker != matrix.group.rank() {
            room.reserve(&mut entries, lens.iter().sum())?;
            for &row in rows {
                for (column, value) in matrix.rows.entries(row) {
                    let key = column as u64;
                    entries.push(Entry { key, value });
                }
            }
        }
        replies.lens.push(vec![lens]);
        replies.entries.push(vec![entries]);
    }
    Ok(replies)
}

/// Builds `height` compressed rows from their `lens`, and from the column and the value of each entry.
fn compress<T, I: Iterator<Item = (usize, T)>>(
    room: &mut Room,
    height: usize,
    width: usize,
    lens: &Inbox<usize>,
    entries: impl Fn() -> I,
) -> Result<Rows<T>> {
    let mut starts = room.with_capacity(height + 1)?;
    let mut count = 0;
    starts.push(0);
    for of_owner in lens.parcels(ONLY_PARCEL) {
        for len in of_owner {
            count += len;
            starts.push(count);
        }
    }
    let columns = Columns::new(room, width, count, entries().map(|(column, _)| column))?;
    let mut slots = room.with_capacity(count)?;
    let mut values = room.with_capacity(count)?;
    // The entries come from a nest of iterators, which `for_each` compiles to tighter loops than `for` does.
    entries().for_each(|(column, value)| {
        slots.push(columns.slot(column));
        values.push(value);
    });
    Ok(Rows {
        starts,
        slots,
        values,
        columns: columns.ascending,
    })
}
