//! Making, querying and freeing a window.

use crate::agree::{Collective, ErrorsReturned, agree};
use crate::error::{Error, Result, call};
use crate::finalize_hang::prevent_finalize_hang;
use crate::hints::{Hints, Info};
use crate::{MemoryModel, shim};
use mpi::Address;
use mpi::ffi::{self, MPI_Comm, MPI_Info, MPI_Win};
use mpi::traits::{AsRaw, Communicator};
use std::ffi::{c_int, c_void};

/// An `MPI_Win` that returns its errors. Making and freeing it are collective.
///
/// Dropping it does nothing, so the window stays until [`free`](Self::free). MPICH 4.0 over UCX
/// crashes in `MPI_Finalize` if a window that has been used is still there.
#[derive(Debug)]
pub struct RawWindow {
    pub(crate) handle: MPI_Win,
    model: MemoryModel,
    /// The communicator that the window was made on, unless the window's maker owns that.
    ///
    /// It must outlive the window, because MPICH 4.0 identifies a window by its communicator. If the
    /// communicator were freed, a new window could get the same identity and this window's operations.
    owned_comm: Option<MPI_Comm>,
}

// SAFETY: a handle is valid in every thread, and each caller vouches for MPI's thread level.
unsafe impl Send for RawWindow {}
// SAFETY: every call through `&RawWindow` that reaches MPI is unsafe, and requires a thread level
// that allows it.
unsafe impl Sync for RawWindow {}

impl RawWindow {
    /// Exposes `bytes` bytes at `base`, with displacements in bytes. Collective over `comm`.
    ///
    /// If it fails on one member, all get that member's error, whatever the error handler of
    /// `comm`. The window does not need `comm` afterwards.
    ///
    /// # Safety
    ///
    /// See [the module](super). The memory stays valid until the window is freed.
    pub unsafe fn create(
        comm: &(impl Communicator + ?Sized),
        base: *mut u8,
        bytes: usize,
        hints: &Hints,
    ) -> Result<RawWindow> {
        let base = base.cast();
        let bytes = bytes as Address;
        let mut copy = shim::COMM_NULL;
        // SAFETY: `comm` is borrowed, the window keeps its copy, and the memory outlives the window.
        unsafe {
            let _errors = ErrorsReturned::on(comm.as_raw())?;
            call!(MPI_Comm_dup(comm.as_raw(), &mut copy))?;
            let mut made = Self::make(copy, hints, |info, new| {
                call!(MPI_Win_create(base, bytes, 1, info, copy, new))
            });
            match &mut made {
                Ok(window) => window.owned_comm = Some(copy),
                Err(_) => {
                    ffi::MPI_Comm_free(&mut copy);
                }
            }
            made
        }
    }

    /// Runs one of MPI's four constructors, to the same outcome on every member.
    ///
    /// # Safety
    ///
    /// `comm` outlives the window, and `construct` gives a window on it if it succeeds.
    pub(crate) unsafe fn make(
        comm: MPI_Comm,
        hints: &Hints,
        construct: impl FnOnce(MPI_Info, &mut MPI_Win) -> Result<()>,
    ) -> Result<RawWindow> {
        prevent_finalize_hang();
        let mut window = RawWindow {
            handle: shim::WIN_NULL,
            model: MemoryModel::Separate,
            owned_comm: None,
        };
        // SAFETY: `comm` is live, and so is the window once `construct` has succeeded.
        unsafe {
            let _errors = ErrorsReturned::on(comm)?;
            let info = Info::from_hints(hints)?;
            let made = construct(info.0, &mut window.handle)
                .and_then(|()| call!(MPI_Win_set_errhandler(window.handle, shim::ERRORS_RETURN)))
                .map_err(explain);
            // If another member failed, this member's handle leaks, since freeing it is collective.
            agree(comm, Collective::Create, made.map(|()| false))?;
            if window.attribute(ffi::MPI_WIN_MODEL) == Some(shim::UNIFIED) {
                window.model = MemoryModel::Unified;
            }
        }
        Ok(window)
    }

    /// Whether transfers and direct accesses see one copy of the memory. Not collective.
    pub fn memory_model(&self) -> MemoryModel {
        self.model
    }

    /// Frees the window, once every member has called this. Collective.
    ///
    /// # Safety
    ///
    /// See [the module](super). No epoch is open.
    pub unsafe fn free(mut self) -> Result<()> {
        // SAFETY: no epoch is open, and taking `self` frees each handle once.
        unsafe {
            call!(MPI_Win_free(&mut self.handle))?;
            if let Some(mut comm) = self.owned_comm {
                call!(MPI_Comm_free(&mut comm))?;
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The window is live, and the attribute `key` is a pointer to an `int`.
    pub(crate) unsafe fn attribute(&self, key: u32) -> Option<c_int> {
        let mut value = std::ptr::null_mut::<c_int>();
        let mut found = 0;
        let out = (&raw mut value).cast::<c_void>();
        // SAFETY: the window is live, and for this key MPI stores a pointer to its own `int`.
        unsafe {
            ffi::MPI_Win_get_attr(self.handle, key as c_int, out, &mut found);
            (found != 0).then(|| *value)
        }
    }
}

// SAFETY: this is the window's handle.
unsafe impl AsRaw for RawWindow {
    type Raw = MPI_Win;
    fn as_raw(&self) -> MPI_Win {
        self.handle
    }
}

/// Adds the cause and the remedy to Open MPI's "invalid window", which is all that it says when none of
/// its components can serve a window.
fn explain(error: Error) -> Error {
    match error {
        Error::Mpi { class, text } if shim::OPEN_MPI != 0 && class == ffi::MPI_ERR_WIN as c_int => {
            Error::KnownBug(format!(
                "{text}. Open MPI has no one-sided component for this window, as happens across \
                 hosts on TCP (ompi#10026) and on a single rank (ompi#10726). With Open MPI 4, set \
                 OMPI_MCA_osc=sm,pt2pt and stay below MPI_THREAD_MULTIPLE (ompi#2614)"
            ))
        }
        other => other,
    }
}
