//! This rank's windows as a transport: which fragments are in flight, and how each is completed.

use super::or_abort;
use super::self_test::Abilities;
use super::transfer::Started;
use super::window::Window;
use crate::heap::{Segment, WindowId};
use crate::mpi::{Comm, serialize};
use crate::transport::fragment::Fragment;
use crate::transport::interface::{Goal, Transport};
use crate::transport::resources::Resources;
use crate::watchdog::{Awaited, Watch};
use crate::{Handle, Op, Rank};
use rma_window::raw::RawRequest;
use std::sync::Arc;

/// A fragment that has been started, and is not complete yet.
struct Pending {
    target: Rank,
    window: WindowId,
    handle: Handle,
    op: Op,
    started: Started,
    probe: Option<Probe>,
}

/// A get of one byte. Once the byte has arrived, the target is making progress, and a flush will not block.
struct Probe {
    request: RawRequest,
    _byte: Box<u8>,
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
    /// Takes `comm` over, and frees it on closing.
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

    pub fn complete_writes(&mut self, resources: &mut Resources, target: Rank) {
        self.complete(resources, |pending| {
            pending.target == target && pending.op != Op::Get
        });
    }

    /// Blocks until the fragments that `wanted` picks are complete.
    fn complete(&mut self, resources: &mut Resources, wanted: impl Fn(&Pending) -> bool) {
        let _serial = serialize();
        while let Some(index) = self.pending.iter().position(&wanted) {
            self.flush(resources, index);
        }
    }

    /// Completes the fragment at `index`, and with it all others that have the same target and window.
    fn flush(&mut self, resources: &mut Resources, index: usize) {
        let Pending { target, window, .. } = self.pending[index];
        find(&self.open, window)
            .expect("a live allocation's window")
            .flush(target);
        let is_covered =
            |pending: &mut Pending| pending.target == target && pending.window == window;
        for pending in self.pending.extract_if(.., is_covered) {
            pending.finish(resources);
        }
    }

    /// Tries to complete the fragment at `index`, and returns whether that succeeded.
    ///
    /// A flush blocks until the target answers. So unless `may_block`, a flush is made only when the
    /// target has just answered a probe.
    fn try_complete(&mut self, resources: &mut Resources, index: usize, may_block: bool) -> bool {
        let _serial = serialize();
        let pending = &mut self.pending[index];
        if let Some(request) = &mut pending.started.request {
            let is_complete = or_abort(request.test());
            if is_complete {
                self.pending.remove(index).finish(resources);
            }
            return is_complete;
        }
        let may_flush = may_block || pending.target_has_answered(&self.open);
        if may_flush {
            self.flush(resources, index);
        }
        may_flush
    }
}

impl Transport for Windows {
    unsafe fn try_issue(
        &mut self,
        resources: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
    ) -> bool {
        let _serial = serialize();
        let is_full = self.pending.len() >= self.abilities.limits.requests;
        // Completing the oldest fragment makes room.
        if is_full && !self.try_complete(resources, 0, true) {
            return false;
        }
        let target = fragment.to.target;
        // An MPI may block in any one-sided call.
        let _watch = Watch::begin(Awaited::Answer(target));
        // MPI orders only accumulates to one location, so a flag needs a flush first.
        if fragment.may_be_flag() {
            self.complete_writes(resources, target);
        }
        let window = find(&self.open, fragment.to.window).expect("a live allocation's window");
        if let Some(update) = fragment.update {
            let old = window.update(update, target, fragment.offsets[0]);
            // SAFETY: the local side of an update is an `i64`.
            unsafe { (fragment.locals[0] as *mut i64).write(old) };
            return true;
        }
        // SAFETY: the entry holds the handle, and keeps the buffers.
        let started = unsafe { window.start(resources, fragment) };
        self.pending.push(Pending {
            target,
            window: fragment.to.window,
            handle: resources.handles.hold(handle),
            op: fragment.op,
            started,
            probe: None,
        });
        true
    }

    /// It blocks until the fragments are complete, and so needs no hold on the handle.
    fn fence(&mut self, resources: &mut Resources, target: Option<Rank>, _: Handle) {
        self.complete(resources, |pending| {
            target.is_none_or(|target| pending.target == target)
        });
    }

    fn progress(&mut self, resources: &mut Resources, goal: Goal) {
        let is_wanted = |pending: &Pending| match goal {
            Goal::Poll => false,
            Goal::Push => true,
            Goal::Test(handle) | Goal::Wait(handle) => pending.handle == handle,
        };
        let may_block = matches!(goal, Goal::Wait(_));
        while let Some(index) = self.pending.iter().position(is_wanted) {
            if !self.try_complete(resources, index, may_block) {
                break;
            }
        }
    }

    fn first_unanswered(&self) -> Option<Rank> {
        self.pending.first().map(|pending| pending.target)
    }

    fn add_window(&mut self, members: &[Rank], segment: &Arc<Segment>) -> Result<(), String> {
        let _serial = serialize();
        let window = Window::create(self.comm, members, segment.clone(), self.abilities);
        self.open.push(window.map_err(|error| error.to_string())?);
        Ok(())
    }

    fn remove_window(&mut self, id: WindowId) {
        let _serial = serialize();
        for window in self
            .open
            .extract_if(.., |window| window.segment.id.window == id)
        {
            window.free();
        }
    }

    fn sync_memory(&mut self) {
        let _serial = serialize();
        for window in &self.open {
            window.sync();
        }
    }

    fn close(self: Box<Self>) {
        let _serial = serialize();
        for window in self.open {
            window.free();
        }
        self.comm.free();
    }
}

impl Pending {
    /// Whether the probe has come back. The first call sends the probe.
    fn target_has_answered(&mut self, open: &[Window]) -> bool {
        let probe = self.probe.get_or_insert_with(|| {
            let window = find(open, self.window).expect("a live allocation's window");
            let mut byte = Box::new(0);
            // SAFETY: no window is empty, and the probe keeps the byte, whose value nobody reads.
            let request = unsafe { window.request_get(&raw mut *byte, 1, self.target, 0) };
            Probe {
                request,
                _byte: byte,
            }
        });
        or_abort(probe.request.test())
    }

    /// Delivers a get's data, and releases the buffer and the handle. The fragment's request or a flush
    /// must have completed the fragment, so the waits here do not block.
    fn finish(mut self, resources: &mut Resources) {
        if let Some(request) = &mut self.started.request {
            or_abort(request.wait());
        }
        if let Some(probe) = &mut self.probe {
            or_abort(probe.request.wait());
        }
        if let Some(unpack) = self.started.unpack {
            // SAFETY: the data have arrived, and the handle is still held.
            unsafe { unpack.run(resources) };
        }
        resources.pool.give(self.started.buffer);
        resources.handles.release(self.handle);
    }
}
