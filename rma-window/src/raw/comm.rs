//! Communicators that only their members make.

use crate::agree::ErrorsReturned;
use crate::error::{Error, Result, call};
use crate::shim;
use mpi::ffi::{self, MPI_Comm, MPI_Group};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator, FromRaw, Group};
use mpi::{Rank, Tag};

/// The greatest tag that every MPI accepts.
const GREATEST_TAG: Tag = 32767;

/// The communicator of `ranks` of `parent`, in that order, through `MPI_Comm_create_group`.
///
/// Collective over `ranks` only, who all give the same list and tag. The tag, from 0 to 32,767,
/// tells apart calls that threads make at the same time. The result returns its errors, and
/// dropping it frees it.
pub fn subset_communicator(
    parent: &(impl Communicator + ?Sized),
    ranks: &[Rank],
    tag: Tag,
) -> Result<SimpleCommunicator> {
    if mpi::is_finalized() {
        return Err(Error::Finalized);
    }
    let size = parent.size();
    let mut seen = std::collections::BTreeSet::new();
    for rank in ranks {
        if !(0..size).contains(rank) || !seen.insert(rank) {
            let text = format!("rank {rank} is listed twice, or is not one of the parent's {size}");
            return Err(Error::Argument(text));
        }
    }
    if !ranks.contains(&parent.rank()) {
        return Err(not_a_member());
    }
    let group = parent.group().include(ranks);
    // SAFETY: both handles are borrowed from their owners.
    unsafe { group_communicator(parent.as_raw(), group.as_raw(), tag) }
}

pub(crate) fn not_a_member() -> Error {
    Error::Argument("the calling rank is not a member of the group".into())
}

/// # Safety
///
/// Both handles are live.
pub(crate) unsafe fn group_communicator(
    parent: MPI_Comm,
    group: MPI_Group,
    tag: Tag,
) -> Result<SimpleCommunicator> {
    if !(0..=GREATEST_TAG).contains(&tag) {
        let text = format!("tag {tag} is not in 0..={GREATEST_TAG}");
        return Err(Error::Argument(text));
    }
    let mut comm = shim::COMM_NULL;
    let mut rank = 0;
    // SAFETY: the handles are live, and a member gets a new intracommunicator.
    unsafe {
        let _errors = ErrorsReturned::on(parent)?;
        call!(MPI_Comm_rank(parent, &mut rank))?;
        if !ranks_in(parent, group)?.contains(&rank) {
            return Err(not_a_member());
        }
        call!(MPI_Comm_create_group(parent, group, tag, &mut comm))?;
        call!(MPI_Comm_set_errhandler(comm, shim::ERRORS_RETURN))?;
        Ok(SimpleCommunicator::from_raw(comm))
    }
}

/// The ranks that the members of `group` have in `comm`, or an error if a member is not in `comm`.
///
/// # Safety
///
/// Both handles are live.
pub(crate) unsafe fn ranks_in(comm: MPI_Comm, group: MPI_Group) -> Result<Vec<Rank>> {
    let mut size = 0;
    // SAFETY: `group` is live.
    unsafe { call!(MPI_Group_size(group, &mut size))? };
    let members: Vec<Rank> = (0..size).collect();
    let mut ranks = vec![0; size as usize];
    let from = members.as_ptr();
    let to = ranks.as_mut_ptr();
    // SAFETY: the handles are live, and both lists hold `size` ranks.
    unsafe {
        let mut comm_group = ffi::RSMPI_GROUP_NULL;
        call!(MPI_Comm_group(comm, &mut comm_group))?;
        let translated = call!(MPI_Group_translate_ranks(group, size, from, comm_group, to));
        ffi::MPI_Group_free(&mut comm_group);
        translated?;
    }
    // A member that is not in `comm` translates to `MPI_UNDEFINED`, which is negative.
    match ranks.iter().position(|&rank| rank < 0) {
        None => Ok(ranks),
        Some(member) => Err(Error::Argument(format!(
            "member {member} of the group is outside the communicator or window"
        ))),
    }
}
