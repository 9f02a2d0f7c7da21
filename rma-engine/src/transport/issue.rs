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
pub(crate) struct Pause<'a>(&'a Network);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.is_paused.store(false, Ordering::Release);
    }
}

impl Network {
    /// Waits until the fragment can go, which is the back-pressure. Returns false once the runtime
    /// is stopping, since the last fence may have passed.
    unsafe fn issue(&self, fragment: &Fragment, handle: &mut Handle) -> bool {
        let mut issued = false;
        self.drive(|transport, resources| {
            if self.is_stopping() || self.is_paused.load(Ordering::Acquire) {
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

    /// Issues the fragments that `split` emits, and waits for them unless there is a `handle`.
    unsafe fn issue_all(
        &self,
        handle: Option<&mut Handle>,
        split: impl FnOnce(&mut dyn FnMut(&Fragment)),
    ) -> Result<()> {
        let (mut own, blocking, mut issued) = (Handle::default(), handle.is_none(), true);
        let handle = handle.unwrap_or(&mut own);
        // SAFETY: the caller keeps the local side until this waits, or until the handle is complete.
        split(&mut |fragment| issued = issued && unsafe { self.issue(fragment, handle) });
        if blocking || !issued {
            self.wait(*handle)?;
        }
        if let Some(pacing) = &self.pacing
            && self.has_thread()
            && self.origin.lock().has_work()
        {
            pacing.note_work();
        }
        issued.then_some(()).ok_or(Error::Stopped)
    }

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

    /// The remote bytes have been checked, and lead to `to`.
    #[inline(never)]
    pub fn update(&self, update: Update, to: Destination, remote: Address) -> Result<i64> {
        let mut old = 0_i64;
        let (locals, offsets) = (&[&raw mut old as usize], &[to.offset(remote)]);
        let (op, plane, update) = (Op::Get, Plane::one_row(update.bytes), Some(update));
        let fragment = Fragment {
            op,
            update,
            to,
            plane,
            locals,
            offsets,
        };
        // SAFETY: the call blocks, so `old` outlives the operation.
        unsafe { self.issue_all(None, |emit| emit(&fragment)) }.map(|()| old)
    }

    /// Whether this thread may complete operations. After the close, all are complete.
    fn check_completion(&self) -> Result<()> {
        let allowed = self.may_use() || self.origin.lock().transport.is_none();
        allowed.then_some(()).ok_or(Error::ThreadLevel)
    }

    fn advance(
        transport: &mut dyn Transport,
        with: &mut Resources,
        handle: Handle,
        goal: Goal,
    ) -> bool {
        if with.handles.is_open(handle) {
            transport.progress(with, goal);
        }
        !with.handles.is_open(handle)
    }

    pub fn wait(&self, handle: Handle) -> Result<()> {
        self.check_completion()?;
        self.drive(|transport, with| Network::advance(transport, with, handle, Goal::Wait(handle)));
        Ok(())
    }

    pub fn test(&self, handle: Handle) -> Result<bool> {
        self.check_completion()?;
        let done = self
            .with(|transport, with| Network::advance(transport, with, handle, Goal::Test(handle)));
        if done == Some(false) {
            self.push(None, true);
            self.serve_if_unaided();
        }
        Ok(done.unwrap_or(true))
    }

    /// Completes what has been issued so far to `target`, or to all.
    pub fn fence(&self, target: Option<Rank>) -> Result<()> {
        self.check_completion()?;
        let writes = self.issued_writes.load(Ordering::Acquire);
        let unfinished = self.with(|transport, resources| {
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

    /// Holds back new operations, and completes all earlier ones. It is for a thread in a collective.
    pub fn pause(&self) -> Pause<'_> {
        // The fence takes the origin's lock, after which every thread that issues sees this.
        self.is_paused.store(true, Ordering::Release);
        self.fence(None)
            .expect("a thread in a collective may call MPI");
        Pause(self)
    }
}
