//! The product of two sparse matrices, a row at a time, by Gustavson's method.

#![forbid(unsafe_code)]

use super::matrix::SparseMatrix;
use super::remote_rows::fetch_rows;
use super::room::Room;
use super::rows::Rows;
use crate::storage::phase::Phase;
use crate::values::error::same_shape;
use crate::{Element, Result};
use rma_engine::Call;
use std::ops::Range;

/// Up to this many terms are added one after another. Longer sums are split in halves, which keeps their
/// rounding errors small.
const LONGEST_PLAIN_SUM: usize = 64;

/// One row of a product, while it is being summed.
struct Accumulator<T> {
    /// The sum so far, for each slot of the right operand.
    sums: Vec<T>,
    /// For each slot, whether the row has an entry there.
    is_used: Vec<bool>,
    /// The slots at which the row has entries, in no order.
    used: Vec<u32>,
}

impl<T: Element> Accumulator<T> {
    /// Adds `factor` times the row that has these `slots` and `values`.
    #[inline]
    fn add(&mut self, slots: &[u32], values: &[T], factor: T) {
        let sums = &mut self.sums[..];
        // With slices of one length, one check of bounds serves both.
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

    /// Appends the row to `slots` and `values`, and leaves the accumulator empty.
    fn drain(&mut self, room: &mut Room, slots: &mut Vec<u32>, values: &mut Vec<T>) -> Result<()> {
        room.reserve(slots, self.used.len())?;
        room.reserve(values, self.used.len())?;
        for slot in self.used.drain(..) {
            self.is_used[slot as usize] = false;
            slots.push(slot);
            values.push(self.sums[slot as usize]);
            self.sums[slot as usize] = T::zeroed();
        }
        Ok(())
    }

    /// Sets the empty accumulator to the product of some `entries` of one row of `left` with `right`.
    fn multiply(
        &mut self,
        room: &mut Room,
        left: &Rows<T>,
        entries: Range<usize>,
        right: &Rows<T>,
    ) -> Result<()> {
        if entries.len() <= LONGEST_PLAIN_SUM {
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
        // The first half's sums are set aside while the accumulator sums the second half.
        let mut first_slots = Vec::new();
        let mut first_values = Vec::new();
        self.multiply(room, left, entries.start..middle, right)?;
        self.drain(room, &mut first_slots, &mut first_values)?;
        self.multiply(room, left, middle..entries.end, right)?;
        for (slot, value) in first_slots.into_iter().zip(first_values) {
            if self.is_used[slot as usize] {
                self.sums[slot as usize] = self.sums[slot as usize].plus(value);
            } else {
                self.is_used[slot as usize] = true;
                self.sums[slot as usize] = value;
                self.used.push(slot);
            }
        }
        Ok(())
    }
}

/// The product `left * right`, where `right` has one row for each slot of `left`.
fn multiply<T: Element>(room: &mut Room, left: &Rows<T>, right: Rows<T>) -> Result<Rows<T>> {
    let width = right.columns.len();
    let mut row = Accumulator {
        sums: room.filled(width, T::zeroed())?,
        is_used: room.filled(width, false)?,
        used: room.with_capacity(width)?,
    };
    let mut starts = room.with_capacity(left.starts.len())?;
    let mut slots = Vec::new();
    let mut values = Vec::new();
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
    /// The product `self * other`, whose rows are divided as those of `self` are. Collective.
    ///
    /// Each rank needs room for its part of the result, and for the rows of `other` that its rows use.
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let _call = Call::enter("matmul");
        let group = &self.group;
        let phase = Phase::on(group, "matmul", &[], &(self.id, other.id))?;
        phase.check_group(&other.group)?;
        let (height, inner) = self.shape;
        let (other_height, width) = other.shape;
        same_shape(&[inner, width], &[other_height, width])?;
        let room = &mut Room::new(group);
        let right = fetch_rows(other, room, &self.rows.columns)?;
        let rows = right.and_then(|right| multiply(room, &self.rows, right));
        Self::from_rows(group, (height, width), self.cuts.clone(), rows)
    }
}
