//! Compressed rows in one rank's memory.

#![forbid(unsafe_code)]

use bytemuck::{Pod, Zeroable};
use std::ops::Range;

/// One rank's rows, numbered from 0. Each row's entries are in ascending order of their columns.
pub(super) struct Rows<T> {
    /// Where each row starts in `slots` and `values`, and where the last ends.
    pub starts: Vec<usize>,
    /// Each entry's slot, which is the position of its column in `columns`.
    pub slots: Vec<u32>,
    pub values: Vec<T>,
    /// The columns that the rows use, in ascending order.
    pub columns: Vec<usize>,
}

impl<T: Copy> Rows<T> {
    /// The positions of a row's entries in `slots` and `values`.
    #[inline]
    pub fn span(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    /// The column and the value of each of a row's entries.
    #[inline]
    pub fn entries(&self, row: usize) -> impl Iterator<Item = (usize, T)> + '_ {
        let slots = &self.slots[self.span(row)];
        let values = &self.values[self.span(row)];
        slots
            .iter()
            .zip(values)
            .map(|(&slot, &value)| (self.columns[slot as usize], value))
    }

    /// The [`entries`](Self::entries) of several rows.
    #[inline]
    pub fn entries_of(&self, rows: &[usize]) -> impl Iterator<Item = (usize, T)> {
        rows.iter().flat_map(|&row| self.entries(row))
    }
}

/// An entry on its way between ranks. The key encodes its position, in a way that the sender chooses.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Entry<T> {
    pub key: u64,
    pub value: T,
}
