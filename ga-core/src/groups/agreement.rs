//! How ranks find out that they are in the same call.

#![forbid(unsafe_code)]

use crate::values::error::engine;
use crate::{Error, Group, Result};
use bytemuck::{Pod, bytes_of, bytes_of_mut, pod_read_unaligned};
use rma_engine::Call;
use std::hash::{Hash, Hasher};

/// A fingerprint, then a value. One size for all calls, so that a mismatch can be reported.
type Message = [u64; 4];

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

fn pack<V: Pod>(call: u64, value: V) -> Message {
    const { assert!(size_of::<V>() < size_of::<Message>() - 7) };
    let mut message: Message = [call, 0, 0, 0];
    bytes_of_mut(&mut message)[8..8 + size_of::<V>()].copy_from_slice(bytes_of(&value));
    message
}

fn unpack<V: Pod>(message: Message) -> V {
    pod_read_unaligned(&bytes_of(&message)[8..8 + size_of::<V>()])
}

impl Group {
    /// A sync that also combines each of `values`, which is not empty. Returns whether the ranks'
    /// fingerprints are equal.
    pub(crate) fn exchange<V: Pod>(
        &self,
        call: u64,
        values: &mut [V],
        combine: &dyn Fn(V, V) -> V,
    ) -> Result<bool> {
        // A single value needs no allocation.
        let messages: &mut [Message] = match *values {
            [value] => &mut [pack(call, value)],
            _ => &mut Vec::from_iter(values.iter().map(|&value| pack(call, value))),
        };
        let join =
            |a: Message, b: Message| pack(a[0].wrapping_add(b[0]), combine(unpack(a), unpack(b)));
        self.sync_messages(messages, &join)?;
        (values.iter_mut().zip(&*messages)).for_each(|(value, &message)| *value = unpack(message));
        Ok(messages[0][0] == call.wrapping_mul(self.size() as u64))
    }

    fn sync_messages(
        &self,
        messages: &mut [Message],
        join: &dyn Fn(Message, Message) -> Message,
    ) -> Result<()> {
        self.engine.sync_reduce(messages, join).map_err(engine)
    }

    /// Syncs, checks that all ranks pass the same `call`, and returns the sum of their `numbers`.
    pub(crate) fn agree(&self, call: u64, number: u64, name: &dyn Fn() -> String) -> Result<u64> {
        let mut sum = [number];
        if self.exchange(call, &mut sum, &u64::wrapping_add)? {
            return Ok(sum[0]);
        }
        let calls = self.all_gather(call)?;
        let rank = calls.iter().position(|&call| call != calls[0]).unwrap_or(0);
        let name = || Call::current().map_or(name(), |site| format!("{} in {site}", name()));
        Err(Error::Disagreement {
            first: self.text_of(0, name())?,
            rank,
            other: self.text_of(rank, name())?,
        })
    }
}
