//! The time between two barriers in which every rank is known to be inside the same call.
//!
//! Writing to an array takes `&mut`. So while all ranks are inside a call that borrows an array,
//! none can write to it, and if the borrow is `&mut` none can read it either. The opening barrier
//! completes what came before. That is what lets views and algorithms borrow global memory.
//! Both barriers carry a fingerprint of the call, so no other collective can stand in for them.

#![forbid(unsafe_code)]

use crate::agreement::fingerprint;
use crate::error::refuse;
use crate::region::Region;
use crate::start::end_job;
use crate::{Error, Group, Result};
use bytemuck::Pod;
use rma_engine::Call;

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
        let group = &operands[0].storage.group;
        let call = fingerprint((name, operands));
        group.agree(call, 0, &|| {
            let operands: Vec<_> = operands.iter().map(ToString::to_string).collect();
            format!("{name}({})", operands.join(", "))
        })?;
        if operands.iter().any(|other| other.storage.group != *group) {
            refuse!("{name} needs arrays of one group");
        }
        Ok(Phase { group, name, call })
    }

    /// Closes the phase after work that can fail on one rank, and gives all the first error.
    pub fn finish(self, outcome: Result<()>) -> Result<()> {
        let group = self.group;
        let own = outcome.as_ref().map_or(group.rank(), |()| usize::MAX);
        match self.close_with(own, &usize::min) {
            usize::MAX => Ok(()),
            rank => Err(Error::Runtime(group.cause_on(rank, outcome)?)),
        }
    }

    /// Closes the phase, and combines every rank's `value` in the same exchange.
    pub fn close_with<V: Pod>(self, value: V, combine: &dyn Fn(V, V) -> V) -> V {
        std::mem::ManuallyDrop::new(self).leave(value, combine)
    }

    /// Another rank may still hold a view if this fails, so this rank must not go on.
    fn leave<V: Pod>(&self, value: V, combine: &dyn Fn(V, V) -> V) -> V {
        let cause = match self.group.exchange(!self.call, value, combine) {
            Ok(Some(all)) => return all,
            Ok(None) => "another rank is in a different collective call".into(),
            Err(error) => error.to_string(),
        };
        let call = Call::current().unwrap_or(self.name.into());
        end_job(&format!("cannot finish {call}: {cause}"), 1)
    }
}

impl Drop for Phase<'_> {
    fn drop(&mut self) {
        match std::thread::panicking() {
            false => self.leave((), &|(), ()| ()),
            // Reached only if the program has replaced the panic hook.
            true if self.group.size() > 1 => end_job(&format!("panicked in {}", self.name), 101),
            true => (),
        }
    }
}
