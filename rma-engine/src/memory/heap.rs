//! This rank's own slabs: which bytes are free, and which have pages behind them.

use super::extents::Extents;
use super::mapping::create_file;
use super::slab::{CELL, Identity, Slab};
use super::{Arena, MAX_SLABS, PLAIN, POISON, Place, WindowKey, place, split};
use crate::protocol::stripes::PERIOD;
use crate::runtime::Host;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// Pages are taken from the host, and given back, in runs of this many bytes.
const GRANULE: usize = 256 << 10;

struct OwnSlab {
    slab: Arc<Slab>,
    /// Kept open so that peers can open it too.
    _file: Option<File>,
    committed: Vec<bool>,
    /// The fingerprints of the groups whose members have all mapped the slab.
    known_to: BTreeSet<u64>,
}

#[derive(Default)]
pub struct Heap {
    slabs: BTreeMap<usize, OwnSlab>,
    free: BTreeMap<Arena, Extents>,
    /// Bytes in blocks, and bytes with pages, in the plain arena.
    live: usize,
    committed: usize,
    /// Freed pages are kept for the next allocation, up to this many bytes.
    pub warm_limit: usize,
}

fn rounded(bytes: usize) -> usize {
    bytes.next_multiple_of(CELL)
}

fn granules(offset: usize, bytes: usize) -> Range<usize> {
    offset / GRANULE..(offset + bytes).div_ceil(GRANULE)
}

/// The maximal runs within `range` where `flags` equals `wanted`.
fn runs(flags: &[bool], range: Range<usize>, wanted: bool) -> Vec<Range<usize>> {
    let (mut found, mut start) = (Vec::new(), range.start);
    for run in flags[range].chunk_by(|a, b| a == b) {
        if run[0] == wanted {
            found.push(start..start + run.len());
        }
        start += run.len();
    }
    found
}

impl Heap {
    pub fn slab(&self, at: Place) -> &Arc<Slab> {
        &self.slabs[&split(at).0].slab
    }

    /// Adds a slab with room for `bytes`, and returns its first place. Unless `frugal`, the arena
    /// grows by a fixed share, so that slabs stay few.
    pub fn grow(
        &mut self,
        host: &Host,
        window: WindowKey,
        bytes: usize,
        frugal: bool,
    ) -> io::Result<Place> {
        let number = (0..MAX_SLABS).find(|number| !self.slabs.contains_key(number));
        let number = number
            .ok_or_else(|| io::Error::other(format!("it has {MAX_SLABS} slabs, the limit")))?;
        let arena = self
            .slabs
            .values()
            .map(|own| &own.slab)
            .filter(|slab| slab.id.window.arena == window.arena);
        let so_far: usize = arena.map(|slab| slab.len).sum();
        let step = match window.arena {
            _ if frugal => 0,
            PLAIN => so_far / 2,
            // All of a window's pages are taken at once.
            _ => (so_far / 2).min(self.warm_limit / 2).max(so_far / 16),
        };
        let len = bytes.max(step.min(1 << 36)).max(1).next_multiple_of(PERIOD);
        let file = host
            .is_shared()
            .then(|| create_file(Slab::file_bytes(len)))
            .transpose()?;
        let id = host.identity(host.rank, number, window);
        let slab = host.directory.get_or_map(id, || {
            Slab::map(file.as_ref().map(|(file, _)| file), len, id)
        })?;
        // The first slab stays in small pages, so that an idle rank stays small.
        if !self.slabs.is_empty() {
            slab.mapping.prefer_huge_pages(0, len);
        }
        if let Some((_, name)) = file {
            host.control.list_slab(id.seat, number, name, len);
        }
        let (_file, committed) = (file.map(|(file, _)| file), vec![false; len / GRANULE]);
        self.slabs.insert(
            number,
            OwnSlab {
                slab,
                _file,
                committed,
                known_to: BTreeSet::new(),
            },
        );
        self.free
            .entry(window.arena)
            .or_default()
            .give(place(number, 0), len as u64);
        Ok(place(number, 0))
    }

    /// Forgets the slabs that `doomed` picks, own and peers' alike. They hold no block.
    pub fn discard(&mut self, host: &Host, doomed: impl Fn(&Identity) -> bool) {
        let numbers = self
            .slabs
            .iter()
            .filter(|(_, own)| doomed(&own.slab.id))
            .map(|(&number, _)| number);
        for number in numbers.collect::<Vec<_>>() {
            let own = self.slabs.remove(&number).expect("just listed");
            let Identity { seat, window, .. } = own.slab.id;
            host.control.list_slab(seat, number, Default::default(), 0);
            self.free
                .entry(window.arena)
                .or_default()
                .remove(place(number, 0));
            if window.arena == PLAIN {
                self.committed -= own.committed.iter().filter(|&&flag| flag).count() * GRANULE;
            }
        }
        self.free
            .retain(|_, extents| extents.ranges().next().is_some());
        host.directory.remove(doomed);
    }

