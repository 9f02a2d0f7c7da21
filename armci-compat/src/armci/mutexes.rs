//! The world's set of mutexes, and the table of all sets, which `armcix` also uses.

use crate::call::Call;
use crate::mutex_set::MutexSet;
use rma_engine::{Error, Group};
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::Ordering;

impl Call {
    /// Makes a set, and adds it to the table. Returns NULL on every member if the set does not fit.
    /// Collective.
    pub(crate) fn create_mutexes(self, group: &Group, count: c_int) -> *mut MutexSet {
        let _entered = self.enter();
        match group.mutexes(self.count("the count of mutexes", count)) {
            Ok(set) => {
                let mut set = Box::new(MutexSet::new(set));
                let address = &raw mut *set;
                self.state().mutex_sets.lock().insert(address.addr(), set);
                address
            }
            Err(error @ (Error::OutOfMemory { .. } | Error::Resource { .. })) => {
                self.report(error);
                null_mut()
            }
            Err(error) => self.fail(error),
        }
    }

    /// Takes a set out of the table, and frees it. Collective over the set's group.
    pub(crate) fn destroy_mutexes(self, set: *mut MutexSet) -> c_int {
        let _entered = self.enter();
        let set = self.pointer_or_null("set", set);
        let Some(set) = self.state().mutex_sets.lock().remove(&set.addr()) else {
            self.fail("there are no such mutexes")
        };
        self.unwrap(set.free());
        0
    }

    /// Checks the arguments that name one mutex, and runs `action` on its set, owner and index.
    ///
    /// # Safety
    /// `set` is NULL, or came from `create_mutexes` and has not been destroyed.
    #[inline(always)]
    pub(crate) unsafe fn on_mutex<T>(
        self,
        set: *mut MutexSet,
        mutex: c_int,
        proc: c_int,
        action: impl FnOnce(&MutexSet, rma_engine::Rank, usize) -> Result<T, Error>,
    ) -> T {
        let set = self.pointer_or_null("set", set);
        // SAFETY: a set that has not been destroyed is still in `mutex_sets`, which boxes it.
        let Some(set) = (unsafe { set.as_ref() }) else {
            self.fail("no mutexes have been created")
        };
        let owner = self.rank(proc);
        let index = self.count("the mutex", mutex);
        self.unwrap(action(set, owner, index))
    }
}

/// Makes count mutexes on this rank. Collective over the world, and counts may differ or be 0.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Create_mutexes(count: c_int) -> c_int {
    let call = Call("ARMCI_Create_mutexes");
    let state = call.state();
    if !state.mutexes.load(Ordering::Acquire).is_null() {
        call.fail("mutexes exist already: destroy them first");
    }
    let set = call.create_mutexes(&state.world.members, count);
    state.mutexes.store(set, Ordering::Release);
    set.is_null().into()
}

/// Frees the mutexes that ARMCI_Create_mutexes made. Collective over the world.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Destroy_mutexes() -> c_int {
    let call = Call("ARMCI_Destroy_mutexes");
    call.destroy_mutexes(call.state().mutexes.swap(null_mut(), Ordering::AcqRel))
}

/// Waits for a mutex of proc, behind those who asked earlier. The thread that holds it may lock it again.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Lock(mutex: c_int, proc: c_int) {
    let call = Call("ARMCI_Lock");
    let set = call.state().mutexes.load(Ordering::Acquire);
    // SAFETY: the state holds NULL or a live set.
    unsafe { call.on_mutex(set, mutex, proc, MutexSet::lock) }
}

/// Completes this rank's operations at every target, and undoes one ARMCI_Lock. The mutex is released
/// once every lock of its holder has been undone.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Unlock(mutex: c_int, proc: c_int) {
    let call = Call("ARMCI_Unlock");
    let set = call.state().mutexes.load(Ordering::Acquire);
    let unlock = |set: &MutexSet, owner, index| set.unlock(&call.state().runtime, owner, index);
    // SAFETY: the state holds NULL or a live set.
    unsafe { call.on_mutex(set, mutex, proc, unlock) }
}
