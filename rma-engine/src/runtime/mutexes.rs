//! Mutexes that any member of a group can hold, each kept in the memory of one member.

use super::allocation::Allocation;
use super::group::Group;
use crate::sync::queue_lock::{self, Cells};
use crate::sys::thread;
use crate::tools::{Operation, Span};
use crate::watchdog::Awaited;
use crate::{Address, Call, Error, Integer, Rank, Result, Rmw};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicU32, Ordering};

/// The most threads of one rank that sleep on a set's mutexes at once. Each needs a flag, by which it
/// is woken. Further threads wait for a free flag.
const WAITERS: usize = 64;
const FLAG_BYTES: usize = WAITERS * size_of::<i32>();

/// No thread has this [number](thread::number).
const NO_THREAD: u32 = 0;

/// A set of fair mutexes. A waiter polls only its own memory.
///
/// A mutex is held by a rank, and any of its threads may unlock it. Locking it again is an error.
pub struct Mutexes {
    /// Each slice holds the flags that wake its rank's waiters, then each mutex's word and slots.
    memory: Allocation,
    /// The number of slots in each mutex's ring.
    slots: usize,
    /// For each member, the index of its first mutex in `taken`. The last entry is the total.
    first_mutex: Vec<usize>,
    /// For each mutex, the thread of this rank that holds it or is queueing for it, or [`NO_THREAD`].
    taken: Vec<AtomicU32>,
    flags_in_use: [AtomicBool; WAITERS],
}

/// One mutex of a set.
struct OneMutex<'a> {
    set: &'a Mutexes,
    owner: Rank,
    /// The address of the mutex's word. Its slots follow.
    word: Address,
    taken: &'a AtomicU32,
}

/// A sleeping thread: a member of the group, and the flag that the thread polls.
struct Waiter {
    member: usize,
    flag: usize,
}

impl Waiter {
    /// The positive number that stands for the waiter in a slot.
    fn name(&self) -> i32 {
        (self.member * WAITERS + self.flag + 1) as i32
    }

    fn named(name: i32) -> Waiter {
        let index = name as usize - 1;
        Waiter {
            member: index / WAITERS,
            flag: index % WAITERS,
        }
    }
}

/// The size of a word and `slots` slots.
fn mutex_bytes(slots: usize) -> usize {
    size_of::<i64>() + slots * size_of::<i32>()
}

impl Group {
    /// Makes `count` mutexes on this rank. Each member passes its own count. Collective.
    ///
    /// Each mutex takes 8 to 16 bytes for every member of the group.
    #[track_caller]
    pub fn mutexes(&self, count: usize) -> Result<Mutexes> {
        let _call = Call::enter("Group::mutexes");
        let slots = queue_lock::slots(self.size());
        let memory = self.allocate(
            count
                .saturating_mul(mutex_bytes(slots))
                .saturating_add(FLAG_BYTES),
        )?;
        // SAFETY: the slice is this rank's own, and no member uses it before the sync.
        unsafe {
            (memory.address(self.member()) as *mut u8).write_bytes(0, memory.bytes(self.member()))
        };
        self.sync()?;
        let mut first_mutex = vec![0];
        for member in 0..self.size() {
            let count = (memory.bytes(member) - FLAG_BYTES) / mutex_bytes(slots);
            first_mutex.push(first_mutex[member] + count);
        }
        let taken = (0..first_mutex[self.size()])
            .map(|_| AtomicU32::new(NO_THREAD))
            .collect();
        Ok(Mutexes {
            memory,
            slots,
            first_mutex,
            taken,
            flags_in_use: [const { AtomicBool::new(false) }; WAITERS],
        })
    }
}

impl Mutexes {
    /// Waits for mutex `index` of `owner`, behind those who asked earlier. One-sided.
    #[inline]
    pub fn lock(&self, owner: Rank, index: usize) -> Result<()> {
        let _span = self.span(Operation::Lock, owner);
        let mutex = self.find(owner, index)?;
        if mutex.taken.load(Ordering::Relaxed) == thread::number() {
            return Err(Error::BadMutex {
                owner,
                index,
                problem: "is already held by this thread".into(),
            });
        }
        if !mutex.claim() {
            self.wait_until(owner, || mutex.claim())?;
        }
        queue_lock::lock(&mutex).inspect_err(|_| mutex.taken.store(NO_THREAD, Ordering::Release))
    }

    /// Whether the calling thread has locked the mutex, and the mutex has not been unlocked since. Local.
    #[inline]
    pub fn is_held(&self, owner: Rank, index: usize) -> Result<bool> {
        Ok(self.find(owner, index)?.taken.load(Ordering::Relaxed) == thread::number())
    }

    /// Takes the mutex if it is free, and says whether it did. One-sided.
    pub fn try_lock(&self, owner: Rank, index: usize) -> Result<bool> {
        let _span = self.span(Operation::Lock, owner);
        let mutex = self.find(owner, index)?;
        if !mutex.claim() {
            return Ok(false);
        }
        let outcome = queue_lock::try_lock(&mutex);
        if outcome != Ok(true) {
            mutex.taken.store(NO_THREAD, Ordering::Release);
            // Callers spin on this, and the holder may be waiting for this rank.
            self.memory.runtime().progress();
        }
        outcome
    }

    /// Completes this rank's operations at every target, and releases the mutex. One-sided.
    #[inline]
    pub fn unlock(&self, owner: Rank, index: usize) -> Result<()> {
        let _span = self.span(Operation::Unlock, owner);
        let mutex = self.find(owner, index)?;
        if mutex.taken.load(Ordering::Relaxed) == NO_THREAD {
            return Err(Error::BadMutex {
                owner,
                index,
                problem: "is not held by this rank".into(),
            });
        }
        self.memory.runtime().fence_all()?;
        queue_lock::unlock(&mutex)?;
        mutex.taken.store(NO_THREAD, Ordering::Release);
        Ok(())
    }

