//! Collective allocations: one slice of global memory on each member of a group.

#![forbid(unsafe_code)]

mod arena;
mod audit;
mod far;
mod make;
mod release;

pub(crate) use far::FarTable;
pub(crate) use release::Drops;

use crate::collective::Kind;
use crate::group::Members;
use crate::memory::{Arena, Place, WindowKey};
use crate::observe::Operation;
use crate::{Address, Group, Result, Runtime};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Global memory with one slice on each member of a group.
///
/// [`free`](Self::free) releases it at once. Dropping it waits for nobody: it is released by the
/// first [`Group::sync`] or [`Group::allocate`] that all its members join after dropping it.
pub struct Allocation {
    group: Group,
    /// `None` once released or given away.
    layout: Option<Arc<Layout>>,
}

/// One member's slice.
#[derive(Clone, Copy)]
struct Slice {
    /// An address if the member is near, and otherwise its place, below its window's round.
    start: u64,
    len: u64,
}

pub(crate) struct Layout {
    /// The same on every member, and never reused.
    id: u64,
    members: Arc<Members>,
    slices: Box<[Slice]>,
    own: Place,
    arena: Arena,
    /// The windows that its slices are in.
    windows: Box<[WindowKey]>,
    /// Its entry in the [`FarTable`], if any member is far.
    slot: Option<u32>,
}

/// This rank's account of allocations.
#[derive(Default)]
pub(crate) struct Ledger {
    made: u64,
    /// Those given away by [`Allocation::into_raw`], by id, and their ids by this rank's address.
    raw: BTreeMap<u64, Arc<Layout>>,
    raw_ids: BTreeMap<Address, u64>,
    arenas: arena::Arenas,
    audit: audit::Audit,
    /// The bytes in this rank's live slices, and the most there have been.
    bytes: usize,
    pub peak_bytes: usize,
    /// For each group's fingerprint, this rank's count of drops when it last settled them there.
    settled: BTreeMap<u64, u64>,
}

impl Group {
    /// Allocates `bytes` on this rank, and what the other members ask for on them. Collective.
    ///
    /// Sizes may differ and be 0, up to 4 TiB each. A slice is aligned to 64 bytes, and holds
    /// arbitrary bytes at first.
    pub fn allocate(&self, bytes: usize) -> Result<Allocation> {
        let _span = self.runtime.core.span(Operation::Allocate, bytes, None);
        let layout = self
            .session(Kind::Allocation)?
            .allocate(&self.members, bytes)?;
        Ok(Allocation {
            group: self.clone(),
            layout: Some(layout),
        })
    }

    /// Frees an allocation of this group that [`Allocation::into_raw`] gave away. Collective.
    ///
    /// Each member passes the address of its own slice, which is 0 for an empty one.
    pub fn free_raw(&self, own: Address) -> Result<()> {
        let _span = self.runtime.core.span(Operation::Free, 0, None);
        self.session(Kind::Free)?.free_raw(own)
    }
}

impl Allocation {
    #[inline]
    fn layout(&self) -> &Layout {
        self.layout
            .as_ref()
            .expect("taken only by calls that consume the allocation")
    }

    /// The group that made it. Local.
    #[inline]
    pub fn group(&self) -> &Group {
        &self.group
    }

    #[inline]
    pub(crate) fn runtime(&self) -> &Runtime {
        &self.group.runtime
    }

    /// The size of the slice of the member at `member`, which must exist. Local.
    #[inline]
    pub fn bytes(&self, member: usize) -> usize {
        self.layout().slices[member].len as usize
    }

    /// The start of that member's slice, or 0 if it is empty. This rank's own is a pointer. Local.
    #[inline]
    pub fn address(&self, member: usize) -> Address {
        let (layout, host) = (self.layout(), &self.runtime().core.host);
        let slice = layout.slices[member];
        match layout.slot {
            Some(slot) if slice.len != 0 && !host.is_near(layout.members.ranks[member]) => {
                far::address(slot)
            }
            _ => slice.start as Address,
        }
    }

    /// Waits until every member has called this and finished its operations, and frees. Collective.
    pub fn free(mut self) -> Result<()> {
        let _span = self.group.runtime.core.span(Operation::Free, 0, None);
        let mut session = self.group.session(Kind::Free)?;
        let (_, close_windows) = session.meet_to_free(Some(self.layout()), false)?;
        session.release(&self.layout.take().expect("not released yet"));
        if close_windows {
            session.close_empty_windows();
        }
        Ok(())
    }

    /// Leaves the allocation to the runtime, until [`Group::free_raw`]. All members do so, or none.
    pub fn into_raw(mut self) {
        let own = self.address(self.group.member());
        let layout = self.layout.take().expect("not released yet");
        let core = &self.runtime().core;
        let ledger = &mut core.book.lock().ledger;
        // No address names an allocation that is empty everywhere, and it holds no memory.
        if layout.slices.iter().all(|slice| slice.len == 0) {
            return ledger.forget(core, &layout);
        }
        if own != 0 {
            ledger.raw_ids.insert(own, layout.id);
        }
        ledger.raw.insert(layout.id, layout);
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some(layout) = self.layout.take() {
            self.runtime().core.drops.add(layout);
        }
    }
}

impl std::fmt::Debug for Allocation {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            out,
            "Allocation({} bytes here, {:?})",
            self.bytes(self.group.member()),
            self.group
        )
    }
}
