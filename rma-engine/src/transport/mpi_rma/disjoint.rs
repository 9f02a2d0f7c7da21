//! MPI forbids writing through a datatype that names a byte twice. This sorts the pieces of a
//! vector write into as few *runs* as possible. The pieces of one run do not overlap, so they can share
//! a datatype.

#![forbid(unsafe_code)]

use crate::heap::HeapOffset;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Piece {
    offset: HeapOffset,
    /// Its position in the vector.
    index: usize,
}

/// Sorts pieces of `row` bytes at `offsets` into runs, and returns the indices of each run's pieces.
/// Returns `None` if two pieces overlap in part.
///
/// Of the pieces at one offset, the first goes to the first run, the second to the second, and so on.
/// With `last_wins`, as for a put, only the last of them is kept.
pub fn disjoint_runs(
    offsets: &[HeapOffset],
    row: usize,
    last_wins: bool,
) -> Option<Vec<Vec<usize>>> {
    let pieces = offsets.iter().enumerate();
    let mut sorted: Vec<_> = pieces
        .map(|(index, &offset)| Piece { offset, index })
        .collect();
    sorted.sort_unstable();
    for neighbours in sorted.windows(2) {
        let distance = neighbours[1].offset - neighbours[0].offset;
        if distance != 0 && distance < row as u64 {
            return None;
        }
    }
    let mut runs: Vec<Vec<usize>> = Vec::new();
    for repeats in sorted.chunk_by(|a, b| a.offset == b.offset) {
        let kept = if last_wins {
            &repeats[repeats.len() - 1..]
        } else {
            repeats
        };
        if runs.len() < kept.len() {
            runs.resize_with(kept.len(), Vec::new);
        }
        for (run, piece) in runs.iter_mut().zip(kept) {
            run.push(piece.index);
        }
    }
    Some(runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_go_to_later_runs_in_order() {
        let offsets = [16, 0, 16, 8, 16, 0];
        assert_eq!(
            disjoint_runs(&offsets, 8, false),
            Some(vec![vec![1, 3, 0], vec![5, 2], vec![4]])
        );
        assert_eq!(disjoint_runs(&offsets, 8, true), Some(vec![vec![5, 3, 4]]));
        assert_eq!(disjoint_runs(&offsets, 9, false), None);
    }
}
