//! The segments that this process has mapped, by owner and by address.

use super::segment::{Identity, Segment};
use crate::sync::stripes::PERIOD;
use crate::sys::mapping::ALIGNMENT;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{io, ptr};

// Segments are mapped at multiples of the period of the stripe locks. So all processes find the same
// lock for a byte, and no two segments start in the same period.
const _: () = assert!(ALIGNMENT.is_multiple_of(PERIOD));

/// Addresses are looked up in a tree of two levels, with this many entries in each node. An entry of a
/// leaf stands for one [`PERIOD`], so the tree covers 48 bits of address.
const FAN: usize = 1 << 13;
type Leaf = [AtomicPtr<Segment>; FAN];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SegmentKey {
    local_rank: usize,
    number: usize,
}

pub struct Directory {
    leaves: Box<[AtomicPtr<Leaf>; FAN]>,
    /// Owns the segments that the leaves point to.
    segments: Mutex<BTreeMap<SegmentKey, Arc<Segment>>>,
}

fn nulls<T>() -> Box<[AtomicPtr<T>; FAN]> {
    let entries: Box<[_]> = (0..FAN).map(|_| AtomicPtr::default()).collect();
    entries.try_into().expect("FAN entries")
}

impl Directory {
    pub fn new() -> Directory {
        Directory {
            leaves: nulls(),
            segments: Mutex::default(),
        }
    }

    /// The segment that holds `address`, without taking a lock.
    ///
    /// # Safety
    /// The segment is not removed while the result is in use, which holds for a live allocation's.
    #[inline(always)]
    pub unsafe fn find(&self, address: usize) -> Option<&Segment> {
        // SAFETY: the caller answers for the segment.
        unsafe { self.entry(address)?.load(Ordering::Acquire).as_ref() }
    }

    /// True for every address in a segment, and for few others.
    #[inline]
    pub fn may_hold(&self, address: usize) -> bool {
        (self.entry(address)).is_some_and(|entry| !entry.load(Ordering::Relaxed).is_null())
    }

    #[inline(always)]
    fn entry(&self, address: usize) -> Option<&AtomicPtr<Segment>> {
        let period = address / PERIOD;
        let leaf = self.leaves.get(period / FAN)?.load(Ordering::Acquire);
        // SAFETY: leaves live as long as the directory.
        Some(&unsafe { leaf.as_ref() }?[period % FAN])
    }

    pub fn for_each(&self, visit: impl Fn(&Segment)) {
        for segment in self.segments.lock().values() {
            visit(segment);
        }
    }

    /// The segment `number` of the rank `local_rank`. Calls `map` if the segment is not mapped yet.
    pub fn get_or_map(
        &self,
        local_rank: usize,
        number: usize,
        map: impl FnOnce() -> io::Result<Segment>,
    ) -> io::Result<Arc<Segment>> {
        let key = SegmentKey { local_rank, number };
        let mut segments = self.segments.lock();
        if let Some(segment) = segments.get(&key) {
            return Ok(segment.clone());
        }
        let segment = Arc::new(map()?);
        if segment.mapping.base() + segment.len > FAN * FAN * PERIOD {
            return Err(io::Error::other(
                "Linux chose an address of more than 48 bits",
            ));
        }
        self.set_entries(&segment, Arc::as_ptr(&segment));
        segments.insert(key, segment.clone());
        Ok(segment)
    }

    /// Unmaps the segments that `is_discarded` picks, which hold no live allocation.
    pub fn remove(&self, is_discarded: impl Fn(&Identity) -> bool) {
        self.segments.lock().retain(|_, segment| {
            if !is_discarded(&segment.id) {
                return true;
            }
            self.set_entries(segment, ptr::null());
            false
        });
    }

    /// Stores `value` in the entry of each period that `segment` covers. The caller holds the lock.
    fn set_entries(&self, segment: &Segment, value: *const Segment) {
        let base = segment.mapping.base();
        for period in base / PERIOD..(base + segment.len).div_ceil(PERIOD) {
            let entry = &self.leaves[period / FAN];
            if entry.load(Ordering::Relaxed).is_null() {
                entry.store(Box::into_raw(nulls()), Ordering::Release);
            }
            // SAFETY: the leaf has been made, and lives as long as the directory.
            let leaf = unsafe { &*entry.load(Ordering::Relaxed) };
            leaf[period % FAN].store(value.cast_mut(), Ordering::Release);
        }
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        for leaf in self
            .leaves
            .iter_mut()
            .map(|leaf| *leaf.get_mut())
            .filter(|leaf| !leaf.is_null())
        {
            // SAFETY: `set_entries` made the leaf with `Box::into_raw`.
            drop(unsafe { Box::from_raw(leaf) });
        }
    }
}
