//! Issuing operations to the transport, and waiting for them.

use super::fragment::{Destination, Fragment};
use super::interface::{Goal, Transport};
use super::network::Network;
use super::resources::Resources;
use super::split::Splitter;
use crate::shape::{Plane, Strided};
use crate::types::Update;
use crate::{Address, Error, Handle, IoVector, Op, Rank, Result};
use std::sync::atomic::Ordering;

/// No thread issues an operation until this is dropped.
pub(crate) struct Pause<'a> {
    network: &'a Network,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.network.is_paused.store(false, Ordering::Release);
    }
}

impl Network {
    /// Waits until the transport accepts the fragment, so that a fast caller cannot queue without limit.
    /// Returns false, with nothing issued, if the runtime is stopping: its last fence may have passed.
    ///
    /// # Safety
    /// The fragment's local side is valid until `handle` is complete.
    unsafe fn issue(&self, fragment: &Fragment, handle: &mut Handle) -> bool {
        let mut issued = false;
        self.drive(|transport, resources| {
            if self.is_stopping() || self.is_paused.load(Ordering::Acquire) {
                // A stop ends the wait. During a pause the wait goes on.
                return self.is_stopping();
            }
            *handle = resources.handles.renew(*handle);
            // SAFETY: the local side of every operation here is valid until its handle is complete.
            issued = unsafe { transport.try_issue(resources, fragment, *handle) };
            if !issued {
                transport.progress(resources, Goal::Poll);
            } else if fragment.op != Op::Get {
                self.issued_writes.fetch_add(1, Ordering::Release);
            }
            issued
        });
        issued
    }

    /// Issues the fragments that `split` emits. Without a `handle`, it also waits until they are complete.
    ///
    /// # Safety
    /// The fragments' local sides are valid until this returns, and until `handle` is complete.
    unsafe fn issue_all(
        &self,
        handle: Option<&mut Handle>,
        split: impl FnOnce(&mut dyn FnMut(&Fragment)),
    ) -> Result<()> {
        let is_blocking = handle.is_none();
        let mut own_handle = Handle::default();
        let handle = handle.unwrap_or(&mut own_handle);
        let mut all_issued = true;
        split(&mut |fragment| {
            if all_issued {
                // SAFETY: the caller keeps the local side until this waits, or until the handle is complete.
                all_issued = unsafe { self.issue(fragment, handle) };
            }
        });
        // After an error the caller may free the local side, so what was issued must be complete by then.
        if is_blocking || !all_issued {
            self.wait(*handle)?;
        }
        if let Some(pacing) = &self.pacing
            && self.has_thread()
            && self.origin.lock().has_work()
        {
            pacing.note_work();
        }
        if all_issued {
            Ok(())
        } else {
            Err(Error::Stopped)
        }
    }

    /// Issues a strided transfer. Without a `handle`, it also waits until the transfer is complete.
    ///
    /// # Safety
    /// As for `Runtime::transfer`. The remote bytes have been checked, and lead to `to`.
    #[inline(never)]
    pub unsafe fn transfer(
        &self,
        op: Op,
        local: usize,
        (to, remote): (Destination, Address),
        shape: &Strided,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        // SAFETY: each fragment's local side is part of the transfer's.
        unsafe {
            self.issue_all(handle, |emit| {
                Splitter::strided(op, local, to, remote, shape, emit)
            })
        }
    }

    /// # Safety
    /// As for [`transfer`](Self::transfer), for each piece.
    pub unsafe fn transfer_vector(
        &self,
        op: Op,
        to: Destination,
        vector: IoVector,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        // SAFETY: each fragment's local side is some of the pieces.
        unsafe { self.issue_all(handle, |emit| Splitter::vector(op, to, vector, emit)) }
    }

    /// Carries out a read-modify-write, and returns the old value. The remote bytes have been checked,
    /// and lead to `to`.
    #[inline(never)]
    pub fn update(&self, update: Update, to: Destination, remote: Address) -> Result<i64> {
        let mut old = 0_i64;
        let fragment = Fragment {
            op: Op::Get,
            update: Some(update),
            to,
            plane: Plane::one_row(update.bytes),
            locals: &[&raw mut old as usize],
            offsets: &[to.offset(remote)],
        };
        // SAFETY: the call blocks, so `old` outlives the operation.
        unsafe { self.issue_all(None, |emit| emit(&fragment)) }?;
        Ok(old)
    }

    /// Fails unless this thread may complete operations. Once the network is closed any thread may,
    /// since all operations are complete.
    fn check_completion(&self) -> Result<()> {
        let allowed = self.may_use() || self.origin.lock().transport.is_none();
        if allowed {
            Ok(())
        } else {
            Err(Error::ThreadLevel)
        }
    }

    /// Moves the transport on if `handle` is unfinished. Returns whether `handle` is complete.
    fn advance(
        transport: &mut dyn Transport,
        resources: &mut Resources,
        handle: Handle,
        goal: Goal,
    ) -> bool {
        if resources.handles.is_open(handle) {
            transport.progress(resources, goal);
        }
        !resources.handles.is_open(handle)
    }

    pub fn wait(&self, handle: Handle) -> Result<()> {
        self.check_completion()?;
        self.drive(|transport, resources| {
            Network::advance(transport, resources, handle, Goal::Wait(handle))
        });
        Ok(())
    }

    pub fn test(&self, handle: Handle) -> Result<bool> {
        self.check_completion()?;
        let is_complete = self
            .with_transport(|transport, resources| {
                Network::advance(transport, resources, handle, Goal::Test(handle))
            })
            .unwrap_or(true);
        if !is_complete {
            self.try_progress(None, true);
            self.serve_if_no_thread();
        }
        Ok(is_complete)
    }

    /// Completes what has been issued so far to `target`, or to all.
    pub fn fence(&self, target: Option<Rank>) -> Result<()> {
        self.check_completion()?;
        let writes = self.issued_writes.load(Ordering::Acquire);
        let unfinished = self.with_transport(|transport, resources| {
            let handle = resources.handles.renew(Handle::default());
            transport.fence(resources, target, handle);
            resources.handles.is_open(handle).then_some(handle)
        });
        if let Some(handle) = unfinished.flatten() {
            self.wait(handle)?;
        }
        if target.is_none() {
            self.fenced_writes.fetch_max(writes, Ordering::Release);
        }
        Ok(())
    }

    /// Holds back new operations, and completes all earlier ones. The calling thread is in a collective.
    pub fn pause(&self) -> Pause<'_> {
        // The fence below takes the origin's lock. Every thread that issues after that sees this flag.
        self.is_paused.store(true, Ordering::Release);
        self.fence(None)
            .expect("a thread in a collective may call MPI");
        Pause { network: self }
    }
}
