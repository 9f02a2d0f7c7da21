//! Check mode's transfers: each completes as late as the promises allow.
//!
//! A write is copied and held back until a fence, a read of its target, or [`HOLD`]. To *land* a write is
//! to carry it out. A nonblocking get poisons its buffer and runs at its wait. Every transfer that does
//! run is blocking, so a handle here is only a number of the checker's own.

mod deferred;

use crate::mpi::fatal;
use crate::operations::{Operations, Transfer};
use crate::sys::thread::Background;
use crate::{Handle, IoVector, Op, Rank, Result};
use deferred::Deferred;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A write must land with no further call, so a thread lands it after this long.
const HOLD: Duration = Duration::from_millis(200);
/// The most memory for writes that are held back. When it is used up, all of them land.
const HELD_BYTES: usize = 64 << 20;

pub(crate) struct Checker(Mutex<State>);

/// A write that is held back.
struct HeldWrite {
    write: Arc<Deferred>,
    copy_of_source: Vec<u8>,
}

/// The writes to one target that are held back.
struct Held {
    /// When the oldest write was held back.
    since: Instant,
    /// In program order.
    writes: Vec<HeldWrite>,
}

struct State {
    operations: Operations,
    /// By target.
    held: BTreeMap<Rank, Held>,
    held_bytes: usize,
    /// Nonblocking operations that the program has not completed, by handle.
    open: BTreeMap<u64, Open>,
    /// For each target, the handles that have an open operation on it.
    open_at: BTreeMap<Rank, BTreeSet<u64>>,
    /// The number of handles that have been given out.
    handles: u64,
}

/// The operations of one handle that the program has not completed.
#[derive(Default)]
struct Open {
    transfers: Vec<OpenTransfer>,
    /// Whether the program has tested the handle before.
    tested: bool,
}

struct OpenTransfer {
    transfer: Arc<Deferred>,
    /// For a write, the hash of its source when it was issued. For a get, 0.
    source_hash: u64,
}

impl State {
    /// Lands the writes to `target` that are held back.
    fn land(&mut self, target: Rank) {
        let Some(held) = self.held.remove(&target) else {
            return;
        };
        for HeldWrite {
            write,
            copy_of_source,
        } in held.writes
        {
            self.held_bytes -= write.footprint();
            // SAFETY: a write needs only its own copy, and a free completes all writes first.
            if let Err(error) = unsafe { write.run(&self.operations, Some(&copy_of_source)) } {
                fatal(format_args!("check: {write} could not land: {error}"));
            }
        }
    }

    /// Lands the writes to each target for which `is_due` accepts the time of the oldest write.
    fn land_if(&mut self, is_due: impl Fn(Instant) -> bool) {
        let due = self.held.iter().filter(|(_, held)| is_due(held.since));
        for target in due.map(|(&target, _)| target).collect::<Vec<_>>() {
            self.land(target);
        }
    }

    /// Makes a handle's operations on `target`, or on any, locally complete.
    fn close(&mut self, handle: u64, target: Option<Rank>) -> Result<()> {
        let Some(mut open) = self.open.remove(&handle) else {
            return Ok(());
        };
        let concerned =
            |open: &mut OpenTransfer| target.is_none_or(|target| target == open.transfer.target);
        let closing: Vec<_> = open.transfers.extract_if(.., concerned).collect();
        if !open.transfers.is_empty() {
            self.open.insert(handle, open);
        }
        for OpenTransfer {
            transfer,
            source_hash,
        } in closing
        {
            self.open_at
                .entry(transfer.target)
                .or_default()
                .remove(&handle);
            if transfer.op == Op::Get {
                self.land(transfer.target);
                // SAFETY: the get is not yet complete, so its buffer is still valid.
                unsafe { transfer.run(&self.operations, None) }?;
            // SAFETY: the write is not yet complete, so its source is still valid.
            } else if unsafe { transfer.hash_source(&self.operations) } != source_hash {
                fatal(format_args!(
                    "check: the source of {transfer} changed before its wait"
                ));
            }
        }
        Ok(())
    }

    /// Whether a write cannot be held back.
    fn must_land_at_once(&self, write: &Deferred) -> bool {
        // Global Arrays reads its own memory directly after writing to it.
        let is_to_self = write.target == self.operations.memory.node.rank;
        // The thread that lands writes may not be allowed to use the network.
        let cannot_land_later = write.by_network && !self.operations.network.has_thread();
        is_to_self || cannot_land_later || write.footprint() > HELD_BYTES
    }

    /// # Safety
    /// The write's source is valid during this call.
    unsafe fn hold_back(&mut self, write: &Arc<Deferred>) {
        if self.held_bytes + write.footprint() > HELD_BYTES {
            self.land_if(|_| true);
        }
        self.held_bytes += write.footprint();
        let held = self.held.entry(write.target).or_insert(Held {
            since: Instant::now(),
            writes: Vec::new(),
        });
        held.writes.push(HeldWrite {
            write: write.clone(),
            // SAFETY: the source is valid during this call.
            copy_of_source: unsafe { write.copy_source() },
        });
    }

