//! The block of shared memory through which the ranks of a host coordinate.

use super::MAX_SLABS;
use super::mapping::{FileName, Mapping};
use crate::protocol::{mailbox::Mailbox, stripes::Stripes};
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

/// Where a slab's file can be found, and its size.
type Listing = [AtomicU64; 4];

#[repr(C)]
struct PerRank {
    stripes: Stripes,
    slabs: [Listing; MAX_SLABS],
}

const HEADER: usize = 128;

/// A header, a [`PerRank`] for each rank, and a [`Mailbox`] for each ordered pair. Only the pairs
/// that talk ever touch theirs. Ranks are named by their seat: their position on the host.
pub struct Control {
    mapping: Mapping,
    seats: usize,
}

impl Control {
    pub fn bytes(seats: usize) -> usize {
        HEADER + seats * size_of::<PerRank>() + seats * seats * size_of::<Mailbox>()
    }

    /// `file` is [`bytes`](Self::bytes) long and began as zeros.
    pub fn map(file: Option<&File>, seats: usize) -> io::Result<Control> {
        Ok(Control {
            mapping: Mapping::new(file, Control::bytes(seats))?,
            seats,
        })
    }

    /// # Safety
    /// The layout has a `T` at `offset`.
    #[inline(always)]
    unsafe fn at<T>(&self, offset: usize) -> &T {
        // SAFETY: every part is aligned, is made of atomics, and is valid as zeros.
        unsafe { &*((self.mapping.base() + offset) as *const T) }
    }

    /// The bytes that the host's ranks are about to take from it.
    pub fn promised(&self) -> &AtomicU64 {
        // SAFETY: the header starts with it.
        unsafe { self.at(0) }
    }

    #[inline(always)]
    fn rank(&self, seat: usize) -> &PerRank {
        assert!(seat < self.seats);
        // SAFETY: the seat exists.
        unsafe { self.at(HEADER + seat * size_of::<PerRank>()) }
    }

    #[inline(always)]
    pub fn stripes(&self, seat: usize) -> &Stripes {
        &self.rank(seat).stripes
    }

    #[inline]
    pub fn mailbox(&self, from: usize, to: usize) -> &Mailbox {
        assert!(from < self.seats && to < self.seats);
        let first = HEADER + self.seats * size_of::<PerRank>();
        // SAFETY: both seats exist.
        unsafe { self.at(first + (to * self.seats + from) * size_of::<Mailbox>()) }
    }

    /// Tells the host where a slab of `len` bytes is. A `len` of 0 withdraws it.
    pub fn list_slab(&self, seat: usize, slab: usize, name: FileName, len: usize) {
        let [fields @ .., size] = &self.rank(seat).slabs[slab];
        for (field, word) in fields.iter().zip(bytemuck::cast::<_, [u64; 3]>(name)) {
            field.store(word, Ordering::Relaxed);
        }
        size.store(len as u64, Ordering::Release);
    }

    pub fn listed_slab(&self, seat: usize, slab: usize) -> Option<(FileName, usize)> {
        let [fields @ .., size] = self.rank(seat).slabs.get(slab)?;
        let len = size.load(Ordering::Acquire) as usize;
        let words: [u64; 3] = fields.each_ref().map(|field| field.load(Ordering::Relaxed));
        (len != 0).then(|| (bytemuck::cast(words), len))
    }
}
