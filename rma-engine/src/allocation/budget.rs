//! Checking that the machine has room for an allocation, before any page is touched.
//!
//! The ranks of a machine take their pages at the same time. So each rank first adds the bytes that
//! it is about to take to a counter of the node, and then compares the sum with the free memory.

use super::exchange::MemberSlice;
use super::refusal::Refusal;
use crate::node::Node;
use std::sync::atomic::Ordering::Relaxed;

/// This rank's share of the node's counter of promised bytes.
pub(super) struct Budget<'a> {
    node: &'a Node,
    promised: u64,
}

impl<'a> Budget<'a> {
    pub fn new(node: &'a Node) -> Budget<'a> {
        Budget { node, promised: 0 }
    }

    /// The bytes that this rank is about to take from the machine.
    pub fn promised(&self) -> u64 {
        self.promised
    }

    /// Tells the node that this rank is about to take `bytes` more.
    pub fn promise(&mut self, bytes: u64) {
        if bytes != 0 {
            self.promised += bytes;
            let counters = self.node.control.counters();
            counters.promised.fetch_add(bytes, Relaxed);
        }
    }

    /// Takes back the promise, because the pages have been taken or are no longer wanted.
    pub fn withdraw(&mut self) {
        let bytes = std::mem::take(&mut self.promised);
        if bytes != 0 {
            let counters = self.node.control.counters();
            counters.promised.fetch_sub(bytes, Relaxed);
        }
    }

    /// Fails unless the machine has `wanted` bytes free.
    pub fn check_room(&self, wanted: u64) -> Result<(), Refusal> {
        let available = self.node.available();
        if wanted > available {
            return Err(Refusal::OutOfMemory { wanted, available });
        }
        Ok(())
    }

    /// Fails unless the machine has room for all that its ranks are about to take.
    pub fn check_room_for_machine(&self, slices: &[MemberSlice]) -> Result<(), Refusal> {
        let node = self.node;
        let mut wanted = node.control.counters().promised.load(Relaxed);
        // A rank of this machine that shares no memory with this rank cannot reach the counter.
        // So its whole slice counts.
        for MemberSlice { owner, slice } in slices {
            if !node.holds(*owner) && node.machine.ranks.binary_search(owner).is_ok() {
                wanted += slice.len;
            }
        }
        self.check_room(wanted)
    }
}
