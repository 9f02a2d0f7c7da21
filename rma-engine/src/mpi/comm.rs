//! Communicators, messages and requests.

use super::fault::{call, constant};
use crate::Rank;
use crate::sync::agreement::Agree;
use bytemuck::Pod;
use mpi::{ffi, raw::FromRaw, topology::SimpleCommunicator};
use std::ffi::c_int;
use std::mem::{ManuallyDrop, MaybeUninit};

/// The tag of the messages of [`Comm::collect_at_first`].
const COLLECT_TAG: c_int = 0;

fn count(bytes: usize) -> c_int {
    c_int::try_from(bytes).expect("messages are cut below 2 GiB")
}

fn source(rank: Option<Rank>) -> c_int {
    rank.map_or(constant!(RSMPI_ANY_SOURCE), |rank| rank.0 as c_int)
}

/// A communicator of the engine's own. It is valid until [`Comm::free`].
#[derive(Clone, Copy)]
pub(crate) struct Comm(pub ffi::MPI_Comm);

/// An unfinished send or receive.
#[must_use]
#[repr(transparent)]
pub(crate) struct Request(ffi::MPI_Request);

/// A message that has arrived and been set aside for [`Arrival::into_bytes`].
pub(crate) struct Arrival {
    message: ffi::MPI_Message,
    bytes: usize,
}

// SAFETY: MPI's handles belong to no thread, and callers ask `ThreadLevel` before they use one.
unsafe impl Send for Comm {}
// SAFETY: a `Comm` is only a handle, which no shared method changes.
unsafe impl Sync for Comm {}
// SAFETY: as for `Comm`.
unsafe impl Send for Request {}

impl Comm {
    /// Collective. The copy returns errors, whatever the original does.
    pub fn duplicate(self) -> Comm {
        let mut copy = self.0;
        // SAFETY: both handles are live when they are used.
        unsafe {
            call!(MPI_Comm_dup(self.0, &mut copy));
            call!(MPI_Comm_set_errhandler(copy, ffi::RSMPI_ERRORS_RETURN));
        }
        Comm(copy)
    }

    /// Collective. The ranks that MPI places on this rank's machine, in their order.
    pub fn split_by_machine(self) -> Comm {
        let mut machine = self.0;
        let kind = constant!(RSMPI_COMM_TYPE_SHARED);
        // SAFETY: the communicator is live.
        unsafe {
            call!(MPI_Comm_split_type(
                self.0,
                kind,
                0,
                ffi::RSMPI_INFO_NULL,
                &mut machine
            ))
        };
        Comm(machine)
    }

    /// Collective.
    pub fn free(mut self) {
        // SAFETY: the communicator is live, and the engine's own.
        unsafe { call!(MPI_Comm_free(&mut self.0)) };
    }

    /// The same communicator as rsmpi's type, which would free it if it were dropped.
    pub fn borrowed(self) -> ManuallyDrop<SimpleCommunicator> {
        // SAFETY: it is a live intracommunicator, and none of MPI's predefined ones.
        ManuallyDrop::new(unsafe { SimpleCommunicator::from_raw(self.0) })
    }

    pub fn rank(self) -> Rank {
        let mut rank = 0;
        // SAFETY: the communicator is live.
        unsafe { call!(MPI_Comm_rank(self.0, &mut rank)) };
        Rank(rank as u32)
    }

    /// Collective and blocking, so for start-up only.
    pub fn all_gather<T: Pod>(self, mine: T) -> Vec<T> {
        let mut size = 0;
        let bytes = count(size_of::<T>());
        let byte = constant!(RSMPI_UINT8_T);
        // SAFETY: the communicator is live.
        unsafe { call!(MPI_Comm_size(self.0, &mut size)) };
        let mut all = vec![mine; size as usize];
        let from = (&raw const mine).cast();
        let into = all.as_mut_ptr().cast();
        // SAFETY: `all` holds one `T` for each rank, and any bytes are a valid `T`.
        unsafe { call!(MPI_Allgather(from, bytes, byte, into, bytes, byte, self.0)) };
        all
    }

