//! Operations that MPI carries: the two routes between hosts, and what they have in common.

mod buffer;
mod issue;
mod plan;
mod rma;
mod served;
mod tickets;

pub(crate) use plan::{Plan, choose};
pub(crate) use served::{start_helper, start_pusher};

use crate::comm::Comm;
use crate::group::Members;
use crate::memory::{Place, WindowKey, slab::Slab};
use crate::runtime::{Core, Host};
use crate::shape::Plane;
use crate::transfer::route::Spot;
use crate::{Handle, Op, Rank, Route};
use buffer::Pool;
use std::cell::Cell;
use std::sync::atomic::{Ordering, fence};
use tickets::Tickets;

/// A piece of an operation that fits one message or one buffer: the same plane at several starts.
#[derive(Clone, Copy)]
struct Part<'a> {
    op: Op,
    spot: Spot,
    plane: Plane,
    locals: &'a [usize],
    places: &'a [Place],
}

impl Part<'_> {
    fn bytes(&self) -> usize {
        self.plane.row * self.plane.rows * self.places.len()
    }

    /// Whether it is one run of bytes on both sides.
    fn is_one_row(&self) -> bool {
        self.plane.rows == 1 && self.places.len() == 1
    }

    /// Such a put may signal other writes, so it never passes them, and never waits for more.
    fn may_be_flag(&self) -> bool {
        self.op == Op::Put && self.bytes() <= 16
    }

    /// The local side, if that is one run of bytes which MPI can use in place.
    fn dense_local(&self) -> Option<usize> {
        let each = self.plane.row * self.plane.rows;
        // No early exit, so that it runs in vectors.
        let gaps = self
            .locals
            .windows(2)
            .map(|pair| pair[1] ^ pair[0].wrapping_add(each));
        let follow = gaps.fold(0, |any, gap| any | gap) == 0;
        (self.plane.is_locally_dense() && follow).then(|| self.locals[0])
    }
}

/// What both routes draw on.
#[derive(Default)]
struct Supplies {
    tickets: Tickets,
    pool: Pool,
}

pub(crate) struct Network {
    comm: Comm,
    supplies: Supplies,
    /// On the served route.
    client: Option<served::Client>,
    /// On the served route, in each host's leader.
    server: Option<served::Server>,
    windows: rma::Windows,
    /// Counts the polls by the application's threads, which let the helper sleep on.
    attended: u64,
    /// Whether the last of them left the server out.
    cut_short: bool,
}

impl Network {
    pub fn new(comm: Comm, plan: Plan, host: &Host) -> Network {
        let served = plan.route == Route::Served;
        Network {
            comm,
            supplies: Supplies::default(),
            client: served.then(|| served::Client::new(comm, host.topology.size())),
            server: (served && host.topology.seat(host.rank) == 0)
                .then(|| served::Server::new(comm)),
            windows: rma::Windows::new(plan.windows.unwrap_or_default()),
            attended: 0,
            cut_short: false,
        }
    }

    /// One round of progress, by a thread of the application.
    pub fn attend(&mut self, host: &Host) {
        self.attended += 1;
        let client = self.client.as_mut();
        let awaited = client.is_some_and(|client| client.poll(host, &mut self.supplies));
        // The caller's answer has come, and another poll would delay it. That is not so twice running.
        let answered = awaited && self.client.as_ref().is_some_and(served::Client::is_idle);
        self.cut_short = answered && !self.cut_short;
        match &mut self.server {
            _ if self.cut_short => {}
            Some(server) => drop(server.poll(host, &mut self.supplies.pool)),
            None if !awaited => self.comm.progress(),
            None => {}
        }
    }

    /// A rank whose answer this one is waiting for.
    pub fn first_unanswered(&self) -> Option<Rank> {
        let served = self.client.as_ref().and_then(served::Client::first_busy);
        served.or(self.windows.first_pending())
    }

    /// Collective. Every rank has completed its operations.
    pub fn close(mut self, host: &Host) {
        while self.server.as_ref().is_some_and(|server| !server.is_idle()) {
            self.attend(host);
        }
        self.windows.close(|_| true);
        self.comm.free();
    }
}

