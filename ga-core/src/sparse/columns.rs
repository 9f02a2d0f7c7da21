//! Numbers the columns that one rank's rows use, in ascending order.

#![forbid(unsafe_code)]

use super::room::Room;
use crate::Result;
use crate::values::error::refuse;

/// A set of columns. A column's slot is its place in the set.
pub(super) struct Columns {
    pub ascending: Vec<usize>,
    /// For each 64 columns, unless so few are used that a search takes less room.
    words: Vec<Word>,
}

#[derive(Clone, Copy, Default)]
struct Word {
    used: u64,
    /// The columns that are used before these.
    before: usize,
}

impl Columns {
    /// The set of the `count` columns, out of `width`, that `used` gives. They may repeat.
    pub fn new(
        room: &mut Room,
        width: usize,
        count: usize,
        used: impl Iterator<Item = usize>,
    ) -> Result<Columns> {
        let set = match width / 64 <= count {
            true => Self::by_bits(room, width, used)?,
            false => {
                let mut ascending = room.list(count)?;
                ascending.extend(used);
                ascending.sort_unstable();
                ascending.dedup();
                ascending.shrink_to_fit();
                Columns {
                    ascending,
                    words: Vec::new(),
                }
            }
        };
        match set.ascending.len() {
            ..0x1_0000_0001 => Ok(set),
            count => refuse!("one rank's rows use {count} columns, and the limit is 2^32"),
        }
    }

    fn by_bits(
        room: &mut Room,
        width: usize,
        used: impl Iterator<Item = usize>,
    ) -> Result<Columns> {
        let mut words = room.filled(width.div_ceil(64), Word::default())?;
        used.for_each(|column| words[column / 64].used |= 1 << (column % 64));
        let count = words.iter().map(|word| word.used.count_ones() as usize);
        let mut ascending = room.list(count.sum())?;
        for (number, word) in words.iter_mut().enumerate() {
            word.before = ascending.len();
            let mut left = word.used;
            while left != 0 {
                ascending.push(64 * number + left.trailing_zeros() as usize);
                left &= left - 1;
            }
        }
        Ok(Columns { ascending, words })
    }

    /// `column` is in the set.
    #[inline]
    pub fn slot(&self, column: usize) -> u32 {
        let slot = match self.words.get(column / 64) {
            Some(word) => {
                word.before + (word.used & ((1 << (column % 64)) - 1)).count_ones() as usize
            }
            None => self.ascending.partition_point(|&other| other < column),
        };
        slot as u32
    }
}
