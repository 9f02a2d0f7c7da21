//! This rank's way to other nodes, as the layers above see it: any thread may call, and calls wait.

use super::fragment::{Destination, Fragment};
use super::helper::Helper;
use super::interface::{Goal, Startup, Traits, Transport, WindowUse};
use super::pacing::{Pacing, Schedule};
use super::resources::Resources;
use super::select::select;
use super::split::Splitter;
use crate::heap::{NodeMemory, Segment, WindowId};
use crate::mpi::{Comm, ThreadLevel, serialize};
use crate::settings::Settings;
use crate::shape::{Plane, Strided};
use crate::sync::{agreement::Agree, agreement::Fault, backoff::Backoff};
use crate::sys::{poller::Poller, thread::Background};
use crate::types::Update;
use crate::{Address, Error, Handle, IoVector, Op, Rank, Result, Route};
use parking_lot::Mutex;
use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::time::Duration;

/// A job on one node has one too, with no transport. It only keeps MPI progressing in waits.
pub(crate) struct Network {
    traits: Traits,
    pub reason: String,
    pub threads: ThreadLevel,
    oversubscribed: bool,
    stopping: AtomicBool,
    is_paused: AtomicBool,
    origin: Mutex<Origin>,
    /// If this rank has a server.
    helper: Option<Helper>,
    /// If there is a transport.
    pacing: Option<Pacing>,
}

/// The side that issues operations. Closing takes the communicator and the transport away.
struct Origin {
    comm: Option<Comm>,
    transport: Option<Box<dyn Transport>>,
    resources: Resources,
}

/// No thread issues an operation until this is dropped.
pub(crate) struct Pause<'a>(&'a Network);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.is_paused.store(false, Ordering::Release);
    }
}

