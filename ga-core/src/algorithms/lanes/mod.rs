//! Walks up to three patches in step, a lane at a time.
//!
//! A *lane* is a run of elements that is contiguous in every operand. A *kernel* is an algorithm's loop
//! over one lane. All the geometry is here and has no type, so only the kernel is compiled for each
//! type of element.

mod lane;
mod walk;

pub(crate) use lane::{Access, Lane, Order};

use crate::Result;
use crate::groups::threads::{Share, in_shares};
use crate::storage::region::Region;
use walk::Walk;

/// Calls `kernel` on lanes that cover this rank's elements of the first operand once.
///
/// # Safety
/// The operands have one shape. A phase borrows them all, the first mutably if it is written.
pub(crate) unsafe fn lanes(
    operands: &[&Region],
    access: Access,
    order: Order,
    kernel: &mut dyn FnMut(&Lane),
) -> Result<()> {
    // SAFETY: there is only one share, so each element is visited once.
    unsafe { share_of_lanes(Share::ALL, operands, access, order, kernel) }
}

/// [`lanes`] in any order, on this rank's threads. Each thread folds its lanes into a value of its own.
///
/// # Safety
/// As for `lanes`, and other threads may use the elements.
pub(super) unsafe fn fold_lanes<V: Default + Send>(
    operands: &[&Region],
    access: Access,
    kernel: &(dyn Fn(&mut V, &Lane) + Sync),
) -> Result<Vec<V>> {
    let Region { storage, selection } = operands[0];
    let task = |share| {
        let mut total = V::default();
        let kernel = &mut |lane: &Lane| kernel(&mut total, lane);
        // SAFETY: each share is taken once, and shares have no element in common.
        unsafe { share_of_lanes(share, operands, access, Order::Any, kernel)? };
        Ok(total)
    };
    let elements = selection.len().min(storage.distribution.own_cells());
    in_shares(&storage.group, elements, &task)
        .into_iter()
        .collect()
}

/// [`fold_lanes`] for a kernel that writes.
///
/// # Safety
/// As for `fold_lanes`.
pub(crate) unsafe fn update_lanes(
    operands: &[&Region],
    kernel: &(dyn Fn(&Lane) + Sync),
) -> Result<()> {
    // SAFETY: the operands are borrowed as `fold_lanes` needs, by this function's contract.
    unsafe { fold_lanes(operands, Access::Write, &|(), lane| kernel(lane))? };
    Ok(())
}

/// [`lanes`] for one `share` of this rank's elements.
///
/// # Safety
/// As for `lanes`, and no other thread takes the same share.
unsafe fn share_of_lanes(
    share: Share,
    operands: &[&Region],
    access: Access,
    order: Order,
    kernel: &mut dyn FnMut(&Lane),
) -> Result<()> {
    if order == Order::Any && are_stored_alike(operands) {
        visit_as_one_lane(share, operands, kernel);
        return Ok(());
    }
    // SAFETY: the walk has this function's contract.
    unsafe { Walk::new(operands, access, order, kernel).run(share) }
}

/// Whether the operands are whole arrays with the same distribution and no ghost cells. Each rank
/// then keeps the same elements of every operand, in the same order and with no gaps.
fn are_stored_alike(operands: &[&Region]) -> bool {
    let distribution = &operands[0].storage.distribution;
    let is_alike =
        |other: &&Region| other.is_whole() && other.storage.distribution == *distribution;
    !distribution.has_ghosts() && operands.iter().all(is_alike)
}

/// Gives the kernel all of `share` at once. The operands must be [stored alike](are_stored_alike).
fn visit_as_one_lane(share: Share, operands: &[&Region], kernel: &mut dyn FnMut(&Lane)) {
    let cells = share.of(operands[0].storage.distribution.own_cells());
    if cells.is_empty() {
        return;
    }
    let starts = std::array::from_fn(|number| {
        let storage = &operands[number.min(operands.len() - 1)].storage;
        storage
            .own_start()
            .wrapping_add(cells.start * storage.element)
    });
    kernel(&Lane {
        starts,
        len: cells.len(),
        at: 0,
    });
}
