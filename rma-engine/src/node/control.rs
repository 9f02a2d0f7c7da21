//! The block of shared memory through which the ranks of a node coordinate.

use crate::sync::{mailbox::Mailbox, stripes::Stripes};
use crate::sys::mapping::Mapping;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

/// The most segments that one rank can have.
pub const MAX_SEGMENTS: usize = 512;

#[repr(C, align(128))]
pub struct Counters {
    /// The bytes that the node's ranks are about to take from the machine.
    pub promised: AtomicU64,
    /// The bytes that the node's ranks have taken.
    pub committed: AtomicU64,
    /// How often any rank of the node has given pages back.
    pub releases: AtomicU64,
}

/// Where a segment lies in its owner's file.
pub struct ListedSegment {
    pub offset: usize,
    pub len: usize,
}

/// A [`ListedSegment`] in shared memory. A `len` of 0 means that there is no such segment.
#[repr(C)]
struct Listing {
    offset: AtomicUsize,
    len: AtomicUsize,
}

#[repr(C)]
struct PerRank {
    stripes: Stripes,
    /// By segment number.
    segments: [Listing; MAX_SEGMENTS],
}

const HEADER: usize = size_of::<Counters>();

/// The [`Counters`], a [`PerRank`] for each local rank, and a [`Mailbox`] for each ordered pair.
/// A mailbox gets pages only if its pair of ranks ever uses it.
pub struct Control {
    mapping: Mapping,
    ranks: usize,
}

impl Control {
    pub fn bytes(ranks: usize) -> usize {
        HEADER + ranks * size_of::<PerRank>() + ranks * ranks * size_of::<Mailbox>()
    }

    /// `file` starts with [`bytes`](Self::bytes) bytes that began as zeros.
    pub fn map(file: Option<&File>, ranks: usize) -> io::Result<Control> {
        let mapping = Mapping::new(file.map(|file| (file, 0)), Control::bytes(ranks))?;
        Ok(Control { mapping, ranks })
    }

    /// # Safety
    /// The layout has a `T` at `offset`.
    #[inline(always)]
    unsafe fn at<T>(&self, offset: usize) -> &T {
        // SAFETY: every part is aligned, is made of atomics, and is valid as zeros.
        unsafe { &*((self.mapping.base() + offset) as *const T) }
    }

    #[inline]
    pub fn counters(&self) -> &Counters {
        // SAFETY: the header is the counters.
        unsafe { self.at(0) }
    }

    #[inline(always)]
    fn rank(&self, local_rank: usize) -> &PerRank {
        assert!(local_rank < self.ranks);
        // SAFETY: the rank was just checked.
        unsafe { self.at(HEADER + local_rank * size_of::<PerRank>()) }
    }

    #[inline(always)]
    pub fn stripes(&self, local_rank: usize) -> &Stripes {
        &self.rank(local_rank).stripes
    }

    #[inline]
    pub fn mailbox(&self, from: usize, to: usize) -> &Mailbox {
        assert!(from < self.ranks && to < self.ranks);
        let first = HEADER + self.ranks * size_of::<PerRank>();
        // SAFETY: both ranks were just checked.
        unsafe { self.at(first + (to * self.ranks + from) * size_of::<Mailbox>()) }
    }

    /// Tells the node that segment `number` of the local rank `owner` is at `offset` in that rank's file.
    pub fn list_segment(&self, owner: usize, number: usize, offset: usize, len: usize) {
        let listing = &self.rank(owner).segments[number];
        listing.offset.store(offset, Ordering::Relaxed);
        listing.len.store(len, Ordering::Release);
    }

    /// Tells the node that the segment no longer exists.
    pub fn unlist_segment(&self, owner: usize, number: usize) {
        self.list_segment(owner, number, 0, 0);
    }

    pub fn listed_segment(&self, owner: usize, number: usize) -> Option<ListedSegment> {
        let listing = self.rank(owner).segments.get(number)?;
        let len = listing.len.load(Ordering::Acquire);
        if len == 0 {
            return None;
        }
        let offset = listing.offset.load(Ordering::Relaxed);
        Some(ListedSegment { offset, len })
    }
}
