//! The loops that touch global memory, compiled once for each SIMD level and chosen at run time.
//!
//! Peers may write the same cells at the same time. So the kernels go through raw pointers only,
//! accept any bit pattern and any alignment, and never branch on what they read.

mod add;
mod apply;
mod copy;

pub(crate) use apply::{Locks, dense_starts};

use crate::Scale;
use crate::sync::stripes::of_byte;
use std::sync::atomic::{Ordering, compiler_fence};

/// `rows` rows of `row` bytes, on both sides of a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub to: *mut u8,
    pub to_stride: isize,
    pub from: *const u8,
    pub from_stride: isize,
    pub row: usize,
    pub rows: usize,
}

/// Pieces of `row` bytes, at pairs of exposed addresses.
#[derive(Clone, Copy)]
pub(crate) struct Pairs<'a> {
    pub to: &'a [usize],
    pub from: &'a [usize],
    pub row: usize,
}

/// Stops the compiler from joining the rounds of a loop into vectors. It would use AVX-512's gathers
/// and scatters, which can be ten times slower than the loop as written.
#[inline(always)]
fn keep_rounds_apart() {
    compiler_fence(Ordering::SeqCst);
}

/// Starts to fetch a cache line for writing, where the processor can be asked to.
#[inline(always)]
pub(crate) fn prefetch_for_writing(_address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only a hint, for any address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags))
    };
}

/// The rows that a kernel visits.
trait Walk: Copy {
    /// The bytes in each row.
    fn row(&self) -> usize;
    /// Calls `visit` with the destination and the source of each row.
    fn for_each(self, visit: impl Fn(*mut u8, *const u8));
}

impl Walk for Rows {
    #[inline(always)]
    fn row(&self) -> usize {
        self.row
    }

    #[inline(always)]
    fn for_each(self, visit: impl Fn(*mut u8, *const u8)) {
        let mut to = self.to;
        let mut from = self.from;
        for _ in 0..self.rows {
            visit(to, from);
            keep_rounds_apart();
            to = to.wrapping_offset(self.to_stride);
            from = from.wrapping_offset(self.from_stride);
        }
    }
}

impl Walk for Pairs<'_> {
    #[inline(always)]
    fn row(&self) -> usize {
        self.row
    }

    #[inline(always)]
    fn for_each(self, visit: impl Fn(*mut u8, *const u8)) {
        for (&to, &from) in self.to.iter().zip(self.from) {
            visit(to as *mut u8, from as *const u8);
            keep_rounds_apart();
        }
    }
}

/// The kernels of one SIMD level.
///
/// To call one, every row must be readable at `from` and writable at `to`, and the two sides must
/// not overlap. An accumulate's rows are whole elements.
#[derive(Clone, Copy)]
pub(crate) struct Kernels {
    pub name: &'static str,
    pub copy_rows: unsafe fn(&Rows),
    pub copy_pairs: unsafe fn(&Pairs),
    pub add_rows: unsafe fn(&Rows, &Scale),
    pub add_pairs: unsafe fn(&Pairs, &Scale),
    /// The least and greatest of some addresses. It is unsafe only because it needs the SIMD level.
    bounds: unsafe fn(&[usize]) -> (usize, usize),
    /// The stripe locks of some rows. It too is unsafe only because it needs the SIMD level.
    locks: unsafe fn(&[usize], usize) -> u64,
}

/// Compiles every kernel with the given features of the processor.
macro_rules! kernels {
    ($name:literal $(, $feature:literal)*) => {{
        $(#[target_feature(enable = $feature)])*
        unsafe fn copy<W: Walk>(walk: &W) {
            // SAFETY: the rows are valid and apart, as `Kernels` requires.
            unsafe { copy::copy(*walk) }
        }
        $(#[target_feature(enable = $feature)])*
        unsafe fn add<W: Walk>(walk: &W, scale: &Scale) {
            // SAFETY: the rows are valid and apart, as `Kernels` requires.
            unsafe { add::add(*walk, scale) }
        }
        // The next two functions use plain loops. A closure here would get the features too, and then
        // could not be inlined into an iterator's `fold`.
        $(#[target_feature(enable = $feature)])*
        fn bounds(addresses: &[usize]) -> (usize, usize) {
            let mut low = usize::MAX;
            let mut high = 0;
            for &at in addresses {
                low = low.min(at);
                high = high.max(at);
            }
            (low, high)
        }
        $(#[target_feature(enable = $feature)])*
        fn locks(starts: &[usize], row: usize) -> u64 {
            let mut set = 0;
            for &start in starts {
                set |= of_byte(start) | of_byte(start + row - 1);
            }
            set
        }
        Kernels {
            name: $name,
            copy_rows: copy::<Rows>,
            // SAFETY: the rows are valid and apart, as `Kernels` requires.
            copy_pairs: |pairs| unsafe { copy(pairs) },
            add_rows: add::<Rows>,
            // SAFETY: the rows are valid and apart, as `Kernels` requires.
            add_pairs: |pairs, scale| unsafe { add(pairs, scale) },
            bounds,
            locks,
        }
    }};
}

impl Kernels {
    /// The levels that this processor has, best first.
    fn available() -> impl Iterator<Item = Kernels> {
        #[cfg(target_arch = "x86_64")]
        let wide = [
            (is_x86_feature_detected!("avx512dq") && is_x86_feature_detected!("avx512vl"))
                .then(|| kernels!("avx512", "avx512dq", "avx512vl")),
            is_x86_feature_detected!("avx2").then(|| kernels!("avx2", "avx2")),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let wide: [Option<Kernels>; 0] = [];
        wide.into_iter().flatten().chain([kernels!("portable")])
    }

    pub fn best() -> Kernels {
        Kernels::available().next().expect("the portable level")
    }

    /// The least and the greatest of `addresses`, in that order.
    pub fn bounds(&self, addresses: &[usize]) -> (usize, usize) {
        // SAFETY: `available` offers only levels that the processor has.
        unsafe { (self.bounds)(addresses) }
    }

    /// The stripe locks of the rows of `row` bytes at `starts`. `row` is at most one stripe long.
    pub fn locks(&self, starts: &[usize], row: usize) -> u64 {
        // SAFETY: `available` offers only levels that the processor has.
        unsafe { (self.locks)(starts, row) }
    }
}

#[cfg(test)]
mod tests;
