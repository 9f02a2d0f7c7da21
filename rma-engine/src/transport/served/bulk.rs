//! Sending some puts and gets by a direct path, and all else as messages, while keeping their order.
//!
//! A direct path is RDMA or MPI's windows. It reaches the target's memory without the server.

use crate::heap::{Segment, WindowId};
use crate::sys::thread;
use crate::transport::fragment::Fragment;
use crate::transport::interface::{Goal, Transport};
use crate::transport::mpi_rma::Windows;
use crate::transport::resources::Resources;
use crate::{Handle, Rank};
use std::collections::HashMap;
use std::sync::Arc;

/// From this size on, a transfer goes through a window, if its memory is in one.
const WINDOWS_FROM: usize = 256 << 10;

/// Whether a fragment should take a direct path.
pub(super) enum Suits {
    No,
    /// Only if no message to the target is in flight. The gain is too small to pay for a fence.
    IfQuiet,
    /// Even if the earlier messages to the target must be fenced first.
    Yes,
}

/// A transport for puts and gets, whose writes are complete only once they have landed.
pub(super) trait Direct: Transport + 'static {
    fn suits(&mut self, fragment: &Fragment) -> Suits;

    /// Whether all puts that took this path to `target` have landed. It may block until they have.
    fn writes_have_landed(&mut self, resources: &mut Resources, target: Rank) -> bool;
}

impl Direct for Windows {
    fn suits(&mut self, fragment: &Fragment) -> Suits {
        if fragment.bytes() >= WINDOWS_FROM && self.is_open(fragment.to.window) {
            Suits::Yes
        } else {
            Suits::No
        }
    }

    fn writes_have_landed(&mut self, resources: &mut Resources, target: Rank) -> bool {
        self.complete_writes(resources, target);
        true
    }
}

/// A transport that chooses between messages and a direct path for each fragment.
pub(super) struct Bulk<D> {
    direct: D,
    messages: Box<dyn Transport>,
    /// For each thread that is waiting to take the direct path, the handle of the fence that completes
    /// the earlier messages. The key is the thread's number.
    fences: HashMap<u32, Handle>,
}

impl<D: Direct> Bulk<D> {
    pub fn new(messages: Box<dyn Transport>, direct: D) -> Bulk<D> {
        Bulk {
            direct,
            messages,
            fences: HashMap::new(),
        }
    }

    /// Whether this thread's earlier messages to `target` have landed, so that a direct transfer cannot
    /// pass them. The first call for a fragment starts a fence, and later calls test it.
    ///
    /// Changing back to messages needs no fence, as a direct transfer is complete only once it has landed.
    fn messages_have_landed(&mut self, resources: &mut Resources, target: Rank) -> bool {
        let thread = thread::number();
        let fence = *self.fences.entry(thread).or_insert_with(|| {
            let fence = resources.handles.renew(Handle::default());
            self.messages.fence(resources, Some(target), fence);
            fence
        });
        !resources.handles.is_open(fence)
    }
}

impl<D: Direct> Transport for Bulk<D> {
    unsafe fn try_issue(
        &mut self,
        resources: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
    ) -> bool {
        let target = fragment.to.target;
        let is_direct = match self.direct.suits(fragment) {
            Suits::Yes if !self.messages_have_landed(resources, target) => return false,
            Suits::Yes => true,
            Suits::IfQuiet => self.messages.is_quiet(target),
            Suits::No => false,
        };
        self.fences.remove(&thread::number());
        // A flag must not pass an earlier put, even one that is not complete yet.
        if fragment.may_be_flag() && !self.direct.writes_have_landed(resources, target) {
            return false;
        }
        let path = if is_direct {
            &mut self.direct
        } else {
            &mut *self.messages
        };
        // SAFETY: the fragment is passed on under the same contract.
        unsafe { path.try_issue(resources, fragment, handle) }
    }

    fn fence(&mut self, resources: &mut Resources, target: Option<Rank>, handle: Handle) {
        self.messages.fence(resources, target, handle);
        self.direct.fence(resources, target, handle);
    }

    fn progress(&mut self, resources: &mut Resources, goal: Goal) {
        self.messages.progress(resources, goal);
        self.direct.progress(resources, goal);
    }

    fn first_unanswered(&self) -> Option<Rank> {
        self.messages
            .first_unanswered()
            .or(self.direct.first_unanswered())
    }

    fn add_window(&mut self, members: &[Rank], segment: &Arc<Segment>) -> Result<(), String> {
        self.direct.add_window(members, segment)
    }

    fn remove_window(&mut self, window: WindowId) {
        self.direct.remove_window(window);
    }

    fn sync_memory(&mut self) {
        self.direct.sync_memory();
    }

    fn close(self: Box<Self>) {
        Box::new(self.direct).close();
        self.messages.close();
    }
}
