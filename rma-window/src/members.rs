//! Who makes a window.

use crate::agree::ErrorsReturned;
use crate::error::{Error, Result, call, check};
use crate::raw::group_communicator;
use crate::shim;
use mpi::Tag;
use mpi::ffi::{self, MPI_Comm, MPI_Group};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, FromRaw, Group};
use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The ranks that make a window together. A reference to a communicator converts to this.
///
/// A plain value: nothing on it is collective.
#[derive(Clone, Copy, Debug)]
pub struct Members<'a>(Kind<'a>);

#[derive(Clone, Copy, Debug)]
enum Kind<'a> {
    All(MPI_Comm),
    Group(MPI_Comm, MPI_Group, Tag),
    Session(MPI_Group, &'a str),
}

impl<'a, C: Communicator + ?Sized> From<&'a C> for Members<'a> {
    fn from(comm: &'a C) -> Self {
        Members(Kind::All(comm.as_raw()))
    }
}

impl<'a> Members<'a> {
    /// A subgroup of `parent`, through `MPI_Comm_create_group`. Not collective.
    ///
    /// Only the group's members make the window. The tag, from 0 to 32,767, tells apart windows
    /// that threads make at the same time.
    pub fn group(parent: &'a impl Communicator, group: &'a impl Group, tag: Tag) -> Self {
        Members(Kind::Group(parent.as_raw(), group.as_raw(), tag))
    }

    /// A group from an MPI 4 session, through `MPI_Comm_create_from_group`. Not collective.
    ///
    /// Only the group's members make the window, all with the same tag of at most 63 bytes. rsmpi
    /// has no sessions, so implement its `Group` for a wrapper of the handle. Free the window before
    /// the session ends. On an MPI 3 library, making the window fails.
    pub fn session_group(group: &'a impl Group, tag: &'a str) -> Self {
        Members(Kind::Session(group.as_raw(), tag))
    }

    /// A new communicator of the members, which returns its errors. Collective.
    pub(crate) fn communicator(self) -> Result<SimpleCommunicator> {
        let mut comm = shim::COMM_NULL;
        // SAFETY: the handles are borrowed from their owners, and each call that succeeds gives a
        // new intracommunicator.
        unsafe {
            match self.0 {
                Kind::Group(parent, group, tag) => return group_communicator(parent, group, tag),
                Kind::All(all) => {
                    let _errors = ErrorsReturned::on(all)?;
                    call!(MPI_Comm_dup(all, &mut comm))?;
                }
                Kind::Session(group, tag) => comm = from_session(group, tag)?,
            }
            Ok(SimpleCommunicator::from_raw(comm))
        }
    }
}

/// # Safety
///
/// `group` is live.
unsafe fn from_session(group: MPI_Group, tag: &str) -> Result<MPI_Comm> {
    static MADE_WORLD: AtomicBool = AtomicBool::new(false);
    let Some(tag) = CString::new(tag).ok().filter(|_| tag.len() <= 63) else {
        let text = format!("the tag {tag:?} has a NUL or more than 63 bytes");
        return Err(Error::Argument(text));
    };
    // Open MPI 5 has sessions, though it calls itself MPI 3.1.
    if ffi::MPI_VERSION < 4 && shim::OPEN_MPI < 500 {
        let class = ffi::MPI_ERR_UNSUPPORTED_OPERATION;
        return Err(Error::of_class(class, "sessions need an MPI 4 library"));
    }
    let (mut comm, mut size, mut rank) = (shim::COMM_NULL, 0, 0);
    // SAFETY: `group` is live, and `tag` ends in NUL.
    unsafe {
        call!(MPI_Group_size(group, &mut size))?;
        call!(MPI_Group_rank(group, &mut rank))?;
        if rank < 0 {
            return Err(crate::raw::not_a_member());
        }
        let fragile = shim::MPICH == 400 && !mpi::is_initialized() && !MADE_WORLD.load(Relaxed);
        if fragile && size != shim::session_world_size() {
            return Err(Error::KnownBug(
                "MPICH 4.0 aborts in MPI_Comm_create_from_group on a subgroup that comes before the \
                 world: first initialise MPI, or make a window of all of mpi://WORLD"
                    .into(),
            ));
        }
        let code = shim::comm_from_group(group, tag.as_ptr(), &mut comm);
        check(code, "MPI_Comm_create_from_group")?;
        MADE_WORLD.store(true, Relaxed);
        call!(MPI_Comm_set_errhandler(comm, shim::ERRORS_RETURN))?;
    }
    Ok(comm)
}
