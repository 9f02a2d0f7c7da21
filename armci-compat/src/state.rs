//! What the library holds between the first `ARMCI_Init` and the last `ARMCI_Finalize`.

use crate::call::{Call, mpi_is_running, set_reported_rank};
use crate::group::{GroupEntry, NO_KEY};
use crate::mutex_set::MutexSet;
use mpi::ffi::{self, MPI_Comm};
use mpi::raw::FromRaw;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use parking_lot::{Mutex, RwLock};
use rma_engine::{Awaited, Runtime, Watch};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Once};

pub struct State {
    pub runtime: Runtime,
    pub world: Arc<GroupEntry>,
    /// The key of the default group, or `NO_KEY` if this rank is not in it.
    pub default: AtomicUsize,
    /// The live groups, by their keys.
    pub groups: RwLock<BTreeMap<usize, Arc<GroupEntry>>>,
    /// The freed groups that still have allocations, by their keys.
    pub freed_groups: Mutex<BTreeMap<usize, Arc<GroupEntry>>>,
    /// This rank's addresses in the allocations that the whole world made. Only ComEx's interface
    /// keeps them: there `ARMCI_Free` must tell them from the default group's allocations.
    pub world_allocations: Mutex<BTreeSet<usize>>,
    /// The parent of the groups' communicators. The application never sees it.
    pub comm: MPI_Comm,
    /// The live sets of mutexes, by their addresses.
    pub mutex_sets: Mutex<BTreeMap<usize, Box<MutexSet>>>,
    /// The set that `ARMCI_Create_mutexes` made.
    pub mutexes: AtomicPtr<MutexSet>,
    /// True from `ARMCI_Init_mpi_comm` until the next plain Init or allocation. A plain Init is one
    /// that names no communicator. In that interval it needs no Finalize of its own.
    pub expects_plain_init: AtomicBool,
}

/// A group's entry, for the length of one call. The world's entry is borrowed, so that its
/// collectives pay for neither the table's lock nor the `Arc`'s count.
pub type GroupRef = Cow<'static, Arc<GroupEntry>>;

static STATE: AtomicPtr<State> = AtomicPtr::new(ptr::null_mut());

/// The state, if the library is initialised.
#[inline(always)]
pub fn current() -> Option<&'static State> {
    // SAFETY: only the last Finalize frees the state, and no other call may overlap that Finalize.
    unsafe { STATE.load(Ordering::Acquire).as_ref() }
}

/// This process's rank in ARMCI's world, or in MPI's world while ARMCI is not running.
pub fn own_world_rank() -> i32 {
    match current() {
        Some(state) => state.runtime.rank().0 as i32,
        None => SimpleCommunicator::world().rank(),
    }
}

/// The size of ARMCI's world, or of MPI's world while ARMCI is not running.
pub fn world_size() -> i32 {
    match current() {
        Some(state) => state.runtime.size() as i32,
        None => SimpleCommunicator::world().size(),
    }
}

impl Call {
    #[inline(always)]
    pub fn state(self) -> &'static State {
        current().unwrap_or_else(|| self.fail("called before ARMCI_Init, or after ARMCI_Finalize"))
    }

    /// Completes this rank's operations at every target.
    #[inline]
    pub fn fence_all(self) {
        self.unwrap(self.state().runtime.fence_all());
    }

    /// The live group with this key, or `None` for `NO_KEY`. Any other key ends the job.
    pub fn group_by_key(self, key: usize) -> Option<GroupRef> {
        let state = self.state();
        if key == state.world.key {
            return Some(Cow::Borrowed(&state.world));
        }
        let found = state.groups.read().get(&key).cloned();
        match found {
            Some(entry) => Some(Cow::Owned(entry)),
            None if key == NO_KEY => None,
            None => self.fail("the group has been freed, or was never made"),
        }
    }

    /// Collective over `comm`.
    pub fn duplicate(self, comm: MPI_Comm) -> MPI_Comm {
        let _watch = Watch::begin(Awaited::Members);
        let mut copy = comm;
        // SAFETY: `comm` is live. It is `MPI_COMM_WORLD`, or the communicator that the application
        // must keep live during its Init call.
        self.mpi(unsafe { ffi::MPI_Comm_dup(comm, &mut copy) });
        copy
    }

    /// Wraps the application's communicator for rsmpi, without taking ownership.
    fn borrow(self, comm: MPI_Comm) -> ManuallyDrop<SimpleCommunicator> {
        // SAFETY: MPI never writes its constants. Any other handle is live, and is not freed
        // through the result.
        ManuallyDrop::new(unsafe {
            if comm == ffi::RSMPI_COMM_WORLD {
                SimpleCommunicator::world()
            } else if comm == ffi::RSMPI_COMM_SELF {
                SimpleCommunicator::self_comm()
            } else if comm == ffi::RSMPI_COMM_NULL {
                self.fail("the communicator is MPI_COMM_NULL")
            } else {
                SimpleCommunicator::from_raw(comm)
            }
        })
    }

    /// Starts the library on the ranks of `given`. Collective over them.
    pub fn start(self, given: MPI_Comm) -> &'static State {
        // The runtime starts first, so that its watchdog sees a rank that never arrives.
        let runtime = self.unwrap(Runtime::start(&*self.borrow(given)));
        let comm = self.duplicate(given);
        let world = GroupEntry::new(runtime.world(), self.duplicate(given));
        set_reported_rank(Some(runtime.rank()));
        Runtime::set_armci(Some(runtime.clone()));
        if runtime.rank().0 == 0 {
            self.mention_progress_ranks(runtime.size());
        }
        let state = Box::new(State {
            default: world.key.into(),
            groups: RwLock::new([(world.key, world.clone())].into()),
            runtime,
            world,
            comm,
            freed_groups: Mutex::default(),
            world_allocations: Mutex::default(),
            mutex_sets: Mutex::default(),
            mutexes: AtomicPtr::default(),
            expects_plain_init: false.into(),
        });
        STATE.store(Box::into_raw(state), Ordering::Release);
        self.state()
    }

    /// Warns once if the job script was written for ComEx's progress ranks. Such a script starts
    /// extra ranks that only serve transfers, and here those ranks run the program too.
    fn mention_progress_ranks(self, ranks: usize) {
        const VARIABLE: &str = "GA_NUM_PROGRESS_RANKS_PER_NODE";
        static ONCE: Once = Once::new();
        if std::env::var_os(VARIABLE).is_some_and(|value| !value.is_empty()) {
            ONCE.call_once(|| self.report(format_args!(
                "{VARIABLE} is set, but ga-rs has no progress ranks, so all {ranks} ranks work. \
                 If the program needs a certain number of working ranks, start that many, and unset the variable."
            )));
        }
    }

    /// Stops the library, and frees whatever the application has not freed. Collective.
    pub fn stop(self) {
        let _entered = self.enter();
        self.unwrap(self.state().runtime.shutdown());
        // SAFETY: `start` made the pointer with `Box::into_raw`, and no other call overlaps this one.
        let state = unsafe { Box::from_raw(STATE.swap(ptr::null_mut(), Ordering::AcqRel)) };
        set_reported_rank(None);
        Runtime::set_armci(None);
        if mpi_is_running() {
            let groups = state.groups.read();
            let group_comms = groups.values().map(|entry| entry.comm);
            for mut comm in group_comms.chain([state.comm]) {
                // SAFETY: each communicator is live, and the library's own.
                self.mpi(unsafe { ffi::MPI_Comm_free(&mut comm) });
            }
        }
    }
}