    /// Waits for all members, and frees the set. Collective. Dropping it is as for an [`Allocation`].
    #[track_caller]
    pub fn free(self) -> Result<()> {
        self.memory.free()
    }

    /// Waits until `ready` returns true. Fails once the runtime stops, since nobody would end the wait then.
    fn wait_until(&self, owner: Rank, mut ready: impl FnMut() -> bool) -> Result<()> {
        let network = &self.memory.runtime().parts.operations.network;
        let mut done = false;
        network.wait_until(Awaited::MutexOf(owner), || {
            done = ready();
            done || network.is_stopping()
        });
        if done { Ok(()) } else { Err(Error::Stopped) }
    }

    #[inline(always)]
    fn span(&self, operation: Operation, owner: Rank) -> Option<Span<'_>> {
        self.memory.runtime().span(operation, 0, Some(owner))
    }

    #[inline(always)]
    fn find(&self, owner: Rank, index: usize) -> Result<OneMutex<'_>> {
        self.memory.runtime().node().check_rank(owner)?;
        let outside = || Error::BadGroup {
            rank: owner,
            problem: "is not in the mutexes' group",
        };
        let member = self.memory.group().member_of(owner).ok_or_else(outside)?;
        let taken = &self.taken[self.first_mutex[member]..self.first_mutex[member + 1]];
        let missing = || Error::BadMutex {
            owner,
            index,
            problem: format!("does not exist: that rank has {}", taken.len()),
        };
        let taken = taken.get(index).ok_or_else(missing)?;
        let word = self.memory.address(member) + FLAG_BYTES + index * mutex_bytes(self.slots);
        Ok(OneMutex {
            set: self,
            owner,
            word,
            taken,
        })
    }

    #[inline(never)]
    fn update<T: Integer>(&self, target: Rank, address: Address, update: Rmw<T>) -> Result<T> {
        // SAFETY: the address is in the set's own memory, which is only ever used atomically.
        unsafe {
            self.memory
                .runtime()
                .read_modify_write(update, target, address)
        }
    }

    fn flag_address(&self, waiter: &Waiter) -> Address {
        self.memory.address(waiter.member) + waiter.flag * size_of::<i32>()
    }

    /// Reserves one of this rank's flags, and waits for a free flag if need be.
    fn reserve_flag(&self, owner: Rank) -> Result<usize> {
        let mut flag = None;
        self.wait_until(owner, || {
            let try_reserve = |in_use: &AtomicBool| !in_use.swap(true, Ordering::Acquire);
            flag = self.flags_in_use.iter().position(try_reserve);
            flag.is_some()
        })?;
        Ok(flag.expect("the wait ended with a flag"))
    }

    /// Waits until the flag of `waiter`, which is on this rank, has been raised. Then lowers the flag.
    fn wait_for_flag(&self, owner: Rank, waiter: &Waiter) -> Result<()> {
        let address = self.flag_address(waiter);
        // SAFETY: the flag is in this rank's own slice, and aligned.
        let raised = unsafe { AtomicI32::from_ptr(address as *mut i32) };
        self.wait_until(owner, || raised.load(Ordering::Acquire) != 0)?;
        self.update(self.memory.runtime().rank(), address, Rmw::Swap(0_i32))?;
        Ok(())
    }
}

impl OneMutex<'_> {
    /// Tries to make this thread the only thread of its rank that holds the mutex or queues for it.
    #[inline]
    fn claim(&self) -> bool {
        self.taken
            .compare_exchange(
                NO_THREAD,
                thread::number(),
                Ordering::Acquire,
                Ordering::Relaxed,
            )
            .is_ok()
    }
}

impl Cells for OneMutex<'_> {
    type Error = Error;

    #[inline(always)]
    fn add_to_word(&self, step: i64) -> Result<i64> {
        if self.set.memory.group().members.spans_nodes() {
            return self.set.update(self.owner, self.word, Rmw::FetchAdd(step));
        }
        // SAFETY: on one node the word is mapped and aligned, and every member updates it this way.
        Ok(unsafe { AtomicI64::from_ptr(self.word as *mut i64) }.fetch_add(step, Ordering::SeqCst))
    }

    fn swap_slot(&self, ticket: u32, value: i32) -> Result<i32> {
        let index = ticket as usize % self.set.slots;
        let slot = self.word + size_of::<i64>() + index * size_of::<i32>();
        self.set.update(self.owner, slot, Rmw::Swap(value))
    }

    #[inline(never)]
    fn sleep(&self, announce: impl FnOnce(i32) -> Result<bool>) -> Result<()> {
        let set = self.set;
        let waiter = Waiter {
            member: set.memory.group().member(),
            flag: set.reserve_flag(self.owner)?,
        };
        let outcome = match announce(waiter.name()) {
            Ok(true) => set.wait_for_flag(self.owner, &waiter),
            Ok(false) => Ok(()),
            Err(error) => Err(error),
        };
        set.flags_in_use[waiter.flag].store(false, Ordering::Release);
        outcome
    }

    #[inline(never)]
    fn wake(&self, waiter: i32) -> Result<()> {
        let waiter = Waiter::named(waiter);
        let rank = self.set.memory.group().ranks()[waiter.member];
        self.set
            .update(rank, self.set.flag_address(&waiter), Rmw::Swap(1_i32))?;
        Ok(())
    }
}

impl std::fmt::Debug for Mutexes {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            out,
            "Mutexes({} in all, {:?})",
            self.taken.len(),
            self.memory.group()
        )
    }
}
