//! Which rank owns which cells, and where it keeps them. Nothing here needs MPI.
//!
//! Ranks sit in a row-major grid. Each keeps all its blocks in one row-major array.

#![forbid(unsafe_code)]

mod axis;
mod plan;

pub(crate) use axis::{Axis, Rule};
pub(crate) use plan::{Plan, Split};

use crate::selection::{NEW, Selection, Tile, each_index};
use crate::{Axes, MAX_AXES};
use std::ops::Range;

#[derive(PartialEq, Eq)]
pub(crate) struct Distribution {
    pub axes: Box<[Axis]>,
    /// The rank in each seat of the grid, unless that is the seat's number.
    ranks: Option<Box<[usize]>>,
    /// This rank's seat.
    pub seat: Option<usize>,
}

impl Distribution {
    fn new(axes: Vec<Axis>, ranks: Option<&[usize]>, me: usize) -> Distribution {
        let mut distribution = Distribution {
            axes: axes.into(),
            ranks: ranks.map(Into::into),
            seat: None,
        };
        distribution.seat = distribution.seat_of(me);
        distribution
    }

    pub fn seats(&self) -> usize {
        self.axes.iter().map(Axis::parts).product()
    }

    pub fn seat_of(&self, rank: usize) -> Option<usize> {
        let listed = |ranks: &[usize]| ranks.iter().position(|&other| other == rank);
        let seat = self.ranks.as_deref().map_or(Some(rank), listed);
        seat.filter(|&seat| seat < self.seats())
    }

    #[inline(always)]
    pub fn rank_in(&self, seat: usize) -> usize {
        self.ranks.as_ref().map_or(seat, |ranks| ranks[seat])
    }

    fn coordinates(&self, mut seat: usize) -> Axes<usize> {
        let mut parts = [0; MAX_AXES];
        for (part, axis) in parts.iter_mut().zip(&self.axes).rev() {
            (*part, seat) = (seat % axis.parts(), seat / axis.parts());
        }
        parts
    }

    /// The cells that this rank stores, ghosts included.
    pub fn own_cells(&self) -> usize {
        self.seat.map_or(0, |seat| {
            let parts = self.axes.iter().zip(self.coordinates(seat));
            parts.map(|(axis, part)| axis.extents[part]).product()
        })
    }

    pub fn has_ghosts(&self) -> bool {
        self.axes.iter().any(|axis| axis.ghost != 0)
    }

    /// The seat that owns the element at `index`, and the element's position among its cells.
    #[inline(always)]
    pub fn find(&self, index: &[usize]) -> (usize, usize) {
        let axes = self.axes.iter().zip(index);
        axes.fold((0, 0), |(seat, cell), (axis, &index)| {
            let spot = axis.find(index);
            let seat = seat * axis.parts() + spot.part;
            (seat, cell * axis.extents[spot.part] + spot.cell)
        })
    }

    /// How many positions of `selection`'s axis `along`, from `first`, lie in one block. Then that
    /// block's part.
    pub fn stretch(&self, selection: &Selection, along: usize, first: usize) -> (usize, usize) {
        let (axis, step) = (selection.axis(along), selection.steps[along]);
        if axis == NEW {
            return (1, 0);
        }
        let index = selection.origin[axis].wrapping_add_signed(first as isize * step);
        let spot = self.axes[axis].find(index);
        let left = selection.shape[along] - first;
        (spot.room(index, step).min(left), spot.part)
    }

    /// For each axis of `selection`, its ranges that lie in one block each: all, or those of `seat`.
    pub fn ranges(&self, selection: &Selection, seat: Option<usize>) -> Axes<Vec<Range<usize>>> {
        let (mut ranges, parts) = (Axes::default(), seat.map(|seat| self.coordinates(seat)));
        let wanted = |axis, part| axis == NEW || parts.is_none_or(|parts| parts[axis] == part);
        if self.misses(selection, wanted) {
            return ranges;
        }
        for (along, &len) in selection.shape().iter().enumerate() {
            let (ranges, mut first): (&mut Vec<_>, _) = (&mut ranges[along], 0);
            while first < len {
                let (count, part) = self.stretch(selection, along, first);
                if wanted(selection.axis(along), part) {
                    ranges.push(first..first + count);
                }
                first += count;
            }
        }
        ranges
    }

    /// Whether `selection` is empty, or fixes an axis at an index of a part that is not wanted.
    fn misses(&self, selection: &Selection, wanted: impl Fn(usize, usize) -> bool) -> bool {
        let fixed = |&axis: &usize| (0..selection.ndim).all(|along| selection.axis(along) != axis);
        let mut fixed = (0..self.axes.len()).filter(fixed);
        selection.is_empty()
            || fixed.any(|axis| !wanted(axis, self.axes[axis].find(selection.origin[axis]).part))
    }

    /// Visits the parts of `selection` that lie in one block each: all, or those of `seat`.
    pub fn pieces(&self, selection: &Selection, seat: Option<usize>, visit: &mut dyn FnMut(Tile)) {
        let ndim = selection.ndim;
        if ndim == 0 && seat.is_some_and(|seat| seat != self.find(&selection.origin).0) {
            return;
        }
        let ranges = self.ranges(selection, seat);
        each_index(&ranges.each_ref().map(Vec::len)[..ndim], |index| {
            let mut tile = Tile::default();
            for along in 0..ndim {
                let range = &ranges[along][index[along]];
                (tile.first[along], tile.shape[along]) = (range.start, range.len());
            }
            visit(tile);
        });
    }
}
