//! Strided and indexed layouts, and how to cut one into pieces. Needs no MPI.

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

/// Consecutive elements of a transfer, as one datatype can describe them from some offset.
#[derive(Debug)]
pub(crate) enum Piece {
    Run,
    Vector { block: usize, stride: usize },
    Blocks(Vec<(usize, usize)>),
}

fn overflow() -> Error {
    Error::Argument("the layout's size overflows usize".into())
}

impl Layout {
    /// `blocks` blocks of `block` elements, whose starts are `stride` apart. Not collective.
    pub fn strided(blocks: usize, block: usize, stride: usize) -> Result<Layout> {
        let count = blocks.checked_mul(block).ok_or_else(overflow)?;
        let span = match count {
            0 => Some(0),
            _ => (stride.checked_mul(blocks - 1)).and_then(|last| last.checked_add(block)),
        };
        Ok(Layout {
            shape: Shape::Strided { block, stride },
            count,
            span: span.ok_or_else(overflow)?,
            overlaps: blocks > 1 && stride < block,
        })
    }

    /// Blocks given as `(offset, length)`, in any order. Not collective.
    pub fn indexed(blocks: impl IntoIterator<Item = (usize, usize)>) -> Result<Layout> {
        let (mut list, mut count, mut span) = (Vec::new(), 0usize, 0);
        for (offset, len) in blocks.into_iter().filter(|block| block.1 > 0) {
            list.push(Block {
                position: count,
                offset,
                len,
            });
            count = count.checked_add(len).ok_or_else(overflow)?;
            span = offset.checked_add(len).ok_or_else(overflow)?.max(span);
        }
        let mut sorted = list.clone();
        sorted.sort_unstable_by_key(|block| block.offset);
        Ok(Layout {
            shape: Shape::Indexed(list),
            count,
            span,
            overlaps: sorted
                .windows(2)
                .any(|two| two[0].offset + two[0].len > two[1].offset),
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

    /// How many elements from `position` on make one piece: at least 1, and at most `limit`.
    pub(crate) fn piece_len(&self, position: usize, limit: usize, runs_only: bool) -> usize {
        match self.shape {
            Shape::Strided { block, .. } => match position % block {
                0 if !runs_only && limit >= block => limit - limit % block,
                inside => limit.min(block - inside),
            },
            Shape::Indexed(ref blocks) if runs_only => {
                let block = from_position(blocks, position)[0];
                limit.min(block.position + block.len - position)
            }
            Shape::Indexed(_) => limit,
        }
    }

    /// The lowest offset and the form of `len` elements at `position`, where `len` is a `piece_len`.
    pub(crate) fn piece(&self, position: usize, len: usize) -> (usize, Piece) {
        match self.shape {
            Shape::Strided { block, stride } => {
                let offset = position / block * stride + position % block;
                match len > block && stride != block {
                    true => (offset, Piece::Vector { block, stride }),
                    false => (offset, Piece::Run),
                }
            }
            Shape::Indexed(ref blocks) => {
                let (blocks, end) = (from_position(blocks, position).iter(), position + len);
                let clip = |block: &Block| {
                    let first = block.position.max(position);
                    let last = end.min(block.position + block.len);
                    (block.offset + (first - block.position), last - first)
                };
                let mut list: Vec<_> = blocks.take_while(|b| b.position < end).map(clip).collect();
                let lowest = list.iter().map(|block| block.0).min().unwrap_or(0);
                list.iter_mut().for_each(|block| block.0 -= lowest);
                match list.len() {
                    1 => (lowest, Piece::Run),
                    _ => (lowest, Piece::Blocks(list)),
                }
            }
        }
    }
}

/// The blocks from the one that holds element `position` on.
fn from_position(blocks: &[Block], position: usize) -> &[Block] {
    &blocks[blocks.partition_point(|block| block.position <= position) - 1..]
}

/// The most elements from `position` on, up to `limit`, that are one piece in every layout.
pub(crate) fn common_piece_len(
    layouts: &[Option<&Layout>],
    position: usize,
    mut limit: usize,
    runs_only: bool,
) -> usize {
    loop {
        let shorten = |len, layout: &&Layout| layout.piece_len(position, len, runs_only);
        match layouts.iter().flatten().fold(limit, shorten) {
            len if len == limit => return len,
            len => limit = len,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Layouts of 12 elements, each with the offsets that it stands for.
    fn samples() -> Vec<(Layout, Vec<usize>)> {
        let expand =
            |blocks: &[(usize, usize)]| blocks.iter().flat_map(|b| b.0..b.0 + b.1).collect();
        let irregular = [(20, 5), (3, 0), (1, 1), (9, 4), (2, 2)];
        let mut samples = vec![(Layout::indexed(irregular).unwrap(), expand(&irregular))];
        for (block, stride) in [(1, 2), (2, 5), (3, 3), (4, 1), (6, 7), (12, 0)] {
            let blocks: Vec<_> = (0..12 / block).map(|i| (i * stride, block)).collect();
            samples.push((
                Layout::strided(12 / block, block, stride).unwrap(),
                expand(&blocks),
            ));
        }
        samples
    }

    #[test]
    fn pieces_cover_a_layout_in_order_whatever_it_is_paired_with() {
        let cuts = (1..=12).flat_map(|limit| [(limit, false), (limit, true)]);
        for (limit, runs_only) in cuts {
            for (layout, expected) in samples() {
                for (other, _) in samples() {
                    let (both, mut offsets) = ([Some(&layout), None, Some(&other)], Vec::new());
                    while let position @ ..12 = offsets.len() {
                        let len =
                            common_piece_len(&both, position, limit.min(12 - position), runs_only);
                        assert!((1..=limit).contains(&len));
                        let (start, piece) = layout.piece(position, len);
                        assert!(!runs_only || matches!(piece, Piece::Run));
                        let blocks = match piece {
                            Piece::Run => vec![(0, len)],
                            Piece::Vector { block, stride } => {
                                (0..len / block).map(|i| (i * stride, block)).collect()
                            }
                            Piece::Blocks(blocks) => blocks,
                        };
                        offsets.extend(blocks.iter().flat_map(|b| start + b.0..start + b.0 + b.1));
                        assert_eq!(offsets.len(), position + len);
                    }
                    assert_eq!(offsets, expected);
                }
            }
        }
    }

    #[test]
    fn span_overlap_and_overflow() {
        for (layout, mut offsets) in samples() {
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
