//! The four constructors.

use super::backing::{Backing, Storage, WindowSpec};
use super::preflight::{check_elements, gather_lens, survey_hosts};
use super::view::Peer;
use super::{View, Window};
use crate::agree::{Collective, agree};
use crate::bugs::Bugs;
use crate::error::{Error, Rejected, Result};
use crate::handles::Handles;
use crate::neighbours::Neighbours;
use crate::{Element, Flavor, Hints, Members, MemoryLayout};
use mpi::ffi;
use mpi::traits::{AsRaw, Communicator};
use std::ffi::c_void;
use std::ptr::NonNull;

/// Each constructor is collective over `members`, who all call the same one with the same `T`.
/// Their lengths may differ, and may be 0. If one member fails, all get its error.
impl<T: Element> Window<T> {
    /// Exposes `memory`, which [`into_vec`](Self::into_vec) gives back. Collective.
    pub fn create<'a>(
        members: impl Into<Members<'a>>,
        mut memory: Vec<T>,
        hints: &Hints,
    ) -> Result<Self, Rejected<T>> {
        // Even an empty part is given to MPI with room for one element, since UCX refuses empty ones.
        if memory.is_empty() {
            memory.reserve(1);
        }
        let len = memory.len();
        let wish = MemoryLayout::System;
        Self::new(
            members.into(),
            Flavor::Create,
            len,
            wish,
            hints,
            &mut memory,
        )
        .map_err(|error| Rejected { error, memory })
    }

    /// Exposes `len` new elements, set to zero. Collective, with the same `wish` on every member.
    ///
    /// The wish is a hint, and [`memory_layout`](View::memory_layout) tells what was granted.
    pub fn allocate<'a>(
        members: impl Into<Members<'a>>,
        len: usize,
        wish: MemoryLayout,
        hints: &Hints,
    ) -> Result<Self> {
        Self::new(
            members.into(),
            Flavor::Allocate,
            len,
            wish,
            hints,
            &mut Vec::new(),
        )
    }

    /// Exposes `len` new elements, set to zero, that every member can load and store. Collective.
    ///
    /// Fails with [`Error::Shared`] unless the members are on one host.
    pub fn allocate_shared<'a>(
        members: impl Into<Members<'a>>,
        len: usize,
        hints: &Hints,
    ) -> Result<Self> {
        let wish = MemoryLayout::System;
        Self::new(
            members.into(),
            Flavor::Shared,
            len,
            wish,
            hints,
            &mut Vec::new(),
        )
    }

    /// Makes a window with no memory, to which members [`attach`](View::attach) some. Collective.
    pub fn dynamic<'a>(members: impl Into<Members<'a>>, hints: &Hints) -> Result<Self> {
        let wish = MemoryLayout::System;
        Self::new(
            members.into(),
            Flavor::Dynamic,
            0,
            wish,
            hints,
            &mut Vec::new(),
        )
    }

    /// `given` holds the initial values of a created window, and is empty for other flavours. The
    /// window takes the vector only on success, and only if MPI uses it in place.
    fn new(
        members: Members,
        flavor: Flavor,
        len: usize,
        wish: MemoryLayout,
        hints: &Hints,
        given: &mut Vec<T>,
    ) -> Result<Self> {
        let comm = members.communicator()?;
        let unit = size_of::<T>();
        let no_locks_here = check_elements::<T>(len).map(|()| hints.no_locks == Some(true));
        // SAFETY: `comm` is live.
        let no_locks = unsafe { agree(comm.as_raw(), Collective::Create, no_locks_here)? };
        let lens = gather_lens::<T>(&comm, len, flavor, wish, hints)?;
        // SAFETY: `comm` is live, and the window that takes it over ends the use of the result.
        let neighbours = unsafe { Neighbours::new(comm.as_raw(), comm.rank(), comm.size())? };
        let hosts = survey_hosts(&comm, len * unit)?;
        let spec = WindowSpec {
            comm: comm.as_raw(),
            flavor,
            wish,
            hints,
            bytes: len * unit,
            unit,
            members: lens.len(),
            one_host: hosts.one_host,
            shm_full: hosts.shm_full,
        };
        // SAFETY: `create` has made room in `given`, which moves into the window below.
        let backing = unsafe { spec.make(given.as_mut_ptr().cast())? };

        // SAFETY: the window is live, and `lens` has an entry for each member.
        let peers = unsafe { find_peers(&backing, &lens) };
        let base = typed_base::<T>(backing.base, len);
        // Whether the window's memory is `given` itself. Any other memory needs its initial values.
        let in_place =
            flavor == Flavor::Create && backing.flavor == flavor && backing.pages.is_none();
        if !in_place && let Some(base) = base {
            // SAFETY: the new memory holds `len` elements, as `given` does for a created window. No
            // member has a handle to it yet.
            unsafe {
                match flavor {
                    Flavor::Create => base.as_ptr().copy_from_nonoverlapping(given.as_ptr(), len),
                    _ => base.write_bytes(0, len),
                }
            }
        }

        // SAFETY: `handles` takes over both handles.
        let handles = unsafe { Handles::new(backing.raw.handle, comm.as_raw(), neighbours) };
        let rank = comm.rank();
        std::mem::forget(comm);
        let mut window = Window {
            view: View {
                raw: backing.raw,
                handles,
                rank,
                base: base.unwrap_or(NonNull::dangling()),
                peers,
                flavor,
                no_locks,
                direct_access: false,
                bugs: Bugs::default(),
                epoch_state: Default::default(),
                attached: Default::default(),
            },
            storage: match backing.pages {
                Some(pages) => Storage::Pages { _owner: pages },
                None => Storage::Mpi,
            },
        };
        // From here on, a failure drops `window`, which frees it on every member.
        let view = &mut window.view;
        let direct_access_here = match base {
            Some(_) => Ok(view.peers.iter().any(|peer| peer.direct.is_some())),
            None => Err(misaligned::<T>()),
        };
        view.direct_access = view.agree(Collective::Create, direct_access_here)?;

        let name = view.name().unwrap_or_default();
        // SAFETY: the window is live.
        view.bugs = unsafe { Bugs::find(&name, backing.flavor, hosts.one_host, rank) };
        if in_place {
            window.storage = Storage::Vec(std::mem::take(given));
        } else {
            // Under the separate memory model, peers see the initial values only after a fence.
            // SAFETY: the window is new, so it has no epoch.
            unsafe { window.between_fences(|| Ok(()))? };
        }
        Ok(window)
    }
}

/// The start of `len` elements at `base`, or `None` if `base` is NULL or not aligned for `T`.
fn typed_base<T>(base: *mut c_void, len: usize) -> Option<NonNull<T>> {
    if len == 0 {
        return Some(NonNull::dangling());
    }
    NonNull::new(base.cast::<T>()).filter(|base| base.is_aligned())
}

/// Describes each member, and asks MPI whether this process can reach the member's memory directly.
///
/// # Safety
///
/// The window is live, and `lens` has an entry for each member.
unsafe fn find_peers<T>(backing: &Backing, lens: &[usize]) -> Box<[Peer<T>]> {
    let mut peers = Vec::with_capacity(lens.len());
    for (rank, &len) in lens.iter().enumerate() {
        // SAFETY: the window is live, and `rank` is a member.
        let address = unsafe { backing.shared_query(rank, len * size_of::<T>()) };
        let direct = address.and_then(|address| typed_base(address, len));
        peers.push(Peer::new(len, direct));
    }
    peers.into_boxed_slice()
}

fn misaligned<T>() -> Error {
    let alignment = align_of::<T>();
    let text = format!("MPI gave no memory that is aligned to {alignment} bytes");
    Error::of_class(ffi::MPI_ERR_NO_MEM, text)
}
