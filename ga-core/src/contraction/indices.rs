//! The indices of a contraction, and the choice of the operand that stays in place.

#![forbid(unsafe_code)]

use crate::Equation;
use crate::geometry::tile::Tile;
use crate::storage::region::Region;
use std::ops::Range;

/// The numbers of the two factors, and of the result.
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const C: usize = 2;

/// What an index is to a batch of matrix products. Loops nest in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Batch,
    Row,
    Column,
    Summed,
}

#[derive(Clone, Copy)]
pub(super) struct Index {
    pub len: usize,
    /// Its axis in each operand that has it.
    pub axes: [Option<usize>; 3],
    pub role: Role,
}

pub(super) struct Contraction<'a> {
    pub operands: [&'a Region; 3],
    /// Sorted by role, and then as in the memory of the largest operand that has them.
    pub indices: Vec<Index>,
}

/// Ascending ranges of one index.
pub(super) type Ranges = Vec<Range<usize>>;

pub(super) fn count(ranges: &[Range<usize>]) -> usize {
    ranges.iter().map(Range::len).sum()
}

impl<'a> Contraction<'a> {
    /// `equation` has one or two factors that repeat no index, and the operands' shapes fit it.
    pub fn new(equation: &Equation, operands: [&'a Region; 3]) -> Self {
        let factor = |number: usize| equation.operands().get(number).map_or("", String::as_str);
        let terms = [factor(A), factor(B), equation.result()];
        let mut indices: Vec<Index> = Vec::with_capacity(terms[A].len() + terms[B].len());
        for factor in [A, B] {
            for (letter, &len) in terms[factor]
                .chars()
                .zip(operands[factor].selection.shape())
            {
                let axes = terms.map(|term| term.find(letter));
                let role = match axes {
                    [Some(_), ..] if factor == B => continue,
                    [_, _, None] => Role::Summed,
                    [_, None, _] => Role::Row,
                    [None, ..] => Role::Column,
                    _ => Role::Batch,
                };
                indices.push(Index { len, axes, role });
            }
        }
        indices.sort_by_key(|index| {
            let holders = (0..3).filter_map(|i| Some((&operands[i].selection, index.axes[i]?)));
            let largest = holders.max_by_key(|(selection, _)| selection.len());
            let depth = largest.map(|(selection, along)| selection.depth(along));
            (index.role, index.axes.map(|axis| axis.is_some()), depth)
        });
        Contraction { operands, indices }
    }

    /// For each index, its values in the products that use `rank`'s elements of `operand`, if any do.
    pub fn owned(&self, operand: usize, rank: usize) -> Option<Vec<Ranges>> {
        let Region { storage, selection } = self.operands[operand];
        let position = storage.distribution.position_of(rank)?;
        let mut own = storage.distribution.ranges(selection, Some(position));
        let owns_some = match selection.ndim {
            0 => storage.distribution.find(&selection.origin).0 == position,
            ndim => own[..ndim].iter().all(|ranges| !ranges.is_empty()),
        };
        let ranges = self.indices.iter().map(|index| match index.axes[operand] {
            Some(axis) => std::mem::take(&mut own[axis]),
            None => std::iter::once(0..index.len).collect(),
        });
        owns_some.then(|| ranges.collect())
    }

    /// The operand whose staying in place takes the least time. Every rank finds the same.
    pub fn choose_stationary(&self) -> usize {
        /// In the time that moving one element takes: a multiplication, and a further sync.
        const PRODUCT: f64 = 1.0 / 32.0;
        const SYNC: f64 = 8192.0;
        let cost = |stationary: usize| {
            // The owner of the middle element stands for all ranks.
            let Region { storage, selection } = self.operands[stationary];
            let middle = Tile {
                first: selection.shape.map(|len| len / 2),
                ..Tile::default()
            };
            let position = storage.distribution.find(&selection.part(&middle).origin).0;
            let rank = storage.distribution.rank_at(position);
            let work = self.owned(stationary, rank).expect("it owns that element");
            let mut cost = PRODUCT
                * work
                    .iter()
                    .map(|ranges| count(ranges) as f64)
                    .product::<f64>();
            for other in (0..3).filter(|&other| other != stationary) {
                let own = self.owned(other, rank);
                let (mut needed, mut held) = (1.0, f64::from(own.is_some()));
                for i in (0..work.len()).filter(|&i| self.indices[i].axes[other].is_some()) {
                    needed *= count(&work[i]) as f64;
                    held *= own.as_ref().map_or(0, |own| overlap(&own[i], &work[i])) as f64;
                }
                // Even a rank's own part of the result goes through a buffer.
                cost += needed - held + if other == C { needed + SYNC } else { 0.0 };
            }
            cost
        };
        let mut best = (C, cost(C));
        for operand in [A, B] {
            if best.1 > SYNC {
                best = std::cmp::min_by(best, (operand, cost(operand)), |a, b| a.1.total_cmp(&b.1));
            }
        }
        best.0
    }
}

/// How many values lie in both.
fn overlap(mut a: &[Range<usize>], mut b: &[Range<usize>]) -> usize {
    let mut shared = 0;
    while let ([x, later_a @ ..], [y, later_b @ ..]) = (a, b) {
        shared += (x.start.max(y.start)..x.end.min(y.end)).len();
        (a, b) = if x.end < y.end {
            (later_a, b)
        } else {
            (a, later_b)
        };
    }
    shared
}
