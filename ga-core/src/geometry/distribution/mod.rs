//! Which rank owns which cells, and where it keeps them. Nothing here needs MPI.
//!
//! Each rank has a position in a row-major grid, and keeps all its blocks in one row-major array.

#![forbid(unsafe_code)]

mod axis;
mod plan;

pub(crate) use axis::{AxisMap, Rule};
pub(crate) use plan::{Blocking, Plan};

use crate::geometry::selection::{NEW, Selection};
use crate::geometry::tile::{Tile, each_index};
use crate::{Axes, MAX_AXES};
use std::ops::Range;

#[derive(PartialEq, Eq)]
pub(crate) struct Distribution {
    pub axes: Box<[AxisMap]>,
    /// The rank at each position of the grid, unless the two are equal.
    ranks: Option<Box<[usize]>>,
    /// This rank's position.
    pub position: Option<usize>,
}

impl Distribution {
    fn new(axes: Vec<AxisMap>, ranks: Option<&[usize]>, me: usize) -> Distribution {
        let mut distribution = Distribution {
            axes: axes.into(),
            ranks: ranks.map(Into::into),
            position: None,
        };
        distribution.position = distribution.position_of(me);
        distribution
    }

    pub fn grid_size(&self) -> usize {
        self.axes.iter().map(AxisMap::parts).product()
    }

    pub fn position_of(&self, rank: usize) -> Option<usize> {
        let listed = |ranks: &[usize]| ranks.iter().position(|&other| other == rank);
        let position = self.ranks.as_deref().map_or(Some(rank), listed);
        position.filter(|&position| position < self.grid_size())
    }

    #[inline(always)]
    pub fn rank_at(&self, position: usize) -> usize {
        self.ranks
            .as_ref()
            .map_or(position, |ranks| ranks[position])
    }

    fn coordinates(&self, mut position: usize) -> Axes<usize> {
        let mut parts = [0; MAX_AXES];
        for (part, axis) in parts.iter_mut().zip(&self.axes).rev() {
            (*part, position) = (position % axis.parts(), position / axis.parts());
        }
        parts
    }

    /// The cells that this rank stores, ghosts included.
    pub fn own_cells(&self) -> usize {
        self.position.map_or(0, |position| {
            let parts = self.axes.iter().zip(self.coordinates(position));
            parts.map(|(axis, part)| axis.extents[part]).product()
        })
    }

    pub fn has_ghosts(&self) -> bool {
        self.axes.iter().any(|axis| axis.ghost != 0)
    }

    /// The position that owns the element at `index`, and the element's offset among its cells.
    #[inline(always)]
    pub fn find(&self, index: &[usize]) -> (usize, usize) {
        let axes = self.axes.iter().zip(index);
        axes.fold((0, 0), |(position, cell), (axis, &index)| {
            let location = axis.find(index);
            let position = position * axis.parts() + location.part;
            (position, cell * axis.extents[location.part] + location.cell)
        })
    }

    /// How many indices of `selection`'s axis `along`, from `first`, lie in one block. Then that
    /// block's part.
    pub fn run_in_block(
        &self,
        selection: &Selection,
        along: usize,
        first: usize,
    ) -> (usize, usize) {
        let (axis, step) = (selection.axis(along), selection.steps[along]);
        if axis == NEW {
            return (selection.shape[along] - first, 0);
        }
        let index = selection.origin[axis].wrapping_add_signed(first as isize * step);
        let location = self.axes[axis].find(index);
        let left = selection.shape[along] - first;
        (location.remaining(index, step).min(left), location.part)
    }

    /// For each axis of `selection`, its ranges that lie in one block each: all, or those of `position`.
    pub fn ranges(
        &self,
        selection: &Selection,
        position: Option<usize>,
    ) -> Axes<Vec<Range<usize>>> {
        let (mut ranges, parts) = (
            Axes::default(),
            position.map(|position| self.coordinates(position)),
        );
        let wanted = |axis, part| axis == NEW || parts.is_none_or(|parts| parts[axis] == part);
        if self.misses(selection, wanted) {
            return ranges;
        }
        for (along, &len) in selection.shape().iter().enumerate() {
            let (ranges, mut first): (&mut Vec<_>, _) = (&mut ranges[along], 0);
            while first < len {
                let (count, part) = self.run_in_block(selection, along, first);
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

    /// Visits the parts of `selection` that lie in one block each: all, or those of `position`.
    pub fn pieces(
        &self,
        selection: &Selection,
        position: Option<usize>,
        visit: &mut dyn FnMut(Tile),
    ) {
        let ndim = selection.ndim;
        if ndim == 0 && position.is_some_and(|position| position != self.find(&selection.origin).0)
        {
            return;
        }
        let ranges = self.ranges(selection, position);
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