    /// Collective and blocking, so for start-up only. The ranks' lengths may differ.
    pub fn all_gather_bytes(self, mine: &[u8]) -> Vec<Vec<u8>> {
        let counts = self.all_gather(count(mine.len()));
        let byte = constant!(RSMPI_UINT8_T);
        let mut total = 0;
        let mut starts = Vec::new();
        for &bytes in &counts {
            starts.push(count(total));
            total += bytes as usize;
        }
        let mut all = vec![0_u8; total];
        let from = mine.as_ptr().cast();
        let into = all.as_mut_ptr().cast();
        // SAFETY: `all` has room for each rank's count from its start.
        unsafe {
            call!(MPI_Allgatherv(
                from,
                count(mine.len()),
                byte,
                into,
                counts.as_ptr(),
                starts.as_ptr(),
                byte,
                self.0
            ))
        };
        let parts = starts.iter().zip(counts);
        parts
            .map(|(&start, bytes)| all[start as usize..][..bytes as usize].into())
            .collect()
    }

    /// Collective. The least of the ranks' values. It calls `meanwhile` until all have arrived.
    pub fn minimum_while(self, mine: i32, mut meanwhile: impl FnMut()) -> i32 {
        let word = constant!(RSMPI_INT32_T);
        let op = constant!(RSMPI_MIN);
        let mut least = 0;
        let mut request = Request(constant!(RSMPI_REQUEST_NULL));
        let from = (&raw const mine).cast();
        let into = (&raw mut least).cast();
        // SAFETY: each buffer is one `i32`, and outlives the request.
        unsafe {
            call!(MPI_Iallreduce(
                from,
                into,
                1,
                word,
                op,
                self.0,
                &mut request.0
            ))
        };
        while !request.test() {
            meanwhile();
            std::thread::yield_now();
        }
        least
    }

    /// Collective and blocking, so for shutdown only. On rank 0 the result yields each rank's bytes in
    /// turn, and must be run to its end. On the other ranks it is empty.
    pub fn collect_at_first(self, mine: Vec<u8>, ranks: usize) -> impl Iterator<Item = Vec<u8>> {
        let is_first = self.rank() == Rank(0);
        if !is_first {
            // SAFETY: `mine` outlives the wait.
            unsafe { self.send(mine.as_ptr(), mine.len(), Rank(0), COLLECT_TAG) }.wait();
        }
        let others = (1..ranks as u32).map(move |rank| {
            loop {
                match self.probe(Rank(rank), COLLECT_TAG) {
                    Some(arrival) => return arrival.into_bytes(),
                    None => std::thread::yield_now(),
                }
            }
        });
        let all = std::iter::once(mine).chain(others);
        all.take(if is_first { ranks } else { 0 })
    }

    /// # Safety
    /// The bytes stay allocated until the request is complete.
    pub unsafe fn send(self, data: *const u8, bytes: usize, to: Rank, tag: c_int) -> Request {
        let mut request = constant!(RSMPI_REQUEST_NULL);
        let byte = constant!(RSMPI_UINT8_T);
        let data = data.cast();
        let bytes = count(bytes);
        let to = to.0 as c_int;
        // SAFETY: the caller keeps the buffer.
        unsafe { call!(MPI_Isend(data, bytes, byte, to, tag, self.0, &mut request)) };
        Request(request)
    }

    /// As [`send`](Self::send), but it is complete only once a receive has matched it.
    ///
    /// # Safety
    /// The bytes stay allocated until the request is complete.
    pub unsafe fn send_matched(self, data: &[u8], to: Rank, tag: c_int) -> Request {
        let mut request = constant!(RSMPI_REQUEST_NULL);
        let byte = constant!(RSMPI_UINT8_T);
        let bytes = count(data.len());
        let data = data.as_ptr().cast();
        let to = to.0 as c_int;
        // SAFETY: the caller keeps the buffer.
        unsafe { call!(MPI_Issend(data, bytes, byte, to, tag, self.0, &mut request)) };
        Request(request)
    }

    /// # Safety
    /// The bytes stay allocated, and are not borrowed, until the request is complete.
    pub unsafe fn receive(
        self,
        data: *mut u8,
        bytes: usize,
        from: Option<Rank>,
        tag: c_int,
    ) -> Request {
        let mut request = constant!(RSMPI_REQUEST_NULL);
        let byte = constant!(RSMPI_UINT8_T);
        let data = data.cast();
        let bytes = count(bytes);
        let from = source(from);
        // SAFETY: the caller keeps the buffer.
        unsafe {
            call!(MPI_Irecv(
                data,
                bytes,
                byte,
                from,
                tag,
                self.0,
                &mut request
            ))
        };
        Request(request)
    }

