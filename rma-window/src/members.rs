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
    Group {
        parent: MPI_Comm,
        group: MPI_Group,
        tag: Tag,
    },
    Session {
        group: MPI_Group,
        tag: &'a str,
    },
}

/// The longest tag of a group from a session, in bytes.
const MOST_TAG_BYTES: usize = 63;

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
        Members(Kind::Group {
            parent: parent.as_raw(),
            group: group.as_raw(),
            tag,
        })
    }

    /// A group from an MPI 4 session, through `MPI_Comm_create_from_group`. Not collective.
    ///
    /// Only the group's members make the window, all with the same tag of at most 63 bytes. rsmpi
    /// has no sessions, so implement its `Group` for a wrapper of the handle. Free the window before
    /// the session ends. On an MPI 3 library, making the window fails.
    pub fn session_group(group: &'a impl Group, tag: &'a str) -> Self {
        Members(Kind::Session {
            group: group.as_raw(),
            tag,
        })
    }

    /// A new communicator of the members, which returns its errors. Collective.
    pub(crate) fn communicator(self) -> Result<SimpleCommunicator> {
        // SAFETY: the handles are borrowed from their owners, and each call that succeeds gives a
        // new intracommunicator.
        unsafe {
            match self.0 {
                Kind::All(all) => duplicate(all).map(|comm| SimpleCommunicator::from_raw(comm)),
                Kind::Group { parent, group, tag } => group_communicator(parent, group, tag),
                Kind::Session { group, tag } => {
                    from_session(group, tag).map(|comm| SimpleCommunicator::from_raw(comm))
                }
            }
        }
    }
}

/// A copy of `comm`. The copy inherits the error handler, and so returns its errors.
///
/// # Safety
///
/// `comm` is live.
unsafe fn duplicate(comm: MPI_Comm) -> Result<MPI_Comm> {
    let mut copy = shim::COMM_NULL;
    // SAFETY: `comm` is live.
    unsafe {
        let _errors = ErrorsReturned::on(comm)?;
        call!(MPI_Comm_dup(comm, &mut copy))?;
    }
    Ok(copy)
}

/// # Safety
///
/// `group` is live.
unsafe fn from_session(group: MPI_Group, tag: &str) -> Result<MPI_Comm> {
    // Under MPICH 4.0 the first communicator must span the world. After that, any group will do.
    static MADE_WORLD: AtomicBool = AtomicBool::new(false);
    let Some(tag) = CString::new(tag)
        .ok()
        .filter(|_| tag.len() <= MOST_TAG_BYTES)
    else {
        let text = format!("the tag {tag:?} has a NUL or more than {MOST_TAG_BYTES} bytes");
        return Err(Error::Argument(text));
    };
    // Open MPI 5 has sessions, though it calls itself MPI 3.1.
    if ffi::MPI_VERSION < 4 && shim::OPEN_MPI < shim::OPEN_MPI_5_0 {
        let class = ffi::MPI_ERR_UNSUPPORTED_OPERATION;
        return Err(Error::of_class(class, "sessions need an MPI 4 library"));
    }
    let mut comm = shim::COMM_NULL;
    let mut size = 0;
    let mut rank = 0;
    // SAFETY: `group` is live, and `tag` ends in NUL.
    unsafe {
        call!(MPI_Group_size(group, &mut size))?;
        call!(MPI_Group_rank(group, &mut rank))?;
        if rank < 0 {
            return Err(crate::raw::not_a_member());
        }
        let must_be_world =
            shim::MPICH == shim::MPICH_4_0 && !mpi::is_initialized() && !MADE_WORLD.load(Relaxed);
        if must_be_world && size != shim::session_world_size() {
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
