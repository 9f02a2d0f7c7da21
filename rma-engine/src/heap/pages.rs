//! Which granules of one of this rank's own segments have pages behind them.

use super::GRANULE;
use super::segment::Segment;
use crate::sys::mapping::PageSize;
use std::io;
use std::ops::Range;
use std::sync::Arc;

pub(super) struct Pages {
    pub segment: Arc<Segment>,
    /// For each granule, whether it has pages.
    committed: Vec<bool>,
    size: PageSize,
}

/// The granules that hold any of some bytes.
fn touched(bytes: Range<usize>) -> Range<usize> {
    bytes.start / GRANULE..bytes.end.div_ceil(GRANULE)
}

/// The granules that lie wholly within some bytes.
fn covered(bytes: Range<usize>) -> Range<usize> {
    let first = bytes.start.div_ceil(GRANULE);
    first..first.max(bytes.end / GRANULE)
}

impl Pages {
    pub fn new(segment: Arc<Segment>, size: PageSize) -> Pages {
        let committed = vec![false; segment.len / GRANULE];
        Pages {
            segment,
            committed,
            size,
        }
    }

    /// The bytes in those of `granules` that have pages, or that have none.
    fn count(&self, granules: Range<usize>, committed: bool) -> usize {
        let flags = self.committed[granules].iter();
        flags.filter(|&&flag| flag == committed).count() * GRANULE
    }

    /// The maximal runs of granules within `range` that have pages, or that have none.
    fn runs(&self, range: Range<usize>, committed: bool) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut start = range.start;
        for run in self.committed[range].chunk_by(|a, b| a == b) {
            if run[0] == committed {
                found.push(start..start + run.len());
            }
            start += run.len();
        }
        found
    }

    /// The bytes that [`commit`](Self::commit) would take.
    pub fn cold(&self, bytes: Range<usize>) -> usize {
        self.count(touched(bytes), false)
    }

    /// The bytes that [`release`](Self::release) could give back.
    pub fn warm(&self, bytes: Range<usize>) -> usize {
        self.count(covered(bytes), true)
    }

    /// Gives a range its pages. The pages count as taken even after a failure, because Linux may have
    /// given some of them, and those must be released later.
    pub fn commit(&mut self, bytes: Range<usize>) -> io::Result<()> {
        let runs = self.runs(touched(bytes.clone()), false);
        self.committed[touched(bytes)].fill(true);
        if runs.is_empty() {
            return Ok(());
        }
        let mapping = &self.segment.mapping;
        mapping.prefer(self.size, self.segment.len);
        // SAFETY: a granule without pages holds no part of any block in use.
        let outcome = runs.into_iter().try_for_each(|run| unsafe {
            mapping.commit(run.start * GRANULE, run.len() * GRANULE)
        });
        // Otherwise Linux's khugepaged would refill freed granules, to make huge pages around the blocks.
        mapping.prefer(PageSize::Small, self.segment.len);
        outcome
    }

    /// Gives back about `most` bytes from the top of a range, and returns the bytes given back.
    ///
    /// # Safety
    /// No block lies in the range.
    pub unsafe fn release(&mut self, free: Range<usize>, most: usize) -> usize {
        let wanted = most.div_ceil(GRANULE);
        let mut released = 0;
        for run in self.runs(covered(free), true).into_iter().rev() {
            let granules = run.len().min(wanted - released);
            let run = run.end - granules..run.end;
            if !run.is_empty() {
                // SAFETY: the granules lie wholly inside the free range.
                unsafe { self.segment.release(run.clone()) };
                released += run.len();
                self.committed[run].fill(false);
            }
        }
        released * GRANULE
    }
}
