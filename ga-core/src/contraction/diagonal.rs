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
/// `source` holds `T`, and the axes that merge into one axis are equally long.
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
                // A step along the diagonal is a step along each of the merged axes, so their strides add up.
                let mut skipped = [0; MAX_AXES];
                let mut strides = [0; MAX_AXES];
                for (source_axis, &axis) in axes.iter().enumerate() {
                    skipped[source_axis] = part.first[axis] - piece.first[source_axis];
                    strides[axis] = memory.strides[source_axis].wrapping_add(strides[axis]);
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
    for (source_axis, &axis) in axes.iter().enumerate() {
        part.first[axis] = part.first[axis].max(piece.first[source_axis]);
        ends[axis] = ends[axis].min(piece.first[source_axis] + piece.shape[source_axis]);
    }
    part.shape = std::array::from_fn(|axis| ends[axis].saturating_sub(part.first[axis]));
    part
}
