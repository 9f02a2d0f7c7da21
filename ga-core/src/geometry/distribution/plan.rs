//! Turns a layout into a distribution. Every extent and overflow is checked here, once.

use super::{AxisMap, Distribution, Rule};
use crate::values::error::{self, refuse};
use crate::{Axes, MAX_AXES, Result};

/// A `Layout` without its type.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Plan {
    pub shape: Vec<usize>,
    pub blocking: Blocking,
    pub grid: Option<Vec<usize>>,
    pub ranks: Option<Vec<usize>>,
    pub ghosts: Option<Vec<usize>>,
    pub periodic: Option<Vec<bool>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Blocking {
    #[default]
    Regular,
    Chunks(Vec<usize>),
    Cuts(Vec<Vec<usize>>),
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
            // The one element is stored as a vector's, on an axis that no selection steps along.
            let vector = Plan {
                ranks: self.ranks.clone(),
                ..Plan::regular(&[1])
            };
            return vector.resolve(size, me, element_bytes);
        }
        let grid = self.grid(self.check_ranks(size)?)?;
        let overflow = || error::overflow(&self.shape, element_bytes);
        // Empty axes count as 1, since strides and `ndarray` need the other axes' product to fit.
        let mut bytes = isize::try_from(element_bytes.max(1)).ok();
        let mut axes = Vec::with_capacity(self.shape.len());
        for (axis, (&len, parts)) in self.shape.iter().zip(grid).enumerate() {
            let even = |part| (len as u128 * part as u128).div_ceil(parts as u128) as usize;
            let rule = match &self.blocking {
                Blocking::Cuts(cuts) => Rule::Ends([&cuts[axis][..], &[len]].concat().into()),
                Blocking::Cyclic(block) => Rule::Cyclic(block[axis].min(len).max(1)),
                _ => Rule::Ends((1..=parts).map(even).collect()),
            };
            let ghost = self.ghosts.as_ref().map_or(0, |widths| widths[axis]);
            let periodic = self.periodic.as_ref().is_some_and(|wraps| wraps[axis]);
            let axis = AxisMap::new(len, rule, parts, ghost, periodic).ok_or_else(overflow)?;
            let mut extents = axis.extents.iter();
            let cells = extents.try_fold(0_isize, |sum, &extent| sum.checked_add_unsigned(extent));
            bytes = bytes.and_then(|bytes| bytes.checked_mul(cells?.max(1)));
            axes.push(axis);
        }
        bytes.ok_or_else(overflow)?;
        Ok(Distribution::new(axes, self.ranks.as_deref(), me))
    }

    fn check_axes(&self) -> Result<()> {
        let ndim = self.shape.len();
        if ndim > MAX_AXES {
            refuse!("an array has at most {MAX_AXES} axes, not {ndim}");
        }
        let split = match &self.blocking {
            Blocking::Regular => ("", None),
            Blocking::Chunks(least) => ("chunks", Some(least.len())),
            Blocking::Cuts(cuts) => ("cuts", Some(cuts.len())),
            Blocking::Cyclic(block) if block.contains(&0) => {
                refuse!("a block of {block:?} is empty")
            }
            Blocking::Cyclic(block) => ("block_cyclic", Some(block.len())),
        };
        for (name, given) in [
            split,
            ("grid", self.grid.as_ref().map(Vec::len)),
            ("ghosts", self.ghosts.as_ref().map(Vec::len)),
            ("periodic", self.periodic.as_ref().map(Vec::len)),
        ] {
            if let Some(given) = given.filter(|&given| given != ndim) {
                refuse!("{name} describes {given} axes, but the array has {ndim}");
            }
        }
        Ok(())
    }

    /// The number of ranks that may own blocks.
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

    /// Gives each prime factor of `ranks`, largest first, to the axis with the longest blocks among
    /// those that can use the most of it. Ties go to the first axis, which keeps rows whole.
    fn choose_grid(&self, mut ranks: usize) -> Axes<usize> {
        let most = |axis: usize| match (&self.blocking, self.shape[axis]) {
            (Blocking::Chunks(least), len) => len / least[axis].max(1),
            (Blocking::Cyclic(block), len) => len.div_ceil(block[axis]),
            (_, len) => len,
        };
        let mut grid = [1; MAX_AXES];
        while ranks > 1 {
            let factor = largest_prime_factor(ranks);
            ranks /= factor;
            let grown = |axis: usize| (grid[axis] * factor).min(most(axis).max(1));
            let merit = |&axis: &usize| {
                let gain = (grown(axis) as u128) << 32;
                (gain / grid[axis] as u128, self.shape[axis] / grid[axis])
            };
            let best = (0..self.shape.len()).rev().max_by_key(merit).unwrap_or(0);
            grid[best] = grown(best);
        }
        grid
    }
}

fn largest_prime_factor(mut number: usize) -> usize {
    let mut factor = 2;
    while factor * factor <= number {
        match number % factor {
            0 => number /= factor,
            _ => factor += 1,
        }
    }
    number
}

impl std::fmt::Display for Plan {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:?}, {:?}", self.shape, self.blocking)?;
        let lists = [&self.grid, &self.ranks, &self.ghosts];
        for (name, list) in ["grid", "ranks", "ghosts"].into_iter().zip(lists) {
            (list.iter()).try_for_each(|list| write!(out, ", {name} {list:?}"))?;
        }
        (self.periodic.iter()).try_for_each(|list| write!(out, ", periodic {list:?}"))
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
