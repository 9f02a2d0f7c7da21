//! An axis that is cut into tiles.

use crate::call::{in_call, refuse};
use ga_core::Result;
use std::ops::Range;
use std::sync::Arc;

/// The most tiles of one axis.
const MAX_TILES: usize = 1 << 24;

/// An axis that is cut into tiles, each of which has a label. Every method is local.
///
/// A label is any number that says which blocks can be nonzero, such as a spin or an irreducible
/// representation. An axis has at most 2^24 tiles.
///
/// ```
/// # use ga_tensor::Tiling;
/// let spins = Tiling::by_labels(&[1, 1, 1, 1, -1, -1], 3)?;
/// assert_eq!((spins.tiles(), spins.range(1), spins.label(2)), (3, 2..4, -1));
/// # Ok::<(), ga_tensor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    /// The first index of each tile, and then the axis's length.
    starts: Arc<[usize]>,
    labels: Arc<[i32]>,
}

impl Tiling {
    /// An axis of `len` indices, in the fewest tiles of at most `longest`. Every label is 0.
    #[track_caller]
    pub fn new(len: usize, longest: usize) -> Result<Tiling> {
        in_call("Tiling::new", || {
            Tiling::from_lengths(&even_lengths(len, longest)?)
        })
    }

    /// Tiles of these lengths. Every label is 0.
    #[track_caller]
    pub fn from_lengths(lengths: &[usize]) -> Result<Tiling> {
        Tiling::with_labels(lengths, &vec![0; lengths.len()])
    }

    /// An axis with one index for each of `labels`. Each run of equal labels is cut as by
    /// [`new`](Self::new), so sort the indices by their labels first.
    #[track_caller]
    pub fn by_labels(labels: &[i32], longest: usize) -> Result<Tiling> {
        let mut lengths = Vec::new();
        let mut tile_labels = Vec::new();
        for run in labels.chunk_by(i32::eq) {
            lengths.extend(in_call("by_labels", || even_lengths(run.len(), longest))?);
            tile_labels.resize(lengths.len(), run[0]);
        }
        Tiling::with_labels(&lengths, &tile_labels)
    }

    /// Tiles of these lengths, with a label for each tile.
    #[track_caller]
    pub fn with_labels(lengths: &[usize], labels: &[i32]) -> Result<Tiling> {
        in_call("with_labels", || {
            check_count(lengths.len())?;
            if labels.len() != lengths.len() {
                refuse!(
                    "there are {} labels for {} tiles",
                    labels.len(),
                    lengths.len()
                );
            }
            let mut starts = vec![0_usize];
            for (tile, &len) in lengths.iter().enumerate() {
                match starts[tile].checked_add(len) {
                    Some(end) if len > 0 => starts.push(end),
                    _ => refuse!("tile {tile} cannot have the length {len}"),
                }
            }
            Ok(Tiling {
                starts: starts.into(),
                labels: labels.into(),
            })
        })
    }

    /// The number of indices.
    pub fn len(&self) -> usize {
        self.starts[self.tiles()]
    }

    /// Whether there are no indices.
    pub fn is_empty(&self) -> bool {
        self.tiles() == 0
    }

    /// The number of tiles.
    pub fn tiles(&self) -> usize {
        self.labels.len()
    }

    /// The indices of a tile. It panics if there is no such tile.
    pub fn range(&self, tile: usize) -> Range<usize> {
        self.starts[tile]..self.starts[tile + 1]
    }

    /// The label of a tile. It panics if there is no such tile.
    pub fn label(&self, tile: usize) -> i32 {
        self.labels[tile]
    }

    /// The first index of each tile, and then the axis's length.
    pub(crate) fn starts(&self) -> &[usize] {
        &self.starts
    }
}

fn check_count(tiles: usize) -> Result<()> {
    if tiles > MAX_TILES {
        refuse!("an axis has at most {MAX_TILES} tiles, not {tiles}");
    }
    Ok(())
}

/// Nearly equal lengths. Long tiles are multiples of the widest vector where that needs no more tiles.
fn even_lengths(len: usize, longest: usize) -> Result<Vec<usize>> {
    /// The elements in the widest vector of `f64`.
    const VECTOR: usize = 8;
    if longest == 0 {
        refuse!("a tile cannot have the length 0");
    }
    let tiles = len.div_ceil(longest);
    check_count(tiles)?;
    let longest_in_vectors = longest / VECTOR * VECTOR;
    let fits_in_vectors = longest >= 2 * VECTOR && len.div_ceil(longest_in_vectors) == tiles;
    let unit = if fits_in_vectors { VECTOR } else { 1 };
    let mut lengths = Vec::new();
    let mut left = len;
    for tiles_left in (1..=tiles).rev() {
        let units = left.div_ceil(unit) / tiles_left;
        let length = left.min(units * unit);
        lengths.push(length);
        left -= length;
    }
    Ok(lengths)
}

#[cfg(test)]
mod tests {
    use super::even_lengths;

    #[test]
    fn tiles_are_few_even_and_within_their_limit() {
        assert_eq!(even_lengths(106, 32).unwrap(), [24, 24, 32, 26]);
        for len in 0..200 {
            for longest in 1..70 {
                let lengths = even_lengths(len, longest).unwrap();
                assert_eq!(lengths.len(), len.div_ceil(longest));
                assert_eq!(lengths.iter().sum::<usize>(), len);
                assert!(lengths.iter().all(|tile| (1..=longest).contains(tile)));
            }
        }
    }
}
