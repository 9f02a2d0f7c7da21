//! Sending some puts and gets by a direct path, and all else as messages, in order.

use crate::heap::{Segment, WindowId};
use crate::sys::thread;
use crate::transport::fragment::Fragment;
use crate::transport::interface::{Goal, Transport};
use crate::transport::mpi_rma::Windows;
use crate::transport::resources::Resources;
use crate::{Handle, Rank};
use std::collections::HashMap;
use std::sync::Arc;

/// Whether a direct path wants a fragment.
pub(super) enum Suits {
    No,
    /// Only if no message to the target is in flight, as it is not worth a fence.
    IfQuiet,
    Yes,
}

/// A transport for puts and gets, whose writes are complete only once they have landed.
pub(super) trait Direct: Transport + 'static {
    fn suits(&mut self, fragment: &Fragment) -> Suits;
    fn writes_have_landed(&mut self, with: &mut Resources, target: Rank) -> bool;
}

impl Direct for Windows {
    fn suits(&mut self, fragment: &Fragment) -> Suits {
        match fragment.bytes() >= 256 << 10 && self.is_open(fragment.to.window) {
            true => Suits::Yes,
            false => Suits::No,
        }
    }

    fn writes_have_landed(&mut self, with: &mut Resources, target: Rank) -> bool {
        self.complete_writes(with, target);
        true
    }
}

pub(super) struct Bulk<D> {
    direct: D,
    messages: Box<dyn Transport>,
    /// For each thread that is about to take the direct path, the fence of the messages before that.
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

    /// Whether this thread's earlier messages to `target` have landed. The way back needs no such
    /// step, as direct operations are complete only once they have landed.
    fn may_change_path(&mut self, with: &mut Resources, target: Rank) -> bool {
        let thread = thread::number();
        let fence = *self.fences.entry(thread).or_insert_with(|| {
            let fence = with.handles.renew(Handle::default());
            self.messages.fence(with, Some(target), fence);
            fence
        });
        !with.handles.is_open(fence)
    }
}

impl<D: Direct> Transport for Bulk<D> {
    unsafe fn try_issue(
        &mut self,
        with: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
    ) -> bool {
        let target = fragment.to.target;
        let is_direct = match self.direct.suits(fragment) {
            Suits::Yes if !self.may_change_path(with, target) => return false,
            Suits::Yes => true,
            Suits::IfQuiet => self.messages.is_quiet(target),
            Suits::No => false,
        };
        self.fences.remove(&thread::number());
        if fragment.may_be_flag() && !self.direct.writes_have_landed(with, target) {
            return false;
        }
        let path = if is_direct {
            &mut self.direct
        } else {
            &mut *self.messages
        };
        // SAFETY: the fragment is passed on under the same contract.
        unsafe { path.try_issue(with, fragment, handle) }
    }

    fn fence(&mut self, with: &mut Resources, target: Option<Rank>, handle: Handle) {
        self.messages.fence(with, target, handle);
        self.direct.fence(with, target, handle);
    }

    fn progress(&mut self, with: &mut Resources, goal: Goal) {
        self.messages.progress(with, goal);
        self.direct.progress(with, goal);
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
