//! Pairwise summation, whose rounding error grows with the logarithm of the number of terms.
//!
//! Each function takes the operation as `join`, so the searches for the least and the greatest
//! element use the same loops as sums.

#![forbid(unsafe_code)]

use std::ops::Range;

/// The number of independent running totals in a loop. The compiler keeps them in vector registers.
const ACCUMULATORS: usize = 16;
/// The number of terms that are joined one after another, before pairing starts. NumPy uses the
/// same number.
pub(crate) const IN_A_ROW: usize = 16;

/// Joins a stream of values pairwise.
///
/// It works as a binary counter does. Whenever two partial results cover equally many values, they
/// are joined into one, like a carry.
pub(crate) struct Cascade<V> {
    /// A partial result for each bit of `count` that is set, the oldest first.
    partials: Vec<V>,
    /// The number of values that have been pushed.
    count: u64,
}

impl<V> Default for Cascade<V> {
    fn default() -> Self {
        Cascade {
            partials: Vec::new(),
            count: 0,
        }
    }
}

impl<V> Cascade<V> {
    #[inline]
    pub fn push(&mut self, mut value: V, mut join: impl FnMut(V, V) -> V) {
        let carries = self.count.trailing_ones();
        for _ in 0..carries {
            let earlier = self
                .partials
                .pop()
                .expect("each set bit has a partial result");
            value = join(earlier, value);
        }
        self.partials.push(value);
        self.count += 1;
    }

    /// Joins all partial results and `last` into the total, and leaves the cascade empty.
    #[inline]
    pub fn finish(&mut self, last: V, mut join: impl FnMut(V, V) -> V) -> V {
        self.count = 0;
        let mut total = last;
        for earlier in self.partials.drain(..).rev() {
            total = join(earlier, total);
        }
        total
    }
}

impl<V: Copy> Cascade<V> {
    /// Joins in `term(a[i], b[i])` for each `i`. `identity` is the neutral value of `join`.
    #[inline(always)]
    pub fn extend<T: Copy>(
        &mut self,
        a: &[T],
        b: &[T],
        identity: V,
        term: impl Fn(T, T) -> V,
        join: impl Fn(V, V) -> V,
    ) {
        /// The number of terms that make one value of the cascade.
        const RUN: usize = ACCUMULATORS * IN_A_ROW;
        for (a_run, b_run) in a.chunks(RUN).zip(b.chunks(RUN)) {
            let (a_rows, a_rest) = a_run.as_chunks::<ACCUMULATORS>();
            let (b_rows, b_rest) = b_run.as_chunks::<ACCUMULATORS>();
            let mut total = identity;
            for (&a, &b) in a_rest.iter().zip(b_rest) {
                total = join(total, term(a, b));
            }
            if !a_rows.is_empty() {
                total = join(join_rows(a_rows, b_rows, identity, &term, &join), total);
            }
            self.push(total, &join);
        }
    }
}

/// Joins the terms of each column into an accumulator, and then joins the accumulators in a tree.
#[inline(always)]
fn join_rows<T: Copy, V: Copy>(
    a_rows: &[[T; ACCUMULATORS]],
    b_rows: &[[T; ACCUMULATORS]],
    identity: V,
    term: impl Fn(T, T) -> V,
    join: impl Fn(V, V) -> V,
) -> V {
    let mut totals = [identity; ACCUMULATORS];
    for (a, b) in a_rows.iter().zip(b_rows) {
        totals = std::array::from_fn(|i| join(totals[i], term(a[i], b[i])));
    }
    // Without `black_box`, the compiler arranges the loop above to suit the tree below, and does not
    // vectorise the loop.
    let totals = std::hint::black_box(totals);
    let eight: [V; 8] = std::array::from_fn(|i| join(totals[i], totals[i + 8]));
    let four: [V; 4] = std::array::from_fn(|i| join(eight[i], eight[i + 4]));
    join(join(four[0], four[2]), join(four[1], four[3]))
}

/// Halves `range` until its parts are short, calls `short` on each part, and joins the results.
#[inline(always)]
pub(crate) fn by_halves<V>(
    range: Range<usize>,
    short: &impl Fn(Range<usize>) -> V,
    join: &impl Fn(V, V) -> V,
) -> V {
    if range.len() <= 2 * IN_A_ROW {
        short(range)
    } else {
        join_halves(range, short, join)
    }
}

/// The recursive case of [`by_halves`]. It is separate so that the short case can be inlined.
fn join_halves<V>(
    range: Range<usize>,
    short: &impl Fn(Range<usize>) -> V,
    join: &impl Fn(V, V) -> V,
) -> V {
    let middle = range.start + range.len() / 2;
    let first = by_halves(range.start..middle, short, join);
    let second = by_halves(middle..range.end, short, join);
    join(first, second)
}
