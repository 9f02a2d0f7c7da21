//! One mapped segment, with the tables that tell any process where its blocks end.
//!
//! The owner writes the tables and its peers read them, so a bounds check is one or two loads,
//! however many blocks are live, and costs the peers no memory.

use super::{GRANULE, POISON, WindowId};
use crate::Rank;
use crate::sys::mapping::Mapping;
use parking_lot::Mutex;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

/// Blocks start at multiples of this. A cell is an aligned run of this many bytes.
pub const CELL: usize = 64;
/// The unit of the table of pages. It need not be the size of Linux's pages.
const PAGE: usize = 4096;
/// In the table of cells: the block goes on into the next page.
const SPILLS: u16 = u16::MAX;

/// Which segment this is.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    pub owner: Rank,
    /// The owner's position on the node.
    pub local_rank: usize,
    /// The segment's number in the owner's heap.
    pub number: usize,
    pub window: WindowId,
    /// Whether the segment is outside the plain arena.
    pub in_window: bool,
}

/// The tables that give the end of the block at any offset. An entry of 0 means no block.
struct EndTables<'a> {
    /// For each page, the end of the block that holds the page's first byte.
    pages: &'a [AtomicU64],
    /// For each cell of a block that starts inside a page, the block's end as an offset in that page,
    /// or [`SPILLS`].
    cells: &'a [AtomicU16],
}

/// A mapping of `len` bytes of data, then the two [`EndTables`], then the table of releases.
///
/// The table of releases counts how often the owner has given back the pages of each granule. Its last
/// entry counts the releases of the whole segment.
pub struct Segment {
    pub mapping: Mapping,
    pub len: usize,
    pub id: Identity,
    /// The table of releases, as this process last acted on it.
    seen_releases: Mutex<Vec<u32>>,
}

impl Segment {
    /// The offset of the table of releases, in a segment with `len` bytes of data.
    fn releases_at(len: usize) -> usize {
        len + len / PAGE * size_of::<u64>() + len / CELL * size_of::<u16>()
    }

    /// The bytes of file that `len` bytes of data need, with their tables. `len` is whole granules.
    pub fn file_bytes(len: usize) -> usize {
        Segment::releases_at(len) + (len / GRANULE + 1) * size_of::<u32>()
    }

    /// Maps a segment from an offset of its owner's file. With no file, the segment is private memory.
    pub fn map(file: Option<(&File, usize)>, len: usize, id: Identity) -> io::Result<Segment> {
        let mapping = Mapping::new(file, Segment::file_bytes(len))?;
        let seen_releases = Mutex::new(vec![0; len / GRANULE + 1]);
        Ok(Segment {
            mapping,
            len,
            id,
            seen_releases,
        })
    }

    fn releases(&self) -> &[AtomicU32] {
        let table = (self.mapping.base() + Segment::releases_at(self.len)) as *const AtomicU32;
        // SAFETY: `file_bytes` left room for the table, which is only ever used as atomics.
        unsafe { std::slice::from_raw_parts(table, self.len / GRANULE + 1) }
    }

    /// Gives back the pages of some granules, and records that for the peers.
    ///
    /// # Safety
    /// No block lies in the granules.
    pub(super) unsafe fn release(&self, granules: Range<usize>) {
        // SAFETY: nothing in the range is in use.
        unsafe { (self.mapping).release(granules.start * GRANULE, granules.len() * GRANULE) };
        let releases = self.releases();
        for granule in granules {
            releases[granule].fetch_add(1, Release);
        }
        // The total comes last, so that a peer that sees it change also sees which granules changed.
        releases[self.len / GRANULE].fetch_add(1, Release);
    }

    /// In a peer, invalidates the granules that the owner has released since the last call.
    pub(super) fn invalidate_released(&self) {
        let mut seen = self.seen_releases.lock();
        let releases = self.releases();
        let granules = self.len / GRANULE;
        let mut has_changed = |index: usize| {
            let count = releases[index].load(Acquire);
            std::mem::replace(&mut seen[index], count) != count
        };
        // The entry after those of the granules is the total.
        if has_changed(granules) {
            let changed: Vec<_> = (0..granules).filter(|&at| has_changed(at)).collect();
            for run in changed.chunk_by(|a, b| a + 1 == *b) {
                self.mapping
                    .invalidate(run[0] * GRANULE, run.len() * GRANULE);
            }
        }
    }

