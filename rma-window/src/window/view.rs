//! What a member can ask of a window at any time.

use super::Memory;
use crate::agree::Collective;
use crate::bugs::Bugs;
use crate::epoch_state::EpochState;
use crate::error::{Error, Result, c_text, call};
use crate::handles::Handles;
use crate::hints::Info;
use crate::raw::RawWindow;
use crate::{Flavor, Hints, MemoryLayout, MemoryModel, shim};
use mpi::topology::{SimpleCommunicator, UserGroup};
use mpi::traits::{Communicator, FromRaw};
use mpi::{Rank, ffi};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

/// This rank's view of a window: queries, direct access and attachment. None of it is collective.
///
/// A [`Window`](crate::Window) and its epochs all dereference to this.
pub struct View<T> {
    pub(crate) raw: RawWindow,
    pub(crate) handles: Arc<Handles>,
    pub(super) rank: Rank,
    pub(super) base: NonNull<T>,
    pub(crate) peers: Box<[Peer<T>]>,
    pub(super) flavor: Flavor,
    /// Whether any member has given the hint `no_locks`.
    pub(crate) no_locks: bool,
    /// Whether [`shared_query`](Self::shared_query) gives any member access to any memory.
    pub(crate) direct_access: bool,
    pub(crate) bugs: Bugs,
    pub(crate) epoch_state: EpochState,
    /// A dynamic window's regions, by address.
    pub(super) attached: RefCell<BTreeMap<usize, Rc<dyn Any>>>,
}

/// What this rank knows of a member.
pub(crate) struct Peer<T> {
    /// The number of elements that the member exposes.
    pub len: usize,
    /// How often this rank has flushed that member alone.
    pub flushes: Cell<u64>,
    /// Where this process can load and store the member's memory, if anywhere.
    pub direct: Option<NonNull<T>>,
}

impl<T> Peer<T> {
    pub fn new(len: usize, direct: Option<NonNull<T>>) -> Self {
        let flushes = Cell::new(0);
        Peer {
            len,
            flushes,
            direct,
        }
    }
}

impl<T> View<T> {
    /// This rank's number among the members. Not collective.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The number of members. Not collective.
    #[inline]
    pub fn members(&self) -> Rank {
        self.peers.len() as Rank
    }

    /// The members, in the order of their ranks. Not collective.
    pub fn group(&self) -> Result<UserGroup> {
        let _hold = self.handles.hold()?;
        // SAFETY: the communicator is live, and is not dropped here.
        let comm = ManuallyDrop::new(unsafe { SimpleCommunicator::from_raw(self.handles.comm) });
        Ok(comm.group())
    }

    /// Where this rank's memory starts, dangling if it has none. Not collective.
    pub fn base(&self) -> NonNull<T> {
        self.base
    }

    /// The size of this rank's memory in bytes, without attached regions. Not collective.
    pub fn size(&self) -> usize {
        self.len() * size_of::<T>()
    }

    /// The number of elements that `rank` exposes, or `None` if it is no member. Not collective.
    pub fn len_of(&self, rank: Rank) -> Option<usize> {
        self.peers.get(rank as usize).map(|peer| peer.len)
    }

    /// The bytes in a displacement: the size of `T`, or 1 in a dynamic window. Not collective.
    pub fn displacement_unit(&self) -> usize {
        match self.flavor {
            Flavor::Dynamic => 1,
            _ => size_of::<T>(),
        }
    }

    /// The constructor that made the window. Not collective.
    #[inline]
    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// Whether transfers and direct accesses see one copy of the memory. Not collective.
    pub fn memory_model(&self) -> MemoryModel {
        self.raw.memory_model()
    }

    /// The layout that was granted. Not collective.
    ///
    /// It is `Contig` or `Noncontig` if [`shared_query`](Self::shared_query) reaches every member's
    /// part, according to whether the parts are adjacent. Otherwise it is `System`.
    pub fn memory_layout(&self) -> MemoryLayout {
        let mut layout = MemoryLayout::Contig;
        let mut previous_end = None;
        for peer in &self.peers {
            let Some(start) = peer.direct.map(NonNull::as_ptr) else {
                return MemoryLayout::System;
            };
            if peer.len == 0 {
                continue;
            }
            if previous_end.is_some_and(|end| end != start) {
                layout = MemoryLayout::Noncontig;
            }
            previous_end = Some(start.wrapping_add(peer.len));
        }
        layout
    }

