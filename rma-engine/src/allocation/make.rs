//! Making an allocation: which attempts are made, and what happens between them.
//!
//! Every member gets the same outcome from an attempt, so all members take the same path here.

use super::attempt::{Attempt, Outcome};
use super::ledger::Transaction;
use super::record::Record;
use super::windows::ShrinkVotes;
use crate::Result;
use crate::heap::Growth;
use std::sync::Arc;

/// Collective. Allocates `bytes` on this rank.
pub(super) fn allocate(transaction: &mut Transaction, bytes: usize) -> Result<Arc<Record>> {
    if let Ok(record) = try_allocate(transaction, bytes, Growth::WithSpareRoom(bytes)) {
        return Ok(record);
    }
    // The failure has made all members give back their free pages. So a second try may succeed,
    // above all if a new segment is no larger than it must be.
    try_allocate(transaction, bytes, Growth::BlockOnly(bytes))
}

/// Collective. `growth` sizes the new segment, if this rank needs one. After a failure, all members
/// give back their free pages.
fn try_allocate(
    transaction: &mut Transaction,
    bytes: usize,
    growth: Growth,
) -> Result<Arc<Record>> {
    loop {
        match Attempt::new(transaction, bytes, growth).run() {
            Ok(Outcome::Made(record)) => {
                return Ok(transaction.ledger.enter(transaction.table, record));
            }
            Ok(Outcome::DropsComeFirst) => transaction.settle_drops(),
            Err(error) => {
                give_back_free_pages(transaction);
                return Err(error);
            }
        }
    }
}

/// Collective. Closes the group's empty windows, and returns every free page that is not pinned to Linux.
fn give_back_free_pages(transaction: &mut Transaction) {
    transaction.ledger.empty_quarantine();
    transaction.shrink(ShrinkVotes {
        too_warm: false,
        close_empty: true,
    });
    transaction.ledger.heap.trim(0);
    // No member may measure free memory, or reuse a segment's number, until all members are done.
    transaction.collective.barrier();
}
