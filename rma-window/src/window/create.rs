//! The four constructors.

use super::backing::{Storage, WindowSpec};
use super::view::Peer;
use super::{View, Window};
use crate::agree::{Collective, agree};
use crate::bugs::Bugs;
use crate::error::{Error, Rejected, Result, call};
use crate::handles::Handles;
use crate::neighbours::Neighbours;
use crate::raw::Datatype;
use crate::{Element, Flavor, Hints, Members, MemoryLayout, shim};
use mpi::collective::SystemOperation;
use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives, FromRaw};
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
        if memory.is_empty() {
            memory.reserve(1);
        }
        let (len, wish) = (memory.len(), MemoryLayout::System);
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

    /// `given` holds the first values of a created window. It is taken only on success.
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
        let no_locks = check_arguments::<T>(len).map(|()| hints.no_locks == Some(true));
        // SAFETY: `comm` is live.
        let no_locks = unsafe { agree(comm.as_raw(), Collective::Create, no_locks)? };
        let lens = gather_lens(&comm, len, [unit, flavor as usize, wish as usize], hints)?;
        // SAFETY: `comm` is live, and the window that takes it over ends the use of the result.
        let neighbours = unsafe { Neighbours::new(comm.as_raw(), comm.rank(), comm.size())? };
        let (one_host, shm_full) = check_hosts(&comm, len * unit)?;
        let spec = WindowSpec {
            comm: comm.as_raw(),
            flavor,
            wish,
            hints,
            bytes: len * unit,
            unit,
            members: lens.len(),
            one_host,
            shm_full,
        };
        // SAFETY: `create` has made room in `given`, which moves into the window below.
        let backing = unsafe { spec.make(given.as_mut_ptr().cast())? };

        let typed = |base: *mut std::ffi::c_void, len| match len {
            0 => Some(NonNull::<T>::dangling()),
            _ => NonNull::new(base.cast::<T>()).filter(|base| base.is_aligned()),
        };
        let peer = |(rank, &len): (usize, &usize)| {
            // SAFETY: the window is live, and `lens` has an entry for each member.
            let direct = unsafe { backing.shared_query(rank, len * unit) };
            Peer::new(len, direct.and_then(|base| typed(base, len)))
        };
        let peers: Box<[_]> = lens.iter().enumerate().map(peer).collect();
        let base = typed(backing.base, len);
        let in_place =
            flavor == Flavor::Create && backing.flavor == flavor && backing.pages.is_none();
        if let Some(base) = base.filter(|_| !in_place) {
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
            storage: backing
                .pages
                .map_or(Storage::Mpi, |_owner| Storage::Pages { _owner }),
        };
        let view = &mut window.view;
        let direct = view.peers.iter().any(|peer| peer.direct.is_some());
        let usable = base.map(|_| direct).ok_or_else(|| {
            let text = format!(
                "MPI gave no memory that is aligned to {} bytes",
                align_of::<T>()
            );
            Error::of_class(ffi::MPI_ERR_NO_MEM, text)
        });
        view.direct_access = view.agree(Collective::Create, usable)?;

        let name = view.name().unwrap_or_default();
        // SAFETY: the window is live.
        view.bugs = unsafe { Bugs::find(&name, backing.flavor, one_host, rank) };
        if in_place {
            window.storage = Storage::Vec(std::mem::take(given));
        } else {
            // Publishes the first values, where MPI keeps two copies.
            // SAFETY: the window is new, so it has no epoch.
            unsafe { window.between_fences(|| Ok(()))? };
        }
        Ok(window)
    }
}

fn check_arguments<T: Element>(len: usize) -> Result<()> {
    let (name, unit) = (std::any::type_name::<T>(), size_of::<T>());
    let (mut lower, mut extent) = (0, 0);
    // SAFETY: an `Equivalence` gives a live datatype.
    unsafe {
        call!(MPI_Type_get_extent(
            Datatype::of::<T>().0,
            &mut lower,
            &mut extent
        ))?
    };
    let text = if !(1..=1 << 30).contains(&unit) {
        format!("{name} has {unit} bytes, and an element needs from 1 byte to 1 GiB")
    } else if (lower, extent as usize) != (0, unit) {
        format!("{name} has {unit} bytes, but its datatype covers {extent} from offset {lower}")
    } else if len > isize::MAX as usize / unit {
        format!("{len} elements of {name} exceed isize::MAX bytes")
    } else {
        return Ok(());
    };
    Err(Error::Argument(text))
}

/// Every member's length, once it is clear that they all gave the same `common` values.
fn gather_lens(
    comm: &SimpleCommunicator,
    len: usize,
    common: [usize; 3],
    hints: &Hints,
) -> Result<Vec<usize>> {
    let same_size = usize::from(hints.same_size == Some(true));
    let mine = [len, same_size, common[0], common[1], common[2]];
    let mut all = vec![0; mine.len() * comm.size() as usize];
    comm.all_gather_into(&mine[..], &mut all[..]);
    let rows = all.chunks(mine.len());
    let text = if rows.clone().any(|row| row[2..] != common) {
        "the members differ in element size, constructor or layout wish"
    } else if rows.clone().any(|row| row[1] == 1) && rows.clone().any(|row| row[0] != len) {
        "the hint same_size is set, but the members' lengths differ"
    } else {
        return Ok(rows.map(|row| row[0]).collect());
    };
    Err(Error::Argument(text.into()))
}

/// Whether the members are on one host, and whether any host lacks the shared memory for them.
fn check_hosts(comm: &SimpleCommunicator, bytes: usize) -> Result<(bool, bool)> {
    let mut host = shim::COMM_NULL;
    // SAFETY: `comm` is live, and the split gives every member a new intracommunicator.
    let host = unsafe {
        let shared = ffi::RSMPI_COMM_TYPE_SHARED;
        call!(MPI_Comm_split_type(
            comm.as_raw(),
            shared,
            0,
            shim::INFO_NULL,
            &mut host
        ))?;
        SimpleCommunicator::from_raw(host)
    };
    let mut wanted = 0.0;
    host.all_reduce_into(&(bytes as f64), &mut wanted, SystemOperation::sum());
    let shm_full = (0.0..wanted).contains(&shim::shared_room());
    // SAFETY: `comm` is live.
    let shm_full = unsafe { agree(comm.as_raw(), Collective::Create, Ok(shm_full))? };
    Ok((host.size() == comm.size(), shm_full))
}
