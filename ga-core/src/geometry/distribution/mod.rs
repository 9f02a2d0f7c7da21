//! Which rank owns which cells, and where it keeps them. Nothing here needs MPI.
//!
//! The ranks that own blocks form a grid, with one axis for each axis of the array. These words are
//! used throughout the crate:
//!
//! - A *position* is a rank's number in the grid, in row-major order.
//! - A *part* is a rank's coordinate on one axis of the grid.
//! - A *cell* is the room for one element. A rank keeps all its blocks, with their ghost cells, in
//!   one row-major array of cells.
//! - A *piece* is as much of a selection as lies in one block.

#![forbid(unsafe_code)]

mod axis;
mod plan;

pub(crate) use axis::{AxisMap, Location, Rule};
pub(crate) use plan::{Blocking, Plan};

use crate::geometry::selection::{NEW, Selection};
use crate::geometry::tile::{Tile, each_index};
use crate::{Axes, MAX_AXES};
use std::ops::Range;

#[derive(PartialEq, Eq)]
pub(crate) struct Distribution {
    pub axes: Box<[AxisMap]>,
    /// The rank at each position of the grid. `None` means that each position is its own rank.
    ranks: Option<Box<[usize]>>,
    /// This rank's position, if this rank is in the grid.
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
        let position = match &self.ranks {
            Some(ranks) => ranks.iter().position(|&listed| listed == rank)?,
            None => rank,
        };
        (position < self.grid_size()).then_some(position)
    }

    #[inline(always)]
    pub fn rank_at(&self, position: usize) -> usize {
        match &self.ranks {
            Some(ranks) => ranks[position],
            None => position,
        }
    }

    /// The part that `position` has on each axis.
    fn coordinates(&self, mut position: usize) -> Axes<usize> {
        let mut parts = [0; MAX_AXES];
        for (part, axis) in parts.iter_mut().zip(&self.axes).rev() {
            *part = position % axis.parts();
            position /= axis.parts();
        }
        parts
    }

    /// The number of cells that this rank stores, ghost cells included.
    pub fn own_cells(&self) -> usize {
        let Some(position) = self.position else {
            return 0;
        };
        let parts = self.axes.iter().zip(self.coordinates(position));
        parts.map(|(axis, part)| axis.extents[part]).product()
    }

    pub fn has_ghosts(&self) -> bool {
        self.axes.iter().any(|axis| axis.ghost != 0)
    }

    /// The position that owns the element at `index`, and the element's offset among the owner's cells.
    #[inline(always)]
    pub fn find(&self, index: &[usize]) -> (usize, usize) {
        let mut position = 0;
        let mut cell = 0;
        for (axis, &index) in self.axes.iter().zip(index) {
            let location = axis.find(index);
            position = position * axis.parts() + location.part;
            cell = cell * axis.extents[location.part] + location.cell;
        }
        (position, cell)
    }

    /// The position that owns the element at `index`.
    #[inline(always)]
    pub fn owner_position(&self, index: &[usize]) -> usize {
        let (position, _cell) = self.find(index);
        position
    }

    /// Looks at the block that holds index `first` of `selection`'s axis `along`. Returns how many
    /// indices from `first` on lie in the block, and the part that owns the block.
    pub fn run_in_block(
        &self,
        selection: &Selection,
        along: usize,
        first: usize,
    ) -> (usize, usize) {
        let axis = selection.axis(along);
        let step = selection.steps[along];
        let left_in_selection = selection.shape[along] - first;
        if axis == NEW {
            return (left_in_selection, 0);
        }
        let index = selection.origin[axis].wrapping_add_signed(first as isize * step);
        let location = self.axes[axis].find(index);
        let left_in_block = location.remaining(index, step);
        (left_in_block.min(left_in_selection), location.part)
    }

    /// Cuts each axis of `selection` at the edges of blocks, and lists the ranges on each axis.
    ///
    /// With a `position`, only the ranges that the position owns are listed.
    pub fn ranges(
        &self,
        selection: &Selection,
        position: Option<usize>,
    ) -> Axes<Vec<Range<usize>>> {
        let mut ranges: Axes<Vec<Range<usize>>> = Axes::default();
        let wanted_parts = position.map(|position| self.coordinates(position));
        let is_wanted = |axis: usize, part: usize| match wanted_parts {
            Some(parts) => axis == NEW || parts[axis] == part,
            None => true,
        };
        if selection.is_empty() || !self.fixed_axes_are_wanted(selection, is_wanted) {
            return ranges;
        }
        for (along, &len) in selection.shape().iter().enumerate() {
            let mut first = 0;
            while first < len {
                let (count, part) = self.run_in_block(selection, along, first);
                if is_wanted(selection.axis(along), part) {
                    ranges[along].push(first..first + count);
                }
                first += count;
            }
        }
        ranges
    }

    /// Whether each axis that `selection` fixes at one index is fixed in a part that is wanted.
    fn fixed_axes_are_wanted(
        &self,
        selection: &Selection,
        is_wanted: impl Fn(usize, usize) -> bool,
    ) -> bool {
        for (axis, map) in self.axes.iter().enumerate() {
            let is_fixed = (0..selection.ndim).all(|along| selection.axis(along) != axis);
            if is_fixed && !is_wanted(axis, map.find(selection.origin[axis]).part) {
                return false;
            }
        }
        true
    }

    /// Visits the pieces of `selection`. With a `position`, visits only the pieces that it owns.
    pub fn pieces(
        &self,
        selection: &Selection,
        position: Option<usize>,
        visit: &mut dyn FnMut(Tile),
    ) {
        let ndim = selection.ndim;
        // A single element has no ranges that could leave it out, so its owner is checked here.
        if ndim == 0
            && let Some(position) = position
            && position != self.owner_position(&selection.origin)
        {
            return;
        }
        let ranges = self.ranges(selection, position);
        let range_counts = ranges.each_ref().map(Vec::len);
        each_index(&range_counts[..ndim], |index| {
            let mut tile = Tile::default();
            for along in 0..ndim {
                tile.set_range(along, ranges[along][index[along]].clone());
            }
            visit(tile);
        });
    }
}
