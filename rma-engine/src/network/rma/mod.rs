//! Operations through MPI's windows: all of them on the `rma` route, and large ones on `served`.
//!
//! A write counts as complete only once it has been flushed. So it has landed when its wait returns,
//! and whatever is issued after that cannot pass it, on any path.

mod calls;
mod self_test;

pub(super) use self_test::{Abilities, self_test};

use super::buffer::{Buffer, Landing};
use super::tickets::Ticket;
use super::{Part, Supplies};
use crate::comm::{Comm, fatal};
use crate::group::Members;
use crate::memory::{WindowKey, slab::Slab};
use crate::runtime::Host;
use crate::{Handle, Op, Rank};
use rma_window::raw::{RawRequest, RawWindow, subset_communicator};
use std::sync::Arc;

/// The most unfinished parts. Open MPI 5 over UCX aborts at the 255th unfinished request.
const IN_FLIGHT: usize = 120;

/// A failed RMA call leaves the window in an unknown state.
fn sure<T>(outcome: rma_window::Result<T>) -> T {
    outcome.unwrap_or_else(|error| fatal(format_args!("an RMA call failed: {error}")))
}

struct Window {
    key: WindowKey,
    raw: RawWindow,
    /// The members' ranks, each with its rank in the window, sorted.
    members: Vec<(Rank, i32)>,
    _slab: Arc<Slab>,
}

impl Window {
    fn rank_of(&self, target: Rank) -> i32 {
        self.members[self
            .members
            .binary_search_by_key(&target, |&(rank, _)| rank)
            .expect("a member")]
        .1
    }
}

/// How a part is found to be complete.
enum Signal {
    /// By a flush.
    Flush,
    /// By its own request.
    Request(RawRequest),
    /// By a flush, once a get of one byte shows that the target is making progress.
    Probe { request: RawRequest, _byte: Box<u8> },
}

struct Pending {
    target: Rank,
    window: WindowKey,
    ticket: Ticket,
    writes: bool,
    signal: Signal,
    buffer: Buffer,
    landing: Option<Landing>,
}

/// Some of the pending parts.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    All,
    Target(Rank),
    WritesTo(Rank),
    Ticket(Ticket),
}

pub(super) struct Windows {
    abilities: Abilities,
    /// In order of creation, which all members agree on.
    open: Vec<Window>,
    pending: Vec<Pending>,
}

impl Windows {
    pub fn new(abilities: Abilities) -> Windows {
        Windows {
            abilities,
            open: Vec::new(),
            pending: Vec::new(),
        }
    }

    fn window(&self, key: WindowKey) -> &Window {
        self.open
            .iter()
            .rfind(|window| window.key == key)
            .expect("a live allocation's window")
    }

    pub fn open(
        &mut self,
        comm: Comm,
        members: &Members,
        slab: &Arc<Slab>,
    ) -> rma_window::Result<()> {
        let ranks: Vec<i32> = members.ranks.iter().map(|rank| rank.0 as i32).collect();
        let comm = subset_communicator(&*comm.borrowed(), &ranks, 100)?;
        // SAFETY: the window keeps the slab mapped, and is in one passive epoch for all its life.
        let raw = unsafe {
            let raw = RawWindow::create(
                &comm,
                slab.mapping.base() as *mut u8,
                slab.len,
                &Default::default(),
            )?;
            sure(raw.lock_all());
            raw
        };
        let mut members: Vec<_> = members.ranks.iter().copied().zip(0..).collect();
        members.sort_unstable();
        self.open.push(Window {
            key: slab.id.window,
            raw,
            members,
            _slab: slab.clone(),
        });
        Ok(())
    }

    /// Frees the windows that `doomed` picks. Collective.
    pub fn close(&mut self, doomed: impl Fn(&WindowKey) -> bool) {
        for window in self.open.extract_if(.., |window| doomed(&window.key)) {
            // SAFETY: every member has completed its operations, and frees in the same order.
            unsafe { sure(window.raw.unlock_all().and_then(|()| window.raw.free())) };
        }
    }

