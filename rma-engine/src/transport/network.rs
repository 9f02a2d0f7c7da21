//! This rank's way to other nodes, as the layers above see it: any thread may call, and calls wait.

#![forbid(unsafe_code)]

use super::helper::Helper;
use super::interface::{Startup, Traits, Transport, WindowUse};
use super::pacing::Pacing;
use super::resources::Resources;
use super::select::select;
use crate::heap::{NodeMemory, Segment, WindowId};
use crate::mpi::{Comm, ThreadLevel};
use crate::settings::Settings;
use crate::sync::agreement::{Agree, Fault};
use crate::sys::poller::Poller;
use crate::watchdog::{Awaited, Watch};
use crate::{Error, Rank, Result, Route};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};

/// A job on a single node also has a `Network`, with no transport in it. It keeps MPI progressing in waits.
pub(crate) struct Network {
    traits: Traits,
    pub reason: String,
    pub passed_over: Vec<String>,
    pub threads: ThreadLevel,
    pub(super) oversubscribed: bool,
    stopping: AtomicBool,
    pub(super) is_paused: AtomicBool,
    /// How many puts and accumulates have been issued, and how many of them a fence of all has covered.
    pub(super) issued_writes: AtomicU64,
    pub(super) fenced_writes: AtomicU64,
    pub(super) origin: Mutex<Origin>,
    /// If this rank has a server.
    pub(super) helper: Option<Helper>,
    /// If there is a transport.
    pub(super) pacing: Option<Pacing>,
}

/// The side that issues operations. Closing takes the communicator and the transport away.
pub(super) struct Origin {
    pub(super) comm: Option<Comm>,
    pub(super) transport: Option<Box<dyn Transport>>,
    pub(super) resources: Resources,
}

impl Origin {
    pub(super) fn has_work(&self) -> bool {
        (self.transport.as_ref()).is_some_and(|transport| transport.first_unanswered().is_some())
    }
}

impl Network {
    /// Collective. `comm` stays valid until [`close`](Self::close).
    pub fn open(
        comm: Comm,
        memory: &Arc<NodeMemory>,
        settings: &Settings,
    ) -> Result<Network, Fault> {
        let threads = ThreadLevel::query();
        let thread_multiple = !comm
            .all_gather(u8::from(threads.is_multiple()))
            .contains(&0);
        let startup = Startup {
            comm,
            memory,
            settings,
            thread_multiple,
        };
        let spans_nodes = memory.node.topology.next_remote_rank(Rank(0)).is_some();
        let (opened, decision) = spans_nodes.then(|| select(startup)).transpose()?.unzip();
        let alone = Traits {
            route: Route::Shared,
            windows: WindowUse::Never,
            calls_mpi: true,
            has_thread: false,
        };
        let (transport, service, traits) = match opened {
            Some(opened) => (Some(opened.transport), opened.service, opened.traits),
            None => (None, None, alone),
        };
        let (reason, passed_over) = match decision {
            Some(decision) => (decision.reason, decision.passed_over),
            None => ("all ranks share memory".into(), Vec::new()),
        };
        let has_spare = memory.node.machine.has_spare_processor;
        let poller = transport.as_ref().map(|_| Poller::new());
        let poller = poller
            .transpose()
            .map_err(|error| format!("cannot wait for events: {error}"));
        let poller = { comm }.agree(poller)?.map(Arc::new);
        let helper = |(service, poller)| Helper::new(service, poller, traits.has_thread, has_spare);
        Ok(Network {
            traits,
            reason,
            passed_over,
            threads,
            oversubscribed: memory.node.machine.oversubscribed,
            stopping: false.into(),
            is_paused: false.into(),
            issued_writes: 0.into(),
            fenced_writes: 0.into(),
            origin: Mutex::new(Origin {
                comm: Some(comm),
                transport,
                resources: Resources::new(),
            }),
            helper: service.zip(poller.clone()).map(helper),
            pacing: poller.map(Pacing::new),
        })
    }

    /// The route to other nodes, or [`Route::Shared`] if there are none.
    #[inline(always)]
    pub fn route(&self) -> Route {
        self.traits.route
    }

    #[inline(always)]
    pub fn windows(&self) -> WindowUse {
        self.traits.windows
    }

    /// Whether the engine's own threads may issue operations.
    pub fn has_thread(&self) -> bool {
        self.traits.has_thread
    }

    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Acquire)
    }

    #[inline]
    pub(super) fn may_use(&self) -> bool {
        !self.traits.calls_mpi || self.threads.may_call()
    }

    /// Whether this thread keeps MPI moving while it waits. A transport that needs no MPI leaves that
    /// to the first thread, since the program does not count the other threads' operations as MPI calls.
    pub(super) fn moves_mpi(&self) -> bool {
        self.threads.may_call() && (self.traits.calls_mpi || self.threads.is_starter())
    }

    /// Whether a put or an accumulate of this rank may not have landed yet.
    #[inline]
    pub fn has_unfenced_writes(&self) -> bool {
        self.issued_writes.load(Ordering::Acquire) != self.fenced_writes.load(Ordering::Acquire)
    }

    /// Whether this thread may issue an operation now.
    #[inline]
    pub fn check(&self) -> Result<()> {
        match self.is_stopping() {
            true => Err(Error::Stopped),
            false => self.may_use().then_some(()).ok_or(Error::ThreadLevel),
        }
    }

    /// Runs `step` under the origin's lock, unless there is no transport any more.
    pub(super) fn with<T>(
        &self,
        step: impl FnOnce(&mut dyn Transport, &mut Resources) -> T,
    ) -> Option<T> {
        let origin = &mut *self.origin.lock();
        Some(step(
            origin.transport.as_deref_mut()?,
            &mut origin.resources,
        ))
    }

    /// Makes plain loads and stores agree with other nodes' operations, on both sides of a barrier.
    #[inline]
    pub fn sync_memory(&self) {
        if self.route() != Route::Shared {
            self.with(|transport, _| transport.sync_memory());
            fence(Ordering::SeqCst);
        }
    }

    /// Collective over `members`, who have all arrived, so that the lock is not kept for long.
    pub fn add_window(&self, members: &[Rank], segment: &Arc<Segment>) -> Result<(), String> {
        let _watch = Watch::begin(Awaited::Members);
        self.with(|transport, _| transport.add_window(members, segment))
            .unwrap_or(Ok(()))
    }

    /// Collective over the window's members, who have all arrived.
    pub fn remove_window(&self, window: WindowId) {
        let _watch = Watch::begin(Awaited::Members);
        self.with(|transport, _| transport.remove_window(window));
    }

    /// Refuses every later operation, so that a fence after this is the last that is needed.
    pub fn stop_issuing(&self) {
        let _origin = self.origin.lock();
        self.stopping.store(true, Ordering::Release);
        self.pacing
            .iter()
            .for_each(|pacing| pacing.poller.interrupt());
    }

    /// Collective. Every rank has stopped issuing, fenced, and ended the engine's threads.
    pub fn close(&self) {
        self.helper.iter().for_each(Helper::close);
        let mut origin = self.origin.lock();
        // No rank closes its connections while another still polls them.
        origin
            .comm
            .take()
            .filter(|_| self.has_thread())
            .map(|mut comm| comm.minimum(0));
        origin
            .transport
            .take()
            .into_iter()
            .for_each(Transport::close);
    }
}
