//! What the members check and find out together, before they ask MPI for a window.

use crate::agree::{Collective, agree};
use crate::error::{Error, Result, call};
use crate::raw::Datatype;
use crate::{Element, Flavor, Hints, MemoryLayout, shim};
use bytemuck::{Pod, Zeroable};
use mpi::collective::SystemOperation;
use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives, FromRaw};

/// An element must fit in a single MPI call, and a transfer puts at most 1 GiB in one.
const MOST_ELEMENT_BYTES: usize = 1 << 30;

/// Checks that a window can hold `len` elements of `T`. Not collective.
pub(super) fn check_elements<T: Element>(len: usize) -> Result<()> {
    let name = std::any::type_name::<T>();
    let unit = size_of::<T>();
    let datatype = Datatype::of::<T>().0;
    let mut lower = 0;
    let mut extent = 0;
    // SAFETY: an `Equivalence` gives a live datatype.
    unsafe { call!(MPI_Type_get_extent(datatype, &mut lower, &mut extent))? };
    let text = if !(1..=MOST_ELEMENT_BYTES).contains(&unit) {
        format!("{name} has {unit} bytes, and an element needs from 1 byte to 1 GiB")
    } else if lower != 0 || extent as usize != unit {
        format!("{name} has {unit} bytes, but its datatype covers {extent} from offset {lower}")
    } else if len > isize::MAX as usize / unit {
        format!("{len} elements of {name} exceed isize::MAX bytes")
    } else {
        return Ok(());
    };
    Err(Error::Argument(text))
}

/// What one member passed to its constructor, as words that MPI can send.
#[derive(Clone, Copy)]
#[repr(C)]
struct Arguments {
    len: usize,
    /// 1 if the hint `same_size` is set, and otherwise 0.
    same_size: usize,
    element_bytes: usize,
    flavor: usize,
    wish: usize,
}

// SAFETY: every field is a `usize`.
unsafe impl Zeroable for Arguments {}
// SAFETY: every field is a `usize`, so there is no padding.
unsafe impl Pod for Arguments {}

/// Every member's length. Fails on all members if their arguments do not fit together. Collective.
pub(super) fn gather_lens<T>(
    comm: &SimpleCommunicator,
    len: usize,
    flavor: Flavor,
    wish: MemoryLayout,
    hints: &Hints,
) -> Result<Vec<usize>> {
    let mine = Arguments {
        len,
        same_size: usize::from(hints.same_size == Some(true)),
        element_bytes: size_of::<T>(),
        flavor: flavor as usize,
        wish: wish as usize,
    };
    let mut all = vec![Arguments::zeroed(); comm.size() as usize];
    let my_words: &[usize] = bytemuck::cast_slice(std::slice::from_ref(&mine));
    let all_words: &mut [usize] = bytemuck::cast_slice_mut(&mut all);
    comm.all_gather_into(my_words, all_words);

    let same_kind = all.iter().all(|theirs| {
        theirs.element_bytes == mine.element_bytes
            && theirs.flavor == mine.flavor
            && theirs.wish == mine.wish
    });
    if !same_kind {
        let text = "the members differ in element size, constructor or layout wish";
        return Err(Error::Argument(text.into()));
    }
    let same_size_promised = all.iter().any(|theirs| theirs.same_size == 1);
    if same_size_promised && all.iter().any(|theirs| theirs.len != len) {
        let text = "the hint same_size is set, but the members' lengths differ";
        return Err(Error::Argument(text.into()));
    }
    Ok(all.iter().map(|theirs| theirs.len).collect())
}

/// What the members know about their hosts. It is the same on all of them.
pub(super) struct Hosts {
    /// All members are on one host.
    pub one_host: bool,
    /// Some host has less free shared memory than its members ask for together.
    pub shm_full: bool,
}

/// `bytes` is the size of this member's part of the window. Collective.
pub(super) fn survey_hosts(comm: &SimpleCommunicator, bytes: usize) -> Result<Hosts> {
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
    // The room is negative if it is unknown, and then it is taken to be enough.
    let room = shim::shared_room();
    let full_here = room >= 0.0 && room < wanted;
    // SAFETY: `comm` is live.
    let shm_full = unsafe { agree(comm.as_raw(), Collective::Create, Ok(full_here))? };
    Ok(Hosts {
        one_host: host.size() == comm.size(),
        shm_full,
    })
}
