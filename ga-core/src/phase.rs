//! The stretch between two barriers in which every rank is known to be inside the same call.
//!
//! Writing to an array takes `&mut`. So while all ranks are inside a call that borrows an array,
//! none can write to it, and if the borrow is `&mut` none can read it either. The opening barrier
//! completes what came before. That is what lets views and algorithms borrow global memory.
//! Both barriers carry a fingerprint of the call, so no other collective can stand in for them.

#![forbid(unsafe_code)]

use crate::error::{engine, refuse};
use crate::start::end_job;
use crate::view::Window;
use crate::{Error, Group, Result};
use bytemuck::{Pod, bytes_of, bytes_of_mut, pod_read_unaligned};
use std::fmt::Display;
use std::hash::{Hash, Hasher};

/// A fingerprint, then a value. One size for all calls, so that a mismatch can be reported.
type Letter = [u64; 4];

#[derive(Default)]
struct Fingerprint(u64);

impl Hasher for Fingerprint {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        let rest = rest.iter().fold(1, |all, &byte| all << 8 | u64::from(byte));
        for word in words.iter().map(|&w| u64::from_ne_bytes(w)).chain([rest]) {
            self.write_u64(word);
        }
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        let mixed = (self.0 ^ word ^ 0x2545_f491_4f6c_dd1d).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0 = mixed ^ mixed >> 29;
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

pub(crate) fn fingerprint(of: impl Hash) -> u64 {
    let mut hasher = Fingerprint::default();
    (of, 0_u64, 0_u64).hash(&mut hasher);
    hasher.finish()
}

impl Group {
    /// A sync that also combines `value`. `None` if the ranks' fingerprints differ.
    fn exchange<V: Pod>(
        &self,
        call: u64,
        value: V,
        combine: &dyn Fn(V, V) -> V,
    ) -> Result<Option<V>> {
        const { assert!(size_of::<V>() < size_of::<Letter>() - 7) };
        let place = 8..8 + size_of::<V>();
        let seal = |call, value: V| {
            let mut letter: Letter = [call, 0, 0, 0];
            bytes_of_mut(&mut letter)[place.clone()].copy_from_slice(bytes_of(&value));
            letter
        };
        let read = |letter: Letter| pod_read_unaligned(&bytes_of(&letter)[place.clone()]);
        let join = |a: Letter, b: Letter| seal(a[0].wrapping_add(b[0]), combine(read(a), read(b)));
        let letter = self.sync_letter(seal(call, value), &join)?;
        Ok((letter[0] == call.wrapping_mul(self.size() as u64)).then(|| read(letter)))
    }

    fn sync_letter(&self, own: Letter, join: &dyn Fn(Letter, Letter) -> Letter) -> Result<Letter> {
        let mut letter = [own];
        self.engine.sync_reduce(&mut letter, join).map_err(engine)?;
        Ok(letter[0])
    }

    /// Syncs, checks that all ranks pass the same `call`, and returns the sum of their `numbers`.
    pub(crate) fn agree(&self, call: u64, number: u64, name: &dyn Fn() -> String) -> Result<u64> {
        if let Some(sum) = self.exchange(call, number, &u64::wrapping_add)? {
            return Ok(sum);
        }
        let calls = self.all_gather(call)?;
        let rank = calls.iter().position(|&call| call != calls[0]).unwrap_or(0);
        Err(Error::Disagreement {
            first: self.text_of(0, name())?,
            rank,
            other: self.text_of(rank, name())?,
        })
    }

    /// Why the `outcome` of `rank` is a failure. Collective.
    pub(crate) fn cause_on<V>(
        &self,
        rank: usize,
        outcome: Result<V, impl Display>,
    ) -> Result<String> {
        let own = outcome
            .err()
            .map_or(String::new(), |error| error.to_string());
        let cause = self.text_of(rank, own)?;
        Ok(if rank == 0 {
            cause
        } else {
            format!("{cause} (on rank {rank})")
        })
    }

    /// The `text` of rank `root`. Collective.
    fn text_of(&self, root: usize, text: String) -> Result<String> {
        let mut bytes = text.into_bytes();
        bytes.resize(self.broadcast(root, bytes.len())?, 0);
        self.engine.broadcast(root, &mut bytes).map_err(engine)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}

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
    pub fn open(name: &'static str, operands: &[&'a Window]) -> Result<Phase<'a>> {
        let group = &operands[0].store.group;
        let call = fingerprint((name, operands));
        group.agree(call, 0, &|| {
            let operands: Vec<_> = operands.iter().map(ToString::to_string).collect();
            format!("{name}({})", operands.join(", "))
        })?;
        if operands.iter().any(|other| other.store.group != *group) {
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
        end_job(&format!("cannot finish {}: {cause}", self.name), 1)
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
