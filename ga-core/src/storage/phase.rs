//! A phase is the time between two barriers in which every rank is known to be inside the same call.
//!
//! Phases are what lets views and algorithms borrow global memory:
//!
//! - Writing to an array takes `&mut`. So while all ranks are inside a call that borrows an array, no
//!   rank can write to the array from elsewhere. If the borrow is `&mut`, no rank can read it either.
//! - The opening barrier completes all earlier operations.
//! - Both barriers carry a fingerprint of the call, so no other collective can stand in for them.

#![forbid(unsafe_code)]

use crate::groups::agreement::fingerprint;
use crate::groups::start::{PANIC_STATUS, end_job};
use crate::storage::region::Region;
use crate::values::error::{refuse, same_shape};
use crate::{Group, Result};
use bytemuck::Pod;
use rma_engine::Call;
use std::fmt::Debug;
use std::hash::Hash;

/// An open phase. Dropping the value closes the phase.
#[must_use]
pub(crate) struct Phase<'a> {
    group: &'a Group,
    name: &'static str,
    /// The fingerprint of the call, which the opening barrier carried.
    call: u64,
}

impl<'a> Phase<'a> {
    /// Waits until every rank has called `name` on the same patches.
    ///
    /// Callers check their arguments after opening, so that a check fails on all ranks or on none.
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
        let describe = || {
            let mut listed: Vec<_> = operands.iter().map(ToString::to_string).collect();
            let has_arguments = size_of::<A>() != 0;
            if has_arguments {
                listed.push(format!("{arguments:?}"));
            }
            format!("{name}({})", listed.join(", "))
        };
        group.agree(call, 0, &describe)?;
        let phase = Phase { group, name, call };
        for operand in operands {
            phase.check_group(&operand.storage.group)?;
        }
        Ok(phase)
    }

    /// Opens a phase, and checks that the operands have the same shape.
    pub fn open_same_shape(name: &'static str, operands: &[&'a Region]) -> Result<Phase<'a>> {
        let phase = Phase::open(name, operands)?;
        let shape = operands[0].selection.shape();
        for other in &operands[1..] {
            same_shape(shape, other.selection.shape())?;
        }
        Ok(phase)
    }

    pub fn check_group(&self, group: &Group) -> Result<()> {
        if group != self.group {
            refuse!("{} needs arrays of one group", self.name);
        }
        Ok(())
    }

    /// Syncs within the phase, after work that can fail on one rank alone. If any `outcome` is an
    /// error, every rank gets the error of the lowest rank that failed.
    pub fn step<V>(&self, outcome: Result<V>) -> Result<V> {
        let own = self.group.rank_if_failed(&outcome);
        let first_failed = self.sync(self.step_fingerprint(), own, &usize::min);
        self.group.unless_failed(first_failed, outcome)
    }

    /// As [`step`](Self::step), but closes the phase.
    pub fn finish(self, outcome: Result<()>) -> Result<()> {
        let group = self.group;
        let own = group.rank_if_failed(&outcome);
        let first_failed = self.close_with(own, &usize::min);
        group.unless_failed(first_failed, outcome)
    }

    /// Closes the phase, and combines every rank's `value` in the same exchange.
    pub fn close_with<V: Pod>(self, value: V, combine: &dyn Fn(V, V) -> V) -> V {
        // Dropping the phase would close it a second time.
        let phase = std::mem::ManuallyDrop::new(self);
        phase.sync(phase.closing_fingerprint(), value, combine)
    }

    /// [`close_with`](Self::close_with) for each of `values`, which must not be empty.
    pub fn close_with_each<V: Pod>(self, values: &mut [V], combine: &dyn Fn(V, V) -> V) {
        let phase = std::mem::ManuallyDrop::new(self);
        phase.sync_each(phase.closing_fingerprint(), values, combine)
    }

    /// Differs from the opening fingerprint, so that a step cannot pair with another rank's opening.
    fn step_fingerprint(&self) -> u64 {
        self.call.rotate_left(1)
    }

    /// Differs from the fingerprints of the opening and of a step.
    fn closing_fingerprint(&self) -> u64 {
        !self.call
    }

    fn sync<V: Pod>(&self, call: u64, value: V, combine: &dyn Fn(V, V) -> V) -> V {
        let mut values = [value];
        self.sync_each(call, &mut values, combine);
        values[0]
    }

    /// Ends the job if the sync fails. Another rank may then still hold a view, so this rank must not
    /// go on.
    fn sync_each<V: Pod>(&self, call: u64, values: &mut [V], combine: &dyn Fn(V, V) -> V) {
        let cause = match self.group.exchange(call, values, combine) {
            Ok(true) => return,
            Ok(false) => "another rank is in a different collective call".into(),
            Err(error) => error.to_string(),
        };
        self.give_up(&cause)
    }

    /// This rank's part of a reduction. If that has failed, the job ends, because the other ranks would
    /// take the total of the remaining parts for the result.
    pub fn own_part<V>(&self, outcome: Result<V>) -> V {
        outcome.unwrap_or_else(|error| self.give_up(&error.to_string()))
    }

    fn give_up(&self, cause: &str) -> ! {
        let call = Call::current().unwrap_or(self.name.into());
        end_job(&format!("cannot finish {call}: {cause}"), 1)
    }
}

impl Drop for Phase<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.sync(self.closing_fingerprint(), (), &|(), ()| ());
        } else if self.group.size() > 1 {
            // This crate's panic hook ends the job first, unless the program has replaced the hook.
            end_job(&format!("panicked in {}", self.name), PANIC_STATUS);
        }
    }
}
