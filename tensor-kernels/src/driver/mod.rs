//! Shares a contraction among threads, cuts long sums, and picks the way to run each part.

use crate::number::{Number, update};
use crate::task::{
    Factor, IN_A, IN_B, IN_C, Loop, Task, Walk, elements, fuse, sort_by_memory, trips,
};
use crate::tiling::{cost_of_halving, half};
use crate::{matrix, stream};
use num_complex::{Complex32, Complex64};
use pulp::{Arch, Simd, WithSimd};

/// A sum of more terms is cut into runs, which are added pairwise.
pub const LONGEST_RUN: usize = 4096;

/// The most elements in a buffer for the sums of one run.
const LARGEST_PARTIAL_SUM: usize = 1 << 20;

/// `f32`, `f64`, `Complex32` or `Complex64`.
pub trait Scalar: Copy {
    /// [`contract`] for this type. The method is not generic, so the kernels are compiled in this crate
    /// and not in each caller.
    #[doc(hidden)]
    unsafe fn contract(task: Task<Self>);
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl Scalar for $type {
            unsafe fn contract(task: Task<Self>) {
                // SAFETY: the contract is the same.
                unsafe { contract_with(Arch::new(), task) }
            }
        }
    )*};
}

scalars!(f32, f64, Complex32, Complex64);

/// Carries out `task`.
///
/// # Safety
///
/// Every element that the loops reach is valid and aligned. Nothing else writes the factors or uses the
/// result meanwhile. The result overlaps no factor, and its loops reach no element twice.
pub unsafe fn contract<T: Scalar>(task: Task<T>) {
    // SAFETY: the contract is the same.
    unsafe { T::contract(task) }
}

/// [`contract`] with the instruction set `arch`.
///
/// # Safety
/// As for [`contract`].
unsafe fn contract_with<T: Number>(arch: Arch, mut task: Task<T>) {
    if task.loops.iter().any(|each| each.len == 0) {
        // SAFETY: the task is valid.
        return unsafe { scale_result(task) };
    }
    fuse(&mut task.loops);
    #[cfg(feature = "rayon")]
    // SAFETY: the task is valid.
    return unsafe { share_among_threads(arch, task, rayon::current_num_threads()) };
    #[cfg(not(feature = "rayon"))]
    arch.dispatch(ValidTask(task));
}

/// Multiplies the result by `beta`, which is all that a task with an empty loop does.
///
/// # Safety
/// As for [`contract`].
unsafe fn scale_result<T: Number>(mut task: Task<T>) {
    task.loops.retain(|each| !each.is_summed());
    let mut more = trips(&task.loops) != 0;
    let mut walk = Walk::new(task.loops);
    while more {
        // SAFETY: the loops reach the result's elements.
        unsafe { update(task.c.byte_offset(walk.offsets.c), T::zero(), task.beta) };
        more = walk.advance();
    }
}

/// A task that meets the contract of [`contract`], and has no empty loop.
struct ValidTask<T>(Task<T>);

// SAFETY: the factors are only read, and the task has its part of the result to itself.
unsafe impl<T: Number> Send for ValidTask<T> {}

impl<T: Number> WithSimd for ValidTask<T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // SAFETY: the task is valid.
        unsafe { sum_pairwise(simd, self.0) }
    }
}

/// Cuts the result in two again and again, until each of `threads` has a part or the parts are small.
///
/// # Safety
/// As for [`contract`]. No loop is empty.
#[cfg(feature = "rayon")]
unsafe fn share_among_threads<T: Number>(arch: Arch, task: Task<T>, threads: usize) {
    /// Fewer products than this are not worth waking a thread.
    const LEAST_SHARE: usize = 1 << 19;
    let is_worth_sharing = threads > 1 && trips(&task.loops) >= 2 * LEAST_SHARE;
    if !is_worth_sharing {
        return arch.dispatch(ValidTask(task));
    }
    let Some(which) = cheapest_cut(&task.loops, |each| !each.is_summed()) else {
        return arch.dispatch(ValidTask(task));
    };
    let len = task.loops[which].len;
    let first_threads = threads / 2;
    let middle = (len * first_threads / threads).max(1);
    let first = ValidTask(task.part(which, 0..middle));
    let second = ValidTask(task.part(which, middle..len));
    // SAFETY: the parts lie within the task, and have no element of the result in common.
    let run = |part: ValidTask<T>, threads| unsafe { share_among_threads(arch, part.0, threads) };
    rayon::join(
        || run(first, first_threads),
        || run(second, threads - first_threads),
    );
}