    /// Takes the next message with `tag` from a rank, or from any.
    pub fn probe(self, from: impl Into<Option<Rank>>, tag: c_int) -> Option<Arrival> {
        let source = source(from.into());
        let mut found = 0;
        let mut bytes = 0;
        let mut message = constant!(RSMPI_MESSAGE_NULL);
        let mut status = MaybeUninit::zeroed();
        // SAFETY: MPI writes only to these locals, and a status is plain integers.
        unsafe {
            let status = status.as_mut_ptr();
            call!(MPI_Improbe(
                source,
                tag,
                self.0,
                &mut found,
                &mut message,
                status
            ));
            if found == 0 {
                return None;
            }
            call!(MPI_Get_count(status, ffi::RSMPI_UINT8_T, &mut bytes));
        }
        let bytes = bytes as usize;
        Some(Arrival { message, bytes })
    }

    /// Lets MPI work on whatever is pending, the application's own messages included.
    pub fn progress(self) {
        /// No message has this tag. That matters, because a probe that finds a message need not make progress.
        const UNUSED_TAG: c_int = 32767;
        let any = constant!(RSMPI_ANY_SOURCE);
        let ignore = constant!(RSMPI_STATUS_IGNORE);
        // SAFETY: the communicator is live.
        unsafe { call!(MPI_Iprobe(any, UNUSED_TAG, self.0, &mut 0, ignore)) };
    }
}

/// These block, so they are for start-up only.
impl Agree for Comm {
    fn me(&self) -> usize {
        self.rank().index()
    }

    fn minimum(&mut self, mine: i32) -> i32 {
        let mut least = 0;
        let word = constant!(RSMPI_INT32_T);
        let op = constant!(RSMPI_MIN);
        let from = (&raw const mine).cast();
        let into = (&raw mut least).cast();
        // SAFETY: each buffer is one `i32`.
        unsafe { call!(MPI_Allreduce(from, into, 1, word, op, self.0)) };
        least
    }

    fn broadcast(&mut self, root: usize, data: &mut [u8]) {
        let bytes = count(data.len());
        let byte = constant!(RSMPI_UINT8_T);
        let data = data.as_mut_ptr().cast();
        let root = root as c_int;
        // SAFETY: the buffer has the length given.
        unsafe { call!(MPI_Bcast(data, bytes, byte, root, self.0)) };
    }
}

impl Arrival {
    /// # Safety
    /// As for [`Comm::receive`].
    pub unsafe fn receive(mut self, into: *mut u8, room: usize) -> Request {
        let mut request = constant!(RSMPI_REQUEST_NULL);
        let byte = constant!(RSMPI_UINT8_T);
        let into = into.cast();
        let room = count(room);
        let message = &mut self.message;
        // SAFETY: the caller keeps the buffer, and the message is received once.
        unsafe { call!(MPI_Imrecv(into, room, byte, message, &mut request)) };
        Request(request)
    }

    /// Waits for the rest of the message.
    pub fn into_bytes(self) -> Vec<u8> {
        let mut data = vec![0_u8; self.bytes];
        // SAFETY: the buffer outlives the wait.
        unsafe { self.receive(data.as_mut_ptr(), data.len()) }.wait();
        data
    }
}

impl Request {
    /// Takes a complete receive out of `requests`. Returns the index that it had, its source and its size.
    pub fn take_any(requests: &mut Vec<Request>) -> Option<(usize, Rank, usize)> {
        let mut index = 0;
        let mut done = 0;
        let mut bytes = 0;
        let mut status = MaybeUninit::zeroed();
        let len = count(requests.len());
        let handles = requests.as_mut_ptr().cast();
        let status = status.as_mut_ptr();
        // SAFETY: a `Request` is its handle, MPI writes only to locals, and a status is plain integers.
        let source = unsafe {
            call!(MPI_Testany(len, handles, &mut index, &mut done, status));
            if done == 0 || index < 0 {
                return None;
            }
            call!(MPI_Get_count(status, ffi::RSMPI_UINT8_T, &mut bytes));
            Rank((*status).MPI_SOURCE as u32)
        };
        let _ = requests.remove(index as usize);
        Some((index as usize, source, bytes as usize))
    }

    /// Withdraws a receive that no message will match.
    pub fn cancel(mut self) {
        // SAFETY: the request is live.
        unsafe { call!(MPI_Cancel(&mut self.0)) };
        self.wait();
    }

    fn wait(mut self) {
        while !self.test() {
            std::thread::yield_now();
        }
    }

    /// Whether the request is complete. A complete request may be tested again.
    pub fn test(&mut self) -> bool {
        if self.0 == constant!(RSMPI_REQUEST_NULL) {
            return true;
        }
        let mut done = 0;
        // SAFETY: the request is live, and MPI nulls it on completion.
        unsafe { call!(MPI_Test(&mut self.0, &mut done, ffi::RSMPI_STATUS_IGNORE)) };
        done != 0
    }
}
