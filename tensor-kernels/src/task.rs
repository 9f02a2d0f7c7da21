//! What a contraction is to the kernels: three addresses, and a nest of loops.

#![forbid(unsafe_code)]

use std::ops::Range;

/// One index of a contraction. A stride is in bytes, and is 0 for an operand that lacks the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The number of the index's values.
    pub len: usize,
    /// The stride in the first factor.
    pub a: isize,
    /// The stride in the second factor.
    pub b: isize,
    /// The stride in the result. The index is summed over if this is 0.
    pub c: isize,
}

/// Reads a loop's stride in one operand.
pub(crate) type Stride = fn(&Loop) -> isize;

pub(crate) const IN_A: Stride = |each| each.a;
pub(crate) const IN_B: Stride = |each| each.b;
pub(crate) const IN_C: Stride = |each| each.c;

impl Loop {
    /// A loop that runs once.
    pub(crate) const ONCE: Loop = Loop {
        len: 1,
        a: 0,
        b: 0,
        c: 0,
    };

    pub(crate) fn is_summed(&self) -> bool {
        self.c == 0
    }

    /// Whether `self` takes up, in every operand, where a whole run of `inner` ends.
    fn continues(&self, inner: &Loop) -> bool {
        [IN_A, IN_B, IN_C]
            .iter()
            .all(|stride| stride(inner).checked_mul(inner.len as isize) == Some(stride(self)))
    }
}

/// The number of times that the body of a nest of `loops` runs. Each such time is a *trip*.
pub(crate) fn trips<'a>(loops: impl IntoIterator<Item = &'a Loop>) -> usize {
    (loops.into_iter()).fold(1, |trips, each| trips.saturating_mul(each.len))
}

/// The distinct elements that `loops` reach in one operand.
pub(crate) fn elements(loops: &[Loop], stride: Stride) -> usize {
    trips(loops.iter().filter(|each| stride(each) != 0))
}

/// Drops the loops that run once, and joins each loop with any outer loop that continues it.
pub(crate) fn fuse(loops: &mut Vec<Loop>) {
    loops.retain(|each| each.len != 1);
    let mut inner = 0;
    while inner < loops.len() {
        let continues = |&outer: &usize| outer != inner && loops[outer].continues(&loops[inner]);
        match (0..loops.len()).find(continues) {
            Some(outer) => {
                loops[inner].len *= loops[outer].len;
                loops.remove(outer);
                inner = 0;
            }
            None => inner += 1,
        }
    }
}

/// Sorts `loops` as one operand lies in memory, with the shortest stride last.
pub(crate) fn sort_by_memory(loops: &mut [Loop], stride: Stride) {
    // An operand does not move in a loop that it lacks, so such loops go outermost. Subtracting 1
    // wraps their stride of 0 round to the greatest key.
    loops.sort_by_key(|each| std::cmp::Reverse(stride(each).unsigned_abs().wrapping_sub(1)));
}

/// The distance in bytes from the first element of each operand.
#[derive(Clone, Copy, Default)]
pub(crate) struct Offsets {
    pub a: isize,
    pub b: isize,
    pub c: isize,
}

/// Steps through a nest of loops, with the last loop innermost.
pub(crate) struct Walk {
    loops: Vec<Loop>,
    index: Vec<usize>,
    pub offsets: Offsets,
}

impl Walk {
    pub fn new(loops: Vec<Loop>) -> Walk {
        Walk {
            index: vec![0; loops.len()],
            loops,
            offsets: Offsets::default(),
        }
    }

    /// Goes to the next trip. After the last trip it returns false, and is back at the first.
    #[inline(always)]
    pub fn advance(&mut self) -> bool {
        for (each, index) in self.loops.iter().zip(&mut self.index).rev() {
            let carries = *index + 1 == each.len;
            let steps = if carries { -(*index as isize) } else { 1 };
            *index = index.wrapping_add_signed(steps);
            self.offsets.a += steps * each.a;
            self.offsets.b += steps * each.b;
            self.offsets.c += steps * each.c;
            if !carries {
                return true;
            }
        }
        false
    }
}

/// Lists one operand's offset in each of the trips `range` of `loops`, whose last loop is innermost.
#[inline(always)]
pub(crate) fn list_offsets(
    loops: &[Loop],
    stride: Stride,
    range: Range<usize>,
    offsets: &mut Vec<isize>,
) {
    let (inner, outer) = loops.split_last().unwrap_or((&Loop::ONCE, &[]));
    let step = stride(inner);
    offsets.clear();
    while offsets.len() < range.len() {
        let trip = range.start + offsets.len();
        let first = trip % inner.len;
        let mut outer_trip = trip / inner.len;
        let mut offset = first as isize * step;
        for each in outer.iter().rev() {
            offset += (outer_trip % each.len) as isize * stride(each);
            outer_trip /= each.len;
        }
        let count = (inner.len - first).min(range.end - trip);
        offsets.extend((0..count as isize).map(|index| offset + index * step));
    }
}

/// The first element of a factor, and whether its elements count as their complex conjugates.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Factor<T> {
    pub start: *const T,
    pub conjugated: bool,
}

/// `c = alpha * sum(a * b) + beta * c`, or the same with no `b`. If `beta` is 0, `c` is not read.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Task<T> {
    /// In any order.
    pub loops: Vec<Loop>,
    pub alpha: T,
    pub a: Factor<T>,
    pub b: Option<Factor<T>>,
    pub beta: T,
    pub c: *mut T,
}

impl<T: Copy> Task<T> {
    /// Moves the start of each operand.
    #[inline(always)]
    pub(crate) fn shift(&mut self, offsets: Offsets) {
        self.a.start = self.a.start.wrapping_byte_offset(offsets.a);
        if let Some(b) = &mut self.b {
            b.start = b.start.wrapping_byte_offset(offsets.b);
        }
        self.c = self.c.wrapping_byte_offset(offsets.c);
    }

    /// The part in which loop number `which` takes the values `range`.
    pub(crate) fn part(&self, which: usize, range: Range<usize>) -> Task<T> {
        let mut part = self.clone();
        let first = range.start as isize;
        let cut = self.loops[which];
        part.loops[which].len = range.len();
        part.shift(Offsets {
            a: first * cut.a,
            b: first * cut.b,
            c: first * cut.c,
        });
        part
    }

    /// Exchanges the two factors, if there are two.
    pub(crate) fn swap_factors(&mut self) {
        if let Some(b) = &mut self.b {
            std::mem::swap(&mut self.a, b);
            for each in &mut self.loops {
                std::mem::swap(&mut each.a, &mut each.b);
            }
        }
    }
}
