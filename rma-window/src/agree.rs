//! How the members of a collective call come to one outcome.

use crate::datatype::{Datatype, Op};
use crate::error::{Error, Result, call};
use crate::shim;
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
    /// The last, so that it is the greatest in a vote.
    Free,
}

/// A barrier that fails everywhere if the members are in different calls or one of them failed.
/// Otherwise it tells whether any member raised its `flag`.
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

/// As [`agree`]. If some members but not all are freeing the window, each also calls `abandon`.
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
    let (int, max) = (Datatype::of::<i32>().0, Op::Max.handle());
    let mut rank = 0;
    // SAFETY: `comm` is live.
    unsafe { call!(MPI_Comm_rank(comm, &mut rank))? };
    let failed = if mine.is_err() { -rank } else { i32::MIN };
    let vote = [
        collective as i32,
        -(collective as i32),
        failed,
        (mine == Ok(true)).into(),
    ];
    let mut most = [0; 4];
    let (from, to) = (vote.as_ptr().cast(), most.as_mut_ptr().cast());
    // SAFETY: both buffers hold four integers.
    unsafe { call!(MPI_Allreduce(from, to, 4, int, max, comm))? };
    if most[0] != -most[1] {
        if most[0] == Collective::Free as i32 {
            abandon();
        }
        let text = format!("the members are in different collective calls (here: {collective:?})");
        return Err(Error::of_class(ffi::MPI_ERR_RMA_SYNC, text));
    }
    if most[2] == i32::MIN {
        return Ok(most[3] != 0);
    }

    let root = -most[2];
    let (code, text) = mine
        .err()
        .map_or_else(Default::default, |error| (error.code(), error.to_string()));
    let mut head = [code, text.len() as i32];
    // SAFETY: `head` holds two integers.
    unsafe { call!(MPI_Bcast(head.as_mut_ptr().cast(), 2, int, root, comm))? };
    let mut text = text.into_bytes();
    text.resize(head[1] as usize, 0);
    let (bytes, byte) = (text.as_mut_ptr().cast(), Datatype::of::<u8>().0);
    // SAFETY: `text` holds `head[1]` bytes.
    unsafe { call!(MPI_Bcast(bytes, head[1], byte, root, comm))? };
    let text = String::from_utf8_lossy(&text).into_owned();
    Err(Error::decode(head[0], text))
}

/// Makes a caller's communicator return its errors, until dropped.
pub(crate) struct ErrorsReturned(MPI_Comm, MPI_Errhandler);

impl ErrorsReturned {
    /// # Safety
    ///
    /// `comm` stays live until the result is dropped.
    pub unsafe fn on(comm: MPI_Comm) -> Result<ErrorsReturned> {
        if mpi::is_finalized() {
            return Err(Error::Finalized);
        }
        let (mut handler, mut is_inter) = (shim::ERRORS_RETURN, 0);
        // SAFETY: `comm` is live.
        unsafe {
            call!(MPI_Comm_test_inter(comm, &mut is_inter))?;
            if is_inter != 0 {
                let text = "a window needs an intracommunicator, and this is an intercommunicator";
                return Err(Error::Argument(text.into()));
            }
            call!(MPI_Comm_get_errhandler(comm, &mut handler))?;
            call!(MPI_Comm_set_errhandler(comm, shim::ERRORS_RETURN))?;
        }
        Ok(ErrorsReturned(comm, handler))
    }
}

impl Drop for ErrorsReturned {
    fn drop(&mut self) {
        // SAFETY: the communicator is live, and `on` took a reference to the handler.
        unsafe {
            ffi::MPI_Comm_set_errhandler(self.0, self.1);
            ffi::MPI_Errhandler_free(&mut self.1);
        }
    }
}
