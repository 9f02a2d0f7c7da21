//! The time between two barriers in which every rank is known to be inside the same call.
//!
//! Writing to an array takes `&mut`. So while all ranks are inside a call that borrows an array,
//! none can write to it, and if the borrow is `&mut` none can read it either. The opening barrier
//! completes what came before. That is what lets views and algorithms borrow global memory.
//! Both barriers carry a fingerprint of the call, so no other collective can stand in for them.

#![forbid(unsafe_code)]

use crate::groups::agreement::fingerprint;
use crate::groups::start::end_job;
use crate::storage::region::Region;
use crate::values::error::{refuse, same_shape};
use crate::{Group, Result};
use bytemuck::Pod;
use rma_engine::Call;
use std::fmt::Debug;
use std::hash::Hash;

/// An open phase. Dropping it closes it.
#[must_use]
pub(crate) struct Phase<'a> {
    group: &'a Group,
    name: &'static str,
    call: u64,
}

impl<'a> Phase<'a> {
    /// Waits until every rank has called `name` on the same patches.
    ///
    /// Checks of the arguments come after this, so that they fail on all ranks or on none.
    pub fn open(name: &'static str, operands: &[&'a Region]) -> Result<Phase<'a>> {
        Phase::on(&operands[0].storage.group, name, operands, &())
    }

    /// [`open`](Self::open), for a call with other `arguments` that the ranks must agree on.
    pub fn on<A: Hash + Debug>(
        group: &'a Group,
        name: &'static str,
        operands: &[&'a Region],
        arguments: &A,
    ) -> Result<Phase<'a>> {
        let call = fingerprint((name, operands, arguments));
        group.agree(call, 0, &|| {
            let others = (size_of::<A>() != 0).then(|| format!("{arguments:?}"));
            let all: Vec<_> = operands
                .iter()
                .map(ToString::to_string)
                .chain(others)
                .collect();
            format!("{name}({})", all.join(", "))
        })?;
        let phase = Phase { group, name, call };
        (operands.iter()).try_for_each(|operand| phase.check_group(&operand.storage.group))?;
        Ok(phase)
    }

    /// Opens a phase, and checks that the operands have one shape.
    pub fn in_step(name: &'static str, operands: &[&'a Region]) -> Result<Phase<'a>> {
        let (phase, shape) = (Phase::open(name, operands)?, operands[0].selection.shape());
        (operands[1..].iter()).try_for_each(|other| same_shape(shape, other.selection.shape()))?;
        Ok(phase)
    }

    pub fn check_group(&self, group: &Group) -> Result<()> {
        if group != self.group {
            refuse!("{} needs arrays of one group", self.name);
        }
        Ok(())
    }

    /// Syncs within the phase after work that can fail on one rank, and gives all the first error.
    pub fn step<V>(&self, outcome: Result<V>) -> Result<V> {
        let own = outcome.as_ref().map_or(self.group.rank(), |_| usize::MAX);
        let failed = self.sync(self.call.rotate_left(1), own, &usize::min);
        self.group.unless_failed(failed, outcome)
    }

    /// Closes the phase after work that can fail on one rank, and gives all the first error.
    pub fn finish(self, outcome: Result<()>) -> Result<()> {
        let group = self.group;
        let own = outcome.as_ref().map_or(group.rank(), |()| usize::MAX);
        group.unless_failed(self.close_with(own, &usize::min), outcome)
    }

    /// Closes the phase, and combines every rank's `value` in the same exchange.
    pub fn close_with<V: Pod>(self, value: V, combine: &dyn Fn(V, V) -> V) -> V {
        let phase = std::mem::ManuallyDrop::new(self);
        phase.sync(!phase.call, value, combine)
    }

    /// [`close_with`](Self::close_with) for each of `values`, which is not empty.
    pub fn close_with_each<V: Pod>(self, values: &mut [V], combine: &dyn Fn(V, V) -> V) {
        let phase = std::mem::ManuallyDrop::new(self);
        phase.sync_each(!phase.call, values, combine)
    }

    fn sync<V: Pod>(&self, call: u64, value: V, combine: &dyn Fn(V, V) -> V) -> V {
        let mut values = [value];
        self.sync_each(call, &mut values, combine);
        values[0]
    }

    /// Another rank may still hold a view if this fails, so this rank must not go on.
    fn sync_each<V: Pod>(&self, call: u64, values: &mut [V], combine: &dyn Fn(V, V) -> V) {
        let cause = match self.group.exchange(call, values, combine) {
            Ok(true) => return,
            Ok(false) => "another rank is in a different collective call".into(),
            Err(error) => error.to_string(),
        };
        let call = Call::current().unwrap_or(self.name.into());
        end_job(&format!("cannot finish {call}: {cause}"), 1)
    }
}

impl Drop for Phase<'_> {
    fn drop(&mut self) {
        match std::thread::panicking() {
            false => self.sync(!self.call, (), &|(), ()| ()),
            // Reached only if the program has replaced the panic hook.
            true if self.group.size() > 1 => end_job(&format!("panicked in {}", self.name), 101),
            true => (),
        }
    }
}
