//! The MPI calls that the engine makes, apart from RMA. Every return code is checked.

use bytemuck::Pod;
use mpi::{ffi, raw::FromRaw, topology::SimpleCommunicator};
use std::ffi::{CStr, c_int};
use std::fmt::Display;
use std::io::Write;
use std::mem::{ManuallyDrop, MaybeUninit};

/// Reads one of MPI's named constants.
macro_rules! constant {
    ($name:ident) => {{
        #[allow(unused_unsafe)]
        // SAFETY: rsmpi's C shim defines these as constants, which nothing writes.
        unsafe {
            mpi::ffi::$name
        }
    }};
}
pub(crate) use constant;

/// Calls MPI, and ends the job if it fails. Used inside `unsafe`.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::comm::check(stringify!($function), mpi::ffi::$function($($argument),*))
    };
}
pub(crate) use call;

/// Ends the job, for a fault that cannot be reported to every rank.
#[cold]
pub(crate) fn fatal(cause: impl Display) -> ! {
    let mut rank = 0;
    // SAFETY: the engine runs only while MPI does, and `rank` is a valid place.
    unsafe { ffi::MPI_Comm_rank(ffi::RSMPI_COMM_WORLD, &mut rank) };
    let _ = std::io::stderr().write_all(format!("ga-rs: rank {rank}: {cause}\n").as_bytes());
    // Launchers drop output that is still in a pipe when the job is aborted.
    std::thread::sleep(std::time::Duration::from_millis(100));
    // SAFETY: as above.
    unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
    std::process::abort()
}

#[inline]
pub(crate) fn check(function: &str, code: c_int) {
    if code != 0 {
        failed(function, code)
    }
}

