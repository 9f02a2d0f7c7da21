//! Global memory, as the program holds it.

#![forbid(unsafe_code)]

use super::group::Group;
use super::parts::Runtime;
use crate::allocation::Record;
use crate::collective::Kind;
use crate::tools::Operation;
use crate::{Address, Call, Result};
use std::sync::Arc;

/// Global memory with one slice on each member of a group.
///
/// [`free`](Self::free) releases it at once. Dropping it waits for nobody: it is released by the
/// first [`Group::sync`] or [`Group::allocate`] that all its members join after dropping it.
pub struct Allocation {
    group: Group,
    /// `None` once released or given away.
    record: Option<Arc<Record>>,
    /// Whether this value came from [`Group::borrow_raw`]. Dropping it then releases nothing.
    is_borrowed: bool,
}

impl Group {
    /// Allocates `bytes` on this rank, and what the other members ask for on them. Collective.
    ///
    /// Sizes may differ and be 0, up to 4 TiB each. A slice is aligned to 64 bytes, and holds
    /// arbitrary bytes at first.
    #[track_caller]
    pub fn allocate(&self, bytes: usize) -> Result<Allocation> {
        let _call = Call::enter("Group::allocate");
        let runtime = self.runtime();
        let _span = runtime.span(Operation::Allocate, bytes, None);
        let mut collective = self.begin(Kind::Allocation)?;
        let complete = || runtime.complete(|| {});
        let record = runtime
            .parts
            .allocator
            .allocate(&mut collective, &complete, bytes)?;
        Ok(Allocation {
            group: self.clone(),
            record: Some(record),
            is_borrowed: false,
        })
    }

    /// Describes an allocation that [`Allocation::into_raw`] gave away, without taking it back. Collective.
    ///
    /// Each member passes an address in its own slice, or 0. At least one member passes an address.
    #[doc(hidden)]
    #[track_caller]
    pub fn borrow_raw(&self, within: Address) -> Result<Allocation> {
        let _call = Call::enter("Group::borrow_raw");
        let allocator = &self.runtime().parts.allocator;
        let record = allocator.find_kept(&mut self.begin(Kind::Allocation)?, within)?;
        Ok(Allocation {
            group: self.clone(),
            record: Some(record),
            is_borrowed: true,
        })
    }

    /// Frees an allocation of this group that [`Allocation::into_raw`] gave away. Collective.
    ///
    /// Each member passes the address of its own slice, which is 0 for an empty slice.
    #[track_caller]
    pub fn free_raw(&self, own: Address) -> Result<()> {
        self.free_raw_and_identify(own)?;
        Ok(())
    }

    /// As [`free_raw`](Self::free_raw), and returns the [`Allocation::raw_id`] of what was freed.
    #[doc(hidden)]
    #[track_caller]
    pub fn free_raw_and_identify(&self, own: Address) -> Result<Option<u64>> {
        let _call = Call::enter("Group::free_raw");
        let runtime = self.runtime();
        let _span = runtime.span(Operation::Free, 0, None);
        let mut collective = self.begin(Kind::Free)?;
        let complete = || runtime.complete(|| {});
        runtime
            .parts
            .allocator
            .free_kept(&mut collective, &complete, own)
    }
}

impl Allocation {
    #[inline]
    fn record(&self) -> &Arc<Record> {
        (self.record.as_ref()).expect("taken only by calls that consume the allocation")
    }

    /// The group that made it. Local.
    #[inline]
    pub fn group(&self) -> &Group {
        &self.group
    }

    #[inline]
    pub(super) fn runtime(&self) -> &Runtime {
        self.group.runtime()
    }

    /// The size of the slice of the member at `member`, which must exist. Local.
    #[inline]
    pub fn bytes(&self, member: usize) -> usize {
        self.record().bytes(member)
    }

    /// The start of that member's slice, or 0 if it is empty. This rank's own start is a pointer. Local.
    #[inline]
    pub fn address(&self, member: usize) -> Address {
        self.runtime()
            .parts
            .allocator
            .address(self.record(), member)
    }

    /// Waits until every member has called this and finished its operations, and frees. Collective.
    #[track_caller]
    pub fn free(mut self) -> Result<()> {
        let _call = Call::enter("Allocation::free");
        let runtime = self.group.runtime();
        if self.is_borrowed {
            // The memory stays with whoever gave it away.
            return Ok(());
        }
        let _span = runtime.span(Operation::Free, 0, None);
        let mut collective = self.group.begin(Kind::Free)?;
        let complete = || runtime.complete(|| {});
        runtime
            .parts
            .allocator
            .free(&mut collective, &complete, self.record())?;
        self.record = None;
        Ok(())
    }

    /// A number that no other allocation of this rank has. It is `None` if every slice is empty,
    /// because addresses cannot tell such allocations apart. Local.
    #[doc(hidden)]
    pub fn raw_id(&self) -> Option<u64> {
        self.record().id_unless_empty()
    }

    /// Leaves the allocation to the runtime, until [`Group::free_raw`]. All members do so, or none.
    pub fn into_raw(mut self) {
        let record = self.record.take().expect("not released yet");
        self.runtime().parts.allocator.keep(record);
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some(record) = self.record.take().filter(|_| !self.is_borrowed) {
            self.runtime().parts.allocator.mark_dropped(record);
        }
    }
}

impl std::fmt::Debug for Allocation {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let bytes = self.bytes(self.group.member());
        write!(out, "Allocation({bytes} bytes here, {:?})", self.group)
    }
}
