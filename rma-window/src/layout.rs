//! Strided and indexed layouts, and how to cut one into pieces. Needs no MPI.
//!
//! An element's *position* is its number in the order of the transfer, and its *offset* is where it
//! lies in memory. A *run* is elements that are adjacent in memory. A *piece* is elements at
//! consecutive positions that one MPI datatype can describe.

#![forbid(unsafe_code)]

use crate::{Error, Result};

/// Which elements of a buffer or a target take part in a transfer, and in what order.
///
/// Offsets and lengths count elements. Blocks may overlap on a side that is only read. A plain
/// value: nothing on it is collective.
#[derive(Clone, Debug)]
pub struct Layout {
    shape: Shape,
    count: usize,
    span: usize,
    /// Whether some element is in more than one block.
    pub(crate) overlaps: bool,
}

#[derive(Clone, Debug)]
enum Shape {
    Strided { block: usize, stride: usize },
    Indexed(Vec<Block>),
}

/// A non-empty block, whose first element is number `position` of the transfer.
#[derive(Clone, Copy, Debug)]
struct Block {
    position: usize,
    offset: usize,
    len: usize,
}

/// Where the elements of one piece lie.
#[derive(Debug)]
pub(crate) struct Piece {
    /// The lowest offset of any element of the piece.
    pub offset: usize,
    pub form: Form,
}

#[derive(Debug)]
pub(crate) enum Form {
    /// A single run.
    Run,
    /// Runs of `block` elements, whose starts are `stride` apart.
    Vector { block: usize, stride: usize },
    /// Any runs, in the order of the transfer.
    Runs(Vec<Run>),
}

#[derive(Debug)]
pub(crate) struct Run {
    /// Counted from the offset of the piece.
    pub offset: usize,
    pub len: usize,
}

fn overflow() -> Error {
    Error::Argument("the layout's size overflows usize".into())
}

impl Layout {
    /// `blocks` blocks of `block` elements, whose starts are `stride` apart. Not collective.
    pub fn strided(blocks: usize, block: usize, stride: usize) -> Result<Layout> {
        let count = blocks.checked_mul(block).ok_or_else(overflow)?;
        let span = if count == 0 {
            0
        } else {
            let last_start = stride.checked_mul(blocks - 1).ok_or_else(overflow)?;
            last_start.checked_add(block).ok_or_else(overflow)?
        };
        Ok(Layout {
            shape: Shape::Strided { block, stride },
            count,
            span,
            overlaps: blocks > 1 && stride < block,
        })
    }

    /// Blocks given as `(offset, length)`, in any order. Not collective.
    pub fn indexed(blocks: impl IntoIterator<Item = (usize, usize)>) -> Result<Layout> {
        let mut list = Vec::new();
        let mut count: usize = 0;
        let mut span = 0;
        for (offset, len) in blocks {
            if len == 0 {
                continue;
            }
            list.push(Block {
                position: count,
                offset,
                len,
            });
            count = count.checked_add(len).ok_or_else(overflow)?;
            let end = offset.checked_add(len).ok_or_else(overflow)?;
            span = span.max(end);
        }
        let overlaps = any_overlap(&list);
        Ok(Layout {
            shape: Shape::Indexed(list),
            count,
            span,
            overlaps,
        })
    }

    /// How many elements it transfers. Not collective.
    pub fn count(&self) -> usize {
        self.count
    }

    /// How many elements a buffer needs to hold it. Not collective.
    pub fn span(&self) -> usize {
        self.span
    }

    pub(crate) fn is_indexed(&self) -> bool {
        matches!(self.shape, Shape::Indexed(_))
    }

    /// How many elements from `position` on make one piece: at least 1, and at most `limit`. With
    /// `runs_only`, the piece must be a single run.
    pub(crate) fn piece_len(&self, position: usize, limit: usize, runs_only: bool) -> usize {
        match self.shape {
            Shape::Strided { block, .. } => {
                let within_block = position % block;
                if within_block == 0 && !runs_only && limit >= block {
                    // As many whole blocks as fit.
                    limit - limit % block
                } else {
                    // No more than the rest of this block.
                    limit.min(block - within_block)
                }
            }
            Shape::Indexed(ref blocks) if runs_only => {
                let block = from_position(blocks, position)[0];
                let rest_of_block = block.position + block.len - position;
                limit.min(rest_of_block)
            }
            Shape::Indexed(_) => limit,
        }
    }

    /// The piece of `len` elements at `position`. `len` comes from [`piece_len`](Self::piece_len).
    pub(crate) fn piece(&self, position: usize, len: usize) -> Piece {
        match self.shape {
            Shape::Strided { block, stride } => {
                let block_index = position / block;
                let within_block = position % block;
                let offset = block_index * stride + within_block;
                // Blocks that follow each other with no gap are a single run too.
                let is_one_run = len <= block || stride == block;
                let form = if is_one_run {
                    Form::Run
                } else {
                    Form::Vector { block, stride }
                };
                Piece { offset, form }
            }
            Shape::Indexed(ref blocks) => indexed_piece(blocks, position, len),
        }
    }
}

