//! Global memory for MPI programs: the engine under `ga-core` and `libarmci`.
//!
//! A [`Runtime`] spans a communicator. Any [`Group`] of its ranks can make an [`Allocation`], to
//! which every member contributes a slice. Any member can then put to, get from and accumulate into
//! any slice without its owner taking part.
//!
//! ```no_run
//! use rma_engine::{Op, Runtime, Shape};
//!
//! let mpi = mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap().0;
//! let runtime = Runtime::start(&mpi.world())?;
//! let world = runtime.world();
//! let memory = world.allocate(8)?;
//! let next = (world.member() + 1) % world.size();
//! let mut value = 7_u64;
//! let local = (&raw mut value).cast();
//! let target = world.ranks()[next];
//! let remote = memory.address(next);
//! // SAFETY: `value` holds 8 bytes, and no reference to the allocation exists.
//! unsafe { runtime.transfer(Op::Put, local, target, remote, Shape::bytes(8), None)? };
//! world.sync()?;
//! memory.free()?;
//! runtime.shutdown()?;
//! # Ok::<(), rma_engine::Error>(())
//! ```
//!
//! # Promises
//!
//! 1. **Order.** One rank's blocking operations on one target take effect in program order. A
//!    nonblocking operation sees the blocking ones before it, and counts as blocking once it is complete.
//! 2. **Completion.** [`Runtime::wait`] means that the local buffer is free, and a write then lands
//!    with no further call. [`Runtime::fence`] means that it has landed.
//! 3. **Atomicity.** Accumulates and read-modify-writes are atomic per element against each other.
//!    On [`Route::Rma`] a swap is atomic against swaps, but MPI does not promise that against sums.
//! 4. **Races** between puts and gets leave undefined values in those cells, and harm nothing else.
//! 5. **Progress.** An operation completes while its target computes, except on [`Route::Rma`], and
//!    where neither UCX nor `MPI_THREAD_MULTIPLE` allows a helper thread.
//! 6. **Cost** does not depend on the number of live allocations.
//! 7. **Failure.** A collective that fails does so on every member, with the same [`Error`].
//!
//! Two faults cannot be reported to every rank, and end the job with a message: members that call
//! different collectives, and a message that the network fails to deliver. A wait that lasts two
//! minutes says what it waits for, and goes on.

// Each group of modules is one layer, and imports only from the layers after it.
mod runtime;

mod tools;

mod operations;

mod allocation;

mod collective;

mod transport;

mod heap;

mod kernel;
mod node;

mod watchdog;

mod settings;

mod mpi;

mod shape;
mod sync;
mod sys;

mod call;
mod error;

mod types;

mod element;

pub use call::Call;
pub use element::{Integer, Scale};
pub use error::{Error, Result};
pub use operations::copy_local;
pub use rma_window::raw::abort;
pub use runtime::{Allocation, Group, Mutexes, Runtime, Setup, wants_helper_thread};
pub use settings::{Setting, settings};
pub use shape::{Level, MAX_LEVELS, Shape};
#[doc(hidden)]
pub use sys::thread::with_census;
#[doc(hidden)]
pub use tools::profile_format;
pub use types::{Address, Handle, IoVector, Op, Rank, Rmw, Route};
#[doc(hidden)]
pub use watchdog::{Awaited, Watch};
