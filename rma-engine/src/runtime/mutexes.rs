//! Mutexes that any member of a group can hold, each kept in the memory of one member.

use super::allocation::Allocation;
use super::group::Group;
use crate::sync::queue_lock::{self, Cells};
use crate::sys::thread;
use crate::tools::{Operation, Span};
use crate::watchdog::Awaited;
use crate::{Address, Call, Error, Integer, Rank, Result, Rmw};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicU32, Ordering};

/// The most threads of one rank that sleep on a set's mutexes at once. More wait for a turn.
const WAITERS: usize = 64;
const FLAG_BYTES: usize = WAITERS * size_of::<i32>();

/// A set of fair mutexes. A waiter polls only its own memory.
///
/// A mutex is held by a rank, and any of its threads may unlock it. Locking it again is an error.
pub struct Mutexes {
    /// Each slice holds the flags that wake its rank's waiters, then each mutex's word and slots.
    memory: Allocation,
    slots: usize,
    /// For each member, the number of mutexes of the members before it. Then the total.
    before: Vec<usize>,
    /// For each mutex, the thread of this rank that holds it or is queueing for it, or 0.
    taken: Vec<AtomicU32>,
    flags_in_use: [AtomicBool; WAITERS],
}

/// One mutex of a set.
struct One<'a> {
    set: &'a Mutexes,
    owner: Rank,
    word: Address,
    taken: &'a AtomicU32,
}

fn mutex_bytes(slots: usize) -> usize {
    size_of::<i64>() + slots * size_of::<i32>()
}

impl Group {
    /// Makes `count` mutexes on this rank, and what the other members ask for on them. Collective.
    ///
    /// Each takes 8 to 16 bytes for every member of the group.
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
        let mut before = vec![0];
        for member in 0..self.size() {
            before.push(before[member] + (memory.bytes(member) - FLAG_BYTES) / mutex_bytes(slots));
        }
        let taken = (0..before[self.size()])
            .map(|_| AtomicU32::new(0))
            .collect();
        Ok(Mutexes {
            memory,
            slots,
            before,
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
        let one = self.one(owner, index)?;
        if one.taken.load(Ordering::Relaxed) == thread::number() {
            return Err(Error::BadMutex {
                owner,
                index,
                problem: "is already held by this thread".into(),
            });
        }
        if !one.claim() {
            self.wait_until(owner, || one.claim())?;
        }
        queue_lock::lock(&one).inspect_err(|_| one.taken.store(0, Ordering::Release))
    }

    /// Whether the calling thread has locked the mutex, and the mutex has not been unlocked since. Local.
    #[inline]
    pub fn is_held(&self, owner: Rank, index: usize) -> Result<bool> {
        Ok(self.one(owner, index)?.taken.load(Ordering::Relaxed) == thread::number())
    }

    /// Takes the mutex if it is free, and says whether it did. One-sided.
    pub fn try_lock(&self, owner: Rank, index: usize) -> Result<bool> {
        let _span = self.span(Operation::Lock, owner);
        let one = self.one(owner, index)?;
        if !one.claim() {
            return Ok(false);
        }
        let outcome = queue_lock::try_lock(&one);
        if outcome != Ok(true) {
            one.taken.store(0, Ordering::Release);
            // Callers spin on this, and the holder may be waiting for this rank.
            self.memory.runtime().progress();
        }
        outcome
    }

    /// Completes this rank's operations at every target, and releases the mutex. One-sided.
    #[inline]
    pub fn unlock(&self, owner: Rank, index: usize) -> Result<()> {
        let _span = self.span(Operation::Unlock, owner);
        let one = self.one(owner, index)?;
        if one.taken.load(Ordering::Relaxed) == 0 {
            return Err(Error::BadMutex {
                owner,
                index,
                problem: "is not held by this rank".into(),
            });
        }
        self.memory.runtime().fence_all()?;
        queue_lock::unlock(&one)?;
        one.taken.store(0, Ordering::Release);
        Ok(())
    }

    /// Waits for all members, and frees the set. Collective. Dropping it is as for an [`Allocation`].
    #[track_caller]
    pub fn free(self) -> Result<()> {
        self.memory.free()
    }

    /// Once the runtime stops, nobody would end the wait.
    fn wait_until(&self, owner: Rank, mut ready: impl FnMut() -> bool) -> Result<()> {
        let (network, mut done) = (&self.memory.runtime().parts.operations.network, false);
        network.wait_until(Awaited::MutexOf(owner), || {
            done = ready();
            done || network.is_stopping()
        });
        done.then_some(()).ok_or(Error::Stopped)
    }

    #[inline(always)]
    fn span(&self, operation: Operation, owner: Rank) -> Option<Span<'_>> {
        self.memory.runtime().span(operation, 0, Some(owner))
    }

    #[inline(always)]
    fn one(&self, owner: Rank, index: usize) -> Result<One<'_>> {
        self.memory.runtime().node().check_rank(owner)?;
        let outside = || Error::BadGroup {
            rank: owner,
            problem: "is not in the mutexes' group",
        };
        let member = self.memory.group().member_of(owner).ok_or_else(outside)?;
        let taken = &self.taken[self.before[member]..self.before[member + 1]];
        let missing = || Error::BadMutex {
            owner,
            index,
            problem: format!("does not exist: that rank has {}", taken.len()),
        };
        let taken = taken.get(index).ok_or_else(missing)?;
        let word = self.memory.address(member) + FLAG_BYTES + index * mutex_bytes(self.slots);
        Ok(One {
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

    fn flag(&self, member: usize, flag: usize) -> Address {
        self.memory.address(member) + flag * size_of::<i32>()
    }
}

impl One<'_> {
    /// Makes this thread the one that takes the mutex for its rank.
    #[inline]
    fn claim(&self) -> bool {
        self.taken
            .compare_exchange(0, thread::number(), Ordering::Acquire, Ordering::Relaxed)
            .is_ok()
    }
}

impl Cells for One<'_> {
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
        let slot = self.word + mutex_bytes(ticket as usize % self.set.slots);
        self.set.update(self.owner, slot, Rmw::Swap(value))
    }

    #[inline(never)]
    fn sleep(&self, announce: impl FnOnce(i32) -> Result<bool>) -> Result<()> {
        let (set, mut flag) = (self.set, 0);
        let (rank, me) = (set.memory.runtime().rank(), set.memory.group().member());
        set.wait_until(self.owner, || {
            flag = set
                .flags_in_use
                .iter()
                .position(|used| !used.swap(true, Ordering::Acquire))
                .unwrap_or(WAITERS);
            flag < WAITERS
        })?;
        let outcome = announce((me * WAITERS + flag + 1) as i32).and_then(|must_wait| {
            if must_wait {
                // SAFETY: the flag is in this rank's own slice, and aligned.
                let raised = unsafe { AtomicI32::from_ptr(set.flag(me, flag) as *mut i32) };
                set.wait_until(self.owner, || raised.load(Ordering::Acquire) != 0)?;
                set.update(rank, set.flag(me, flag), Rmw::Swap(0_i32))?;
            }
            Ok(())
        });
        set.flags_in_use[flag].store(false, Ordering::Release);
        outcome
    }

    #[inline(never)]
    fn wake(&self, waiter: i32) -> Result<()> {
        let (member, flag) = (
            (waiter as usize - 1) / WAITERS,
            (waiter as usize - 1) % WAITERS,
        );
        let rank = self.set.memory.group().ranks()[member];
        self.set
            .update(rank, self.set.flag(member, flag), Rmw::Swap(1_i32))
            .map(drop)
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