fn any_overlap(blocks: &[Block]) -> bool {
    let mut sorted = blocks.to_vec();
    sorted.sort_unstable_by_key(|block| block.offset);
    let mut previous_end = 0;
    for block in sorted {
        if block.offset < previous_end {
            return true;
        }
        previous_end = block.offset + block.len;
    }
    false
}

/// The piece of `len` elements at `position`, in an indexed layout.
fn indexed_piece(blocks: &[Block], position: usize, len: usize) -> Piece {
    let piece_end = position + len;
    let mut runs = Vec::new();
    for block in from_position(blocks, position) {
        if block.position >= piece_end {
            break;
        }
        // The piece may cover only part of its first and last blocks.
        let start = block.position.max(position);
        let end = piece_end.min(block.position + block.len);
        runs.push(Run {
            offset: block.offset + (start - block.position),
            len: end - start,
        });
    }
    let lowest = runs.iter().map(|run| run.offset).min().unwrap_or(0);
    for run in &mut runs {
        run.offset -= lowest;
    }
    let form = if runs.len() == 1 {
        Form::Run
    } else {
        Form::Runs(runs)
    };
    Piece {
        offset: lowest,
        form,
    }
}

/// The block that holds element `position`, and all later blocks.
fn from_position(blocks: &[Block], position: usize) -> &[Block] {
    let first_later = blocks.partition_point(|block| block.position <= position);
    &blocks[first_later - 1..]
}

/// The most elements from `position` on, up to `limit`, that are one piece in every layout.
pub(crate) fn common_piece_len(
    layouts: &[Option<&Layout>],
    position: usize,
    limit: usize,
    runs_only: bool,
) -> usize {
    let mut len = limit;
    // When one layout shortens the piece, it may no longer suit another. So this repeats until no
    // layout shortens it.
    loop {
        let before = len;
        for layout in layouts.iter().flatten() {
            len = layout.piece_len(position, len, runs_only);
        }
        if len == before {
            return len;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of elements in every sample.
    const COUNT: usize = 12;

    struct Sample {
        layout: Layout,
        /// The offset of each element, in the order of the transfer.
        offsets: Vec<usize>,
    }

    fn strided_offsets(blocks: usize, block: usize, stride: usize) -> Vec<usize> {
        (0..blocks)
            .flat_map(|index| index * stride..index * stride + block)
            .collect()
    }

    fn samples() -> Vec<Sample> {
        let irregular = [(20, 5), (3, 0), (1, 1), (9, 4), (2, 2)];
        let mut samples = vec![Sample {
            layout: Layout::indexed(irregular).unwrap(),
            offsets: irregular
                .iter()
                .flat_map(|&(offset, len)| offset..offset + len)
                .collect(),
        }];
        for (block, stride) in [(1, 2), (2, 5), (3, 3), (4, 1), (6, 7), (12, 0)] {
            let blocks = COUNT / block;
            samples.push(Sample {
                layout: Layout::strided(blocks, block, stride).unwrap(),
                offsets: strided_offsets(blocks, block, stride),
            });
        }
        samples
    }

    /// Cuts `layout` into pieces that also suit `other`, and returns the offsets that they cover.
    fn offsets_of_pieces(
        layout: &Layout,
        other: &Layout,
        limit: usize,
        runs_only: bool,
    ) -> Vec<usize> {
        let layouts = [Some(layout), None, Some(other)];
        let mut offsets = Vec::new();
        while offsets.len() < COUNT {
            let position = offsets.len();
            let len = common_piece_len(&layouts, position, limit.min(COUNT - position), runs_only);
            assert!((1..=limit).contains(&len));
            let piece = layout.piece(position, len);
            assert!(!runs_only || matches!(piece.form, Form::Run));
            let within_piece = match piece.form {
                Form::Run => (0..len).collect(),
                Form::Vector { block, stride } => strided_offsets(len / block, block, stride),
                Form::Runs(runs) => runs
                    .iter()
                    .flat_map(|run| run.offset..run.offset + run.len)
                    .collect(),
            };
            assert_eq!(within_piece.len(), len);
            offsets.extend(within_piece.iter().map(|offset| piece.offset + offset));
        }
        offsets
    }

    #[test]
    fn pieces_cover_a_layout_in_order_whatever_it_is_paired_with() {
        for limit in 1..=COUNT {
            for runs_only in [false, true] {
                for sample in samples() {
                    for other in samples() {
                        let offsets =
                            offsets_of_pieces(&sample.layout, &other.layout, limit, runs_only);
                        assert_eq!(offsets, sample.offsets);
                    }
                }
            }
        }
    }

    #[test]
    fn span_overlap_and_overflow() {
        for Sample {
            layout,
            mut offsets,
        } in samples()
        {
            offsets.sort_unstable();
            offsets.dedup();
            assert_eq!(layout.span(), offsets[offsets.len() - 1] + 1);
            assert_eq!(layout.overlaps, offsets.len() < layout.count());
        }
        assert_eq!(Layout::strided(0, 4, 9).unwrap().span(), 0);
        assert!(Layout::strided(3, 1, usize::MAX / 2 + 1).is_err());
        assert!(Layout::indexed([(usize::MAX, 1)]).is_err());
    }
}
