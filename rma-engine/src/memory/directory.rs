//! The slabs that this process has mapped, by owner and by address.

use super::control::Control;
use super::slab::{Identity, Slab};
use crate::protocol::stripes::PERIOD;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{io, ptr};

/// Two levels of this many entries, each for one lock period, cover 48 bits of address.
const FAN: usize = 1 << 13;
type Leaf = [AtomicPtr<Slab>; FAN];

pub struct Directory {
    leaves: Box<[AtomicPtr<Leaf>; FAN]>,
    /// By seat and number. Owns what the leaves point to.
    slabs: Mutex<BTreeMap<(usize, usize), Arc<Slab>>>,
}

fn nulls<T>() -> Box<[AtomicPtr<T>; FAN]> {
    let entries: Box<[_]> = (0..FAN).map(|_| AtomicPtr::default()).collect();
    entries.try_into().expect("FAN entries")
}

impl Directory {
    pub fn new() -> Directory {
        Directory {
            leaves: nulls(),
            slabs: Mutex::default(),
        }
    }

    /// The slab that holds `address`, without taking a lock.
    ///
    /// # Safety
    /// The slab is not removed while the result is in use, which holds for a live allocation's.
    #[inline(always)]
    pub unsafe fn find(&self, address: usize) -> Option<&Slab> {
        let period = address / PERIOD;
        // SAFETY: leaves live as long as the directory, and the caller answers for the slab.
        unsafe {
            let leaf = self
                .leaves
                .get(period / FAN)?
                .load(Ordering::Acquire)
                .as_ref()?;
            leaf[period % FAN].load(Ordering::Acquire).as_ref()
        }
    }

    /// The slab with the seat and number of `id`, which is mapped now if it has not been yet.
    pub fn attach(&self, control: &Control, id: Identity) -> io::Result<Arc<Slab>> {
        self.get_or_map(id, || {
            let listed = control.listed_slab(id.seat, id.number);
            let (name, len) = listed.ok_or_else(|| io::Error::other("there is no such slab"))?;
            Slab::map(Some(&name.open()?), len, id)
        })
    }

    pub fn get_or_map(
        &self,
        id: Identity,
        map: impl FnOnce() -> io::Result<Slab>,
    ) -> io::Result<Arc<Slab>> {
        let mut slabs = self.slabs.lock();
        if let Some(slab) = slabs.get(&(id.seat, id.number)) {
            return Ok(slab.clone());
        }
        let slab = Arc::new(map()?);
        if slab.mapping.base() + slab.len > FAN * FAN * PERIOD {
            return Err(io::Error::other(
                "Linux chose an address of more than 48 bits",
            ));
        }
        self.point(&slab, Arc::as_ptr(&slab));
        slabs.insert((id.seat, id.number), slab.clone());
        Ok(slab)
    }

    /// Unmaps the slabs that `doomed` picks, which hold no live allocation.
    pub fn remove(&self, doomed: impl Fn(&Identity) -> bool) {
        self.slabs.lock().retain(|_, slab| {
            if doomed(&slab.id) {
                self.point(slab, ptr::null());
            }
            !doomed(&slab.id)
        });
    }

    /// Called with the lock held.
    fn point(&self, slab: &Slab, at: *const Slab) {
        let base = slab.mapping.base();
        for period in base / PERIOD..(base + slab.len).div_ceil(PERIOD) {
            let entry = &self.leaves[period / FAN];
            if entry.load(Ordering::Relaxed).is_null() {
                entry.store(Box::into_raw(nulls()), Ordering::Release);
            }
            // SAFETY: the leaf exists now, and lives as long as the directory.
            let leaf = unsafe { &*entry.load(Ordering::Relaxed) };
            leaf[period % FAN].store(at.cast_mut(), Ordering::Release);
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
            // SAFETY: `point` made it with `Box::into_raw`.
            drop(unsafe { Box::from_raw(leaf) });
        }
    }
}
