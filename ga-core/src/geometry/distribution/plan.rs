//! Turns a layout into a distribution. Every extent and overflow is checked here, once.

use super::{AxisMap, Distribution, Rule};
use crate::values::error::{self, refuse};
use crate::{Axes, MAX_AXES, Result};

/// A `Layout` without its type. Each optional field is set by the method of `Layout` that describes it.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Plan {
    pub shape: Vec<usize>,
    pub blocking: Blocking,
    pub grid: Option<Vec<usize>>,
    pub ranks: Option<Vec<usize>>,
    pub ghosts: Option<Vec<usize>>,
    pub periodic: Option<Vec<bool>>,
}

/// How the axes are cut into blocks. Each list has one entry for each axis.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Blocking {
    /// One block for each rank, all of about equal size.
    #[default]
    Regular,
    /// Regular blocks that are at least this long.
    Chunks(Vec<usize>),
    /// A further block starts at each of these indices.
    Cuts(Vec<Vec<usize>>),
    /// Blocks of this length are dealt to the ranks in turn.
    Cyclic(Vec<usize>),
}

impl Plan {
    pub fn regular(shape: &[usize]) -> Plan {
        Plan {
            shape: shape.into(),
            ..Plan::default()
        }
    }

    /// The distribution over `size` ranks, as rank `me` sees it.
    pub fn resolve(&self, size: usize, me: usize, element_bytes: usize) -> Result<Distribution> {
        self.check_axes()?;
        if self.shape.is_empty() {
            // An array with no axes is stored as a vector of one element. No selection steps along
            // the vector's axis.
            let vector = Plan {
                ranks: self.ranks.clone(),
                ..Plan::regular(&[1])
            };
            return vector.resolve(size, me, element_bytes);
        }
        let usable_ranks = self.check_ranks(size)?;
        let grid = self.grid(usable_ranks)?;
        let overflow = || error::overflow(&self.shape, element_bytes);
        let mut axes = Vec::with_capacity(self.shape.len());
        for (axis, &parts) in grid[..self.shape.len()].iter().enumerate() {
            axes.push(self.map_axis(axis, parts).ok_or_else(overflow)?);
        }
        if total_bytes(&axes, element_bytes).is_none() {
            return Err(overflow());
        }
        Ok(Distribution::new(axes, self.ranks.as_deref(), me))
    }

    /// Deals `axis` to `parts` parts. `None` if a part's extent overflows.
    fn map_axis(&self, axis: usize, parts: usize) -> Option<AxisMap> {
        let len = self.shape[axis];
        let rule = match &self.blocking {
            Blocking::Cuts(cuts) => Rule::Ends([&cuts[axis][..], &[len]].concat().into()),
            Blocking::Cyclic(block) => Rule::Cyclic(block[axis].min(len).max(1)),
            Blocking::Regular | Blocking::Chunks(_) => {
                // The product may not fit in a `usize`.
                let end_of_first =
                    |count| (len as u128 * count as u128).div_ceil(parts as u128) as usize;
                Rule::Ends((1..=parts).map(end_of_first).collect())
            }
        };
        let ghost = self.ghosts.as_ref().map_or(0, |widths| widths[axis]);
        let periodic = self.periodic.as_ref().is_some_and(|wraps| wraps[axis]);
        AxisMap::new(len, rule, parts, ghost, periodic)
    }

    /// Checks the number of axes, and that every list describes that many.
    fn check_axes(&self) -> Result<()> {
        let ndim = self.shape.len();
        if ndim > MAX_AXES {
            refuse!("an array has at most {MAX_AXES} axes, not {ndim}");
        }
        let check_len = |name: &str, given: usize| -> Result<()> {
            if given != ndim {
                refuse!("{name} describes {given} axes, but the array has {ndim}");
            }
            Ok(())
        };
        match &self.blocking {
            Blocking::Regular => {}
            Blocking::Chunks(least) => check_len("chunks", least.len())?,
            Blocking::Cuts(cuts) => check_len("cuts", cuts.len())?,
            Blocking::Cyclic(block) if block.contains(&0) => {
                refuse!("a block of {block:?} is empty")
            }
            Blocking::Cyclic(block) => check_len("block_cyclic", block.len())?,
        }
        if let Some(grid) = &self.grid {
            check_len("grid", grid.len())?;
        }
        if let Some(ghosts) = &self.ghosts {
            check_len("ghosts", ghosts.len())?;
        }
        if let Some(periodic) = &self.periodic {
            check_len("periodic", periodic.len())?;
        }
        Ok(())
    }

    /// Checks the list of ranks, and returns the number of ranks that may own blocks.
    fn check_ranks(&self, size: usize) -> Result<usize> {
        let Some(ranks) = &self.ranks else {
            return Ok(size);
        };
        let mut listed = vec![false; size];
        for &rank in ranks {
            match listed.get_mut(rank) {
                None => refuse!("on_ranks lists rank {rank}, but there are {size} ranks"),
                Some(true) => refuse!("on_ranks lists rank {rank} twice"),
                Some(listed) => *listed = true,
            }
        }
        if ranks.is_empty() {
            refuse!("on_ranks lists no rank");
        }
        Ok(ranks.len())
    }

