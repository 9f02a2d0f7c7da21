//! A patch without its type: some elements of one array.

#![forbid(unsafe_code)]

use crate::geometry::distribution::Plan;
use crate::geometry::selection::Selection;
use crate::storage::Storage;
use crate::storage::memory::Memory;
use crate::{Axes, MAX_AXES, Result};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Region {
    pub storage: Arc<Storage>,
    pub selection: Selection,
}

impl Region {
    pub fn with(&self, selection: Selection) -> Region {
        let storage = self.storage.clone();
        Region { storage, selection }
    }

    pub fn is_whole(&self) -> bool {
        let (view, shape) = (&self.selection, &self.storage.plan.shape);
        view.shape() == shape && (0..view.ndim).all(|i| view.axis(i) == i && view.steps[i] == 1)
    }

    /// That of the array if this is all of it, and otherwise regular blocks.
    pub fn plan_for_copy(&self) -> Plan {
        match self.is_whole() {
            true => self.storage.plan.clone(),
            false => Plan::regular(self.selection.shape()),
        }
    }

    pub fn ghost_widths(&self) -> Axes<usize> {
        let axes = &self.storage.distribution.axes;
        std::array::from_fn(|axis| axes.get(axis).map_or(0, |axis| axis.ghost))
    }

    /// Visits each own block of a whole array: its first index, and its shape and memory with ghosts.
    pub fn padded_blocks(
        &self,
        visit: &mut dyn FnMut(Axes<usize>, Axes<usize>, Memory) -> Result<()>,
    ) -> Result<()> {
        let ghosts = self.ghost_widths();
        self.storage
            .try_own_pieces(&self.selection, &mut |tile, memory| {
                let shape = std::array::from_fn(|axis| tile.shape[axis] + 2 * ghosts[axis]);
                let back: [_; MAX_AXES] = ghosts.map(usize::wrapping_neg);
                visit(tile.first, shape, memory.at(&back))
            })
    }
}

impl Hash for Region {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let view = &self.selection;
        (
            self.storage.id,
            &view.origin[..self.storage.plan.shape.len()],
        )
            .hash(state);
        (0..view.ndim).for_each(|i| (view.shape[i], view.steps[i], view.axis(i)).hash(state));
    }
}

impl fmt::Display for Region {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (view, shape) = (&self.selection, &self.storage.plan.shape);
        if !self.is_whole() {
            let (origin, steps) = (&view.origin[..shape.len()], &view.steps[..view.ndim]);
            let axes: Vec<_> = (0..view.ndim).map(|along| view.axis(along)).collect();
            write!(out, "{:?} from {origin:?} ", view.shape())?;
            write!(out, "by steps {steps:?} along axes {axes:?} of ")?;
        }
        write!(
            out,
            "array #{:04x} of shape {shape:?}",
            self.storage.id as u16
        )
    }
}