    pub fn first_pending(&self) -> Option<Rank> {
        self.pending.first().map(|part| part.target)
    }

    pub fn sync(&self) {
        // SAFETY: each window is in its epoch.
        self.open
            .iter()
            .for_each(|window| unsafe { sure(window.raw.sync()) });
    }

    /// # Safety
    /// The part's local side is valid until the handle is complete.
    pub unsafe fn try_issue(
        &mut self,
        host: &Host,
        supplies: &mut Supplies,
        part: &Part,
        handle: &mut Handle,
    ) -> bool {
        if self.pending.len() >= IN_FLIGHT && !self.step(host, supplies, 0, true) {
            return false;
        }
        let (target, window) = (part.spot.target, part.spot.window);
        // SAFETY: the caller's contract, and the pending entry keeps the buffers.
        let (request, buffer, landing) = unsafe {
            self.window(window)
                .start(host, &mut supplies.pool, part, self.abilities)
        };
        let ticket = supplies.tickets.for_handle(handle);
        supplies.tickets.hold(ticket);
        let signal = request.map_or(Signal::Flush, Signal::Request);
        self.pending.push(Pending {
            target,
            window,
            ticket,
            writes: part.op != Op::Get,
            signal,
            buffer,
            landing,
        });
        true
    }

    /// Moves the parts in `scope` on, and says whether all are complete. A flush blocks, so unless
    /// `may_block`, one is made only when the target has just answered.
    pub fn advance(
        &mut self,
        host: &Host,
        supplies: &mut Supplies,
        scope: Scope,
        may_block: bool,
    ) -> bool {
        let concerned = |part: &Pending| match scope {
            Scope::All => true,
            Scope::Target(target) => part.target == target,
            Scope::WritesTo(target) => part.target == target && part.writes,
            Scope::Ticket(ticket) => part.ticket == ticket,
        };
        while let Some(index) = self.pending.iter().position(concerned) {
            if !self.step(host, supplies, index, may_block) {
                return false;
            }
        }
        true
    }

    /// Tries to complete one part, and with it all that the same flush covers.
    fn step(
        &mut self,
        host: &Host,
        supplies: &mut Supplies,
        index: usize,
        may_block: bool,
    ) -> bool {
        let (target, key) = (self.pending[index].target, self.pending[index].window);
        let window = self
            .open
            .iter()
            .rfind(|window| window.key == key)
            .expect("a live allocation's window");
        let signal = &mut self.pending[index].signal;
        match signal {
            Signal::Request(request) => {
                let done = sure(request.test());
                if done {
                    self.pending.remove(index).retire(host, supplies);
                }
                return done;
            }
            Signal::Flush if !may_block => {
                *signal = window.probe(target);
                return false;
            }
            Signal::Probe { request, .. } if !may_block => {
                if !sure(request.test()) {
                    return false;
                }
            }
            Signal::Flush | Signal::Probe { .. } => {}
        }
        // SAFETY: the window is in its epoch.
        unsafe { sure(window.raw.flush(window.rank_of(target))) };
        for part in self
            .pending
            .extract_if(.., |part| (part.target, part.window) == (target, key))
        {
            part.retire(host, supplies);
        }
        true
    }
}

impl Pending {
    /// The part is complete, by its request or by a flush, after which its request no longer blocks.
    fn retire(mut self, host: &Host, Supplies { tickets, pool }: &mut Supplies) {
        if let Signal::Request(request) | Signal::Probe { request, .. } = &mut self.signal {
            sure(request.wait());
        }
        if let Some(landing) = self.landing {
            // SAFETY: the data have arrived, and the ticket is still held.
            unsafe { landing.unpack(host, pool) };
        }
        pool.give(self.buffer);
        tickets.release(self.ticket);
    }
}
