//! Which threads may call MPI, and when.

use crate::sys::thread::{self, is_background};
use mpi::Threading;
use parking_lot::{ReentrantMutex, ReentrantMutexGuard};
use rma_window::raw::{Limits, at_finalize, before_finalize};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

static SERIALIZED: AtomicBool = AtomicBool::new(false);

/// Keeps other threads out of the engine's MPI calls while the result is held.
///
/// The lock is taken only where MPI's own locking is not enough. That is under `MPI_THREAD_SERIALIZED`,
/// and under an MPI that turns its locks off in `MPI_Finalize`, where the engine may still have to stop.
#[inline]
pub(crate) fn serialize() -> Option<ReentrantMutexGuard<'static, ()>> {
    static CALLS: ReentrantMutex<()> = ReentrantMutex::new(());
    SERIALIZED.load(Ordering::Relaxed).then(|| CALLS.lock())
}

/// MPICH aborts if a thread is inside it as `MPI_Finalize` turns its locks off. So the engine's other
/// threads stay out from just before then until MPI's first callback.
fn keep_threads_out() {
    thread_local!(static HELD: Cell<Option<ReentrantMutexGuard<'static, ()>>> = const { Cell::new(None) });
    HELD.set(serialize());
    // SAFETY: MPI is running, and this thread is about to finalise it.
    unsafe { at_finalize(|| HELD.set(None)) };
}

/// The level that MPI granted to this process, and the thread that started the runtime.
#[derive(Clone, Copy)]
pub(crate) struct ThreadLevel {
    level: Threading,
    starter: u32,
}

impl ThreadLevel {
    pub fn query() -> ThreadLevel {
        let level = mpi::environment::threading_support();
        let starter = thread::number();
        let needs_lock =
            level == Threading::Serialized || Limits::of_this_mpi().finalize_stops_locking;
        SERIALIZED.store(needs_lock, Ordering::Relaxed);
        before_finalize(keep_threads_out);
        ThreadLevel { level, starter }
    }

    pub fn is_multiple(self) -> bool {
        self.level == Threading::Multiple
    }

    pub fn is_serialized(self) -> bool {
        self.level == Threading::Serialized
    }

    /// Whether this thread is the only one of the program that can call MPI.
    pub fn is_only_caller(self) -> bool {
        self.level < Threading::Serialized || thread::is_only_program_thread()
    }

    /// Whether this thread started the runtime.
    #[inline]
    pub fn is_starter(self) -> bool {
        thread::number() == self.starter
    }

    /// Whether this thread may call MPI. The application serialises its own threads, but cannot do
    /// so for the engine's.
    #[inline]
    pub fn may_call(self) -> bool {
        match self.level {
            Threading::Multiple => true,
            Threading::Serialized => !is_background(),
            _ => self.is_starter(),
        }
    }
}