    /// Adds a transfer to the open operations of `handle`. A handle that has none gets a new number.
    ///
    /// # Safety
    /// The transfer's local side is valid during this call.
    unsafe fn add_to_handle(&mut self, transfer: Arc<Deferred>, handle: &mut Handle) {
        if !self.open.contains_key(&handle.0) {
            self.handles += 1;
            handle.0 = self.handles;
        }
        let source_hash = if transfer.op == Op::Get {
            0
        } else {
            // SAFETY: the local side is valid during this call.
            unsafe { transfer.hash_source(&self.operations) }
        };
        self.open_at
            .entry(transfer.target)
            .or_default()
            .insert(handle.0);
        let open = self.open.entry(handle.0).or_default();
        open.transfers.push(OpenTransfer {
            transfer,
            source_hash,
        });
    }

    /// # Safety
    /// The transfer's local side is valid until it is locally complete.
    unsafe fn issue(&mut self, transfer: Deferred, mut handle: Option<&mut Handle>) -> Result<()> {
        let transfer = Arc::new(transfer);
        let is_get = transfer.op == Op::Get;
        if is_get && transfer.overlaps_itself {
            // Poisoning the buffer would destroy the source, so this get runs as a blocking get.
            handle = None;
        }
        let runs_now = if is_get {
            handle.is_none()
        } else {
            self.must_land_at_once(&transfer)
        };
        if runs_now {
            self.land(transfer.target);
            // SAFETY: the local side is valid during this call.
            unsafe { transfer.run(&self.operations, None) }?;
        } else if is_get {
            // SAFETY: the program may not touch a get's buffer before its wait.
            unsafe { transfer.poison() };
        } else {
            // SAFETY: the local side is valid during this call.
            unsafe { self.hold_back(&transfer) };
        }
        if let Some(handle) = handle {
            // SAFETY: the local side is valid during this call.
            unsafe { self.add_to_handle(transfer, handle) };
        }
        Ok(())
    }
}

impl Checker {
    pub(super) fn new(operations: Operations) -> Checker {
        Checker(Mutex::new(State {
            operations,
            held: BTreeMap::new(),
            held_bytes: 0,
            open: BTreeMap::new(),
            open_at: BTreeMap::new(),
            handles: 0,
        }))
    }

    pub(super) fn start(self: Arc<Self>) -> std::io::Result<Background> {
        Background::start("ga-rs check", move || {
            self.0.lock().land_if(|since| since.elapsed() >= HOLD);
            HOLD / 4
        })
    }

    /// # Safety
    /// As for `Runtime::transfer`.
    pub(super) unsafe fn transfer(
        &self,
        transfer: Transfer,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let mut state = self.0.lock();
        let deferred = Deferred::strided(&state.operations, transfer)?;
        // SAFETY: the deferred transfer has the same local side.
        unsafe { state.issue(deferred, handle) }
    }

    /// # Safety
    /// As for `Runtime::transfer_vectors`.
    pub(super) unsafe fn transfer_vectors(
        &self,
        op: Op,
        target: Rank,
        vectors: &[IoVector],
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let mut state = self.0.lock();
        let deferred = Deferred::vectors(&state.operations, op, target, vectors)?;
        // SAFETY: the deferred transfer has the same local side.
        unsafe { state.issue(deferred, handle) }
    }

    /// Lands the writes held back from `target`, before something that must see them.
    pub(super) fn land(&self, target: Rank) {
        self.0.lock().land(target);
    }

    pub(super) fn wait(&self, handle: Handle) -> Result<()> {
        self.0.lock().close(handle.0, None)
    }

    /// The first test of a handle finds it incomplete.
    pub fn test(&self, handle: Handle) -> Result<bool> {
        if let Some(open) = self.0.lock().open.get_mut(&handle.0)
            && !std::mem::replace(&mut open.tested, true)
        {
            return Ok(false);
        }
        self.wait(handle).map(|()| true)
    }

    /// Issues all that concerns `target`, or any target, ahead of the real fence.
    pub fn complete(&self, target: Option<Rank>) -> Result<()> {
        self.complete_then(target, || {})
    }

    /// As [`complete`](Self::complete), and then runs `last` before any other thread can issue more.
    pub fn complete_then(&self, target: Option<Rank>, last: impl FnOnce()) -> Result<()> {
        let mut state = self.0.lock();
        let handles: Vec<_> = match target {
            Some(target) => state
                .open_at
                .remove(&target)
                .into_iter()
                .flatten()
                .collect(),
            None => state.open.keys().copied().collect(),
        };
        for handle in handles {
            state.close(handle, target)?;
        }
        match target {
            Some(target) => state.land(target),
            None => state.land_if(|_| true),
        }
        last();
        Ok(())
    }
}