/// The loop to cut in two, among those that `may_cut` allows.
fn cheapest_cut(loops: &[Loop], may_cut: fn(&Loop) -> bool) -> Option<usize> {
    let candidates =
        (0..loops.len()).filter(|&which| loops[which].len > 1 && may_cut(&loops[which]));
    candidates.min_by(|&x, &y| cost_of_halving(loops, x).total_cmp(&cost_of_halving(loops, y)))
}

/// Halves a long sum until each run has at most [`LONGEST_RUN`] terms. A result that is too large for a
/// buffer is halved first.
///
/// # Safety
/// As for [`contract`]. No loop is empty.
unsafe fn sum_pairwise<T: Number, S: Simd>(simd: S, task: Task<T>) {
    if trips(task.loops.iter().filter(|each| each.is_summed())) <= LONGEST_RUN {
        // SAFETY: the task is valid.
        return unsafe { run(simd, task) };
    }
    let result_size = elements(&task.loops, IN_C);
    let cuts_result = result_size > LARGEST_PARTIAL_SUM;
    let which = if cuts_result {
        cheapest_cut(&task.loops, |each| !each.is_summed())
    } else {
        cheapest_cut(&task.loops, Loop::is_summed)
    };
    let which = which.expect("the loops of that kind make many trips");
    let len = task.loops[which].len;
    let first = task.part(which, 0..half(len));
    let second = task.part(which, half(len)..len);
    // SAFETY: both halves lie within the task.
    unsafe {
        sum_pairwise(simd, first);
        if cuts_result {
            sum_pairwise(simd, second)
        } else {
            add_through_buffer(simd, second, result_size)
        }
    }
}

/// Sums the terms of `task` apart, and then adds them to its result of `size` elements.
///
/// # Safety
/// As for [`contract`]. No loop is empty. The loops reach exactly `size` elements of the result.
unsafe fn add_through_buffer<T: Number, S: Simd>(simd: S, mut task: Task<T>, size: usize) {
    let mut buffer = Vec::<T>::with_capacity(size);
    let mut addition = Task {
        loops: Vec::new(),
        alpha: T::one(),
        a: Factor {
            start: buffer.as_mut_ptr(),
            conjugated: false,
        },
        b: None,
        beta: T::one(),
        c: task.c,
    };
    sort_by_memory(&mut task.loops, IN_C);
    let mut dense_stride = size_of::<T>() as isize;
    for each in task.loops.iter_mut().rev().filter(|each| !each.is_summed()) {
        addition.loops.push(Loop {
            a: dense_stride,
            b: 0,
            ..*each
        });
        each.c = dense_stride;
        dense_stride *= each.len as isize;
    }
    task.beta = T::zero();
    task.c = addition.a.start.cast_mut();
    // SAFETY: the dense strides reach each element of the buffer once. The first call writes them all.
    unsafe {
        sum_pairwise(simd, task);
        run(simd, addition);
    }
}

/// Runs `task` as matrix products if it suits the kernel, and otherwise streams the operands.
///
/// # Safety
/// As for [`contract`]. No loop is empty.
unsafe fn run<T: Number, S: Simd>(simd: S, mut task: Task<T>) {
    fuse(&mut task.loops);
    if elements(&task.loops, IN_B) > elements(&task.loops, IN_A) {
        task.swap_factors();
    }
    // SAFETY: the task is valid.
    unsafe {
        if matrix::suits::<T, S>(&task) {
            matrix::run(simd, task)
        } else {
            stream::run(simd, task)
        }
    }
}

#[cfg(test)]
mod tests;
