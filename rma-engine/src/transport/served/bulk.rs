//! Sending large contiguous puts and gets through windows, and all else as messages, in order.

use crate::heap::{Segment, WindowId};
use crate::transport::fragment::Fragment;
use crate::transport::interface::{Goal, Transport};
use crate::transport::mpi_rma::Windows;
use crate::transport::resources::Resources;
use crate::{Handle, Rank};
use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, ThreadId};

const BULK_FROM: usize = 256 << 10;

pub(super) struct Bulk {
    messages: Box<dyn Transport>,
    windows: Windows,
    /// For each thread that is about to use a window, the fence of the messages before that.
    fences: HashMap<ThreadId, Handle>,
}

impl Bulk {
    pub fn new(messages: Box<dyn Transport>, windows: Windows) -> Bulk {
        Bulk {
            messages,
            windows,
            fences: HashMap::new(),
        }
    }

    /// Whether this thread's earlier messages to `target` have landed. The way back needs no such
    /// step, as a window's operations are complete only once they have landed.
    fn may_change_path(&mut self, with: &mut Resources, target: Rank) -> bool {
        let thread = thread::current().id();
        let fence = *self.fences.entry(thread).or_insert_with(|| {
            let fence = with.handles.renew(Handle::default());
            self.messages.fence(with, Some(target), fence);
            fence
        });
        !with.handles.is_open(fence) && self.fences.remove(&thread).is_some()
    }
}

impl Transport for Bulk {
    unsafe fn try_issue(
        &mut self,
        with: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
    ) -> bool {
        let (target, is_large) = (fragment.to.target, fragment.bytes() >= BULK_FROM);
        if fragment.may_be_flag() {
            self.windows.complete_writes(with, target);
        }
        // SAFETY: the fragment is passed on under the same contract.
        unsafe {
            match is_large && self.windows.is_open(fragment.to.window) {
                true => {
                    self.may_change_path(with, target)
                        && self.windows.try_issue(with, fragment, handle)
                }
                false => self.messages.try_issue(with, fragment, handle),
            }
        }
    }

    fn fence(&mut self, with: &mut Resources, target: Option<Rank>, handle: Handle) {
        self.messages.fence(with, target, handle);
        self.windows.fence(with, target, handle);
    }

    fn progress(&mut self, with: &mut Resources, goal: Goal) {
        self.messages.progress(with, goal);
        self.windows.progress(with, goal);
    }

    fn first_unanswered(&self) -> Option<Rank> {
        self.messages
            .first_unanswered()
            .or(self.windows.first_unanswered())
    }

    fn add_window(&mut self, members: &[Rank], segment: &Arc<Segment>) -> Result<(), String> {
        self.windows.add_window(members, segment)
    }

    fn remove_window(&mut self, window: WindowId) {
        self.windows.remove_window(window);
    }

    fn sync_memory(&mut self) {
        self.windows.sync_memory();
    }

    fn close(self: Box<Self>) {
        Box::new(self.windows).close();
        self.messages.close();
    }
}
