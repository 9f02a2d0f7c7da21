//! The indices of a contraction, and the choice of the operand that stays in place.

#![forbid(unsafe_code)]

use crate::Equation;
use crate::geometry::tile::Tile;
use crate::storage::region::Region;
use std::ops::Range;

// The numbers of the two factors and of the result. Each array of three has its entries in this order.
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const C: usize = 2;

// Costs are counted in the time that moving one element takes.
const COST_OF_A_PRODUCT: f64 = 1.0 / 32.0;
const COST_OF_A_SYNC: f64 = 8192.0;

/// What an index is to a batch of matrix products. Loops nest in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// In both factors and in the result.
    Batch,
    /// In the first factor and in the result.
    Row,
    /// In the second factor and in the result.
    Column,
    /// Not in the result.
    Summed,
}

#[derive(Clone, Copy)]
pub(super) struct Index {
    pub len: usize,
    /// The index's axis in each operand, or `None` where the operand lacks the index.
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

/// The number of values in `ranges`.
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
            let shape = operands[factor].selection.shape();
            for (letter, &len) in terms[factor].chars().zip(shape) {
                let axes = terms.map(|term| term.find(letter));
                let is_listed = factor == B && axes[A].is_some();
                if is_listed {
                    continue;
                }
                let role = if axes[C].is_none() {
                    Role::Summed
                } else if axes[B].is_none() {
                    Role::Row
                } else if axes[A].is_none() {
                    Role::Column
                } else {
                    Role::Batch
                };
                indices.push(Index { len, axes, role });
            }
        }
        indices.sort_by_key(|index| {
            let is_in_operand = index.axes.map(|axis| axis.is_some());
            let holders = [A, B, C]
                .into_iter()
                .filter(|&operand| is_in_operand[operand]);
            let largest = holders.max_by_key(|&operand| operands[operand].selection.len());
            let depth = largest.and_then(|operand| {
                let axis = index.axes[operand]?;
                Some(operands[operand].selection.depth(axis))
            });
            (index.role, is_in_operand, depth)
        });
        Contraction { operands, indices }
    }

    /// For each index, its values in the products that use `rank`'s elements of `operand`. `None` if
    /// the rank owns no element of the operand.
    pub fn owned(&self, operand: usize, rank: usize) -> Option<Vec<Ranges>> {
        let Region { storage, selection } = self.operands[operand];
        let position = storage.distribution.position_of(rank)?;
        let mut own = storage.distribution.ranges(selection, Some(position));
        let owns_some = match selection.ndim {
            0 => storage.distribution.owner_position(&selection.origin) == position,
            ndim => own[..ndim].iter().all(|ranges| !ranges.is_empty()),
        };
        if !owns_some {
            return None;
        }
        let ranges = self.indices.iter().map(|index| match index.axes[operand] {
            Some(axis) => std::mem::take(&mut own[axis]),
            None => std::iter::once(0..index.len).collect(),
        });
        Some(ranges.collect())
    }

    /// The operand whose staying in place takes the least time. Every rank finds the same operand.
    pub fn choose_stationary(&self) -> usize {
        let mut cheapest = C;
        let mut least_cost = self.cost_if_stationary(C);
        for factor in [A, B] {
            // A stationary factor needs a further sync, so it cannot cost less than that sync.
            if least_cost > COST_OF_A_SYNC {
                let cost = self.cost_if_stationary(factor);
                if cost.total_cmp(&least_cost).is_lt() {
                    cheapest = factor;
                    least_cost = cost;
                }
            }
        }
        cheapest
    }

    /// The time of one rank, if the operand `stationary` stays in place. The owner of that operand's
    /// middle element stands for all ranks.
    fn cost_if_stationary(&self, stationary: usize) -> f64 {
        let rank = self.owner_of_middle(stationary);
        let work = self.owned(stationary, rank).expect("it owns that element");
        let products: f64 = work.iter().map(|ranges| count(ranges) as f64).product();
        let mut cost = COST_OF_A_PRODUCT * products;
        for moving in [A, B, C] {
            if moving != stationary {
                cost += self.cost_of_moving(moving, rank, &work);
            }
        }
        cost
    }

    /// The rank that owns the middle element of `operand`.
    fn owner_of_middle(&self, operand: usize) -> usize {
        let Region { storage, selection } = self.operands[operand];
        let middle = selection.part(&Tile {
            first: selection.shape.map(|len| len / 2),
            ..Tile::default()
        });
        let position = storage.distribution.owner_position(&middle.origin);
        storage.distribution.rank_at(position)
    }

    /// The time that `rank` takes to move the elements of `operand` that its `work` needs.
    fn cost_of_moving(&self, operand: usize, rank: usize, work: &[Ranges]) -> f64 {
        let own = self.owned(operand, rank);
        let mut needed = 1.0;
        let mut needed_and_owned = if own.is_some() { 1.0 } else { 0.0 };
        for (number, index) in self.indices.iter().enumerate() {
            if index.axes[operand].is_none() {
                continue;
            }
            needed *= count(&work[number]) as f64;
            needed_and_owned *= match &own {
                Some(own) => overlap(&own[number], &work[number]) as f64,
                None => 0.0,
            };
        }
        let remote = needed - needed_and_owned;
        if operand != C {
            return remote;
        }
        // Even a rank's own part of the result goes through a buffer. And all ranks must have scaled
        // the result before any rank adds to the result.
        remote + (needed + COST_OF_A_SYNC)
    }
}

/// How many values lie in both lists of ascending ranges.
fn overlap(mut a: &[Range<usize>], mut b: &[Range<usize>]) -> usize {
    let mut shared = 0;
    while let ([first_a, rest_a @ ..], [first_b, rest_b @ ..]) = (a, b) {
        let start = first_a.start.max(first_b.start);
        let end = first_a.end.min(first_b.end);
        shared += end.saturating_sub(start);
        if first_a.end < first_b.end {
            a = rest_a;
        } else {
            b = rest_b;
        }
    }
    shared
}