    /// The window's name on this rank. Not collective.
    pub fn name(&self) -> Result<String> {
        let _hold = self.handles.hold()?;
        let mut name = [0u8; ffi::MPI_MAX_OBJECT_NAME as usize + 1];
        // SAFETY: the window is live, and `name` has the room that MPI asks for.
        unsafe {
            call!(MPI_Win_get_name(
                self.raw.handle,
                name.as_mut_ptr().cast(),
                &mut 0
            ))?
        };
        Ok(c_text(&name))
    }

    /// Names the window on this rank. Every MPI takes 63 bytes. Not collective.
    pub fn set_name(&self, name: &str) -> Result<()> {
        let _hold = self.handles.hold()?;
        let limit = ffi::MPI_MAX_OBJECT_NAME as usize - 1;
        let Some(name) = CString::new(name).ok().filter(|_| name.len() <= limit) else {
            let text = format!("the name {name:?} has a NUL or more than {limit} bytes");
            return Err(Error::Argument(text));
        };
        // SAFETY: the window is live, and `name` ends in NUL.
        unsafe { call!(MPI_Win_set_name(self.raw.handle, name.as_ptr())) }
    }

    /// The hints that MPI reports for the window. Not collective.
    pub fn hints(&self) -> Result<Hints> {
        let _hold = self.handles.hold()?;
        let mut info = Info(shim::INFO_NULL);
        // SAFETY: the window is live.
        unsafe { call!(MPI_Win_get_info(self.raw.handle, &mut info.0))? };
        Ok(info.to_hints())
    }

    /// Loads and stores on this rank's memory, on any flavour. Not collective.
    pub fn local(&self) -> Result<Memory<'_, T>> {
        let hold = self.handles.hold()?;
        // SAFETY: the memory lives while it is held, and a slice of it needs `&mut Window`.
        Ok(unsafe { Memory::new(self.base, self.len(), Some(hold)) })
    }

    /// Loads and stores on the memory of `rank`, or `None` if MPI offers none. Not collective.
    ///
    /// It works on every flavour and never fails. For this rank's own memory see
    /// [`local`](Self::local), which is always there.
    pub fn shared_query(&self, rank: Rank) -> Option<Memory<'_, T>> {
        let peer = self.peers.get(rank as usize)?;
        let hold = self.handles.hold().ok()?;
        // SAFETY: the memory lives while it is held. Its owner gets a slice of it only in `with_local`,
        // which this rank cannot join while the result borrows the window.
        Some(unsafe { Memory::new(peer.direct?, peer.len, Some(hold)) })
    }

    pub(super) fn len(&self) -> usize {
        self.peers[self.rank as usize].len
    }

    pub(crate) fn agree(&self, collective: Collective, mine: Result<bool>) -> Result<bool> {
        self.handles.agree(collective, mine)
    }

    /// A fence that the next member in the ring is told about, so that it can detect a mismatch.
    /// Collective.
    ///
    /// # Safety
    ///
    /// The window is held, it has no epoch but that of a fence, and `modes` are true.
    pub(crate) unsafe fn announced_fence(&self, modes: u32) -> Result<()> {
        // SAFETY: a held window keeps its communicator, and the state of its epochs allows a fence.
        let fence = || unsafe { self.raw.fence(modes) };
        self.handles.neighbours.around_fence(fence)
    }

    /// Runs `body` between two fences, of which the second opens no epoch. Collective.
    ///
    /// # Safety
    ///
    /// The window has no epoch.
    pub(crate) unsafe fn between_fences<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<R> {
        let _hold = self.handles.hold()?;
        // SAFETY: the window is held and has no epoch, and no operation follows the second fence.
        unsafe {
            self.announced_fence(0)?;
            let close = || self.announced_fence(ffi::MPI_MODE_NOSUCCEED);
            self.handles.scope(body, close)
        }
    }
}

impl<T> std::fmt::Debug for View<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Window")
            .field("flavor", &self.flavor)
            .field("rank", &self.rank)
            .field("members", &self.members())
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}

/// For calls into `mpi::ffi`. Not collective.
// SAFETY: this is the window's handle.
unsafe impl<T> mpi::traits::AsRaw for View<T> {
    type Raw = ffi::MPI_Win;
    fn as_raw(&self) -> ffi::MPI_Win {
        self.raw.handle
    }
}