impl Core {
    /// Runs `step` under the MPI lock. Callers have checked that the runtime is running.
    fn with_network<T>(&self, step: impl FnOnce(&mut Network) -> T) -> Option<T> {
        self.mpi.lock().as_mut().map(step)
    }

    /// Repeats `step` until it returns true, and makes progress in between.
    fn drive(&self, mut step: impl FnMut(&mut Network) -> bool) {
        self.wait_until(|| self.with_network(&mut step).unwrap_or(true));
    }

    pub fn wait_for(&self, handle: Handle) {
        self.drive(|network| {
            network.windows.advance(
                &self.host,
                &mut network.supplies,
                rma::Scope::Ticket(handle.0),
                true,
            );
            !network.supplies.tickets.is_open(handle.0)
        });
    }

    pub fn test(&self, handle: Handle) -> bool {
        let done = self.with_network(|network| {
            if network.supplies.tickets.is_open(handle.0) {
                network.attend(&self.host);
                network.windows.advance(
                    &self.host,
                    &mut network.supplies,
                    rma::Scope::Ticket(handle.0),
                    false,
                );
            }
            !network.supplies.tickets.is_open(handle.0)
        });
        done.unwrap_or(true)
    }

    /// Completes what has been issued so far to `target`, or to all.
    pub fn fence(&self, target: Option<Rank>) {
        let (mut goals, scope) = (None, target.map_or(rma::Scope::All, rma::Scope::Target));
        self.drive(|network| {
            let confirmed = network.client.as_mut().is_none_or(|client| {
                let goals = goals.get_or_insert_with(|| {
                    client.begin_fence(&self.host, &mut network.supplies, target)
                });
                client.has_reached(&self.host, goals)
            });
            network
                .windows
                .advance(&self.host, &mut network.supplies, scope, true)
                && confirmed
        });
    }

    /// Also moves on the operations that nobody waits for yet, which a window may hold until a flush.
    pub fn progress_all(&self) {
        self.progress();
        if let Some(mut network) = self.mpi.try_lock()
            && self.check_mpi().is_ok()
            && let Some(Network {
                windows, supplies, ..
            }) = network.as_mut()
        {
            windows.advance(&self.host, supplies, rma::Scope::All, false);
        }
    }

    /// For calls that need no MPI. A rank that polls with them must not stall what MPI carries for it.
    #[inline(always)]
    pub fn nudge(&self) {
        #[inline(never)]
        fn now_and_then(core: &Core) {
            thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });
            if CALLS.replace(CALLS.get().wrapping_add(1)) == u8::MAX {
                core.progress_all();
            }
        }
        if self.host.plan.is_some() {
            now_and_then(self);
        }
    }

    /// Before a barrier: completes this rank's operations, and exposes its plain stores.
    #[inline]
    pub fn publish(&self) {
        if let Some(checker) = self.checker() {
            let completed = checker.complete(self, None);
            completed.unwrap_or_else(|error| crate::comm::fatal(format_args!("check: {error}")));
        }
        if self.host.plan.is_some() {
            self.fence(None);
            self.observe();
        }
    }

    /// After a barrier: lets plain loads see what other ranks have written through MPI.
    #[inline]
    pub fn observe(&self) {
        if self.host.plan.is_some() {
            self.with_network(|network| network.windows.sync());
            fence(Ordering::SeqCst);
        }
    }

    /// Collective over `members`, who have all arrived, so that MPI does not keep the lock for long.
    pub fn open_window(
        &self,
        members: &Members,
        slab: &std::sync::Arc<Slab>,
    ) -> rma_window::Result<()> {
        self.with_network(|network| network.windows.open(network.comm, members, slab))
            .expect("windows need hosts")
    }

    /// Collective over the windows' members, who have all arrived and completed their operations.
    pub fn close_windows(&self, windows: &[WindowKey]) {
        self.with_network(|network| network.windows.close(|key| windows.contains(key)));
    }
}
