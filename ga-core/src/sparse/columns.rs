//! Numbers the columns that one rank's rows use, in ascending order.

#![forbid(unsafe_code)]

use super::room::Room;
use crate::Result;
use crate::values::error::refuse;

/// The number of columns that one [`Word`] covers.
const WORD_BITS: usize = 64;
/// A slot is a `u32`.
const MOST_COLUMNS: usize = 1 << 32;

/// A set of columns. A column's slot is its position in `ascending`.
pub(super) struct Columns {
    pub ascending: Vec<usize>,
    /// A bitmap of the set, which finds a slot in constant time. It is empty if so few columns are used
    /// that it would outweigh the entries. Slots are then found by binary search.
    words: Vec<Word>,
}

/// The part of the bitmap for 64 consecutive columns.
#[derive(Clone, Copy, Default)]
struct Word {
    /// One bit for each column, from the lowest bit up.
    used: u64,
    /// The number of used columns in all earlier words.
    used_before: usize,
}

impl Columns {
    /// The set of the columns in `used`, which gives `count` columns below `width`. They may repeat.
    pub fn new(
        room: &mut Room,
        width: usize,
        count: usize,
        used: impl Iterator<Item = usize>,
    ) -> Result<Columns> {
        let set = if width / WORD_BITS <= count {
            Self::by_bitmap(room, width, used)?
        } else {
            Self::by_sorting(room, count, used)?
        };
        let distinct = set.ascending.len();
        if distinct > MOST_COLUMNS {
            refuse!("one rank's rows use {distinct} columns, and the limit is 2^32");
        }
        Ok(set)
    }

    fn by_sorting(
        room: &mut Room,
        count: usize,
        used: impl Iterator<Item = usize>,
    ) -> Result<Columns> {
        let mut ascending = room.with_capacity(count)?;
        ascending.extend(used);
        ascending.sort_unstable();
        ascending.dedup();
        ascending.shrink_to_fit();
        Ok(Columns {
            ascending,
            words: Vec::new(),
        })
    }

    fn by_bitmap(
        room: &mut Room,
        width: usize,
        used: impl Iterator<Item = usize>,
    ) -> Result<Columns> {
        let mut words = room.filled(width.div_ceil(WORD_BITS), Word::default())?;
        // `used` is a nest of iterators, which `for_each` compiles to tighter loops than `for` does.
        used.for_each(|column| words[column / WORD_BITS].used |= 1 << (column % WORD_BITS));
        let distinct = words
            .iter()
            .map(|word| word.used.count_ones() as usize)
            .sum();
        let mut ascending = room.with_capacity(distinct)?;
        for (number, word) in words.iter_mut().enumerate() {
            word.used_before = ascending.len();
            let mut remaining = word.used;
            while remaining != 0 {
                ascending.push(WORD_BITS * number + remaining.trailing_zeros() as usize);
                // Clears the lowest bit that is set.
                remaining &= remaining - 1;
            }
        }
        Ok(Columns { ascending, words })
    }

    /// The slot of `column`, which must be in the set.
    #[inline]
    pub fn slot(&self, column: usize) -> u32 {
        let slot = match self.words.get(column / WORD_BITS) {
            Some(word) => {
                let lower_bits = (1 << (column % WORD_BITS)) - 1;
                word.used_before + (word.used & lower_bits).count_ones() as usize
            }
            None => self.ascending.partition_point(|&other| other < column),
        };
        slot as u32
    }
}
