//! One mapped slab, with the tables that tell any process where its blocks end.
//!
//! The owner writes the tables and its peers read them, so a bounds check is one or two loads,
//! however many blocks are live, and costs the peers no memory.

use super::WindowKey;
use super::mapping::Mapping;
use crate::Rank;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::Relaxed};

/// Blocks start at multiples of this.
pub const CELL: usize = 64;
const PAGE: usize = 4096;
/// In the table of cells: the block goes on into the next page.
const SPILLS: u16 = u16::MAX;

/// Which slab this is.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    pub owner: Rank,
    /// The owner's position on the host.
    pub seat: usize,
    pub number: usize,
    pub window: WindowKey,
    /// Whether accumulates and read-modify-writes go through MPI, even from this host.
    pub updated_by_mpi: bool,
}

/// `len` bytes of data, then two tables. For each page, the end of the block that holds its first
/// byte. For each cell of a block that starts inside a page, the block's end within that page.
pub struct Slab {
    pub mapping: Mapping,
    pub len: usize,
    pub id: Identity,
}

impl Slab {
    /// The size of the file behind `len` bytes of data, a multiple of the page size.
    pub fn file_bytes(len: usize) -> usize {
        len + len / PAGE * size_of::<u64>() + len / CELL * size_of::<u16>()
    }

    pub fn map(file: Option<&File>, len: usize, id: Identity) -> io::Result<Slab> {
        Ok(Slab {
            mapping: Mapping::new(file, Slab::file_bytes(len))?,
            len,
            id,
        })
    }

    #[inline(always)]
    fn tables(&self) -> (&[AtomicU64], &[AtomicU16]) {
        let pages = (self.mapping.base() + self.len) as *const AtomicU64;
        // SAFETY: `file_bytes` left room for both tables, which are only ever used as atomics.
        unsafe {
            let cells = pages.add(self.len / PAGE).cast();
            (
                std::slice::from_raw_parts(pages, self.len / PAGE),
                std::slice::from_raw_parts(cells, self.len / CELL),
            )
        }
    }

    /// The bytes from `offset` to the end of its block, or 0 if it is in none.
    #[inline(always)]
    pub fn room(&self, offset: usize) -> usize {
        let (pages, cells) = self.tables();
        let Some(end) = pages.get(offset / PAGE) else {
            return 0;
        };
        let mut end = end.load(Relaxed) as usize;
        if end <= offset {
            end = match cells[offset / CELL].load(Relaxed) {
                SPILLS => pages[offset / PAGE + 1].load(Relaxed) as usize,
                within => offset / PAGE * PAGE + within as usize,
            };
        }
        end.saturating_sub(offset)
    }

    /// Enters a block in the tables, or takes it out. The collective that follows publishes this.
    pub fn mark(&self, offset: usize, len: usize, live: bool) {
        let (pages, cells) = self.tables();
        let (end, boundary) = (offset + len, offset.next_multiple_of(PAGE));
        let within = if end > boundary {
            SPILLS
        } else {
            (end - offset / PAGE * PAGE) as u16
        };
        for cell in &cells[offset / CELL..end.min(boundary).div_ceil(CELL)] {
            cell.store(if live { within } else { 0 }, Relaxed);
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
        let window = WindowKey::default();
        let id = Identity {
            owner: Rank(0),
            seat: 0,
            number: 0,
            window,
            updated_by_mpi: false,
        };
        let slab = Slab::map(None, 16 * PAGE, id).unwrap();
        let blocks = [
            (0, 1),
            (64, 4032),
            (4096, 4097),
            (8256, 100),
            (8384, 20000),
            (65472, 64),
        ];
        for (offset, len) in blocks {
            slab.mark(offset, len, true);
        }
        for freed in 0..=blocks.len() {
            for at in 0..17 * PAGE {
                let block = blocks[freed..]
                    .iter()
                    .find(|(start, len)| (*start..start + len).contains(&at));
                assert_eq!(
                    slab.room(at),
                    block.map_or(0, |(start, len)| start + len - at),
                    "byte {at}"
                );
            }
            if let Some(&(offset, len)) = blocks.get(freed) {
                slab.mark(offset, len, false);
            }
        }
    }
}