    /// Sets a block aside, if a slab of the arena has room.
    pub fn take(&mut self, arena: Arena, bytes: usize) -> Option<Place> {
        let at = self.free.get_mut(&arena)?.take(rounded(bytes) as u64)?;
        self.live += if arena == PLAIN { rounded(bytes) } else { 0 };
        Some(at)
    }

    /// The bytes that [`commit`](Self::commit) would take from the host.
    pub fn cold_bytes(&self, at: Place, bytes: usize) -> usize {
        let (number, offset) = split(at);
        let flags = &self.slabs[&number].committed[granules(offset, bytes)];
        flags.iter().filter(|&&committed| !committed).count() * GRANULE
    }

    /// Gives a block its pages, and makes it a valid target.
    pub fn commit(&mut self, at: Place, bytes: usize) -> io::Result<()> {
        self.take_pages(at, bytes)?;
        self.slab(at).mark(split(at).1, bytes, true);
        Ok(())
    }

    pub fn take_pages(&mut self, at: Place, bytes: usize) -> io::Result<()> {
        let (number, offset) = split(at);
        let own = self.slabs.get_mut(&number).expect("a block's slab");
        for run in runs(&own.committed, granules(offset, bytes), false) {
            let (start, len) = (run.start * GRANULE, run.len() * GRANULE);
            own.committed[run].fill(true);
            self.committed += if own.slab.id.window.arena == PLAIN {
                len
            } else {
                0
            };
            // SAFETY: a granule without pages holds no part of any block in use.
            unsafe { own.slab.mapping.commit(start, len) }?;
        }
        Ok(())
    }

    /// Whether every member of a group has mapped the slab of `at`.
    pub fn is_known_to(&self, at: Place, group: u64) -> bool {
        self.slabs[&split(at).0].known_to.contains(&group)
    }

    pub fn make_known_to(&mut self, at: Place, group: u64) {
        let known_to = &mut self
            .slabs
            .get_mut(&split(at).0)
            .expect("a block's slab")
            .known_to;
        if known_to.len() == 256 {
            known_to.clear();
        }
        known_to.insert(group);
    }

    /// Takes back a block that nobody uses any more.
    pub fn give(&mut self, at: Place, bytes: usize, was_committed: bool) {
        let slab = self.slab(at);
        if was_committed {
            slab.mark(split(at).1, bytes, false);
        }
        let (arena, len) = (slab.id.window.arena, rounded(bytes) as u64);
        let free = self.free.entry(arena).or_default().give(at, len);
        // A network card may have pinned a window's pages, so those stay.
        if arena == PLAIN {
            self.live -= len as usize;
            let reach = GRANULE as u64;
            self.cool(
                free.start.max(at.saturating_sub(reach))..free.end.min(at + len + reach),
                self.warm_limit,
            );
        }
    }

    /// Makes a block that nobody uses any more an invalid target, and fills it with poison.
    pub fn poison(&self, at: Place, bytes: usize) {
        let (slab, offset) = (self.slab(at), split(at).1);
        slab.mark(offset, bytes, false);
        // SAFETY: the block is mapped, and has not been given back.
        unsafe { ((slab.mapping.base() + offset) as *mut u8).write_bytes(POISON, bytes) };
    }

    /// The first byte of a poisoned block that has been written since.
    pub fn first_unpoisoned(&self, at: Place, bytes: usize) -> Option<usize> {
        let start = (self.slab(at).mapping.base() + split(at).1) as *const u8;
        // SAFETY: as above.
        (0..bytes).find(|&offset| unsafe { start.add(offset).read_volatile() } != POISON)
    }

    /// Gives all warm pages back to the host.
    pub fn trim(&mut self) {
        let free: Vec<_> = self
            .free
            .get(&PLAIN)
            .into_iter()
            .flat_map(Extents::ranges)
            .collect();
        free.into_iter().for_each(|range| self.cool(range, 0));
    }

    /// Releases pages from the top of a free range, until no more than `limit` bytes are warm.
    fn cool(&mut self, free: Range<Place>, limit: usize) {
        let mut excess = self
            .committed
            .saturating_sub(self.live.saturating_add(limit))
            .div_ceil(GRANULE);
        let (number, offset) = split(free.start);
        let whole = offset.div_ceil(GRANULE)..split(free.end).1 / GRANULE;
        if excess == 0 || whole.is_empty() {
            return;
        }
        let own = self.slabs.get_mut(&number).expect("a free range's slab");
        for run in runs(&own.committed, whole, true).into_iter().rev() {
            let run = run.end - run.len().min(excess)..run.end;
            // SAFETY: the granules lie wholly inside a free range.
            unsafe {
                own.slab
                    .mapping
                    .release(run.start * GRANULE, run.len() * GRANULE)
            };
            excess -= run.len();
            self.committed -= run.len() * GRANULE;
            own.committed[run].fill(false);
        }
    }
}
