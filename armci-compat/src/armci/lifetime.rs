//! Starting, stopping and aborting.

use crate::call::{Call, abort};
use crate::state;
use mpi::ffi::{self, MPI_Comm};
use parking_lot::Mutex;
use std::ffi::{CStr, c_char, c_int, c_ulong};
use std::ptr::null_mut;
use std::sync::atomic::Ordering;

struct Lifetime {
    /// Inits that no Finalize has matched yet.
    depth: usize,
    /// The latest value of `ARMCI_Set_shm_limit`, which may be called before Init.
    shm_limit: usize,
}

static LIFETIME: Mutex<Lifetime> = Mutex::new(Lifetime {
    depth: 0,
    shm_limit: usize::MAX,
});

/// Starts the library, or counts one more Init if it is running.
///
/// With no `comm`, a running library keeps its ranks, and a new one takes `MPI_COMM_WORLD`.
fn init(call: Call, comm: Option<MPI_Comm>) -> c_int {
    let _entered = call.enter();
    let mut lifetime = LIFETIME.lock();
    // SAFETY: MPI_Init accepts NULL.
    unsafe { call.need_mpi(null_mut(), null_mut()) };
    if let Some(state) = state::current() {
        if let Some(comm) = comm {
            require_same_ranks(call, state.comm, comm);
        } else if state.expects_plain_init.swap(false, Ordering::Relaxed) {
            // Global Arrays follows ARMCI_Init_mpi_comm with a plain Init, and then finalises only
            // once. So this Init is not counted.
            return 0;
        }
    } else {
        // SAFETY: MPI never writes its predefined constants.
        let comm = comm.unwrap_or(unsafe { ffi::RSMPI_COMM_WORLD });
        let state = call.start(comm);
        state.runtime.limit_warm_memory(lifetime.shm_limit);
    }
    lifetime.depth += 1;
    0
}

/// Ends the job unless both communicators have the same ranks in the same order.
fn require_same_ranks(call: Call, running: MPI_Comm, requested: MPI_Comm) {
    let mut comparison = 0;
    // SAFETY: MPI checks the handles.
    call.mpi(unsafe { ffi::MPI_Comm_compare(running, requested, &mut comparison) });
    // SAFETY: MPI never writes its predefined constants.
    if comparison != unsafe { ffi::RSMPI_CONGRUENT } {
        call.fail(
            "ARMCI is already running on other ranks, or in another order: finalise it first",
        );
    }
}

/// Starts ARMCI on MPI_COMM_WORLD, and MPI if need be. Collective. Calls nest. Returns 0.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Init() -> c_int {
    init(Call("ARMCI_Init"), None)
}

/// As ARMCI_Init. The arguments go to MPI_Init, if that is needed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Init_args(argc: *mut c_int, argv: *mut *mut *mut c_char) -> c_int {
    let call = Call("ARMCI_Init_args");
    // SAFETY: C passes the addresses of `main`'s arguments, or NULL.
    unsafe { call.need_mpi(argc, argv) };
    init(call, None)
}

/// As ARMCI_Init. Threads may call ARMCI as far as MPI's own thread level allows.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Init_thread(_level: c_int) -> c_int {
    init(Call("ARMCI_Init_thread"), None)
}

/// As ARMCI_Init_thread, on the ranks of comm only.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Init_thread_comm(_level: c_int, comm: MPI_Comm) -> c_int {
    init(Call("ARMCI_Init_thread_comm"), Some(comm))
}

/// Starts ARMCI on the ranks of comm. Returns 1, or 0 for MPI_COMM_NULL. A plain Init that follows
/// before any allocation needs no Finalize of its own.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Init_mpi_comm(comm: MPI_Comm) -> c_int {
    let call = Call("ARMCI_Init_mpi_comm");
    // SAFETY: MPI never writes its predefined constants.
    if comm == unsafe { ffi::RSMPI_COMM_NULL } {
        return 0;
    }
    init(call, Some(comm));
    call.state()
        .expects_plain_init
        .store(true, Ordering::Relaxed);
    1
}

/// Whether ARMCI is running.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Initialized() -> c_int {
    (state::current().is_some() && !mpi::is_finalized()).into()
}

/// Matches one Init. The last Finalize is collective, and frees all memory, groups and mutexes.
/// MPI keeps running.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Finalize() -> c_int {
    let mut lifetime = LIFETIME.lock();
    if lifetime.depth == 1 {
        Call("ARMCI_Finalize").stop();
    }
    lifetime.depth = lifetime.depth.saturating_sub(1);
    0
}

/// Prepares for an abnormal exit. ARMCI holds nothing that outlives its process, so this has no work.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Cleanup() {}

/// Prints the message and ends the job, with a nonzero status even for code 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PARMCI_Error(msg: *const c_char, code: c_int) {
    let call = Call("ARMCI_Error");
    let message = if call.pointer_or_null("msg", msg.cast_mut()).is_null() {
        c""
    } else {
        // SAFETY: `msg` is checked, and C ends it in NUL.
        unsafe { CStr::from_ptr(msg) }
    };
    call.report(format_args!("{} (code {code})", message.to_string_lossy()));
    abort(code)
}

/// Limits the freed shared memory that this rank keeps for reuse. It may come before Init.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Set_shm_limit(bytes: c_ulong) {
    LIFETIME.lock().shm_limit = bytes as usize;
    if let Some(state) = state::current() {
        state.runtime.limit_warm_memory(bytes as usize);
    }
}
