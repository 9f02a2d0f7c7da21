//! Check mode's transfers: each completes as late as the promises allow.
//!
//! A write is copied and held back until a fence, a read of its target, or [`HOLD`]. A nonblocking
//! get poisons its buffer and runs at its wait. Whatever does run is blocking, so a handle here is
//! only a number of the checker's own.

mod copy;

use crate::background::Background;
use crate::comm::fatal;
use crate::runtime::Core;
use crate::{Address, Handle, Op, Rank, Result, Route, Segments, Shape};
use copy::Transfer;
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A write must land with no further call, so a thread lands it after this long.
const HOLD: Duration = Duration::from_millis(200);
/// The most memory for writes that are held back. Past it, all land.
const HELD_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Checker(Mutex<State>);

#[derive(Default)]
struct State {
    /// For each target, when its oldest write was held back, and its writes in order.
    held: BTreeMap<Rank, (Instant, VecDeque<Arc<Transfer>>)>,
    held_bytes: usize,
    /// Nonblocking operations that the program has not completed, by handle.
    open: BTreeMap<u64, Open>,
    handles: u64,
}

#[derive(Default)]
struct Open {
    transfers: Vec<Arc<Transfer>>,
    tested: bool,
}

impl State {
    fn land(&mut self, core: &Core, target: Rank) {
        for write in self
            .held
            .remove(&target)
            .into_iter()
            .flat_map(|(_, writes)| writes)
        {
            self.held_bytes -= write.footprint();
            // SAFETY: a write needs only its own copy, and a free completes all writes first.
            if let Err(error) = unsafe { write.run(core) } {
                fatal(format_args!("check: {write} could not land: {error}"));
            }
        }
    }

    fn land_if(&mut self, core: &Core, due: impl Fn(Instant) -> bool) {
        let due = self.held.iter().filter(|(_, (since, _))| due(*since));
        for target in due.map(|(&target, _)| target).collect::<Vec<_>>() {
            self.land(core, target);
        }
    }

    /// Makes an open operation locally complete.
    fn close(&mut self, core: &Core, transfer: &Transfer) -> Result<()> {
        if transfer.op == Op::Get {
            self.land(core, transfer.target);
            // SAFETY: the get is not yet complete, so its buffer is still valid.
            return unsafe { transfer.run(core) };
        }
        // SAFETY: as above.
        if unsafe { transfer.source_has_changed(core) } {
            fatal(format_args!(
                "check: the source of {transfer} changed before its wait"
            ));
        }
        Ok(())
    }

    unsafe fn issue(
        &mut self,
        core: &Core,
        mut transfer: Transfer,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let (host, target) = (&core.host, transfer.target);
        if transfer.op == Op::Get && (handle.is_none() || transfer.overlaps_itself) {
            self.land(core, target);
            // SAFETY: the caller's contract.
            return unsafe { transfer.run(core) };
        }
        // SAFETY: the caller's contract.
        unsafe { transfer.copy_or_poison() };
        let transfer = Arc::new(transfer);
        if transfer.op != Op::Get {
            self.held_bytes += transfer.footprint();
            let (_, writes) = self
                .held
                .entry(target)
                .or_insert((Instant::now(), VecDeque::new()));
            writes.push_back(transfer.clone());
            // Global Arrays reads its own memory directly after writing to it. And on the rma route,
            // the thread that lands writes may not call MPI.
            let by_window = host.plan.is_some_and(|plan| plan.route == Route::Rma);
            if target == host.rank || (by_window && transfer.by_network) {
                self.land(core, target);
            }
            if self.held_bytes > HELD_BYTES {
                self.land_if(core, |_| true);
            }
        }
        if let Some(handle) = handle {
            if !self.open.contains_key(&handle.0) {
                self.handles += 1;
                handle.0 = self.handles;
            }
            self.open
                .entry(handle.0)
                .or_default()
                .transfers
                .push(transfer);
        }
        Ok(())
    }
}

impl Checker {
    /// # Safety
    /// As for `Runtime::transfer`.
    #[allow(clippy::too_many_arguments)]
    pub(super) unsafe fn transfer(
        &self,
        core: &Core,
        op: Op,
        local: usize,
        target: Rank,
        remote: Address,
        shape: Shape,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let transfer = Transfer::strided(core, op, local, target, remote, shape)?;
        // SAFETY: the caller's contract.
        unsafe { self.0.lock().issue(core, transfer, handle) }
    }

    /// # Safety
    /// As for `Runtime::transfer_segments`.
    pub(super) unsafe fn segments(
        &self,
        core: &Core,
        op: Op,
        target: Rank,
        lists: &[Segments],
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let transfer = Transfer::listed(core, op, target, lists)?;
        // SAFETY: the caller's contract.
        unsafe { self.0.lock().issue(core, transfer, handle) }
    }

    /// Lands the writes held back from `target`, before something that must see them.
    pub(super) fn land(&self, core: &Core, target: Rank) {
        self.0.lock().land(core, target);
    }

    pub(super) fn wait(&self, core: &Core, handle: Handle) -> Result<()> {
        let mut state = self.0.lock();
        let open = state.open.remove(&handle.0).unwrap_or_default();
        open.transfers
            .iter()
            .try_for_each(|transfer| state.close(core, transfer))
    }

    /// The first test of a handle finds it incomplete.
    pub fn test(&self, core: &Core, handle: Handle) -> Result<bool> {
        if let Some(open) = self.0.lock().open.get_mut(&handle.0)
            && !std::mem::replace(&mut open.tested, true)
        {
            return Ok(false);
        }
        self.wait(core, handle).map(|()| true)
    }

    /// Issues all that concerns `target`, or any target, ahead of the real fence.
    pub fn complete(&self, core: &Core, target: Option<Rank>) -> Result<()> {
        let (mut state, mut closing) = (self.0.lock(), Vec::new());
        state.open.retain(|_, Open { transfers, .. }| {
            closing.extend(
                transfers.extract_if(.., |one| target.is_none_or(|target| target == one.target)),
            );
            !transfers.is_empty()
        });
        closing
            .iter()
            .try_for_each(|transfer| state.close(core, transfer))?;
        match target {
            Some(target) => state.land(core, target),
            None => state.land_if(core, |_| true),
        }
        Ok(())
    }
}

pub(super) fn start_courier(core: Arc<Core>) -> std::io::Result<Background> {
    Background::start("ga-rs check", move || {
        let mut state = core.checker().expect("check mode is on").0.lock();
        state.land_if(&core, |since| since.elapsed() >= HOLD);
        HOLD / 4
    })
}
