//! Running code in `MPI_Finalize`, and keeping MPICH from hanging there.
//!
//! MPICH over UCX's TCP ends by flushing each connection on which it has sent since the last flush.
//! A flush needs the peer's answer. MPICH then waits in the launcher's barrier, where it answers
//! nobody. So a rank hangs if a peer reaches that barrier before the rank has begun to flush. Two
//! steps rule that out:
//!
//! 1. Every rank sends to every other. No rank can then finish without an answer from each peer.
//! 2. Every rank stops polling before any rank flushes, so that no answer comes early. No message of
//!    MPI can tell a rank that the others have stopped, but the launcher's name service can.

use crate::agree::ErrorsReturned;
use crate::error::{Result, call};
use crate::shim;
use mpi::collective::SystemOperation;
use mpi::datatype::{Partition, PartitionMut};
use mpi::ffi::{self, MPI_Comm};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use std::ffi::{CString, c_int, c_void};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

/// All ranks have arrived before any asks the name service, so this passes only if that is broken.
const LOOKUP_LIMIT: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_micros(200);

/// Where the ranks cannot meet by name, a pause makes the hang rare.
const PAUSE: Duration = Duration::from_millis(50);

static FIRST_STEP: OnceLock<fn()> = OnceLock::new();

/// Whether every rank of `MPI_COMM_WORLD` is known to run [`stop_polling_together`].
static WHOLE_WORLD_TAKES_PART: AtomicBool = AtomicBool::new(false);

/// Has `MPI_Finalize` call `step` before MPI does anything, unless there is such a step already. It has
/// no effect under Open MPI, which keeps its locks until after its callbacks.
pub fn before_finalize(step: fn()) {
    std::hint::black_box(&shim::FINALIZE_ANCHOR);
    FIRST_STEP.get_or_init(|| step);
}

/// The wrapper in `finalize.c` calls this.
#[unsafe(no_mangle)]
extern "C" fn rma_window_finalize_begins() {
    if mpi::is_initialized() && !mpi::is_finalized() {
        // SAFETY: MPI is running, and this thread is about to finalise it.
        unsafe { install() };
        FIRST_STEP.get().into_iter().for_each(|step| step());
    }
}

/// Has `MPI_Finalize` call `step` while MPI still works. The step that was added last runs first.
///
/// # Safety
///
/// MPI is running, and this thread may call it.
pub unsafe fn at_finalize(step: fn()) {
    unsafe extern "C" fn run(_: MPI_Comm, _: c_int, step: *mut c_void, _: *mut c_void) -> c_int {
        // SAFETY: the attribute's value is the function that was stored below.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(step)() };
        0
    }
    let mut key = 0;
    // SAFETY: MPI is running, and the attribute outlives its key, as the standard allows.
    unsafe {
        ffi::MPI_Comm_create_keyval(shim::NO_COPY, Some(run), &mut key, std::ptr::null_mut());
        ffi::MPI_Comm_set_attr(shim::COMM_SELF, key, step as *mut c_void);
        ffi::MPI_Comm_free_keyval(&mut key);
    }
}

/// Keeps MPICH over TCP from hanging in `MPI_Finalize` if `comm` has every rank of the job, and
/// otherwise makes that rare. All members call this, and it sends no message. Making a window calls it too.
///
/// # Safety
///
/// `comm` is live, and this thread may call MPI.
pub unsafe fn prevent_finalize_hang(comm: MPI_Comm) {
    // A program that uses sessions alone has no `MPI_Finalize`.
    if !mpi::is_initialized() || mpi::is_finalized() {
        return;
    }
    let mut size = 0;
    // SAFETY: MPI is running, and `comm` is live.
    unsafe {
        install();
        ffi::MPI_Comm_size(comm, &mut size);
    }
    if size == SimpleCommunicator::world().size() {
        WHOLE_WORLD_TAKES_PART.store(true, Ordering::Relaxed);
    }
}