#[cold]
fn failed(function: &str, code: c_int) -> ! {
    let mut text = [0_u8; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    // SAFETY: `text` has the room that MPI asks for.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut 0) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
    fatal(format_args!(
        "{function} failed: {}",
        text.to_string_lossy()
    ))
}

fn count(bytes: usize) -> c_int {
    c_int::try_from(bytes).expect("messages are cut below 2 GiB")
}

/// A communicator of the engine's own. It is valid until [`Comm::free`].
#[derive(Clone, Copy)]
pub(crate) struct Comm(pub ffi::MPI_Comm);

/// An unfinished send or receive.
#[must_use]
pub(crate) struct Request(ffi::MPI_Request);

/// A message that has arrived and been set aside for [`Arrival::receive`].
pub(crate) struct Arrival {
    message: ffi::MPI_Message,
    pub source: usize,
    pub tag: c_int,
    pub bytes: usize,
}

// SAFETY: MPI's handles belong to no thread. The engine makes its MPI calls under one lock, and
// only from threads that the thread level allows.
unsafe impl Send for Comm {}
// SAFETY: as above.
unsafe impl Sync for Comm {}
// SAFETY: as above.
unsafe impl Send for Request {}
// SAFETY: as above.
unsafe impl Send for Arrival {}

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

    /// Collective. The ranks that MPI places on this rank's host, in their order.
    pub fn split_by_host(self) -> Comm {
        let (mut host, kind) = (self.0, constant!(RSMPI_COMM_TYPE_SHARED));
        // SAFETY: the communicator is live.
        unsafe {
            call!(MPI_Comm_split_type(
                self.0,
                kind,
                0,
                ffi::RSMPI_INFO_NULL,
                &mut host
            ))
        };
        Comm(host)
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

    pub fn rank(self) -> usize {
        let mut rank = 0;
        // SAFETY: the communicator is live.
        unsafe { call!(MPI_Comm_rank(self.0, &mut rank)) };
        rank as usize
    }

    /// Collective and blocking, so for start-up only.
    pub fn all_gather<T: Pod>(self, mine: T) -> Vec<T> {
        let (mut size, bytes, byte) = (0, count(size_of::<T>()), constant!(RSMPI_UINT8_T));
        // SAFETY: the communicator is live.
        unsafe { call!(MPI_Comm_size(self.0, &mut size)) };
        let mut all = vec![mine; size as usize];
        let (from, into) = ((&raw const mine).cast(), all.as_mut_ptr().cast());
        // SAFETY: `all` holds one `T` for each rank, and any bytes are a valid `T`.
        unsafe { call!(MPI_Allgather(from, bytes, byte, into, bytes, byte, self.0)) };
        all
    }

    /// Collective and blocking, so for start-up only.
    pub fn broadcast(self, data: &mut [u8], root: usize) {
        let (buffer, byte) = (data.as_mut_ptr().cast(), constant!(RSMPI_UINT8_T));
        // SAFETY: the buffer has the length given.
        unsafe {
            call!(MPI_Bcast(
                buffer,
                count(data.len()),
                byte,
                root as c_int,
                self.0
            ))
        };
    }

    /// Collective and blocking, so for shutdown only. Rank 0 must take all that this yields: each
    /// rank's bytes in turn.
    pub fn collect_at_first(self, mine: Vec<u8>, ranks: usize) -> impl Iterator<Item = Vec<u8>> {
        let is_first = self.rank() == 0;
        if !is_first {
            // SAFETY: the request is waited for.
            unsafe { self.send(mine.as_ptr(), mine.len(), 0, 0) }.wait();
        }
        let others = (1..ranks).map(move |rank| {
            loop {
                if let Some(arrival) = self.probe(Some(rank), Some(0)) {
                    let mut theirs = vec![0; arrival.bytes];
                    // SAFETY: the buffer has room, and the request is waited for.
                    unsafe { arrival.receive(theirs.as_mut_ptr()) }.wait();
                    return theirs;
                }
                std::thread::yield_now();
            }
        });
        std::iter::once(mine)
            .chain(others)
            .take(if is_first { ranks } else { 0 })
    }

    /// # Safety
    /// The bytes stay allocated until the request is complete.
    pub unsafe fn send(self, data: *const u8, bytes: usize, to: usize, tag: c_int) -> Request {
        let (mut request, byte) = (constant!(RSMPI_REQUEST_NULL), constant!(RSMPI_UINT8_T));
        let (bytes, to) = (count(bytes), to as c_int);
        // SAFETY: the caller keeps the buffer.
        unsafe {
            call!(MPI_Isend(
                data.cast(),
                bytes,
                byte,
                to,
                tag,
                self.0,
                &mut request
            ))
        };
        Request(request)
    }

    /// # Safety
    /// The bytes stay allocated, and are not borrowed, until the request is complete.
    pub unsafe fn receive(self, data: *mut u8, bytes: usize, from: usize, tag: c_int) -> Request {
        let (mut request, byte) = (constant!(RSMPI_REQUEST_NULL), constant!(RSMPI_UINT8_T));
        let (bytes, from) = (count(bytes), from as c_int);
        // SAFETY: the caller keeps the buffer.
        unsafe {
            call!(MPI_Irecv(
                data.cast(),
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

    /// Takes the next message from `source` with `tag`, where `None` matches any.
    pub fn probe(self, source: Option<usize>, tag: Option<c_int>) -> Option<Arrival> {
        let source = source.map_or(constant!(RSMPI_ANY_SOURCE), |rank| rank as c_int);
        let tag = tag.unwrap_or(constant!(RSMPI_ANY_TAG));
        let (mut found, mut bytes, mut message) = (0, 0, constant!(RSMPI_MESSAGE_NULL));
        let mut status = MaybeUninit::zeroed();
        // SAFETY: all the places are valid, and a status is plain integers.
        let status = unsafe {
            call!(MPI_Improbe(
                source,
                tag,
                self.0,
                &mut found,
                &mut message,
                status.as_mut_ptr()
            ));
            if found == 0 {
                return None;
            }
            call!(MPI_Get_count(
                status.as_ptr(),
                ffi::RSMPI_UINT8_T,
                &mut bytes
            ));
            status.assume_init()
        };
        let (source, tag) = (status.MPI_SOURCE as usize, status.MPI_TAG);
        Some(Arrival {
            message,
            source,
            tag,
            bytes: bytes as usize,
        })
    }

    /// Lets MPI work on whatever is pending, the application's own messages included.
    pub fn progress(self) {
        /// No message carries it. A probe that finds a message need not make progress.
        const UNUSED_TAG: c_int = 32767;
        let (any, ignore) = (constant!(RSMPI_ANY_SOURCE), constant!(RSMPI_STATUS_IGNORE));
        // SAFETY: the communicator is live.
        unsafe { call!(MPI_Iprobe(any, UNUSED_TAG, self.0, &mut 0, ignore)) };
    }
}

impl Arrival {
    /// # Safety
    /// `data` has room for the message, and stays allocated and unborrowed until it is complete.
    pub unsafe fn receive(mut self, data: *mut u8) -> Request {
        let (mut request, byte) = (constant!(RSMPI_REQUEST_NULL), constant!(RSMPI_UINT8_T));
        let bytes = count(self.bytes);
        // SAFETY: the caller keeps the buffer, and the message is received once.
        unsafe {
            call!(MPI_Imrecv(
                data.cast(),
                bytes,
                byte,
                &mut self.message,
                &mut request
            ))
        };
        Request(request)
    }
}

impl Request {
    fn wait(mut self) {
        while !self.test() {
            std::thread::yield_now();
        }
    }

    /// Whether the request is complete. It may be asked again afterwards.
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

/// Whether this thread initialised MPI. Any thread may ask.
pub(crate) fn is_main_thread() -> bool {
    let mut main = 0;
    // SAFETY: `main` is a valid place.
    unsafe { call!(MPI_Is_thread_main(&mut main)) };
    main != 0
}
