//! What the library holds between the first `ARMCI_Init` and the last `ARMCI_Finalize`.

use crate::call::{Call, mpi_is_running, set_reported_rank};
use crate::group::GroupEntry;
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
    /// The key of the default group, or 0 if this rank is not in it.
    pub default: AtomicUsize,
    /// The live groups, by their keys.
    pub groups: RwLock<BTreeMap<usize, Arc<GroupEntry>>>,
    /// The freed groups that still have allocations, by their keys.
    pub freed_groups: Mutex<BTreeMap<usize, Arc<GroupEntry>>>,
    /// Where the default group decides who frees: this rank's addresses in the world's allocations.
    pub of_world: Mutex<BTreeSet<usize>>,
    /// The parent of the groups' communicators. The application never sees it.
    pub comm: MPI_Comm,
    /// The live sets of mutexes, by their addresses.
    pub mutex_sets: Mutex<BTreeMap<usize, Box<MutexSet>>>,
    /// The set that `ARMCI_Create_mutexes` made.
    pub mutexes: AtomicPtr<MutexSet>,
    /// Set from `ARMCI_Init_mpi_comm` until the next Init or allocation.
    pub expects_plain_init: AtomicBool,
}

/// The world is borrowed, which spares its collectives four atomic operations.
pub type GroupRef = Cow<'static, Arc<GroupEntry>>;

static STATE: AtomicPtr<State> = AtomicPtr::new(ptr::null_mut());

/// The state, if the library is initialised.
#[inline(always)]
pub fn current() -> Option<&'static State> {
    // SAFETY: only the last Finalize frees it, and no other call may overlap that one.
    unsafe { STATE.load(Ordering::Acquire).as_ref() }
}

/// This process's place in ARMCI's world, or in MPI's while there is none.
pub fn rank_and_size() -> (i32, i32) {
    match current() {
        Some(state) => (state.runtime.rank().0 as i32, state.runtime.size() as i32),
        None => (
            SimpleCommunicator::world().rank(),
            SimpleCommunicator::world().size(),
        ),
    }
}

impl Call {
    #[inline(always)]
    pub fn state(self) -> &'static State {
        current().unwrap_or_else(|| self.fail("called before ARMCI_Init, or after ARMCI_Finalize"))
    }

    /// `None` for the key 0, of a group that this rank is not in.
    pub fn group_by_key(self, key: usize) -> Option<GroupRef> {
        let state = self.state();
        if key == state.world.key {
            return Some(Cow::Borrowed(&state.world));
        }
        let found = state.groups.read().get(&key).cloned().map(Cow::Owned);
        (key != 0).then(|| {
            found.unwrap_or_else(|| self.fail("the group has been freed, or was never made"))
        })
    }

    pub fn duplicate(self, comm: MPI_Comm) -> MPI_Comm {
        let _watch = Watch::begin(Awaited::Members);
        let mut copy = comm;
        // SAFETY: MPI checks the handle.
        self.mpi(unsafe { ffi::MPI_Comm_dup(comm, &mut copy) });
        copy
    }

    fn borrow(self, comm: MPI_Comm) -> ManuallyDrop<SimpleCommunicator> {
        // SAFETY: MPI never writes its constants. Any other handle is live, and is not freed through the result.
        ManuallyDrop::new(unsafe {
            match comm {
                _ if comm == ffi::RSMPI_COMM_WORLD => SimpleCommunicator::world(),
                _ if comm == ffi::RSMPI_COMM_SELF => SimpleCommunicator::self_comm(),
                _ if comm == ffi::RSMPI_COMM_NULL => self.fail("the communicator is MPI_COMM_NULL"),
                _ => SimpleCommunicator::from_raw(comm),
            }
        })
    }

    /// Collective over `given`.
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
            of_world: Mutex::default(),
            mutex_sets: Mutex::default(),
            mutexes: AtomicPtr::default(),
            expects_plain_init: false.into(),
        });
        STATE.store(Box::into_raw(state), Ordering::Release);
        self.state()
    }

    /// A job script for ComEx's progress ranks starts more ranks than its program expects to work.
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

    /// Collective. Frees all that the application has not.
    pub fn stop(self) {
        let _entered = self.enter();
        self.unwrap(self.state().runtime.shutdown());
        // SAFETY: `start` made it with `Box::into_raw`, and no other call overlaps this one.
        let state = unsafe { Box::from_raw(STATE.swap(ptr::null_mut(), Ordering::AcqRel)) };
        set_reported_rank(None);
        Runtime::set_armci(None);
        if mpi_is_running() {
            for mut comm in state
                .groups
                .read()
                .values()
                .map(|entry| entry.comm)
                .chain([state.comm])
            {
                // SAFETY: each is live, and the library's own.
                self.mpi(unsafe { ffi::MPI_Comm_free(&mut comm) });
            }
        }
    }
}
