//! Copies out the elements of an operand at which its repeated indices are equal.

use crate::geometry::distribution::Plan;
use crate::geometry::tile::Tile;
use crate::storage::memory::Memory;
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::{Float, GlobalArrayD, MAX_AXES, Result};
use rma_engine::Op;

/// Axis `i` of `source` becomes axis `axes[i]` of the diagonal. Collective.
///
/// `source` holds `T`, and its axes that become one are equally long.
pub(crate) fn take_diagonal<T: Float>(source: &Region, axes: &[usize]) -> Result<GlobalArrayD<T>> {
    let mut shape = vec![0; axes.iter().max().map_or(0, |last| last + 1)];
    for (&axis, &len) in axes.iter().zip(source.selection.shape()) {
        shape[axis] = len;
    }
    let diagonal = GlobalArrayD::<T>::unsynced(&source.storage.group, Plan::regular(&shape))?;
    let target = &diagonal.region;
    let phase = Phase::open("diagonal", &[source, target])?;
    let outcome = target.storage.completing(|handle| {
        source
            .storage
            .try_own_pieces(&source.selection, &mut |piece, memory| {
                let part = crossing(&piece, axes, &shape);
                let mut skipped = [0; MAX_AXES];
                let mut strides = [0; MAX_AXES];
                for (along, &axis) in axes.iter().enumerate() {
                    skipped[along] = part.first[axis] - piece.first[along];
                    strides[axis] = memory.strides[along].wrapping_add(strides[axis]);
                }
                let start = memory.at(&skipped).start;
                let selection = target.selection.part(&part);
                // SAFETY: the memory is a part of this rank's piece, which the phase keeps unchanged.
                unsafe {
                    (target.storage).start(Op::Put, &selection, &Memory { start, strides }, handle)
                }
            })
    });
    phase.finish(outcome)?;
    Ok(diagonal)
}

/// The part of the diagonal that lies in `piece`. It may be empty.
fn crossing(piece: &Tile, axes: &[usize], shape: &[usize]) -> Tile {
    let mut part = Tile::default();
    let mut ends = Tile::whole(shape).shape;
    for (along, &axis) in axes.iter().enumerate() {
        part.first[axis] = part.first[axis].max(piece.first[along]);
        ends[axis] = ends[axis].min(piece.first[along] + piece.shape[along]);
    }
    part.shape = std::array::from_fn(|axis| ends[axis].saturating_sub(part.first[axis]));
    part
}
