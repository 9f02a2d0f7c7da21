//! How ranks find out that they are in the same call.
//!
//! A call's fingerprint is a hash of its name and arguments. A sync adds up the fingerprints of all
//! ranks, and each rank checks that the sum is its own fingerprint times the number of ranks.

#![forbid(unsafe_code)]

use crate::values::error::engine;
use crate::{Error, Group, Result};
use bytemuck::{Pod, Zeroable, bytes_of, bytes_of_mut, pod_read_unaligned};
use rma_engine::Call;
use std::hash::{Hash, Hasher};

/// What a rank contributes to a sync. Every call uses the same size, so that ranks in different
/// calls can still finish the sync and report the mismatch.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Message {
    fingerprint: u64,
    /// The bytes of a value, followed by zeros.
    payload: Payload,
}

type Payload = [u64; 3];

impl Message {
    fn new<V: Pod>(fingerprint: u64, value: V) -> Message {
        const { assert!(size_of::<V>() <= size_of::<Payload>()) };
        let mut payload = Payload::default();
        bytes_of_mut(&mut payload)[..size_of::<V>()].copy_from_slice(bytes_of(&value));
        Message {
            fingerprint,
            payload,
        }
    }

    fn value<V: Pod>(self) -> V {
        pod_read_unaligned(&bytes_of(&self.payload)[..size_of::<V>()])
    }
}

/// A fast hasher with no random seed, so that every rank computes the same hash.
#[derive(Default)]
struct Fingerprint {
    state: u64,
}

impl Hasher for Fingerprint {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        for &word in words {
            self.write_u64(u64::from_ne_bytes(word));
        }
        // The leading 1 tells apart remainders that differ only in their number of zero bytes.
        let mut last_word = 1;
        for &byte in rest {
            last_word = last_word << 8 | u64::from(byte);
        }
        self.write_u64(last_word);
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        /// Keeps words of zero from leaving the state at zero.
        const SALT: u64 = 0x2545_f491_4f6c_dd1d;
        /// 2^64 divided by the golden ratio.
        const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
        // The product carries low bits upwards, and the shift brings high bits back down.
        let mixed = (self.state ^ word ^ SALT).wrapping_mul(MULTIPLIER);
        self.state = mixed ^ (mixed >> 29);
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.state
    }
}

/// A hash of `value` that is the same on every rank.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = Fingerprint::default();
    value.hash(&mut hasher);
    // Two more rounds mix the value's last word into all the bits.
    hasher.write_u64(0);
    hasher.write_u64(0);
    hasher.finish()
}

impl Group {
    /// A sync that also combines each of `values` over the ranks. `values` must not be empty.
    ///
    /// Returns whether all ranks passed the same fingerprint as `call`.
    pub(crate) fn exchange<V: Pod>(
        &self,
        call: u64,
        values: &mut [V],
        combine: &dyn Fn(V, V) -> V,
    ) -> Result<bool> {
        // A single value needs no allocation.
        let messages: &mut [Message] = match *values {
            [value] => &mut [Message::new(call, value)],
            _ => &mut Vec::from_iter(values.iter().map(|&value| Message::new(call, value))),
        };
        let join = |a: Message, b: Message| {
            let fingerprint_sum = a.fingerprint.wrapping_add(b.fingerprint);
            Message::new(fingerprint_sum, combine(a.value(), b.value()))
        };
        self.sync_messages(messages, &join)?;
        for (value, message) in values.iter_mut().zip(&*messages) {
            *value = message.value();
        }
        let sum_if_all_agree = call.wrapping_mul(self.size() as u64);
        Ok(messages[0].fingerprint == sum_if_all_agree)
    }

    /// Not generic, so that the engine's reduction is compiled only once.
    fn sync_messages(
        &self,
        messages: &mut [Message],
        join: &dyn Fn(Message, Message) -> Message,
    ) -> Result<()> {
        self.engine.sync_reduce(messages, join).map_err(engine)
    }

    /// Syncs, checks that all ranks pass the same fingerprint as `call`, and returns the sum of every
    /// rank's `number`.
    ///
    /// `describe` names the call in the error, if the ranks disagree.
    pub(crate) fn agree(
        &self,
        call: u64,
        number: u64,
        describe: &dyn Fn() -> String,
    ) -> Result<u64> {
        let mut sum = [number];
        let all_agree = self.exchange(call, &mut sum, &u64::wrapping_add)?;
        if all_agree {
            return Ok(sum[0]);
        }
        let calls = self.all_gather(call)?;
        let differing_rank = calls.iter().position(|&call| call != calls[0]).unwrap_or(0);
        let description = match Call::current() {
            Some(site) => format!("{} in {site}", describe()),
            None => describe(),
        };
        Err(Error::Disagreement {
            first: self.text_of(0, description.clone())?,
            rank: differing_rank,
            other: self.text_of(differing_rank, description)?,
        })
    }
}
