//! One MPI window: making and freeing it, flushing it, and the calls that work on one run of bytes.

use super::or_abort;
use super::self_test::Abilities;
use crate::Rank;
use crate::heap::{HeapOffset, Segment, split};
use crate::mpi::Comm;
use crate::types::Update;
use crate::watchdog::{Awaited, Watch};
use rma_window::raw::{self, Datatype, Local, RawRequest, RawWindow, Remote};
use std::sync::Arc;

/// Any tag would do for making a window's communicator, as the origin's lock lets a rank make only one
/// window at a time.
const COMMUNICATOR_TAG: i32 = 100;

/// An MPI window over one segment of each member. It is in one passive epoch for all its life.
pub(super) struct Window {
    pub segment: Arc<Segment>,
    pub raw: RawWindow,
    pub abilities: Abilities,
    /// Sorted, so that a member can be found by its rank in the job.
    members: Vec<Member>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    rank: Rank,
    rank_in_window: i32,
}

/// Where a heap offset lies in its segment's window.
pub(super) fn displacement(at: HeapOffset) -> mpi::Address {
    let (_, offset) = split(at);
    offset as mpi::Address
}

impl Window {
    /// Collective over `ranks`.
    pub fn create(
        comm: Comm,
        ranks: &[Rank],
        segment: Arc<Segment>,
        abilities: Abilities,
    ) -> rma_window::Result<Window> {
        let listed: Vec<i32> = ranks.iter().map(|rank| rank.0 as i32).collect();
        let comm = raw::subset_communicator(&*comm.borrowed(), &listed, COMMUNICATOR_TAG)?;
        // SAFETY: the window keeps the segment mapped.
        let raw = unsafe {
            RawWindow::create(
                &comm,
                segment.mapping.base() as *mut u8,
                segment.len,
                &Default::default(),
            )
        }?;
        // SAFETY: the window is new, so no epoch is open.
        or_abort(unsafe { raw.lock_all() });
        let mut members: Vec<_> = (0..)
            .zip(ranks)
            .map(|(rank_in_window, &rank)| Member {
                rank,
                rank_in_window,
            })
            .collect();
        members.sort_unstable();
        Ok(Window {
            segment,
            raw,
            abilities,
            members,
        })
    }

    /// Collective.
    pub fn free(self) {
        // SAFETY: the epoch is open, and closing it completes this rank's operations.
        or_abort(unsafe { self.raw.unlock_all().and_then(|()| self.raw.free()) });
    }

    pub fn flush(&self, target: Rank) {
        let _watch = Watch::begin(Awaited::Answer(target));
        // SAFETY: the epoch is open.
        or_abort(unsafe { self.raw.flush(self.rank_of(target)) });
    }

    pub fn sync(&self) {
        // SAFETY: the epoch is open.
        or_abort(unsafe { self.raw.sync() });
    }

    /// A member's rank in the window.
    pub fn rank_of(&self, target: Rank) -> i32 {
        let found = self
            .members
            .binary_search_by_key(&target, |member| member.rank);
        self.members[found.expect("a member")].rank_in_window
    }

    /// Gets `bytes` bytes, with a request of their own.
    ///
    /// # Safety
    /// The remote bytes are in the window, and the local ones are valid until the request is complete.
    pub unsafe fn request_get(
        &self,
        into: *mut u8,
        bytes: usize,
        target: Rank,
        at: HeapOffset,
    ) -> RawRequest {
        let count = bytes as i32;
        let byte = Datatype::of::<u8>();
        let remote = Remote::new(self.rank_of(target), displacement(at), count, byte);
        // SAFETY: both sides hold `count` bytes.
        or_abort(unsafe { self.raw.rget(Local::new(into, count, byte), remote) })
    }

    /// Carries out a read-modify-write, and returns the old value. Blocks until the target has answered.
    pub fn update(&self, update: Update, target: Rank, at: HeapOffset) -> i64 {
        let op = if update.swap {
            raw::Op::Replace
        } else {
            raw::Op::Sum
        };
        if update.bytes == size_of::<i32>() {
            let operand = update.operand as i32;
            self.fetch_and_op(op, operand, Datatype::of::<i32>(), target, at)
                .into()
        } else {
            self.fetch_and_op(op, update.operand, Datatype::of::<i64>(), target, at)
        }
    }

    /// `datatype` must describe `T`.
    fn fetch_and_op<T: Default>(
        &self,
        op: raw::Op,
        operand: T,
        datatype: Datatype,
        target: Rank,
        at: HeapOffset,
    ) -> T {
        let rank = self.rank_of(target);
        let at = displacement(at);
        let mut old = T::default();
        // SAFETY: the route checked the remote bytes, and the local values outlive the flush.
        or_abort(unsafe {
            self.raw
                .fetch_and_op(&raw const operand, &raw mut old, datatype, rank, at, op)
        });
        self.flush(target);
        old
    }
}
