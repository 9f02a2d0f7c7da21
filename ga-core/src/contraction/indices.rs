//! The indices of a contraction, and the choice of the operand that stays in place.

#![forbid(unsafe_code)]

use crate::Result;
use crate::geometry::tile::Tile;
use crate::storage::region::Region;
use crate::values::error::{refuse, shape_mismatch};
use std::ops::Range;

/// The numbers of the two factors, and of the result.
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const C: usize = 2;
const NAMES: [&str; 3] = ["the first factor", "the second factor", "the result"];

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

fn parse(spec: &str) -> Result<[Vec<u8>; 3]> {
    let terms = (spec.split_once("->")).and_then(|(left, c)| Some((left.split_once(',')?, c)));
    let Some(((a, b), c)) = terms else {
        refuse!("{spec:?} is not of the form \"ik,kj->ij\"");
    };
    for term in [a, b, c] {
        for (at, letter) in term.char_indices().filter(|&(_, letter)| letter != ' ') {
            if !letter.is_ascii_alphabetic() {
                refuse!("{spec:?} has {letter:?} where an index, a letter, should be");
            } else if term[..at].contains(letter) {
                refuse!("{spec:?} repeats the index {letter:?} in one operand");
            } else if !a.contains(letter) && !b.contains(letter) {
                refuse!("{spec:?} has the index {letter:?} in the result alone");
            }
        }
    }
    Ok([a, b, c].map(|term| term.bytes().filter(|&letter| letter != b' ').collect()))
}

impl<'a> Contraction<'a> {
    pub fn new(spec: &str, operands: [&'a Region; 3]) -> Result<Self> {
        let (terms, shapes) = (
            parse(spec)?,
            operands.map(|operand| operand.selection.shape()),
        );
        for (term, shape) in terms.iter().zip(shapes) {
            if term.len() != shape.len() {
                let term = String::from_utf8_lossy(term);
                refuse!("{spec:?} gives the indices {term:?} to an operand of shape {shape:?}");
            }
        }
        let axes = |letter| {
            terms
                .each_ref()
                .map(|term| term.iter().position(|&it| it == letter))
        };
        let mut indices: Vec<Index> = Vec::with_capacity(terms[A].len() + terms[B].len());
        for (operand, term) in terms.iter().enumerate() {
            let mut expected = Tile::whole(shapes[operand]).shape;
            for (axis, axes) in term.iter().map(|&letter| axes(letter)).enumerate() {
                if let Some(known) = indices.iter().find(|index| index.axes == axes) {
                    expected[axis] = known.len;
                    continue;
                }
                let role = match axes {
                    [_, _, None] => Role::Summed,
                    [_, None, _] => Role::Row,
                    [None, ..] => Role::Column,
                    _ => Role::Batch,
                };
                indices.push(Index {
                    len: expected[axis],
                    axes,
                    role,
                });
            }
            let (expected, found) = (&expected[..term.len()], shapes[operand]);
            if let Some(axis) = (0..term.len()).find(|&axis| expected[axis] != found[axis]) {
                let letter = term[axis];
                let first = if terms[A].contains(&letter) { A } else { B };
                let detail = format!(
                    "the index {:?} of {spec:?} has length {} in {} but {} in {}: ",
                    char::from(letter),
                    expected[axis],
                    NAMES[first],
                    found[axis],
                    NAMES[operand],
                );
                return Err(shape_mismatch(expected, found, &detail));
            }
        }
        indices.sort_by_key(|index| {
            let holders = (0..3).filter_map(|i| Some((&operands[i].selection, index.axes[i]?)));
            let largest = holders.max_by_key(|(selection, _)| selection.len());
            let depth = largest.map(|(selection, along)| selection.depth(along));
            (index.role, index.axes.map(|axis| axis.is_some()), depth)
        });
        Ok(Contraction { operands, indices })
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
