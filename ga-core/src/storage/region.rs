//! A patch without its type: some elements of one array.

#![forbid(unsafe_code)]

use crate::geometry::distribution::Plan;
use crate::geometry::selection::Selection;
use crate::storage::Storage;
use crate::storage::memory::Memory;
use crate::{Axes, Result};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Region {
    pub storage: Arc<Storage>,
    pub selection: Selection,
}

/// One of this rank's blocks, together with the ghost cells around it.
pub(crate) struct PaddedBlock {
    /// The array's index of the block's first element, which is not a ghost cell.
    pub first: Axes<usize>,
    /// The shape, ghost cells included.
    pub shape: Axes<usize>,
    /// Starts at the first ghost cell.
    pub memory: Memory,
}

impl Region {
    /// Another selection of the same array.
    pub fn with(&self, selection: Selection) -> Region {
        let storage = self.storage.clone();
        Region { storage, selection }
    }

    /// Whether the region is the whole array, with its axes in their own order and direction.
    pub fn is_whole(&self) -> bool {
        let view = &self.selection;
        let is_unchanged = |along| view.axis(along) == along && view.steps[along] == 1;
        view.shape() == self.storage.plan.shape && (0..view.ndim).all(is_unchanged)
    }

    /// The array's own plan if the region is the whole array, and otherwise a plan of regular blocks.
    pub fn plan_for_copy(&self) -> Plan {
        if self.is_whole() {
            self.storage.plan.clone()
        } else {
            Plan::regular(self.selection.shape())
        }
    }

    pub fn ghost_widths(&self) -> Axes<usize> {
        let axes = &self.storage.distribution.axes;
        std::array::from_fn(|axis| axes.get(axis).map_or(0, |axis| axis.ghost))
    }

    /// Visits each of this rank's blocks. The region must be a whole array.
    pub fn padded_blocks(&self, visit: &mut dyn FnMut(PaddedBlock) -> Result<()>) -> Result<()> {
        let ghosts = self.ghost_widths();
        // `Memory::at` wraps, so this index steps backwards over the ghost cells.
        let first_ghost: Axes<usize> = ghosts.map(usize::wrapping_neg);
        self.storage
            .try_own_pieces(&self.selection, &mut |tile, memory| {
                visit(PaddedBlock {
                    first: tile.first,
                    shape: std::array::from_fn(|axis| tile.shape[axis] + 2 * ghosts[axis]),
                    memory: memory.at(&first_ghost),
                })
            })
    }
}

/// The hash is the same on every rank that names the same elements of the same array.
impl Hash for Region {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let view = &self.selection;
        let array_ndim = self.storage.plan.shape.len();
        self.storage.id.hash(state);
        view.origin[..array_ndim].hash(state);
        for along in 0..view.ndim {
            view.shape[along].hash(state);
            view.steps[along].hash(state);
            view.axis(along).hash(state);
        }
    }
}

impl fmt::Display for Region {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let view = &self.selection;
        let shape = &self.storage.plan.shape;
        if !self.is_whole() {
            let origin = &view.origin[..shape.len()];
            let steps = &view.steps[..view.ndim];
            let axes: Vec<_> = (0..view.ndim).map(|along| view.axis(along)).collect();
            write!(out, "{:?} from {origin:?} ", view.shape())?;
            write!(out, "by steps {steps:?} along axes {axes:?} of ")?;
        }
        let short_id = self.storage.id as u16;
        write!(out, "array #{short_id:04x} of shape {shape:?}")
    }
}
