//! The request-based operations.

use super::transfer::{Kind, Transfer};
use super::{Flush, Passive};
use crate::epoch_state::{Completion, FlushCount};
use crate::op::{AccumulateOp, FetchOp};
use crate::{Element, Predefined, Result, Sink, Source, Target, View};
use mpi::Rank;
use std::mem::MaybeUninit;

/// One operation of a passive epoch, which holds its borrowed buffers `B` until it is complete at
/// the origin. Completion at the target still takes a flush. Nothing on it is collective.
///
/// Dropping it waits. If it is forgotten, the buffers stay borrowed until the epoch or batch has
/// completed the operation. MPI's handle is always waited for or tested, and never freed.
#[must_use = "dropping a request waits for it"]
pub struct Request<'a, T, B> {
    pending: Pending<'a, T>,
    /// Always initialised. `B` holds references, and `MaybeUninit` keeps the compiler from assuming
    /// that they are unaliased while MPI uses the same memory.
    buffers: MaybeUninit<B>,
}

/// The part of a [`Request`] that completes the operation when it is dropped.
struct Pending<'a, T> {
    view: &'a View<T>,
    target: Rank,
    /// The target's count of flushes when the operation was issued.
    issued_at: FlushCount,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    /// MPI's handle is in this slot of the window.
    Handle(usize),
    /// There is no handle, so only a flush completes the operation.
    NeedsFlush,
    Complete,
}

impl<T, B> Request<'_, T, B> {
    /// Blocks until the operation is complete at the origin, and returns its buffers. Not collective.
    pub fn wait(mut self) -> Result<B> {
        self.pending.complete(Completion::Wait)?;
        // SAFETY: `buffers` is always initialised, and MPI has finished with the memory.
        Ok(unsafe { self.buffers.assume_init() })
    }

    /// Whether [`wait`](Self::wait) would return at once. Not collective.
    ///
    /// It does not block, unless MPI gave the operation no handle (see the crate's limits). Then it
    /// flushes the target locally and returns `true`.
    pub fn test(&mut self) -> Result<bool> {
        self.pending.complete(Completion::Test)
    }

    /// Whether a flush has covered the operation, which is then complete. Makes no MPI call. Not
    /// collective.
    pub fn is_flushed(&self) -> bool {
        self.pending.is_flushed()
    }
}

impl<T> View<T> {
    fn flush_count(&self, target: Rank) -> FlushCount {
        self.epoch_state
            .flush_count(&self.peers[target as usize].flushes)
    }
}

impl<T> Pending<'_, T> {
    fn is_flushed(&self) -> bool {
        self.view.flush_count(self.target) != self.issued_at
    }

    /// Returns whether the operation is complete at the origin.
    fn complete(&mut self, completion: Completion) -> Result<bool> {
        let flushed = self.is_flushed();
        let epoch_state = &self.view.epoch_state;
        match self.state {
            State::Handle(slot) if flushed => {
                // The flush has completed the operation, so there is no need to wait. If MPI does not
                // report the handle complete yet, the end of the epoch collects it.
                epoch_state.retire(slot, Completion::Test)?;
            }
            State::Handle(slot) => {
                let done = epoch_state.retire(slot, completion)?;
                if !done {
                    return Ok(false);
                }
            }
            State::NeedsFlush if !flushed => self.view.flush_covered(Flush::Local(self.target))?,
            State::NeedsFlush | State::Complete => {}
        }
        self.state = State::Complete;
        Ok(true)
    }
}

impl<T> Drop for Pending<'_, T> {
    fn drop(&mut self) {
        // After a failure the buffers are still borrowed, until the epoch closes.
        self.complete(Completion::Wait).ok();
    }
}

impl<'env, T: Element> Passive<'env, T> {
    /// [`put`](crate::Access::put) with a request. Not collective.
    pub fn rput<'t, B: Source<T> + 'env>(
        &self,
        origin: B,
        target: impl Into<Target<'t>>,
    ) -> Result<Request<'_, T, B>> {
        self.request(origin, |origin| {
            let transfer = self.check(Kind::Put, Some(origin.buffer()), None, target.into())?;
            self.start(transfer)
        })
    }

    /// [`get`](crate::Access::get) with a request. Not collective.
    pub fn rget<'t, B: Sink<T> + 'env>(
        &self,
        result: B,
        target: impl Into<Target<'t>>,
    ) -> Result<Request<'_, T, B>> {
        self.request(result, |result| {
            let transfer = self.check(Kind::Get, None, Some(result.buffer_mut()), target.into())?;
            self.start(transfer)
        })
    }

    /// Makes the request for the operation that `start` issues.
    ///
    /// The buffers go into their `MaybeUninit` before `start` takes pointers from them. Moving a bare
    /// `&mut` afterwards would invalidate those pointers.
    fn request<'a, B>(
        &'a self,
        buffers: B,
        start: impl FnOnce(&mut B) -> Result<Pending<'a, T>>,
    ) -> Result<Request<'a, T, B>> {
        let mut buffers = MaybeUninit::new(buffers);
        // SAFETY: `buffers` has just been initialised.
        let pending = start(unsafe { buffers.assume_init_mut() })?;
        Ok(Request { pending, buffers })
    }

    fn start(&self, transfer: Transfer) -> Result<Pending<'_, T>> {
        let view = self.access.view;
        let request = if view.epoch_state.has_room() {
            transfer.issue_with_request()?
        } else {
            transfer.issue_in_pieces()?;
            None
        };
        Ok(Pending {
            view,
            target: transfer.rank,
            issued_at: view.flush_count(transfer.rank),
            state: match request {
                Some(request) => State::Handle(view.epoch_state.keep(request)),
                None if transfer.count == 0 => State::Complete,
                None => State::NeedsFlush,
            },
        })
    }
}

impl<'env, T: Predefined> Passive<'env, T> {
    /// [`accumulate`](crate::Access::accumulate) with a request. Not collective.
    pub fn raccumulate<'t, B: Source<T> + 'env, O: AccumulateOp<T>>(
        &self,
        origin: B,
        target: impl Into<Target<'t>>,
        _op: O,
    ) -> Result<Request<'_, T, B>> {
        self.request(origin, |origin| {
            let transfer = self.check_update(O::RAW, origin.buffer(), None, target.into())?;
            self.start(transfer)
        })
    }

    /// [`get_accumulate`](crate::Access::get_accumulate) with a request. Not collective.
    pub fn rget_accumulate<'t, A: Source<T> + 'env, B: Sink<T> + 'env, O: FetchOp<T>>(
        &self,
        origin: A,
        result: B,
        target: impl Into<Target<'t>>,
        _op: O,
    ) -> Result<Request<'_, T, (A, B)>> {
        self.request((origin, result), |(origin, result)| {
            let origin = origin.buffer();
            let result = result.buffer_mut();
            let transfer = self.check_update(O::RAW, origin, Some(result), target.into())?;
            self.start(transfer)
        })
    }
}