    /// The number of parts on each axis. The grid may use fewer than `ranks` ranks, but no more.
    fn grid(&self, ranks: usize) -> Result<Axes<usize>> {
        let mut grid = [1; MAX_AXES];
        match (&self.blocking, &self.grid) {
            (Blocking::Cuts(_), Some(_)) => refuse!("cuts already fix the grid"),
            (Blocking::Cuts(cuts), None) => {
                for (axis, (cuts, len)) in cuts.iter().zip(&self.shape).enumerate() {
                    if !cuts.is_sorted() || cuts.last() > Some(len) {
                        refuse!("the cuts {cuts:?} of axis {axis} do not ascend within 0..={len}");
                    }
                    grid[axis] = cuts.len() + 1;
                }
            }
            (_, Some(given)) => grid[..given.len()].copy_from_slice(given),
            (_, None) => return Ok(self.choose_grid(ranks)),
        }
        let positions = grid.into_iter().fold(1, usize::saturating_mul);
        if !(1..=ranks).contains(&positions) {
            let grid = &grid[..self.shape.len()];
            refuse!("a grid of {grid:?} needs {positions} ranks, but must use 1 to {ranks}");
        }
        Ok(grid)
    }

    /// Builds a grid by giving each prime factor of `ranks` to one axis, largest factor first.
    ///
    /// A factor goes to the axis that can use the most of it. Among equals it goes to the axis with
    /// the longest blocks, and then to the first axis, which keeps rows whole.
    fn choose_grid(&self, mut ranks: usize) -> Axes<usize> {
        let mut grid = [1; MAX_AXES];
        while ranks > 1 {
            let factor = largest_prime_factor(ranks);
            ranks /= factor;
            let grown_parts = |axis: usize| (grid[axis] * factor).min(self.most_parts(axis));
            let merit = |&axis: &usize| {
                // The ratio of the new parts to the old, with 32 bits after the binary point.
                let growth = ((grown_parts(axis) as u128) << 32) / grid[axis] as u128;
                let block_len = self.shape[axis] / grid[axis];
                (growth, block_len)
            };
            // `max_by_key` picks the last of equals, so the reversal makes it pick the first axis.
            let best = (0..self.shape.len()).rev().max_by_key(merit).unwrap_or(0);
            grid[best] = grown_parts(best);
        }
        grid
    }

    /// The most parts that `axis` has blocks for, and at least 1.
    fn most_parts(&self, axis: usize) -> usize {
        let len = self.shape[axis];
        let blocks = match &self.blocking {
            Blocking::Chunks(least) => len / least[axis].max(1),
            Blocking::Cyclic(block) => len.div_ceil(block[axis]),
            Blocking::Regular | Blocking::Cuts(_) => len,
        };
        blocks.max(1)
    }
}

/// The bytes of all ranks' cells, or `None` if the number does not fit in an `isize`.
///
/// An empty axis counts as 1, because strides and `ndarray` need the other axes' product to fit.
fn total_bytes(axes: &[AxisMap], element_bytes: usize) -> Option<isize> {
    let mut bytes = isize::try_from(element_bytes.max(1)).ok()?;
    for axis in axes {
        let mut cells = 0_isize;
        for &extent in &axis.extents {
            cells = cells.checked_add_unsigned(extent)?;
        }
        bytes = bytes.checked_mul(cells.max(1))?;
    }
    Some(bytes)
}

fn largest_prime_factor(mut number: usize) -> usize {
    let mut factor = 2;
    while factor * factor <= number {
        if number.is_multiple_of(factor) {
            number /= factor;
        } else {
            factor += 1;
        }
    }
    number
}

impl std::fmt::Display for Plan {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:?}, {:?}", self.shape, self.blocking)?;
        if let Some(grid) = &self.grid {
            write!(out, ", grid {grid:?}")?;
        }
        if let Some(ranks) = &self.ranks {
            write!(out, ", ranks {ranks:?}")?;
        }
        if let Some(ghosts) = &self.ghosts {
            write!(out, ", ghosts {ghosts:?}")?;
        }
        if let Some(periodic) = &self.periodic {
            write!(out, ", periodic {periodic:?}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{Blocking, Plan};

    #[test]
    fn grids_use_the_ranks_and_respect_chunks() {
        for (shape, blocking, ranks, grid) in [
            ([1024; 2], Blocking::Regular, 2, [2, 1]),
            ([1024; 2], Blocking::Regular, 12, [3, 4]),
            ([1024; 2], Blocking::Chunks(vec![1024, 0]), 6, [1, 6]),
            ([1024; 2], Blocking::Chunks(vec![300, 400]), 64, [3, 2]),
            ([1024; 2], Blocking::Cyclic(vec![512, 8]), 7, [1, 7]),
            ([3, 0], Blocking::Regular, 7, [3, 1]),
        ] {
            let plan = Plan {
                blocking,
                ..Plan::regular(&shape)
            };
            assert_eq!(plan.choose_grid(ranks)[..2], grid, "{plan}");
        }
    }
}
