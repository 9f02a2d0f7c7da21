//! The locks that make accumulates and read-modify-writes atomic.
//!
//! Each rank has 64 locks, dealt round-robin to 64 KiB stripes of its memory. Every process maps a
//! segment at a multiple of [`PERIOD`], so all of them find the same lock for the same byte.

use super::atomic::{AtomicU32, Ordering};

const STRIPE_SHIFT: u32 = 16;

/// The distance after which the locks repeat.
pub const PERIOD: usize = 64 << STRIPE_SHIFT;

#[derive(Default)]
#[repr(C, align(64))]
struct Lock(AtomicU32);

/// One rank's locks. All zero bytes mean unlocked.
#[repr(C)]
pub struct Stripes([Lock; 64]);

impl Default for Stripes {
    fn default() -> Stripes {
        Stripes(std::array::from_fn(|_| Lock::default()))
    }
}

/// The lock of one byte, as a bit.
#[inline(always)]
pub fn of_byte(address: usize) -> u64 {
    1 << ((address >> STRIPE_SHIFT) % 64)
}

/// The locks of `len` bytes from `address`, one bit each. `len` is not 0.
#[inline(always)]
pub fn covering(address: usize, len: usize) -> u64 {
    let first_stripe = address >> STRIPE_SHIFT;
    let last_stripe = (address + len - 1) >> STRIPE_SHIFT;
    // One low bit for each stripe, up to all 64. The rotation moves the lowest to the first stripe's lock.
    let run = u64::MAX >> 63_usize.saturating_sub(last_stripe - first_stripe);
    run.rotate_left(first_stripe as u32)
}

impl Stripes {
    /// Runs `update` while holding the locks in `set`, and calls `pause` while waiting for one.
    ///
    /// Locks are taken in ascending order and `update` waits for nothing, so there is no deadlock.
    #[inline(always)]
    pub fn with<T>(&self, set: u64, mut pause: impl FnMut(), update: impl FnOnce() -> T) -> T {
        self.for_each(set, |lock| {
            while lock
                .compare_exchange(0, 1, Ordering::Acquire, Ordering::Relaxed)
                .is_err()
            {
                while lock.load(Ordering::Relaxed) != 0 {
                    pause();
                }
            }
        });
        let result = update();
        self.for_each(set, |lock| lock.store(0, Ordering::Release));
        result
    }

    #[inline(always)]
    fn for_each(&self, mut set: u64, mut visit: impl FnMut(&AtomicU32)) {
        while set != 0 {
            // The remainder changes nothing, but shows the compiler that the index is in bounds.
            let Lock(lock) = &self.0[set.trailing_zeros() as usize % 64];
            visit(lock);
            // Clear the lowest set bit.
            set &= set - 1;
        }
    }
}
