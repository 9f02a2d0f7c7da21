//! How one axis is dealt to the parts of a grid of ranks.

use std::ops::Range;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct AxisMap {
    pub len: usize,
    pub ghost: usize,
    pub periodic: bool,
    pub rule: Rule,
    /// For each part, the cells that it stores: its blocks in a row, each between its ghost cells.
    pub extents: Box<[usize]>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Where each part's one block ends.
    Ends(Box<[usize]>),
    /// Blocks of this length, dealt in turn.
    Cyclic(usize),
}

/// Where an index lies.
pub(crate) struct Location {
    pub part: usize,
    /// Its offset among the part's cells.
    pub cell: usize,
    pub block: Range<usize>,
}

impl Location {
    /// How many of `index`, `index + step` and so on lie in the block.
    #[inline(always)]
    pub fn remaining(&self, index: usize, step: isize) -> usize {
        match step {
            1 => self.block.end - index,
            ..=-1 => (index - self.block.start) / step.unsigned_abs() + 1,
            _ => (self.block.end - 1 - index) / step.max(1) as usize + 1,
        }
    }
}

impl AxisMap {
    /// `None` if a part's extent overflows.
    pub fn new(
        len: usize,
        rule: Rule,
        parts: usize,
        ghost: usize,
        periodic: bool,
    ) -> Option<AxisMap> {
        let extent = |part: usize| {
            let (cells, blocks) = match rule {
                Rule::Ends(ref ends) => {
                    let cells = ends[part] - part.checked_sub(1).map_or(0, |before| ends[before]);
                    (cells, cells.min(1))
                }
                Rule::Cyclic(block) => {
                    let whole = len / block;
                    let blocks = whole / parts + usize::from(part < whole % parts);
                    let rest = len % block * usize::from(part == whole % parts);
                    (blocks * block + rest, blocks + rest.min(1))
                }
            };
            cells.checked_add(ghost.checked_mul(2)?.checked_mul(blocks)?)
        };
        Some(AxisMap {
            extents: (0..parts).map(extent).collect::<Option<_>>()?,
            len,
            ghost,
            periodic,
            rule,
        })
    }

    #[inline(always)]
    pub fn parts(&self) -> usize {
        self.extents.len()
    }

    /// `index` is in bounds.
    #[inline(always)]
    pub fn find(&self, index: usize) -> Location {
        let (part, before, block) = match self.rule {
            Rule::Ends(ref ends) => {
                let part = ends.partition_point(|&end| end <= index);
                let start = ends.get(part.wrapping_sub(1)).copied().unwrap_or(0);
                (part, 0, start..ends[part])
            }
            Rule::Cyclic(block) => {
                let (number, parts) = (index / block, self.parts());
                let before = number / parts * (block + 2 * self.ghost);
                let start = number * block;
                (number % parts, before, start..self.len.min(start + block))
            }
        };
        Location {
            part,
            cell: before + self.ghost + index - block.start,
            block,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_and_their_ghosts_fill_each_extent_once() {
        let rules = [
            Rule::Ends([4, 4, 23].into()),
            Rule::Cyclic(1),
            Rule::Cyclic(5),
        ];
        for rule in rules {
            let axis = AxisMap::new(23, rule, 3, 2, false).unwrap();
            let mut next = [0; 3];
            for index in 0..23 {
                let Location { part, cell, block } = axis.find(index);
                next[part] += 2 * usize::from(index == block.start);
                assert_eq!(cell, next[part]);
                next[part] += 1 + 2 * usize::from(index + 1 == block.end);
            }
            assert_eq!(next, *axis.extents);
        }
    }
}
