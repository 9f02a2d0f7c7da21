//! A one-way ring between two ranks of a node. Barriers and small collectives run over these,
//! so a group needs no shared state of its own.

use super::atomic::{AtomicU64, Ordering};

const SLOTS: u64 = 7;

/// What one slot carries: with its header, it fills one cache line.
pub type Payload = [u64; 7];

#[derive(Default)]
#[repr(C, align(64))]
struct Slot {
    /// The high half is the message's number, counted from 1. The low half is the message's stamp.
    header: AtomicU64,
    payload: [AtomicU64; 7],
}

/// A ring with one sender and one receiver. All zero bytes mean empty.
#[derive(Default)]
#[repr(C)]
pub struct Mailbox {
    slots: [Slot; SLOTS as usize],
    /// The number of messages that the receiver has taken. The sender may reuse their slots.
    taken: AtomicU64,
}

/// The sender's private position in a mailbox.
#[derive(Clone, Default)]
pub struct Sender {
    sent: u64,
    /// The mailbox's `taken`, as last read. It is read again only when the ring seems full.
    known_taken: u64,
}

/// The receiver's private position in a mailbox.
#[derive(Clone, Default)]
pub struct Receiver {
    taken: u64,
}

impl Sender {
    /// Posts a message, unless the ring is full.
    #[inline]
    pub fn try_send(&mut self, mailbox: &Mailbox, stamp: u32, payload: &[u64]) -> bool {
        if self.sent - self.known_taken == SLOTS {
            self.known_taken = mailbox.taken.load(Ordering::Acquire);
            if self.sent - self.known_taken == SLOTS {
                return false;
            }
        }
        let slot = &mailbox.slots[(self.sent % SLOTS) as usize];
        for (cell, &word) in slot.payload.iter().zip(payload) {
            cell.store(word, Ordering::Relaxed);
        }
        self.sent += 1;
        slot.header
            .store(self.sent << 32 | u64::from(stamp), Ordering::Release);
        true
    }
}

impl Receiver {
    /// Takes the next message, if there is one, and returns its stamp.
    #[inline]
    pub fn try_receive(&mut self, mailbox: &Mailbox, payload: &mut [u64]) -> Option<u32> {
        let slot = &mailbox.slots[(self.taken % SLOTS) as usize];
        let header = slot.header.load(Ordering::Acquire);
        if (header >> 32) as u32 != (self.taken + 1) as u32 {
            return None;
        }
        for (word, cell) in payload.iter_mut().zip(&slot.payload) {
            *word = cell.load(Ordering::Relaxed);
        }
        self.taken += 1;
        mailbox.taken.store(self.taken, Ordering::Release);
        Some(header as u32)
    }
}
