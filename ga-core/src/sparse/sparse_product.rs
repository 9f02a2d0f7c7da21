//! The product of two sparse matrices, a row at a time, by Gustavson's method.

#![forbid(unsafe_code)]

use super::columns::Columns;
use super::exchange::Inbox;
use super::matrix::SparseMatrix;
use super::room::Room;
use super::rows::{Entry, Rows};
use crate::storage::phase::Phase;
use crate::values::error::same_shape;
use crate::{Element, Result};
use rma_engine::Call;
use std::ops::Range;

/// The terms that are added one after another. Longer sums are added by halves.
const IN_A_ROW: usize = 64;

/// One row of a product.
struct Accumulator<T> {
    /// For each slot.
    sums: Vec<T>,
    is_used: Vec<bool>,
    used: Vec<u32>,
}

impl<T: Element> Accumulator<T> {
    #[inline]
    fn add(&mut self, slots: &[u32], values: &[T], factor: T) {
        let sums = &mut self.sums[..];
        let is_used = &mut self.is_used[..sums.len()];
        for (&slot, &value) in slots.iter().zip(values) {
            let at = slot as usize;
            sums[at] = sums[at].plus(factor.times(value));
            if !is_used[at] {
                is_used[at] = true;
                self.used.push(slot);
            }
        }
    }

    /// Moves the row to the ends of `slots` and `values`.
    fn drain(&mut self, room: &mut Room, slots: &mut Vec<u32>, values: &mut Vec<T>) -> Result<()> {
        room.reserve(slots, self.used.len())?;
        room.reserve(values, self.used.len())?;
        for slot in self.used.drain(..) {
            self.is_used[slot as usize] = false;
            slots.push(slot);
            values.push(std::mem::replace(
                &mut self.sums[slot as usize],
                T::zeroed(),
            ));
        }
        Ok(())
    }

    /// Sets the row, which is empty, to these entries of `left` times `right`.
    fn multiply(
        &mut self,
        room: &mut Room,
        left: &Rows<T>,
        entries: Range<usize>,
        right: &Rows<T>,
    ) -> Result<()> {
        if entries.len() <= IN_A_ROW {
            for entry in entries {
                let span = right.span(left.slots[entry] as usize);
                self.add(
                    &right.slots[span.clone()],
                    &right.values[span],
                    left.values[entry],
                );
            }
            return Ok(());
        }
        let middle = entries.start + entries.len() / 2;
        let (mut slots, mut values) = (Vec::new(), Vec::new());
        self.multiply(room, left, entries.start..middle, right)?;
        self.drain(room, &mut slots, &mut values)?;
        self.multiply(room, left, middle..entries.end, right)?;
        for (slot, value) in slots.into_iter().zip(values) {
            if std::mem::replace(&mut self.is_used[slot as usize], true) {
                self.sums[slot as usize] = self.sums[slot as usize].plus(value);
            } else {
                self.sums[slot as usize] = value;
                self.used.push(slot);
            }
        }
        Ok(())
    }
}

/// `right` has a row for each slot of `left`.
fn multiply<T: Element>(room: &mut Room, left: &Rows<T>, right: Rows<T>) -> Result<Rows<T>> {
    let width = right.columns.len();
    let mut row = Accumulator {
        sums: room.filled(width, T::zeroed())?,
        is_used: room.filled(width, false)?,
        used: room.list(width)?,
    };
    let mut starts = room.list(left.starts.len())?;
    let (mut slots, mut values) = (Vec::new(), Vec::new());
    starts.push(0);
    for ends in left.starts.windows(2) {
        row.multiply(room, left, ends[0]..ends[1], &right)?;
        row.used.sort_unstable();
        row.drain(room, &mut slots, &mut values)?;
        starts.push(slots.len());
    }
    slots.shrink_to_fit();
    values.shrink_to_fit();
    Ok(Rows {
        starts,
        slots,
        values,
        columns: right.columns,
    })
}

impl<T: Element> SparseMatrix<T> {
    /// The `wanted` rows, which ascend, from their owners. Collective, but the inner error is this rank's.
    fn fetch_rows(&self, room: &mut Room, wanted: &[usize]) -> Result<Result<Rows<T>>> {
        let group = &self.group;
        let ask = |ends: &[usize]| {
            let [first, end] =
                [ends[0], ends[1]].map(|cut| wanted.partition_point(|&row| row < cut));
            let mut rows = room.list(end - first)?;
            rows.extend(wanted[first..end].iter().map(|row| row - ends[0]));
            Ok(vec![rows])
        };
        let requests = group.all_ok(self.cuts.windows(2).map(ask).collect())?;
        let requests = Inbox::exchange(group, requests)?;
        let me = group.rank();
        let answer = |(asker, rows): (usize, &[usize])| {
            let mut lens = room.list(rows.len())?;
            lens.extend(rows.iter().map(|&row| self.rows.span(row).len()));
            // This rank reads its own entries where they are.
            let mut entries = Vec::new();
            if asker != me {
                room.reserve(&mut entries, lens.iter().sum())?;
                self.rows.entries_of(rows).for_each(|(column, value)| {
                    entries.push(Entry {
                        key: column as u64,
                        value,
                    })
                });
            }
            Ok((vec![lens], vec![entries]))
        };
        let (lens, entries) =
            group.all_ok(requests.parcels(0).enumerate().map(answer).collect())?;
        let lens = Inbox::<usize>::exchange(group, lens)?;
        let entries = Inbox::<Entry<T>>::exchange(group, entries)?;
        let sent_by = |ranks: Range<usize>| {
            let sent = ranks.flat_map(|rank| entries.parcel(rank, 0));
            sent.map(|&Entry { key, value }| (key as usize, value))
        };
        let own = || self.rows.entries_of(requests.parcel(me, 0));
        let all = || {
            sent_by(0..me)
                .chain(own())
                .chain(sent_by(me + 1..group.size()))
        };
        let mut compress = || {
            let mut starts = room.list(wanted.len() + 1)?;
            starts.push(0);
            (lens.parcels(0).flatten()).for_each(|len| starts.push(starts[starts.len() - 1] + len));
            let count = starts[wanted.len()];
            let columns = Columns::new(room, self.shape.1, count, all().map(|(column, _)| column))?;
            let mut slots = room.list(count)?;
            let mut values = room.list(count)?;
            all().for_each(|(column, value)| {
                slots.push(columns.slot(column));
                values.push(value);
            });
            Ok(Rows {
                starts,
                slots,
                values,
                columns: columns.ascending,
            })
        };
        Ok(compress())
    }

    /// The product `self * other`, whose rows are cut as those of `self` are. Collective.
    ///
    /// Each rank needs room for its part of the result, and for the rows of `other` that its own use.
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let _call = Call::enter("matmul");
        let group = &self.group;
        let phase = Phase::on(group, "matmul", &[], &(self.id, other.id))?;
        phase.check_group(&other.group)?;
        same_shape(
            &[self.shape.1, other.shape.1],
            &[other.shape.0, other.shape.1],
        )?;
        let room = &mut Room::new(group);
        let right = other.fetch_rows(room, &self.rows.columns)?;
        let rows = right.and_then(|right| multiply(room, &self.rows, right));
        Self::from_rows(
            group,
            (self.shape.0, other.shape.1),
            self.cuts.clone(),
            rows,
        )
    }
}
