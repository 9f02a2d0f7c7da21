//! The phases and the inner loops of algorithms that write each element once.

use super::lanes::{Access, Lane, Order, lanes, update_lanes};
use crate::Result;
use crate::storage::phase::Phase;
use crate::storage::region::Region;

/// Runs `kernel` on this rank's lanes, in a phase called `name`. The kernel writes the first operand.
///
/// # Safety
/// The caller has borrowed the first operand mutably.
pub(super) unsafe fn update(
    name: &'static str,
    operands: &[&Region],
    kernel: &mut dyn FnMut(&Lane),
) -> Result<()> {
    let phase = Phase::open_same_shape(name, operands)?;
    // SAFETY: the phase has checked the shapes, and every rank holds the first operand mutably.
    phase.finish(unsafe { lanes(operands, Access::Write, Order::Any, kernel) })
}

/// [`update`], on this rank's threads.
///
/// # Safety
/// The caller has borrowed the first operand mutably, and other threads may use the elements.
pub(super) unsafe fn par_update(
    name: &'static str,
    operands: &[&Region],
    kernel: &(dyn Fn(&Lane) + Sync),
) -> Result<()> {
    let phase = Phase::open_same_shape(name, operands)?;
    // SAFETY: the phase has checked the shapes, and every rank holds the first operand mutably.
    phase.finish(unsafe { update_lanes(operands, kernel) })
}

impl Lane {
    /// Replaces each element `x` with `change(x)`.
    ///
    /// # Safety
    /// The lane is written, and its operand holds `T`.
    #[inline(always)]
    pub(super) unsafe fn map<T: Copy>(&self, mut change: impl FnMut(T) -> T) {
        // SAFETY: this is the only borrow of the lane's elements.
        let cells = unsafe { self.write() };
        for cell in cells {
            *cell = change(*cell);
        }
    }

    /// Calls `change` on each element of the first operand, with the same element of the second.
    ///
    /// # Safety
    /// The lane is written, and its operands hold `T` and `U`.
    #[inline(always)]
    pub(super) unsafe fn zip<T, U>(&self, mut change: impl FnMut(&mut T, &U)) {
        // SAFETY: each operand is borrowed once.
        let pairs = unsafe { self.write().iter_mut().zip(self.read(1)) };
        for (cell, other) in pairs {
            change(cell, other);
        }
    }

    /// Sets each element of the first operand to `combine` of the same elements of the other two.
    ///
    /// # Safety
    /// The lane is written, and its operands hold `T`, `A` and `B`.
    #[inline(always)]
    pub(super) unsafe fn combine<T, A: Copy, B: Copy>(&self, mut combine: impl FnMut(A, B) -> T) {
        // SAFETY: each operand is borrowed once.
        let triples = unsafe { self.write().iter_mut().zip(self.read(1)).zip(self.read(2)) };
        for ((cell, &a), &b) in triples {
            *cell = combine(a, b);
        }
    }
}
