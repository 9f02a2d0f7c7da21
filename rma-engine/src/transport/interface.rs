//! What a transport is given, and what it must provide.

use super::fragment::Fragment;
use super::resources::Resources;
use crate::heap::{NodeMemory, Segment, WindowId};
use crate::mpi::Comm;
use crate::settings::Settings;
use crate::{Handle, Rank, Route};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// Carries this rank's operations to other nodes. One thread at a time calls it.
///
/// It holds a handle, in [`Resources`], for as long as work of that handle is unfinished. Once a
/// fragment's hold has ended, no later fragment to the same target may take effect before it. A
/// fragment that [may be a flag](Fragment::may_be_flag) never passes an earlier put.
pub(super) trait Transport: Send {
    /// Starts a fragment. Returns false if there is no room yet, and is then called again.
    ///
    /// # Safety
    /// The fragment's local side is valid until the hold on `handle` ends.
    unsafe fn try_issue(
        &mut self,
        with: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
    ) -> bool;

    /// Holds `handle` until all that has been issued to `target`, or to any, is complete at both ends.
    fn fence(&mut self, with: &mut Resources, target: Option<Rank>, handle: Handle);

    /// Moves unfinished work on.
    fn progress(&mut self, with: &mut Resources, goal: Goal);

    /// Whether all that has been issued to `target` is known to be complete at both ends.
    fn is_quiet(&self, _target: Rank) -> bool {
        false
    }

    /// A rank with which work is unfinished. While there is one, the engine's thread keeps calling
    /// [`progress`](Self::progress), and the watchdog names it.
    fn first_unanswered(&self) -> Option<Rank>;

    /// Puts this rank's segment in a window with those of `members`, if [`WindowUse`] asked for it.
    /// Collective, and fails on all members or on none. The segment keeps its pages until it is removed.
    fn add_window(&mut self, _members: &[Rank], _segment: &Arc<Segment>) -> Result<(), String> {
        Ok(())
    }

    /// Lets go of a window whose pages are about to go. Collective, with no operation in flight.
    fn remove_window(&mut self, _window: WindowId) {}

    /// Makes this rank's plain loads and stores agree with what other nodes have read and written.
    fn sync_memory(&mut self) {}

    /// Collective. Every rank has completed its operations.
    fn close(self: Box<Self>);
}

/// Why a transport is asked to make progress.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// The rank is in a loop that waits for something else. Do only what is cheap.
    Poll,
    /// The program may not call again soon. Start whatever it takes to finish all work, without blocking.
    Push,
    /// The rank tests a handle, and must not be blocked.
    Test(Handle),
    /// The rank waits for a handle.
    Wait(Handle),
}

/// Carries out other nodes' operations on this one's memory. It has a lock of its own.
pub(super) trait Service: Send {
    /// Returns whether anything arrived or finished. It never waits.
    fn poll(&mut self) -> bool;

    /// What becomes readable when there is work, if anything does.
    fn descriptor(&self) -> Option<OwnedFd>;

    /// Follows a poll that found nothing. Returns how long a thread may now wait for the descriptor.
    fn prepare_to_sleep(&mut self) -> Duration;

    /// Every origin has completed its operations.
    fn close(self: Box<Self>);
}

/// Which allocations a transport wants in windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WindowUse {
    Never,
    /// Those of the world, for speed. The transport also works without.
    World,
    /// All that span nodes. The transport then carries every atomic update of them, from the same
    /// node too, since its updates are not atomic against the processor's.
    Required,
}

/// What a transport can look at as it opens.
#[derive(Clone, Copy)]
pub(super) struct Startup<'a> {
    /// All ranks. A transport makes its own copy for its traffic.
    pub comm: Comm,
    pub memory: &'a Arc<NodeMemory>,
    pub settings: &'a Settings,
    /// Whether every rank has `MPI_THREAD_MULTIPLE`.
    pub thread_multiple: bool,
}

/// How a transport behaves. It is the same on every rank.
#[derive(Clone, Copy)]
pub(super) struct Traits {
    pub route: Route,
    pub windows: WindowUse,
    /// Whether only the threads that may call MPI may call it.
    pub calls_mpi: bool,
    /// Whether a thread of the engine's own is to drive it while the program is elsewhere.
    pub has_thread: bool,
}

pub(super) struct Opened {
    pub transport: Box<dyn Transport>,
    pub service: Option<Box<dyn Service>>,
    pub traits: Traits,
}
