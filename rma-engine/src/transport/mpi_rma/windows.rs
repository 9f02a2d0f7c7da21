//! This rank's windows as a transport: which fragments are in flight, and how each is completed.

use super::self_test::Abilities;
use super::sure;
use super::window::{Started, Window};
use crate::heap::{Segment, WindowId};
use crate::mpi::{Comm, serialize};
use crate::transport::fragment::Fragment;
use crate::transport::interface::{Goal, Transport};
use crate::transport::resources::Resources;
use crate::watchdog::{Awaited, Watch};
use crate::{Handle, Op, Rank};
use rma_window::raw::RawRequest;
use std::sync::Arc;

struct Pending {
    target: Rank,
    window: WindowId,
    handle: Handle,
    op: Op,
    started: Started,
    /// A get of one byte. Once that is back, the target is making progress and a flush will not block.
    probe: Option<(RawRequest, Box<u8>)>,
}

pub(in crate::transport) struct Windows {
    comm: Comm,
    abilities: Abilities,
    /// In order of creation, which all members agree on.
    open: Vec<Window>,
    pending: Vec<Pending>,
}

fn find(open: &[Window], id: WindowId) -> Option<&Window> {
    open.iter().rfind(|window| window.segment.id.window == id)
}

impl Windows {
    /// Takes `comm` over.
    pub fn new(comm: Comm, abilities: Abilities) -> Windows {
        Windows {
            comm,
            abilities,
            open: Vec::new(),
            pending: Vec::new(),
        }
    }

    pub fn is_open(&self, id: WindowId) -> bool {
        find(&self.open, id).is_some()
    }

    pub fn complete_writes(&mut self, with: &mut Resources, target: Rank) {
        self.complete(with, |one| one.target == target && one.op != Op::Get);
    }

    /// Blocks until the fragments that `wanted` picks are complete.
    fn complete(&mut self, with: &mut Resources, wanted: impl Fn(&Pending) -> bool) {
        let _serial = serialize();
        while let Some(index) = self.pending.iter().position(&wanted) {
            self.flush(with, index);
        }
    }

    /// Completes one fragment, and with it all that the same flush covers.
    fn flush(&mut self, with: &mut Resources, index: usize) {
        let Pending { target, window, .. } = self.pending[index];
        find(&self.open, window)
            .expect("a live allocation's window")
            .flush(target);
        let covered = self
            .pending
            .extract_if(.., |one| (one.target, one.window) == (target, window));
        covered.for_each(|one| one.retire(with));
    }

    /// Tries to complete one fragment. A flush blocks, so unless `may_block`, one is made only when
    /// the target has just answered.
    fn step(&mut self, with: &mut Resources, index: usize, may_block: bool) -> bool {
        let _serial = serialize();
        let one = &mut self.pending[index];
        if let Some(request) = &mut one.started.request {
            return sure(request.test())
                .then(|| self.pending.remove(index).retire(with))
                .is_some();
        }
        let has_answered = |one: &mut Pending| {
            let (request, _) = one.probe.get_or_insert_with(|| {
                let window = find(&self.open, one.window).expect("a live allocation's window");
                let mut byte = Box::new(0);
                // SAFETY: no window is empty, and the entry keeps the byte, whose value nobody reads.
                (
                    unsafe { window.request_get(&raw mut *byte, 1, one.target, 0) },
                    byte,
                )
            });
            sure(request.test())
        };
        (may_block || has_answered(one))
            .then(|| self.flush(with, index))
            .is_some()
    }
}

impl Transport for Windows {
    unsafe fn try_issue(
        &mut self,
        with: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
    ) -> bool {
        let _serial = serialize();
        if self.pending.len() >= self.abilities.limits.requests && !self.step(with, 0, true) {
            return false;
        }
        let (target, id, op) = (fragment.to.target, fragment.to.window, fragment.op);
        // An MPI may block in any one-sided call.
        let _watch = Watch::begin(Awaited::Answer(target));
        // MPI orders only accumulates to one location, so a flag needs a flush first.
        if fragment.may_be_flag() {
            self.complete_writes(with, target);
        }
        let window = find(&self.open, id).expect("a live allocation's window");
        if let Some(update) = fragment.update {
            let old = window.update(update, target, fragment.offsets[0]);
            // SAFETY: the local side of an update is an `i64`.
            unsafe { (fragment.locals[0] as *mut i64).write(old) };
            return true;
        }
        // SAFETY: the entry holds the handle, and keeps the buffers.
        let started = unsafe { window.start(with, fragment) };
        let (handle, window, probe) = (with.handles.hold(handle), id, None);
        self.pending.push(Pending {
            target,
            window,
            handle,
            op,
            started,
            probe,
        });
        true
    }

    fn fence(&mut self, with: &mut Resources, target: Option<Rank>, _: Handle) {
        self.complete(with, |one| target.is_none_or(|target| one.target == target));
    }

    fn progress(&mut self, with: &mut Resources, goal: Goal) {
        let concerned = |one: &Pending| match goal {
            Goal::Poll => false,
            Goal::Push => true,
            Goal::Test(handle) | Goal::Wait(handle) => one.handle == handle,
        };
        while let Some(index) = self.pending.iter().position(concerned)
            && self.step(with, index, matches!(goal, Goal::Wait(_)))
        {}
    }

    fn first_unanswered(&self) -> Option<Rank> {
        self.pending.first().map(|one| one.target)
    }

    fn add_window(&mut self, members: &[Rank], segment: &Arc<Segment>) -> Result<(), String> {
        let _serial = serialize();
        let window = Window::create(self.comm, members, segment.clone(), self.abilities);
        self.open.push(window.map_err(|error| error.to_string())?);
        Ok(())
    }

    fn remove_window(&mut self, id: WindowId) {
        let _serial = serialize();
        let doomed = self
            .open
            .extract_if(.., |window| window.segment.id.window == id);
        doomed.for_each(Window::free);
    }

    fn sync_memory(&mut self) {
        let _serial = serialize();
        self.open.iter().for_each(Window::sync);
    }

    fn close(self: Box<Self>) {
        let _serial = serialize();
        self.open.into_iter().for_each(Window::free);
        self.comm.free();
    }
}

impl Pending {
    /// It is complete, by its request or by a flush, after which no request of it blocks.
    fn retire(mut self, with: &mut Resources) {
        let probe = self.probe.as_mut().map(|(request, _)| request);
        self.started
            .request
            .iter_mut()
            .chain(probe)
            .for_each(|request| sure(request.wait()));
        if let Some(unpack) = self.started.unpack {
            // SAFETY: the data have arrived, and the handle is still held.
            unsafe { unpack.run(with) };
        }
        with.pool.give(self.started.buffer);
        with.handles.release(self.handle);
    }
}
