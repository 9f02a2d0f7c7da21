//! Releasing allocations, once every member is known to have finished with them.

use super::{Layout, Ledger};
use crate::collective::Session;
use crate::runtime::Core;
use crate::{Address, Error, Result};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The allocations that this rank has dropped, and other members may still be using.
#[derive(Default)]
pub(crate) struct Drops {
    waiting: Mutex<BTreeMap<u64, Arc<Layout>>>,
    /// The number ever dropped, or 0 while none is waiting.
    news: AtomicU64,
    total: AtomicU64,
}

impl Drops {
    pub(super) fn holds(&self, id: u64) -> bool {
        self.waiting.lock().contains_key(&id)
    }

    pub(super) fn add(&self, layout: Arc<Layout>) {
        let mut waiting = self.waiting.lock();
        waiting.insert(layout.id, layout);
        self.news.store(
            self.total.fetch_add(1, Ordering::Relaxed) + 1,
            Ordering::Relaxed,
        );
    }
}

impl Ledger {
    /// Takes an allocation out of the accounts.
    pub(super) fn forget(&mut self, core: &Core, layout: &Layout) {
        self.arenas.count(layout, -1);
        self.audit.forget(layout);
        if let Some(slot) = layout.slot {
            core.far.vacate(slot);
        }
    }
}

impl Session<'_> {
    pub(super) fn release(&mut self, layout: &Layout) {
        self.book.ledger.forget(self.core, layout);
        let bytes = layout.slices[layout.members.me].len as usize;
        self.book.ledger.bytes -= bytes;
        match self.core.checker() {
            _ if bytes == 0 => {}
            Some(_) => self.quarantine(layout.arena, layout.own, bytes),
            None => self.book.heap.give(layout.own, bytes, true),
        }
    }

    /// Completes this rank's operations and waits for all members. Returns the id that they named,
    /// and whether to close the windows that are then empty.
    pub(super) fn meet_to_free(
        &mut self,
        named: Option<&Layout>,
        unknown: bool,
    ) -> Result<(Option<u64>, bool)> {
        self.core.publish();
        let foreign = named.is_some_and(|layout| !layout.members.same_as(self.members));
        let [id, complement] = named.map_or([0, 0], |layout| [layout.id, !layout.id]);
        let mut votes = [
            id,
            complement,
            unknown.into(),
            foreign.into(),
            self.wants_windows_closed(named.into_iter()).into(),
        ];
        self.reduce(&mut votes, u64::max);
        match votes {
            [_, _, 1, ..] => Err(Error::Mismatch(
                "a member passed an unknown address: no allocation starts there",
            )),
            [_, _, _, 1, _] => Err(Error::Mismatch("the allocation was made by another group")),
            [0, ..] => Ok((None, false)),
            [id, complement, .., close] if id == !complement => Ok((Some(id), close != 0)),
            _ => Err(Error::Mismatch("the members named different allocations")),
        }
    }

    pub(super) fn free_raw(&mut self, own: Address) -> Result<()> {
        let ledger = &self.book.ledger;
        let named = ledger.raw_ids.get(&own).map(|id| ledger.raw[id].clone());
        let unknown = own != 0 && named.is_none();
        let (id, close_windows) = self.meet_to_free(named.as_deref(), unknown)?;
        if let Some(id) = id {
            let layout = self
                .book
                .ledger
                .raw
                .remove(&id)
                .expect("all members gave it away");
            self.book
                .ledger
                .raw_ids
                .remove(&(layout.slices[layout.members.me].start as Address));
            self.release(&layout);
        }
        if close_windows {
            self.close_empty_windows();
        }
        Ok(())
    }

    /// Whether this rank has dropped anything since this group last settled drops.
    #[inline]
    pub(crate) fn has_drops_to_settle(&self) -> bool {
        let news = self.core.drops.news.load(Ordering::Relaxed);
        news != 0 && self.book.ledger.settled.get(&self.members.fingerprint) != Some(&news)
    }

    /// Releases each allocation that all of its members have dropped, if they are all in this group.
    pub(crate) fn settle_drops(&mut self) {
        let (drops, members) = (&self.core.drops, self.members);
        let within = |layout: &Layout| {
            layout.members.same_as(members)
                || layout
                    .members
                    .ranks
                    .iter()
                    .all(|&rank| members.position(rank).is_some())
        };
        let (mine, news): (Vec<_>, _) = {
            let waiting = drops.waiting.lock();
            (
                waiting
                    .values()
                    .filter(|layout| within(layout))
                    .cloned()
                    .collect(),
                drops.news.load(Ordering::Relaxed),
            )
        };
        self.core.publish();

        // Each allocation's first member proposes it, and then all count who has dropped it.
        let proposed: Vec<u64> = mine
            .iter()
            .filter(|layout| layout.members.me == 0)
            .map(|layout| layout.id)
            .collect();
        let mut counts = vec![0_u32; members.ranks.len() + 1];
        counts[members.me] = proposed.len() as u32;
        counts[members.ranks.len()] = self
            .wants_windows_closed(mine.iter().map(Arc::as_ref))
            .into();
        self.merge(&mut counts);
        let close_windows = counts.pop() != Some(0);
        let sum = |counts: &[u32]| counts.iter().map(|&count| count as usize).sum::<usize>();
        let mut ids = vec![0; sum(&counts)];
        ids[sum(&counts[..members.me])..][..proposed.len()].copy_from_slice(&proposed);
        self.merge(&mut ids);
        let find = |id: &u64| {
            mine.binary_search_by_key(id, |layout| layout.id)
                .ok()
                .map(|at| &mine[at])
        };
        let mut dropped_by: Vec<u32> = ids.iter().map(|id| find(id).is_some().into()).collect();
        self.reduce(&mut dropped_by, |a, b| a + b);

        for (id, count) in ids.iter().zip(dropped_by) {
            if let Some(layout) =
                find(id).filter(|layout| layout.members.ranks.len() == count as usize)
            {
                self.release(layout);
                drops.waiting.lock().remove(id);
            }
        }
        if close_windows {
            self.close_empty_windows();
        }
        let (waiting, settled) = (drops.waiting.lock(), &mut self.book.ledger.settled);
        if waiting.is_empty() {
            drops.news.store(0, Ordering::Relaxed);
            settled.clear();
        } else {
            settled.insert(members.fingerprint, news);
        }
    }
}
