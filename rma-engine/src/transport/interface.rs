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
/// A transport [holds](super::resources::Handles::hold) an operation's handle for as long as work of
/// that operation is unfinished. The operation is complete once no hold is left.
///
/// A transport keeps two rules of order:
/// - Once a fragment's hold has ended, no later fragment to the same target takes effect before it.
/// - A fragment that [may be a flag](Fragment::may_be_flag) never passes an earlier put.
pub(super) trait Transport: Send {
    /// Starts a fragment. Returns false if there is no room yet, and the caller then tries again.
    ///
    /// # Safety
    /// The fragment's local side is valid until the hold on `handle` ends.
    unsafe fn try_issue(
        &mut self,
        resources: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
    ) -> bool;

    /// Holds `handle` until everything that has been issued to `target` is complete, both here and
    /// at the target. A `target` of `None` means all targets.
    fn fence(&mut self, resources: &mut Resources, target: Option<Rank>, handle: Handle);

    /// Moves unfinished work on.
    fn progress(&mut self, resources: &mut Resources, goal: Goal);

    /// Whether all that has been issued to `target` is known to be complete at both ends.
    fn is_quiet(&self, _target: Rank) -> bool {
        false
    }

    /// A rank with which work is unfinished. While there is such a rank, the engine's thread keeps
    /// calling [`progress`](Self::progress), and the watchdog names the rank when it reports a long wait.
    fn first_unanswered(&self) -> Option<Rank>;

    /// Joins this rank's segment and the segments of the other `members` in a window. It is called
    /// only for the allocations that [`WindowUse`] names. The segment keeps its pages until the window
    /// is removed.
    ///
    /// Collective, and fails on all members or on none.
    fn add_window(&mut self, _members: &[Rank], _segment: &Arc<Segment>) -> Result<(), String> {
        Ok(())
    }

    /// Closes a window whose pages are about to be freed. Collective, with no operation in flight.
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

/// Carries out other nodes' operations on this node's memory. It is not under the transport's lock,
/// so serving never waits for the rank's own transfers.
pub(super) trait Service: Send {
    /// Returns whether anything arrived or finished. It never waits.
    fn poll(&mut self) -> bool;

    /// A file descriptor that becomes readable when there is work, if the service has one.
    fn descriptor(&self) -> Option<OwnedFd>;

    /// Call this after a poll that found nothing. Returns how long a thread may sleep on the
    /// descriptor before it must poll again.
    fn prepare_to_sleep(&mut self) -> Duration;

    /// Every origin has completed its operations.
    fn close(self: Box<Self>);
}

/// Which allocations a transport wants in windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WindowUse {
    Never,
    /// The allocations of the world group, for speed. The transport also works without windows.
    World,
    /// All allocations that span nodes. The transport's atomic updates are not atomic against the
    /// processor's, so it must carry every atomic update of these allocations, even within a node.
    Required,
}

/// What a transport is given when it is opened.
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
    /// Whether the transport calls MPI. If so, only threads that may call MPI may use it.
    pub calls_mpi: bool,
    /// Whether a thread of the engine's own drives the transport while the program is outside the library.
    pub has_thread: bool,
}

/// A transport that is ready for use.
pub(super) struct Opened {
    pub transport: Box<dyn Transport>,
    /// `None` unless this rank has a server.
    pub service: Option<Box<dyn Service>>,
    pub traits: Traits,
}
