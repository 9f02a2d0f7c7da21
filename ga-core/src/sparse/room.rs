//! Lists that grow with the data, and give an error where memory runs short.

#![forbid(unsafe_code)]

use crate::storage::memory::{check_room, prefer_huge_pages};
use crate::values::error::no_room;
use crate::{Group, Result};

/// Each time that the lists have grown by this many bytes, we ask Linux whether twice as many are free.
const STEP: usize = 64 << 20;

/// Allocates the memory of any number of lists, and checks now and then that the machine has enough.
///
/// Linux grants allocations that it cannot fill, and kills the process later. So the allocator's own
/// errors are not enough.
pub(super) struct Room<'a> {
    group: &'a Group,
    /// How much the lists have grown since the last check.
    unchecked_bytes: usize,
}

impl<'a> Room<'a> {
    pub fn new(group: &'a Group) -> Self {
        Room {
            group,
            unchecked_bytes: 0,
        }
    }

    /// Makes room for `more` items. A list that must grow at least doubles.
    #[inline]
    pub fn reserve<V>(&mut self, list: &mut Vec<V>, more: usize) -> Result<()> {
        if list.capacity() - list.len() >= more {
            return Ok(());
        }
        self.grow(list, more.max(list.len()))
    }

    #[inline]
    pub fn push<V>(&mut self, list: &mut Vec<V>, item: V) -> Result<()> {
        self.reserve(list, 1)?;
        list.push(item);
        Ok(())
    }

    /// An empty list with room for `len` items.
    pub fn with_capacity<V>(&mut self, len: usize) -> Result<Vec<V>> {
        let mut list = Vec::new();
        self.reserve(&mut list, len)?;
        prefer_huge_pages(&mut list);
        Ok(list)
    }

    /// A list of `len` copies of `value`.
    pub fn filled<V: Clone>(&mut self, len: usize, value: V) -> Result<Vec<V>> {
        let mut list = self.with_capacity(len)?;
        list.resize(len, value);
        Ok(list)
    }

    #[cold]
    fn grow<V>(&mut self, list: &mut Vec<V>, more: usize) -> Result<()> {
        let bytes = more.saturating_mul(size_of::<V>());
        self.unchecked_bytes = self.unchecked_bytes.saturating_add(bytes);
        if self.unchecked_bytes >= STEP {
            self.unchecked_bytes = 0;
            check_room(self.group, bytes.max(2 * STEP))?;
        }
        list.try_reserve_exact(more).map_err(|_| no_room(bytes))
    }
}
