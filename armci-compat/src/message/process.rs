//! MPI's lifetime, this process's place in it, and messages between two ranks.

use crate::call::{Call, abort, mpi_is_running};
use crate::state;
use mpi::ffi::{self, MPI_Comm};
use rma_engine::{Awaited, Watch};
use std::ffi::{c_char, c_double, c_int, c_void};
use std::mem::MaybeUninit;

/// Starts MPI unless it is running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_init(argc: *mut c_int, argv: *mut *mut *mut c_char) {
    // SAFETY: C passes the addresses of `main`'s arguments, or NULL.
    unsafe { Call("armci_msg_init").need_mpi(argc, argv) }
}

/// Ends MPI if it is running, and ARMCI with it.
#[unsafe(no_mangle)]
pub extern "C" fn armci_msg_finalize() {
    if mpi_is_running() {
        let call = Call("armci_msg_finalize");
        let _entered = call.enter();
        // SAFETY: MPI is running.
        call.mpi(unsafe { ffi::MPI_Finalize() });
    }
}

/// Ends the job, with a nonzero status even for code 0.
#[unsafe(no_mangle)]
pub extern "C" fn armci_msg_abort(code: c_int) {
    abort(code)
}

/// This process's world rank. While ARMCI is not running, its rank in MPI_COMM_WORLD.
#[unsafe(no_mangle)]
pub extern "C" fn armci_msg_me() -> c_int {
    state::own_world_rank()
}

/// The number of ranks in the world.
#[unsafe(no_mangle)]
pub extern "C" fn armci_msg_nproc() -> c_int {
    state::world_size()
}

/// Seconds on a steady clock.
#[unsafe(no_mangle)]
pub extern "C" fn armci_timer() -> c_double {
    mpi::time()
}

/// The world group's communicator. Ends the job if `peer` is given and is not a world rank.
fn world_comm(call: Call, peer: Option<c_int>) -> MPI_Comm {
    let state = call.state();
    if let Some(peer) = peer {
        // Asking for the route has the engine check the rank.
        call.unwrap(state.runtime.route(call.rank(peer)));
    }
    state.world.comm
}

/// Sends len bytes to a world rank, on the communicator of the world group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_snd(tag: c_int, buffer: *mut c_void, len: c_int, to: c_int) {
    let call = Call("armci_msg_snd");
    call.count("the length", len);
    let buffer = call.pointer_or_null("buffer", buffer);
    let comm = world_comm(call, Some(to));
    let _entered = call.enter();
    let _watch = Watch::begin(Awaited::Message);
    // SAFETY: C passes `len` readable bytes, and the communicator is live. A rank that sends to itself
    // under ComEx keeps the buffer until it has received the message.
    unsafe {
        let byte = ffi::RSMPI_UINT8_T;
        // ComEx lets a rank send to itself before it receives, so that send must not block.
        if cfg!(comex) && call.rank(to) == call.state().runtime.rank() {
            let mut request = ffi::RSMPI_REQUEST_NULL;
            call.mpi(ffi::MPI_Isend(
                buffer,
                len,
                byte,
                to,
                tag,
                comm,
                &mut request,
            ));
            call.mpi(ffi::MPI_Request_free(&mut request));
        } else {
            call.mpi(ffi::MPI_Send(buffer, len, byte, to, tag, comm));
        }
    }
}

/// Receives one message from `from`, or from any rank. Returns the sender's world rank.
///
/// # Safety
/// `buffer` has `room` writable bytes, and `len` is NULL or writable.
unsafe fn receive(
    call: Call,
    tag: c_int,
    buffer: *mut c_void,
    room: c_int,
    len: *mut c_int,
    from: Option<c_int>,
) -> c_int {
    let comm = world_comm(call, from);
    let _entered = call.enter();
    let _watch = Watch::begin(Awaited::Message);
    call.count("the length", room);
    let buffer = call.pointer_or_null("buffer", buffer);
    let len = call.pointer_or_null("len", len);
    let mut message = MaybeUninit::uninit();
    let mut status = MaybeUninit::zeroed();
    // SAFETY: `buffer` has `room` bytes, `len` is NULL or writable, and a status is plain integers.
    unsafe {
        let source = from.unwrap_or(ffi::RSMPI_ANY_SOURCE);
        let byte = ffi::RSMPI_UINT8_T;
        // Between hosts, MPICH 5's `MPI_Recv` from any source can miss its message for ever. A matched
        // probe does not.
        let message = message.as_mut_ptr();
        call.mpi(ffi::MPI_Mprobe(
            source,
            tag,
            comm,
            message,
            status.as_mut_ptr(),
        ));
        call.mpi(ffi::MPI_Mrecv(
            buffer,
            room,
            byte,
            message,
            status.as_mut_ptr(),
        ));
        if !len.is_null() {
            call.mpi(ffi::MPI_Get_count(status.as_ptr(), byte, len));
        }
        status.assume_init().MPI_SOURCE
    }
}

/// Receives up to room bytes from a world rank, and stores their number unless len is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_rcv(
    tag: c_int,
    buffer: *mut c_void,
    room: c_int,
    len: *mut c_int,
    from: c_int,
) {
    // SAFETY: C passes `room` writable bytes, and an int or NULL at `len`.
    unsafe { receive(Call("armci_msg_rcv"), tag, buffer, room, len, Some(from)) };
}

/// As armci_msg_rcv, from any rank. Returns the sender's world rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_rcvany(
    tag: c_int,
    buffer: *mut c_void,
    room: c_int,
    len: *mut c_int,
) -> c_int {
    // SAFETY: C passes `room` writable bytes, and an int or NULL at `len`.
    unsafe { receive(Call("armci_msg_rcvany"), tag, buffer, room, len, None) }
}
