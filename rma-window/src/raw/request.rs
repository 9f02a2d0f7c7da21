//! The handle of a request-based operation.

use crate::error::{Result, call};
use crate::shim;
use mpi::ffi::MPI_Request;

/// An operation that completes at the origin by itself. Nothing on it is collective.
///
/// Dropping it waits for it. It is never given to `MPI_Request_free`. Whoever made it must see
/// to it that the thread that tests, waits for or drops it may call MPI: see [the module](super).
#[derive(Debug)]
#[must_use = "dropping a request waits for it"]
pub struct RawRequest(MPI_Request);

// SAFETY: a handle is valid in every thread, and its maker vouches for MPI's thread level.
unsafe impl Send for RawRequest {}
// SAFETY: `&RawRequest` allows no MPI call.
unsafe impl Sync for RawRequest {}

impl RawRequest {
    #[inline]
    pub(super) fn start(issue: impl FnOnce(&mut MPI_Request) -> Result<()>) -> Result<RawRequest> {
        let mut handle = shim::REQUEST_NULL;
        issue(&mut handle)?;
        Ok(RawRequest(handle))
    }

    /// Whether the operation is complete at the origin. Once true, always true. Not collective.
    #[inline]
    pub fn test(&mut self) -> Result<bool> {
        let mut done = 0;
        // SAFETY: the handle is live or null.
        unsafe { call!(MPI_Test(&mut self.0, &mut done, shim::STATUS_IGNORE))? };
        Ok(done != 0)
    }

    /// Blocks until the operation is complete at the origin. Not collective.
    #[inline]
    pub fn wait(&mut self) -> Result<()> {
        // SAFETY: the handle is live or null.
        unsafe { call!(MPI_Wait(&mut self.0, shim::STATUS_IGNORE)) }
    }
}

impl Drop for RawRequest {
    #[inline]
    fn drop(&mut self) {
        if self.0 != shim::REQUEST_NULL && !mpi::is_finalized() {
            // A caller who needs the error calls `wait`.
            self.wait().ok();
        }
    }
}
