//! MPI forbids writing through a datatype that names a byte twice. This sorts the pieces of a
//! vector write into few runs, none of which does.

#![forbid(unsafe_code)]

use crate::heap::HeapOffset;

/// The indices of pieces of `row` bytes, in runs. Pieces at one offset keep their order, and with
/// `last_wins` only the last of them stays. `None` if two pieces overlap in part.
pub fn disjoint_runs(
    offsets: &[HeapOffset],
    row: usize,
    last_wins: bool,
) -> Option<Vec<Vec<usize>>> {
    let mut sorted: Vec<_> = offsets.iter().copied().zip(0..).collect();
    sorted.sort_unstable();
    if sorted
        .windows(2)
        .any(|pair| (1..row as u64).contains(&(pair[1].0 - pair[0].0)))
    {
        return None;
    }
    let mut runs: Vec<Vec<usize>> = Vec::new();
    for repeats in sorted.chunk_by(|a, b| a.0 == b.0) {
        let kept = &repeats[if last_wins { repeats.len() - 1 } else { 0 }..];
        runs.resize_with(runs.len().max(kept.len()), Vec::new);
        runs.iter_mut()
            .zip(kept)
            .for_each(|(run, &(_, index))| run.push(index));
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
