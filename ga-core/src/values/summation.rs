//! Pairwise summation, whose rounding error grows with the logarithm of the number of terms.
//!
//! Each function takes the operation as `join`, so least and greatest elements use the same loops.

#![forbid(unsafe_code)]

use std::ops::Range;

/// Independent partial results, which the compiler turns into vectors.
const WAYS: usize = 16;
/// The terms that are joined one after another. NumPy has the same number.
pub(crate) const IN_A_ROW: usize = 16;

/// Joins partial results as they come, always two that hold equally many.
pub(crate) struct Cascade<V> {
    /// A partial result for each bit of `count` that is set, the oldest first.
    partials: Vec<V>,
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
        for _ in 0..self.count.trailing_ones() {
            let earlier = self
                .partials
                .pop()
                .expect("each set bit has a partial result");
            value = join(earlier, value);
        }
        self.partials.push(value);
        self.count += 1;
    }

    /// Joins everything onto `last`, and starts afresh.
    #[inline]
    pub fn finish(&mut self, last: V, mut join: impl FnMut(V, V) -> V) -> V {
        self.count = 0;
        (self.partials.drain(..)).rfold(last, |later, earlier| join(earlier, later))
    }
}

impl<V: Copy> Cascade<V> {
    /// Adds `term` of each pair of elements.
    #[inline(always)]
    pub fn extend<T: Copy>(
        &mut self,
        [a, b]: [&[T]; 2],
        identity: V,
        term: impl Fn(T, T) -> V,
        join: impl Fn(V, V) -> V,
    ) {
        const RUN: usize = WAYS * IN_A_ROW;
        for (a, b) in a.chunks(RUN).zip(b.chunks(RUN)) {
            let (a, a_rest) = a.as_chunks::<WAYS>();
            let (b, b_rest) = b.as_chunks::<WAYS>();
            let rest = a_rest.iter().zip(b_rest);
            let mut total = rest.fold(identity, |total, (&a, &b)| join(total, term(a, b)));
            if !a.is_empty() {
                total = join(in_ways([a, b], identity, &term, &join), total);
            }
            self.push(total, &join);
        }
    }
}

#[inline(always)]
fn in_ways<T: Copy, V: Copy>(
    [a, b]: [&[[T; WAYS]]; 2],
    identity: V,
    term: impl Fn(T, T) -> V,
    join: impl Fn(V, V) -> V,
) -> V {
    let mut ways = [identity; WAYS];
    for (a, b) in a.iter().zip(b) {
        ways = std::array::from_fn(|way| join(ways[way], term(a[way], b[way])));
    }
    // Without this, the compiler shapes the loop above for the tree below, and loses the vectors.
    let ways = std::hint::black_box(ways);
    let eight: [V; 8] = std::array::from_fn(|way| join(ways[way], ways[way + 8]));
    let four: [V; 4] = std::array::from_fn(|way| join(eight[way], eight[way + 4]));
    join(join(four[0], four[2]), join(four[1], four[3]))
}

/// Joins the results of `short` on short parts of `range`.
#[inline(always)]
pub(crate) fn by_halves<V>(
    range: Range<usize>,
    short: &impl Fn(Range<usize>) -> V,
    join: &impl Fn(V, V) -> V,
) -> V {
    match range.len() <= 2 * IN_A_ROW {
        true => short(range),
        false => join_halves(range, short, join),
    }
}

fn join_halves<V>(
    range: Range<usize>,
    short: &impl Fn(Range<usize>) -> V,
    join: &impl Fn(V, V) -> V,
) -> V {
    let middle = range.start + range.len() / 2;
    let first = by_halves(range.start..middle, short, join);
    join(first, by_halves(middle..range.end, short, join))
}
