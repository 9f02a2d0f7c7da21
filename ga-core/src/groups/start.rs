//! Starting the runtime, and ending the job.

use crate::values::error::engine;
use crate::{Group, Result};
use mpi::Threading;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use rma_engine::Call;
use std::ffi::{c_int, c_void};
use std::io::Write;
use std::sync::{Once, OnceLock};

/// The status with which a Rust program exits after a panic.
pub(crate) const PANIC_STATUS: c_int = 101;

static WORLD: OnceLock<Result<Group>> = OnceLock::new();

/// Starts MPI and the runtime, with or without a launcher, and returns the group of all ranks.
/// Collective. Later calls return the same group.
///
/// MPI is finalised when the process exits with success, so nothing has to be dropped in order.
/// A panic or a failing exit on any rank ends the whole job. If the program has already started
/// MPI, this uses `MPI_COMM_WORLD` as [`adopt`] does.
///
/// ```
/// let world = ga_core::init()?;
/// println!("rank {} of {}", world.rank(), world.size());
/// # Ok::<(), ga_core::Error>(())
/// ```
#[track_caller]
pub fn init() -> Result<Group> {
    let _call = Call::enter("init");
    let start = || {
        let level = if rma_engine::wants_helper_thread() {
            Threading::Multiple
        } else {
            Threading::Serialized
        };
        if let Some(universe) = mpi::initialize_with_threading(level) {
            // Dropping the universe would finalise MPI, which must wait until the process exits.
            std::mem::forget(universe);
            // SAFETY: `finalize_at_exit` ignores its argument, and lives as long as the process.
            unsafe { on_exit(finalize_at_exit, std::ptr::null_mut()) };
        }
        adopt(&SimpleCommunicator::world())
    };
    WORLD.get_or_init(|| rma_engine::with_census(start)).clone()
}

/// Starts a runtime on the ranks of an rsmpi communicator, and returns their group. Collective.
///
/// The runtime lasts until the program finalises MPI, so call this once and [`Group::split`] the
/// result. A panic on any rank ends the whole job. Between hosts without UCX, a rank serves others
/// while it computes only if MPI was started with `Threading::Multiple`.
///
/// ```
/// use ga_core::mpi::{self, Threading};
///
/// let (universe, _) = mpi::initialize_with_threading(Threading::Multiple).unwrap();
/// let world = ga_core::adopt(&universe.world())?;
/// world.sync()?;
/// # Ok::<(), ga_core::Error>(())
/// ```
#[track_caller]
pub fn adopt(communicator: &impl Communicator) -> Result<Group> {
    let _call = Call::enter("adopt");
    static PANIC_HOOK: Once = Once::new();
    let runtime = rma_engine::Runtime::start(communicator).map_err(engine)?;
    if has_peers() {
        PANIC_HOOK.call_once(end_job_on_panic);
    }
    let group = Group::of(&runtime);
    #[cfg(feature = "scalapack")]
    crate::groups::communicators::keep(&group, communicator);
    Ok(group)
}

/// Makes a panic end the job, after the existing hook has reported the panic.
fn end_job_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        end_job("panicked", PANIC_STATUS)
    }));
}

/// Whether MPI is still running, and the job has other ranks.
fn has_peers() -> bool {
    !mpi::is_finalized() && SimpleCommunicator::world().size() > 1
}

unsafe extern "C" {
    /// glibc's `atexit` that passes on the exit status.
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

extern "C" fn finalize_at_exit(status: c_int, _: *mut c_void) {
    if status != 0 && has_peers() {
        // The other ranks may be anywhere, so waiting for them could hang.
        end_job(&format!("exited with status {status}"), status);
    }
    if !mpi::is_finalized() {
        // SAFETY: `init` started MPI, and left it to be finalised here.
        unsafe { mpi::ffi::MPI_Finalize() };
    }
}

/// Prints this rank's number and `cause`, and stops every rank.
pub(crate) fn end_job(cause: &str, status: c_int) -> ! {
    let rank = if mpi::is_finalized() {
        "a rank".to_string()
    } else {
        format!("rank {}", SimpleCommunicator::world().rank())
    };
    let line = format!("ga-rs: {rank} {cause}\n");
    let _ = std::io::stderr().write_all(line.as_bytes());
    rma_engine::abort(status)
}