impl Origin {
    fn has_work(&self) -> bool {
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
        let startup = |remote| Startup {
            comm,
            memory,
            settings,
            remote,
            thread_multiple,
        };
        let opened = memory
            .node
            .topology
            .first_remote_rank()
            .map(startup)
            .map(select);
        let (route, windows) = (Route::Shared, WindowUse::Never);
        let alone = Traits {
            route,
            windows,
            calls_mpi: true,
            has_thread: false,
        };
        let (transport, service, traits, reason) = match opened.transpose()? {
            Some(opened) => (
                Some(opened.transport),
                opened.service,
                opened.traits,
                opened.reason,
            ),
            None => (None, None, alone, "all ranks share memory".into()),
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
            threads,
            oversubscribed: memory.node.machine.oversubscribed,
            stopping: false.into(),
            is_paused: false.into(),
            origin: Mutex::new(Origin {
                comm: Some(comm),
                transport,
                resources: Resources::new(),
            }),
            helper: service.zip(poller.clone()).map(helper),
            pacing: poller.map(Pacing::new),
        })
    }

    /// Starts the thread that drives the transport while the program is elsewhere, if it wants one.
    pub fn start_thread(self: &Arc<Network>) -> Option<io::Result<Background>> {
        let (network, mut schedule) = (self.clone(), Schedule::new());
        let name = self
            .helper
            .as_ref()
            .map_or("ga-rs flusher", |_| "ga-rs helper");
        let round = move || {
            let pacing = network.pacing.as_ref().expect("a thread has a transport");
            let mut nap = schedule.run(pacing, || {
                network.push(Some(Goal::Push), false);
                (network.origin.try_lock()).is_none_or(|origin| origin.has_work())
            });
            if network.is_stopping() {
                nap = nap.min(Duration::from_millis(1));
            }
            match &network.helper {
                Some(helper) => helper.run(nap),
                None => pacing.poller.sleep(None, nap),
            }
            Duration::ZERO
        };
        self.has_thread().then(|| Background::start(name, round))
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
    fn may_use(&self) -> bool {
        !self.traits.calls_mpi || self.threads.may_call()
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
    fn with<T>(&self, step: impl FnOnce(&mut dyn Transport, &mut Resources) -> T) -> Option<T> {
        let (origin, _serial) = (&mut *self.origin.lock(), serialize());
        Some(step(
            origin.transport.as_deref_mut()?,
            &mut origin.resources,
        ))
    }

    /// Repeats `step` until it returns true, and serves other ranks in between.
    fn drive(&self, mut step: impl FnMut(&mut dyn Transport, &mut Resources) -> bool) {
        self.repeat(|| self.with(&mut step).unwrap_or(true), None);
    }

    /// Waits for `ready`. Meanwhile it moves this rank's operations, other ranks', and MPI's.
    #[inline]
    pub fn wait_until(&self, ready: impl FnMut() -> bool) {
        self.repeat(ready, Some(Goal::Poll));
    }

    #[inline]
    fn repeat(&self, mut ready: impl FnMut() -> bool, goal: Option<Goal>) {
        let (mut backoff, mut rounds) = (Backoff::new(self.oversubscribed), 0_u8);
        let mut waiter = None;
        while !ready() {
            rounds = rounds.wrapping_add(1);
            if self.route() != Route::Shared || !backoff.is_spinning() {
                self.push(
                    goal,
                    self.route() != Route::Served || rounds.is_multiple_of(8),
                );
                if let Some(helper) = self.helper.as_ref().filter(|_| self.may_use()) {
                    waiter.get_or_insert_with(|| helper.enter()).poll();
                }
            }
            backoff.pause();
        }
    }

    /// Moves this rank's operations on, and perhaps MPI's, unless another thread is at it.
    fn push(&self, goal: Option<Goal>, in_mpi_too: bool) {
        if (goal.is_some() || in_mpi_too)
            && let Some(mut origin) = self.origin.try_lock()
        {
            let (
                Origin {
                    comm,
                    transport,
                    resources,
                },
                _serial,
            ) = (&mut *origin, serialize());
            if let (Some(transport), Some(goal), true) = (transport, goal, self.may_use()) {
                transport.progress(resources, goal);
            }
            comm.filter(|_| in_mpi_too && self.threads.may_call())
                .inspect(|comm| comm.progress());
        }
    }

    /// Moves everything on, the operations that nobody waits for yet included.
    pub fn progress(&self) {
        self.push(Some(Goal::Push), true);
        self.serve_if_unaided();
    }

    fn serve_if_unaided(&self) {
        if let Some(helper) = self
            .helper
            .as_ref()
            .filter(|_| !self.has_thread() && self.may_use())
        {
            helper.enter().poll();
        }
    }

    /// For calls that need no network. A rank that polls with them must not stall what it has in flight.
    #[inline(always)]
    pub fn progress_now_and_then(&self) {
        #[inline(never)]
        fn count(network: &Network) {
            thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });
            if CALLS.replace(CALLS.get().wrapping_add(1)) == u8::MAX {
                network.progress();
            }
        }
        if self.route() != Route::Shared {
            count(self);
        }
    }

    /// Waits until the fragment can go, which is the back-pressure. Returns false once the runtime
    /// is stopping, since the last fence may have passed.
    unsafe fn issue(&self, fragment: &Fragment, handle: &mut Handle) -> bool {
        let mut issued = false;
        self.drive(|transport, resources| {
            if self.is_stopping() || self.is_paused.load(Ordering::Acquire) {
                return self.is_stopping();
            }
            *handle = resources.handles.renew(*handle);
            // SAFETY: the local side of every operation here is valid until its handle is complete.
            issued = unsafe { transport.try_issue(resources, fragment, *handle) };
            if !issued {
                transport.progress(resources, Goal::Poll);
            }
            issued
        });
        issued
    }

    /// Issues the fragments that `split` emits, and waits for them unless there is a `handle`.
    unsafe fn issue_all(
        &self,
        handle: Option<&mut Handle>,
        split: impl FnOnce(&mut dyn FnMut(&Fragment)),
    ) -> Result<()> {
        let (mut own, blocking, mut issued) = (Handle::default(), handle.is_none(), true);
        let handle = handle.unwrap_or(&mut own);
        // SAFETY: the caller keeps the local side until this waits, or until the handle is complete.
        split(&mut |fragment| issued = issued && unsafe { self.issue(fragment, handle) });
        if blocking || !issued {
            self.wait(*handle)?;
        }
        if let Some(pacing) = &self.pacing
            && self.has_thread()
            && self.origin.lock().has_work()
        {
            pacing.note_work();
        }
        issued.then_some(()).ok_or(Error::Stopped)
    }

    /// # Safety
    /// As for `Runtime::transfer`. The remote bytes have been checked, and lead to `to`.
    #[inline(never)]
    pub unsafe fn transfer(
        &self,
        op: Op,
        local: usize,
        (to, remote): (Destination, Address),
        shape: &Strided,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        // SAFETY: each fragment's local side is part of the transfer's.
        unsafe {
            self.issue_all(handle, |emit| {
                Splitter::strided(op, local, to, remote, shape, emit)
            })
        }
    }

    /// # Safety
    /// As for [`transfer`](Self::transfer), for each piece.
    pub unsafe fn transfer_vector(
        &self,
        op: Op,
        to: Destination,
        vector: IoVector,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        // SAFETY: each fragment's local side is some of the pieces.
        unsafe { self.issue_all(handle, |emit| Splitter::vector(op, to, vector, emit)) }
    }

    /// The remote bytes have been checked, and lead to `to`.
    #[inline(never)]
    pub fn update(&self, update: Update, to: Destination, remote: Address) -> Result<i64> {
        let mut old = 0_i64;
        let (locals, offsets) = (&[&raw mut old as usize], &[to.offset(remote)]);
        let (op, plane, update) = (Op::Get, Plane::one_row(update.bytes), Some(update));
        let fragment = Fragment {
            op,
            update,
            to,
            plane,
            locals,
            offsets,
        };
        // SAFETY: the call blocks, so `old` outlives the operation.
        unsafe { self.issue_all(None, |emit| emit(&fragment)) }.map(|()| old)
    }

    /// Whether this thread may complete operations. After the close, all are complete.
    fn check_completion(&self) -> Result<()> {
        let allowed = self.may_use() || self.origin.lock().transport.is_none();
        allowed.then_some(()).ok_or(Error::ThreadLevel)
    }

    fn advance(
        transport: &mut dyn Transport,
        with: &mut Resources,
        handle: Handle,
        goal: Goal,
    ) -> bool {
        if with.handles.is_open(handle) {
            transport.progress(with, goal);
        }
        !with.handles.is_open(handle)
    }

    pub fn wait(&self, handle: Handle) -> Result<()> {
        self.check_completion()?;
        self.drive(|transport, with| Network::advance(transport, with, handle, Goal::Wait(handle)));
        Ok(())
    }

    pub fn test(&self, handle: Handle) -> Result<bool> {
        self.check_completion()?;
        let done = self
            .with(|transport, with| Network::advance(transport, with, handle, Goal::Test(handle)));
        if done == Some(false) {
            self.push(None, true);
            self.serve_if_unaided();
        }
        Ok(done.unwrap_or(true))
    }

    /// Completes what has been issued so far to `target`, or to all.
    pub fn fence(&self, target: Option<Rank>) -> Result<()> {
        self.check_completion()?;
        let unfinished = self.with(|transport, resources| {
            let handle = resources.handles.renew(Handle::default());
            transport.fence(resources, target, handle);
            resources.handles.is_open(handle).then_some(handle)
        });
        unfinished
            .flatten()
            .map_or(Ok(()), |handle| self.wait(handle))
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
        self.with(|transport, _| transport.add_window(members, segment))
            .unwrap_or(Ok(()))
    }

    /// Collective over the window's members, who have all arrived.
    pub fn remove_window(&self, window: WindowId) {
        self.with(|transport, _| transport.remove_window(window));
    }

    /// A rank whose answer this one is waiting for, unless a blocked thread holds the lock.
    pub fn first_unanswered(&self) -> Option<Rank> {
        let origin = self.origin.try_lock_for(Duration::from_millis(100))?;
        origin.transport.as_ref()?.first_unanswered()
    }

    /// Holds back new operations, and completes all earlier ones. It is for a thread in a collective.
    pub fn pause(&self) -> Pause<'_> {
        // The fence takes the origin's lock, after which every thread that issues sees this.
        self.is_paused.store(true, Ordering::Release);
        self.fence(None)
            .expect("a thread in a collective may call MPI");
        Pause(self)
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
            .filter(|_| self.route() == Route::Served)
            .map(|mut comm| comm.minimum(0));
        origin
            .transport
            .take()
            .into_iter()
            .for_each(Transport::close);
    }
}