    /// Makes a block that nobody uses any more an invalid target, and fills it with poison.
    pub fn poison(&self, offset: usize, bytes: usize) {
        self.mark(offset, bytes, false);
        // SAFETY: `mark` has checked that the block is in the segment, and nobody uses it.
        unsafe { ((self.mapping.base() + offset) as *mut u8).write_bytes(POISON, bytes) };
    }

    /// The first byte of a poisoned block that has been written since.
    pub fn first_unpoisoned(&self, offset: usize, bytes: usize) -> Option<usize> {
        assert!(offset + bytes <= self.len);
        let start = (self.mapping.base() + offset) as *const u8;
        // SAFETY: the block is in the segment, and any byte is a valid `u8`.
        (0..bytes).find(|&offset| unsafe { start.add(offset).read_volatile() } != POISON)
    }

    #[inline(always)]
    fn tables(&self) -> EndTables<'_> {
        let pages = (self.mapping.base() + self.len) as *const AtomicU64;
        // SAFETY: `file_bytes` left room for both tables, which are only ever used as atomics.
        unsafe {
            let cells = pages.add(self.len / PAGE).cast();
            EndTables {
                pages: std::slice::from_raw_parts(pages, self.len / PAGE),
                cells: std::slice::from_raw_parts(cells, self.len / CELL),
            }
        }
    }

    /// The bytes from `offset` to the end of its block, or 0 if it is in none.
    #[inline(always)]
    pub fn room(&self, offset: usize) -> usize {
        let EndTables { pages, cells } = self.tables();
        let Some(end) = pages.get(offset / PAGE) else {
            return 0;
        };
        let mut end = end.load(Relaxed) as usize;
        if end <= offset {
            // The block at the start of the page ends before `offset`, so look for a block that starts later.
            end = match cells[offset / CELL].load(Relaxed) {
                SPILLS => pages[offset / PAGE + 1].load(Relaxed) as usize,
                end_in_page => offset / PAGE * PAGE + end_in_page as usize,
            };
        }
        end.saturating_sub(offset)
    }

    /// Enters a block in the tables, or takes it out. The next collective publishes the change.
    pub fn mark(&self, offset: usize, len: usize, live: bool) {
        let EndTables { pages, cells } = self.tables();
        let end = offset + len;
        // The table of cells covers the block up to this page boundary, and the table of pages from there.
        let boundary = offset.next_multiple_of(PAGE);
        let end_in_page = if end > boundary {
            SPILLS
        } else {
            (end - offset / PAGE * PAGE) as u16
        };
        for cell in &cells[offset / CELL..end.min(boundary).div_ceil(CELL)] {
            cell.store(if live { end_in_page } else { 0 }, Relaxed);
        }
        for page in &pages[boundary / PAGE..end.div_ceil(PAGE)] {
            page.store(if live { end as u64 } else { 0 }, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_knows_the_end_of_its_block() {
        let window = WindowId::default();
        let id = Identity {
            owner: Rank(0),
            local_rank: 0,
            number: 0,
            window,
            in_window: false,
        };
        let segment = Segment::map(None, 16 * PAGE, id).unwrap();
        let blocks = [
            (0, 1),
            (64, 4032),
            (4096, 4097),
            (8256, 100),
            (8384, 20000),
            (65472, 64),
        ];
        for (offset, len) in blocks {
            segment.mark(offset, len, true);
        }
        for freed in 0..=blocks.len() {
            for at in 0..17 * PAGE {
                let block = blocks[freed..]
                    .iter()
                    .find(|(start, len)| (*start..start + len).contains(&at));
                assert_eq!(
                    segment.room(at),
                    block.map_or(0, |(start, len)| start + len - at),
                    "byte {at}"
                );
            }
            if let Some(&(offset, len)) = blocks.get(freed) {
                segment.mark(offset, len, false);
            }
        }
    }
}
