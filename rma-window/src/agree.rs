//! How the members of a collective call come to one outcome.

use crate::datatype::{Datatype, Op};
use crate::error::{Error, Result, call};
use crate::shim;
use mpi::Rank;
use mpi::ffi::{self, MPI_Comm, MPI_Errhandler};

/// The collective call that a member is in.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Collective {
    Create,
    Fence,
    SetHints,
    Flush,
    EnterLocal,
    LeaveLocal,
    /// This stays last. A [`Vote`] finds the greatest call, and so finds out whether anyone is freeing.
    Free,
}

/// A barrier at which the members compare their outcomes. `mine` is this member's error, or a flag
/// whose meaning is up to the caller.
///
/// It fails on every member if they are in different calls. If some members pass an error, every
/// member gets the error of the lowest such rank. Otherwise it returns whether any flag is true.
///
/// # Safety
///
/// `comm` is a live intracommunicator.
pub(crate) unsafe fn agree(
    comm: MPI_Comm,
    collective: Collective,
    mine: Result<bool>,
) -> Result<bool> {
    // SAFETY: `comm` is a live intracommunicator.
    unsafe { agree_or_abandon(comm, collective, mine, || ()) }
}

/// What one member contributes to an agreement. `MPI_MAX` combines the votes field by field. To find
/// a minimum with it, a field holds the negated value.
#[derive(Default)]
#[repr(C)]
struct Vote {
    collective: i32,
    negated_collective: i32,
    /// The member's negated rank if it has failed, and otherwise `NO_FAILURE`.
    negated_failed_rank: i32,
    /// 1 or 0.
    flag: i32,
}

const VOTE_FIELDS: i32 = (size_of::<Vote>() / size_of::<i32>()) as i32;

/// Less than every negated rank.
const NO_FAILURE: i32 = i32::MIN;

/// As [`agree`]. If some members but not all are freeing the window, every member calls `abandon`.
///
/// # Safety
///
/// `comm` is a live intracommunicator.
pub(crate) unsafe fn agree_or_abandon(
    comm: MPI_Comm,
    collective: Collective,
    mine: Result<bool>,
    abandon: impl FnOnce(),
) -> Result<bool> {
    let mut rank = 0;
    // SAFETY: `comm` is live.
    unsafe { call!(MPI_Comm_rank(comm, &mut rank))? };
    let vote = Vote {
        collective: collective as i32,
        negated_collective: -(collective as i32),
        negated_failed_rank: if mine.is_err() { -rank } else { NO_FAILURE },
        flag: (mine == Ok(true)).into(),
    };
    let mut greatest = Vote::default();
    let from = (&raw const vote).cast();
    let to = (&raw mut greatest).cast();
    let int = Datatype::of::<i32>().0;
    let max = Op::Max.handle();
    // SAFETY: both buffers hold `VOTE_FIELDS` integers.
    unsafe { call!(MPI_Allreduce(from, to, VOTE_FIELDS, int, max, comm))? };

    let least_collective = -greatest.negated_collective;
    if greatest.collective != least_collective {
        if greatest.collective == Collective::Free as i32 {
            abandon();
        }
        let text = format!("the members are in different collective calls (here: {collective:?})");
        return Err(Error::of_class(ffi::MPI_ERR_RMA_SYNC, text));
    }
    if greatest.negated_failed_rank == NO_FAILURE {
        return Ok(greatest.flag != 0);
    }
    let lowest_failed_rank = -greatest.negated_failed_rank;
    // SAFETY: `comm` is live.
    let shared_error = unsafe { broadcast_error(comm, lowest_failed_rank, mine.err())? };
    Err(shared_error)
}

/// Gives every member the error of `root`. Fails only if MPI does. Collective.
///
/// # Safety
///
/// `comm` is a live intracommunicator.
unsafe fn broadcast_error(comm: MPI_Comm, root: Rank, mine: Option<Error>) -> Result<Error> {
    #[repr(C)]
    struct Header {
        code: i32,
        text_len: i32,
    }
    let mut text = mine
        .as_ref()
        .map(Error::to_string)
        .unwrap_or_default()
        .into_bytes();
    let mut header = Header {
        code: mine.as_ref().map_or(0, Error::code),
        text_len: text.len() as i32,
    };
    let int = Datatype::of::<i32>().0;
    // SAFETY: `header` holds two integers.
    unsafe { call!(MPI_Bcast((&raw mut header).cast(), 2, int, root, comm))? };
    text.resize(header.text_len as usize, 0);
    let buffer = text.as_mut_ptr().cast();
    let byte = Datatype::of::<u8>().0;
    // SAFETY: `text` holds `text_len` bytes.
    unsafe { call!(MPI_Bcast(buffer, header.text_len, byte, root, comm))? };
    let text = String::from_utf8_lossy(&text).into_owned();
    Ok(Error::decode(header.code, text))
}

/// Makes a caller's communicator return its errors. Dropping this restores the caller's handler.
pub(crate) struct ErrorsReturned {
    comm: MPI_Comm,
    callers_handler: MPI_Errhandler,
}

impl ErrorsReturned {
    /// # Safety
    ///
    /// `comm` stays live until the result is dropped.
    pub unsafe fn on(comm: MPI_Comm) -> Result<ErrorsReturned> {
        if mpi::is_finalized() {
            return Err(Error::Finalized);
        }
        let mut callers_handler = shim::ERRORS_RETURN;
        let mut is_inter = 0;
        // SAFETY: `comm` is live.
        unsafe {
            call!(MPI_Comm_test_inter(comm, &mut is_inter))?;
            if is_inter != 0 {
                let text = "a window needs an intracommunicator, and this is an intercommunicator";
                return Err(Error::Argument(text.into()));
            }
            call!(MPI_Comm_get_errhandler(comm, &mut callers_handler))?;
            call!(MPI_Comm_set_errhandler(comm, shim::ERRORS_RETURN))?;
        }
        Ok(ErrorsReturned {
            comm,
            callers_handler,
        })
    }
}

impl Drop for ErrorsReturned {
    fn drop(&mut self) {
        // SAFETY: the communicator is live, and `on` took a reference to the handler.
        unsafe {
            ffi::MPI_Comm_set_errhandler(self.comm, self.callers_handler);
            ffi::MPI_Errhandler_free(&mut self.callers_handler);
        }
    }
}
