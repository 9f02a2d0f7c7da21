//! This rank's way to other nodes, as the layers above see it.
//!
//! A transport serves one thread at a time, and refuses work for which it has no room. [`Network`] adds
//! the locking that lets several threads call it, and the waiting until work is accepted or complete.

#![forbid(unsafe_code)]

use super::helper::Helper;
use super::interface::{Startup, Traits, Transport, WindowUse};
use super::pacing::Pacing;
use super::resources::Resources;
use super::select::{Selected, select};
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

/// The rank's transport, with its server if it has one.
///
/// A job on a single node also has a `Network`, with no transport in it. Its waits keep MPI progressing.
pub(crate) struct Network {
    traits: Traits,
    /// Why the job takes its route, in words for the user.
    pub reason: String,
    /// Why the job does not take each route that the plan prefers.
    pub passed_over: Vec<String>,
    pub threads: ThreadLevel,
    /// Whether the machine has more ranks than processors, so that waits must not spin.
    pub(super) oversubscribed: bool,
    /// Set for good by [`stop_issuing`](Self::stop_issuing).
    stopping: AtomicBool,
    /// Whether a [`pause`](Self::pause) holds new operations back.
    pub(super) is_paused: AtomicBool,
    /// How many fragments of puts and accumulates have been issued.
    pub(super) issued_writes: AtomicU64,
    /// How many of the `issued_writes` a fence of all targets has completed.
    pub(super) fenced_writes: AtomicU64,
    pub(super) origin: Mutex<Origin>,
    /// `None` unless this rank has a server.
    pub(super) helper: Option<Helper>,
    /// `None` unless there is a transport.
    pub(super) pacing: Option<Pacing>,
}

/// The side of a rank that issues operations.
pub(super) struct Origin {
    /// `None` once the network is closed.
    pub(super) comm: Option<Comm>,
    /// `None` on a single node, and once the network is closed.
    pub(super) transport: Option<Box<dyn Transport>>,
    pub(super) resources: Resources,
}

impl Origin {
    pub(super) fn has_work(&self) -> bool {
        match &self.transport {
            Some(transport) => transport.first_unanswered().is_some(),
            None => false,
        }
    }
}

/// The traits of a job that needs no transport.
const SINGLE_NODE: Traits = Traits {
    route: Route::Shared,
    windows: WindowUse::Never,
    calls_mpi: true,
    has_thread: false,
};

impl Network {
    /// Collective. `comm` stays valid until [`close`](Self::close).
    pub fn open(
        mut comm: Comm,
        memory: &Arc<NodeMemory>,
        settings: &Settings,
    ) -> Result<Network, Fault> {
        let threads = ThreadLevel::query();
        let is_multiple_by_rank = comm.all_gather(u8::from(threads.is_multiple()));
        let startup = Startup {
            comm,
            memory,
            settings,
            thread_multiple: !is_multiple_by_rank.contains(&0),
        };

        let mut transport = None;
        let mut service = None;
        let mut traits = SINGLE_NODE;
        let mut reason = String::from("all ranks share memory");
        let mut passed_over = Vec::new();
        let spans_nodes = memory.node.topology.next_remote_rank(Rank(0)).is_some();
        if spans_nodes {
            let Selected { opened, decision } = select(startup)?;
            transport = Some(opened.transport);
            service = opened.service;
            traits = opened.traits;
            reason = decision.reason;
            passed_over = decision.passed_over;
        }

        let poller = if transport.is_some() {
            Poller::new().map(Some)
        } else {
            Ok(None)
        };
        let poller = poller.map_err(|error| format!("cannot wait for events: {error}"));
        let poller = comm.agree(poller)?.map(Arc::new);
        let has_spare_processor = memory.node.machine.has_spare_processor;
        let new_helper = |(service, poller)| {
            Helper::new(service, poller, traits.has_thread, has_spare_processor)
        };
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
            helper: service.zip(poller.clone()).map(new_helper),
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

    /// Whether MPI's thread level lets this thread use the transport and the server.
    #[inline]
    pub(super) fn may_use(&self) -> bool {
        !self.traits.calls_mpi || self.threads.may_call()
    }

    /// Whether this thread keeps MPI moving while it waits.
    ///
    /// If the transport needs no MPI, only the thread that started the runtime does so. The program
    /// does not count its other threads' operations as MPI calls, and so may not be serialising them.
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
        if self.is_stopping() {
            Err(Error::Stopped)
        } else if self.may_use() {
            Ok(())
        } else {
            Err(Error::ThreadLevel)
        }
    }

    /// Runs `step` under the origin's lock. Returns `None` if there is no transport.
    pub(super) fn with_transport<T>(
        &self,
        step: impl FnOnce(&mut dyn Transport, &mut Resources) -> T,
    ) -> Option<T> {
        let origin = &mut *self.origin.lock();
        let transport = origin.transport.as_deref_mut()?;
        Some(step(transport, &mut origin.resources))
    }

    /// Makes plain loads and stores agree with other nodes' operations. Call it before and after a barrier.
    #[inline]
    pub fn sync_memory(&self) {
        if self.route() != Route::Shared {
            self.with_transport(|transport, _| transport.sync_memory());
            fence(Ordering::SeqCst);
        }
    }

    /// Collective over `members`. They must all have arrived, because the origin's lock is held while
    /// this rank waits for them.
    pub fn add_window(&self, members: &[Rank], segment: &Arc<Segment>) -> Result<(), String> {
        let _watch = Watch::begin(Awaited::Members);
        self.with_transport(|transport, _| transport.add_window(members, segment))
            .unwrap_or(Ok(()))
    }

    /// Collective over the window's members, who have all arrived.
    pub fn remove_window(&self, window: WindowId) {
        let _watch = Watch::begin(Awaited::Members);
        self.with_transport(|transport, _| transport.remove_window(window));
    }

    /// Refuses every later operation, so that a fence after this is the last that is needed.
    pub fn stop_issuing(&self) {
        let _origin = self.origin.lock();
        self.stopping.store(true, Ordering::Release);
        if let Some(pacing) = &self.pacing {
            pacing.poller.interrupt();
        }
    }

    /// Collective. Every rank has stopped issuing, fenced, and ended the engine's threads.
    pub fn close(&self) {
        if let Some(helper) = &self.helper {
            helper.close();
        }
        let mut origin = self.origin.lock();
        if let Some(mut comm) = origin.comm.take()
            && self.has_thread()
        {
            // This reduction is a barrier: no rank closes its connections while another still polls them.
            comm.minimum(0);
        }
        if let Some(transport) = origin.transport.take() {
            transport.close();
        }
    }
}
