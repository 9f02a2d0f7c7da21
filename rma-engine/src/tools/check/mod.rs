//! Check mode's transfers: each completes as late as the promises allow.
//!
//! A write is copied and held back until a fence, a read of its target, or [`HOLD`]. A nonblocking
//! get poisons its buffer and runs at its wait. Whatever does run is blocking, so a handle here is
//! only a number of the checker's own.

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
/// The most memory for writes that are held back. Past it, all land.
const HELD_BYTES: usize = 64 << 20;

pub(crate) struct Checker(Mutex<State>);

/// A write, and the copy of its source.
type Held = (Arc<Deferred>, Vec<u8>);

struct State {
    operations: Operations,
    /// For each target, when its oldest write was held back, and its writes in order.
    held: BTreeMap<Rank, (Instant, Vec<Held>)>,
    held_bytes: usize,
    /// Nonblocking operations that the program has not completed, by handle.
    open: BTreeMap<u64, Open>,
    /// The handles that have any of those at each target.
    open_at: BTreeMap<Rank, BTreeSet<u64>>,
    handles: u64,
}

#[derive(Default)]
struct Open {
    /// Each with the hash of its source, if it is a write.
    transfers: Vec<(Arc<Deferred>, u64)>,
    tested: bool,
}

impl State {
    fn land(&mut self, target: Rank) {
        for (write, copy) in self
            .held
            .remove(&target)
            .into_iter()
            .flat_map(|(_, writes)| writes)
        {
            self.held_bytes -= write.footprint();
            // SAFETY: a write needs only its own copy, and a free completes all writes first.
            if let Err(error) = unsafe { write.run(&self.operations, Some(&copy)) } {
                fatal(format_args!("check: {write} could not land: {error}"));
            }
        }
    }

    fn land_if(&mut self, due: impl Fn(Instant) -> bool) {
        let due = self.held.iter().filter(|(_, (since, _))| due(*since));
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
            |(one, _): &mut (Arc<Deferred>, _)| target.is_none_or(|target| target == one.target);
        let closing: Vec<_> = open.transfers.extract_if(.., concerned).collect();
        if !open.transfers.is_empty() {
            self.open.insert(handle, open);
        }
        for (transfer, hash) in closing {
            self.open_at
                .entry(transfer.target)
                .or_default()
                .remove(&handle);
            if transfer.op == Op::Get {
                self.land(transfer.target);
                // SAFETY: the get is not yet complete, so its buffer is still valid.
                unsafe { transfer.run(&self.operations, None) }?;
            // SAFETY: the write is not yet complete, so its source is still valid.
            } else if unsafe { transfer.hash_source(&self.operations) } != hash {
                fatal(format_args!(
                    "check: the source of {transfer} changed before its wait"
                ));
            }
        }
        Ok(())
    }

    /// # Safety
    /// The transfer's local side is valid until it is locally complete.
    unsafe fn issue(&mut self, transfer: Deferred, mut handle: Option<&mut Handle>) -> Result<()> {
        let (target, transfer) = (transfer.target, Arc::new(transfer));
        let is_get = transfer.op == Op::Get;
        handle.take_if(|_| is_get && transfer.overlaps_itself);
        // Global Arrays reads its own memory directly after writing to it. And the thread that
        // lands writes may not be allowed to use the network.
        let runs_now = match is_get {
            true => handle.is_none(),
            false => {
                target == self.operations.memory.node.rank
                    || transfer.by_network && !self.operations.network.has_thread()
                    || transfer.footprint() > HELD_BYTES
            }
        };
        if runs_now {
            self.land(target);
            // SAFETY: the local side is valid during this call.
            unsafe { transfer.run(&self.operations, None) }?;
        } else if is_get {
            // SAFETY: the program may not touch a get's buffer before its wait.
            unsafe { transfer.poison() };
        } else {
            if self.held_bytes + transfer.footprint() > HELD_BYTES {
                self.land_if(|_| true);
            }
            self.held_bytes += transfer.footprint();
            let (_, writes) = self
                .held
                .entry(target)
                .or_insert((Instant::now(), Vec::new()));
            // SAFETY: the local side is valid during this call.
            writes.push((transfer.clone(), unsafe { transfer.copy_source() }));
        }
        if let Some(handle) = handle {
            if !self.open.contains_key(&handle.0) {
                self.handles += 1;
                handle.0 = self.handles;
            }
            let hash = if is_get {
                0
            } else {
                // SAFETY: the local side is valid during this call.
                unsafe { transfer.hash_source(&self.operations) }
            };
            self.open
                .entry(handle.0)
                .or_default()
                .transfers
                .push((transfer, hash));
            self.open_at.entry(target).or_default().insert(handle.0);
        }
        Ok(())
    }
}

impl Checker {
    pub(super) fn new(operations: Operations) -> Checker {
        let (held, open, open_at) = Default::default();
        Checker(Mutex::new(State {
            operations,
            held,
            held_bytes: 0,
            open,
            open_at,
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

    /// Also runs `last` before any other thread can issue more.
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
        handles
            .into_iter()
            .try_for_each(|handle| state.close(handle, target))?;
        match target {
            Some(target) => state.land(target),
            None => state.land_if(|_| true),
        }
        last();
        Ok(())
    }
}