/// # Safety
///
/// MPI is running, and this thread may call it.
unsafe fn install() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let version = mpi::environment::library_version().unwrap_or_default();
        let names_ucx = |line: &str| line.starts_with("MPICH Device") && line.contains("ucx");
        if version.lines().any(names_ucx) {
            // SAFETY: the caller vouches for MPI.
            unsafe { at_finalize(stop_polling_together) };
        }
    });
}

fn may_use_tcp() -> bool {
    let has_cards = std::fs::read_dir("/sys/class/infiniband").is_ok_and(|cards| cards.count() > 0);
    !has_cards || std::env::var("UCX_TLS").is_ok_and(|transports| transports.contains("tcp"))
}

fn stop_polling_together() {
    let world = SimpleCommunicator::world();
    if !WHOLE_WORLD_TAKES_PART.load(Ordering::Relaxed) {
        if world.size() > 1 && may_use_tcp() {
            std::thread::sleep(PAUSE);
        }
        return;
    }
    let host_name = mpi::environment::processor_name().unwrap_or_default();
    let host = BuildHasherDefault::<DefaultHasher>::default().hash_one(host_name) as i64;
    let random = RandomState::new().hash_one(()) as i64;
    let mine = [host, !host, may_use_tcp().into(), random];
    let mut greatest = mine;
    world.all_reduce_into(&mine[..], &mut greatest[..], SystemOperation::max());
    let [last_host, not_first_host, any_tcp, job] = greatest;
    let spans_hosts = last_host != !not_first_host;
    if !spans_hosts || any_tcp == 0 {
        return;
    }
    // This is the last call that polls.
    send_to_every_rank(&world);
    if meet_by_name(job, world.rank(), world.size()).is_err() {
        std::thread::sleep(PAUSE);
    }
}

/// MPICH sends each byte of an `MPI_Alltoallv` straight to its rank. An `MPI_Alltoall` may relay them.
fn send_to_every_rank(world: &SimpleCommunicator) {
    let counts = vec![1; world.size() as usize];
    let offsets: Vec<i32> = (0..world.size()).collect();
    let sent = vec![0_u8; counts.len()];
    let mut received = sent.clone();
    world.all_to_all_varcount_into(
        &Partition::new(&sent[..], &counts[..], &offsets[..]),
        &mut PartitionMut::new(&mut received[..], &counts[..], &offsets[..]),
    );
}

/// A barrier on a binary tree. A rank publishes its name once its children have, and all wait for rank 0's.
fn meet_by_name(job: i64, rank: i32, size: i32) -> Result<()> {
    let name = |rank| CString::new(format!("rma-window-{job:x}-{rank}")).expect("no zero byte");
    let start = Instant::now();
    let wait_for = |rank| {
        let mut port = [0; ffi::MPI_MAX_PORT_NAME as usize + 1];
        let (name, port) = (name(rank), port.as_mut_ptr());
        // SAFETY: MPI is running, and `port` has the room that it asks for.
        while unsafe { ffi::MPI_Lookup_name(name.as_ptr(), shim::INFO_NULL, port) } != 0
            && start.elapsed() < LOOKUP_LIMIT
        {
            std::thread::sleep(SHORTEST_PAUSE + start.elapsed() / 4);
        }
    };
    // SAFETY: MPI is running. Its versions differ on which of these communicators gets the errors.
    let _errors = unsafe {
        [
            ErrorsReturned::on(ffi::RSMPI_COMM_WORLD)?,
            ErrorsReturned::on(shim::COMM_SELF)?,
        ]
    };
    (2 * rank + 1..size).take(2).for_each(wait_for);
    let own_name = name(rank);
    // SAFETY: MPI is running, and both texts end in a zero byte.
    unsafe {
        call!(MPI_Publish_name(
            own_name.as_ptr(),
            shim::INFO_NULL,
            c"arrived".as_ptr()
        ))?
    };
    wait_for(0);
    Ok(())
}
