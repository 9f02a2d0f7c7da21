//! How one axis is dealt to the parts of a grid of ranks.

use std::ops::Range;

/// One axis of a distribution. A part is one coordinate of the grid along this axis.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct AxisMap {
    pub len: usize,
    /// The number of ghost cells on each side of a block.
    pub ghost: usize,
    /// Whether ghost cells wrap round the ends of the axis.
    pub periodic: bool,
    pub rule: Rule,
    /// For each part, the number of cells that the part stores. Its blocks lie in a row, each between
    /// its own ghost cells.
    pub extents: Box<[usize]>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Each part has one block, which ends at this index.
    Ends(Box<[usize]>),
    /// Blocks of this length are dealt to the parts in turn.
    Cyclic(usize),
}

/// What one part owns of an axis, without ghost cells.
struct Holding {
    elements: usize,
    /// The number of blocks that are not empty.
    blocks: usize,
}

impl Rule {
    /// What `part` owns of an axis of `len` elements that is dealt to `parts` parts.
    fn holding(&self, len: usize, part: usize, parts: usize) -> Holding {
        match *self {
            Rule::Ends(ref ends) => {
                let start = if part == 0 { 0 } else { ends[part - 1] };
                let elements = ends[part] - start;
                let blocks = usize::from(elements != 0);
                Holding { elements, blocks }
            }
            Rule::Cyclic(block_len) => {
                let full_blocks = len / block_len;
                // The part whose turn comes after the last full block gets what is left of the axis.
                let next_part = full_blocks % parts;
                let own_full_blocks = full_blocks / parts + usize::from(part < next_part);
                let remainder = if part == next_part {
                    len % block_len
                } else {
                    0
                };
                Holding {
                    elements: own_full_blocks * block_len + remainder,
                    blocks: own_full_blocks + usize::from(remainder != 0),
                }
            }
        }
    }
}

/// Where an index lies.
pub(crate) struct Location {
    pub part: usize,
    /// The element's offset among the part's cells, ghost cells included.
    pub cell: usize,
    /// The indices of the block that holds the element.
    pub block: Range<usize>,
}

impl Location {
    /// How many of `index`, `index + step` and so on lie in the block.
    #[inline(always)]
    pub fn remaining(&self, index: usize, step: isize) -> usize {
        match step {
            // The usual step needs no division.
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
            let Holding { elements, blocks } = rule.holding(len, part, parts);
            let ghost_cells = ghost.checked_mul(2)?.checked_mul(blocks)?;
            elements.checked_add(ghost_cells)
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

    /// Where `index` lies. It must be in bounds.
    #[inline(always)]
    pub fn find(&self, index: usize) -> Location {
        match self.rule {
            Rule::Ends(ref ends) => {
                let part = ends.partition_point(|&end| end <= index);
                // For part 0 the subtraction wraps, so `get` finds nothing and the block starts at 0.
                let start = ends.get(part.wrapping_sub(1)).copied().unwrap_or(0);
                Location {
                    part,
                    cell: self.ghost + index - start,
                    block: start..ends[part],
                }
            }
            Rule::Cyclic(block_len) => {
                let block_number = index / block_len;
                let start = block_number * block_len;
                let earlier_own_blocks = block_number / self.parts();
                let earlier_cells = earlier_own_blocks * (block_len + 2 * self.ghost);
                Location {
                    part: block_number % self.parts(),
                    cell: earlier_cells + self.ghost + index - start,
                    block: start..self.len.min(start + block_len),
                }
            }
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
        const LEN: usize = 23;
        const PARTS: usize = 3;
        const GHOST: usize = 2;
        for rule in rules {
            let axis = AxisMap::new(LEN, rule, PARTS, GHOST, false).unwrap();
            let mut next_cell = [0; PARTS];
            for index in 0..LEN {
                let Location { part, cell, block } = axis.find(index);
                if index == block.start {
                    next_cell[part] += GHOST;
                }
                assert_eq!(cell, next_cell[part]);
                next_cell[part] += 1;
                if index + 1 == block.end {
                    next_cell[part] += GHOST;
                }
            }
            assert_eq!(next_cell, *axis.extents);
        }
    }
}
