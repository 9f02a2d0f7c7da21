//! Making an allocation. Each member carves its slice from its own heap, and one exchange tells all
//! where the slices are. Only new pages or a new segment, which can fail, need further steps.

use super::ledger::Transaction;
use super::record::{Record, Slice, pack, unpack};
use super::table::MAX_SLOTS;
use super::windows::CLOSE_EMPTY;
use crate::heap::{Growth, HeapOffset, OFFSET_BITS, PLAIN, WindowId, split};
use crate::sync::agreement::Agree;
use crate::{Error, Rank, Result};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// What a member may ask of all, in the exchange.
const SETTLE_DROPS: u64 = 1;
const AGREE: u64 = 2;
const NEW_SEGMENT: u64 = 4;

/// Marks a slice's start in the exchange if its segment was made for it.
const FRESH: u64 = 1 << 63;

/// Why one member cannot go on. It travels to the others.
#[derive(Serialize, Deserialize)]
enum Refusal {
    Shortage { wanted: u64, available: u64 },
    Other(String),
}

type Step<T = ()> = Result<T, Refusal>;

/// One attempt. A frugal one comes after free pages were given back, and makes no segment larger
/// than it must.
struct Attempt<'a, 't, 'c> {
    with: &'a mut Transaction<'t, 'c>,
    window: WindowId,
    bytes: usize,
    frugal: bool,
    block: Option<HeapOffset>,
    new_segment: Option<HeapOffset>,
    /// Bytes that it is about to take from the machine.
    cold: u64,
}

pub(super) fn allocate(with: &mut Transaction, bytes: usize) -> Result<Arc<Record>> {
    let mut frugal = false;
    loop {
        let (window, block, new_segment) = (with.next_window(), None, None);
        match (Attempt {
            with,
            window,
            bytes,
            frugal,
            block,
            new_segment,
            cold: 0,
        })
        .run()
        {
            Ok(Some(record)) => return Ok(with.ledger.enter(with.table, record)),
            Ok(None) => with.settle_drops(),
            Err(error) => {
                with.ledger.empty_quarantine();
                with.shrink(CLOSE_EMPTY);
                with.ledger.heap.trim(0);
                // Nobody looks at free memory, or reuses a segment's number, until all are here.
                with.collective.any(false);
                if std::mem::replace(&mut frugal, true) {
                    return Err(error);
                }
            }
        }
    }
}

impl Attempt<'_, '_, '_> {
    /// `None` if some member has dropped allocations, which are to be released first.
    fn run(&mut self) -> Result<Option<Record>> {
        let members = Arc::clone(&self.with.collective.members);
        let settle = self.with.drops.are_new_to(&members);
        let claimed = if settle { Ok(()) } else { self.claim() };
        let heap = &mut self.with.ledger.heap;
        let unmapped = self
            .block
            .is_some_and(|at| !heap.known_to(at).contains(&members.fingerprint));
        let requests = u64::from(settle) * SETTLE_DROPS
            + u64::from(claimed.is_err() || unmapped || self.cold != 0) * AGREE
            + u64::from(self.new_segment.is_some()) * NEW_SEGMENT;
        let mut table = vec![[0; 2]; members.ranks.len() + 1];
        if let Some(at) = self.block.filter(|_| claimed.is_ok()) {
            let start = pack(heap.segment(at).id.window.round, at);
            table[members.me + 1] = [
                start + self.new_segment.map_or(0, |_| FRESH),
                self.bytes as u64,
            ];
        }
        // The first member names the allocation, by its own rank and count.
        self.with.ledger.made += 1;
        let node = &self.with.memory.node;
        let id = self.with.ledger.made * node.topology.size() as u64 + u64::from(node.rank.0);
        table[0] = [requests, if members.me == 0 { id } else { 0 }];
        self.with.collective.merge(&mut table);
        let ([requests, id], slices) = (table[0], members.ranks.iter().zip(&table[1..]));
        let slices: Vec<_> = slices
            .map(|(&rank, &[start, len])| (rank, Slice { start, len }))
            .collect();

        let mut outcome = Ok(());
        if requests & (SETTLE_DROPS | AGREE) == AGREE {
            outcome = self.secure(claimed, &slices, requests & NEW_SEGMENT != 0);
        }
        self.withdraw_promise();
        if requests & SETTLE_DROPS != 0 || outcome.is_err() {
            self.undo(&slices);
            return outcome.map(|()| None);
        }
        // The new slices may lie where a peer has given pages back.
        self.with.memory.drop_stale_registrations();
        let resolved = slices
            .iter()
            .map(|&slice| self.resolve(slice).ok().expect("mapped before"));
        let (slices, own, arena) = (
            resolved.collect(),
            self.block.unwrap_or(0),
            self.window.arena,
        );
        Ok(Some(Record {
            id,
            members,
            slices,
            own,
            arena,
            slot: None,
        }))
    }

    /// Sets this rank's slice aside.
    fn claim(&mut self) -> Step {
        let (arena, bytes) = (self.window.arena, self.bytes);
        if self.with.collective.members.spans_nodes() && self.with.table.is_full() {
            return Err(Refusal::Other(format!(
                "has {MAX_SLOTS} live allocations that span hosts, the limit"
            )));
        } else if bytes == 0 {
            return Ok(());
        } else if bytes >> OFFSET_BITS != 0 {
            self.check_room(bytes as u64)?;
            return Err(Refusal::Other(format!(
                "wants {bytes} bytes, past the limit of 4 TiB"
            )));
        }
        self.block = self.with.ledger.heap.take(arena, bytes);
        if self.block.is_none() {
            self.check_room(bytes as u64)?;
            self.add_segment(if self.frugal {
                Growth::Exactly(bytes)
            } else {
                Growth::For(bytes)
            })?;
            self.block = self.with.ledger.heap.take(arena, bytes);
        }
        self.promise();
        if self.cold == 0 {
            self.commit()
        } else {
            Ok(())
        }
    }

    fn add_segment(&mut self, growth: Growth) -> Step {
        let grown = self.with.ledger.heap.grow(self.window, growth);
        let failed = |error| refusal(format_args!("add {} bytes to its heap", self.bytes), error);
        self.new_segment = Some(grown.map_err(failed)?);
        Ok(())
    }

    /// What needs pages: the block, or all of a segment that a new window may pin.
    fn range(&self) -> Option<(HeapOffset, usize)> {
        let whole = self.new_segment.filter(|_| self.window.arena != PLAIN);
        let whole = whole.map(|start| (start, self.with.ledger.heap.segment(start).len));
        // A small one that only stands in for an empty window may never be used.
        let whole = whole.filter(|&(_, len)| len > 1 << 20);
        whole.or(self.block.map(|at| (at, self.bytes)))
    }

    /// Tells the node what this rank is about to take, so that all count it.
    fn promise(&mut self) {
        self.withdraw_promise();
        if let Some((at, bytes)) = self.range() {
            // Another member's new window may come on top of a block that needs pages.
            let block = self.block.filter(|&block| split(block).0 != split(at).0);
            let heap = &mut self.with.ledger.heap;
            self.cold = (heap.cold_bytes(at, bytes)
                + block.map_or(0, |at| heap.cold_bytes(at, self.bytes)))
                as u64;
        }
        if self.cold != 0 {
            self.with
                .memory
                .node
                .control
                .counters()
                .promised
                .fetch_add(self.cold, Relaxed);
        }
    }

    fn withdraw_promise(&mut self) {
        if let cold @ 1.. = std::mem::take(&mut self.cold) {
            self.with
                .memory
                .node
                .control
                .counters()
                .promised
                .fetch_sub(cold, Relaxed);
        }
    }

    /// Takes the pages, and makes the block a valid target.
    fn commit(&mut self) -> Step {
        let (block, node, wanted) = (
            self.block.map(|at| (at, self.bytes)),
            &self.with.memory.node,
            self.cold,
        );
        for (at, bytes) in self.range().into_iter().chain(block) {
            let taken = self.with.ledger.heap.commit(at, bytes);
            taken.map_err(|_| Refusal::Shortage {
                wanted,
                available: node.available(),
            })?;
        }
        block.inspect(|&(at, bytes)| {
            self.with
                .ledger
                .heap
                .segment(at)
                .mark(split(at).1, bytes, true)
        });
        Ok(())
    }

    /// The steps that can fail: all check and map, then all take their pages, then any new window.
    fn secure(
        &mut self,
        claimed: Step,
        slices: &[(Rank, Slice)],
        any_new_segment: bool,
    ) -> Result<()> {
        let (node, new_window) = (
            &self.with.memory.node,
            any_new_segment && self.window.arena != PLAIN,
        );
        let ready = claimed.and_then(|()| {
            if new_window && self.new_segment.is_none() {
                self.add_segment(Growth::Along)?;
                self.promise();
            }
            if self.cold != 0 {
                // Ranks of this machine that share no memory with this one cannot make promises to it.
                let is_apart =
                    |rank| !node.holds(rank) && node.machine.ranks.binary_search(&rank).is_ok();
                let apart = slices
                    .iter()
                    .filter(|(rank, _)| is_apart(*rank))
                    .map(|(_, slice)| slice.len);
                self.check_room(
                    node.control.counters().promised.load(Relaxed) + apart.sum::<u64>(),
                )?;
            }
            slices
                .iter()
                .try_for_each(|&slice| self.resolve(slice).map(drop))
        });
        self.agree(ready)?;
        let committed = self.commit();
        self.withdraw_promise();
        self.agree(committed)?;
        if let Some(start) = self.new_segment.filter(|_| new_window) {
            let opened = self.with.open_window(start);
            self.agree(
                opened.map_err(|cause| Refusal::Other(format!("cannot make a window: {cause}"))),
            )?;
        }
        let group = self.with.collective.members.fingerprint;
        self.block
            .map(|at| self.with.ledger.heap.known_to(at).insert(group));
        Ok(())
    }

    fn agree(&mut self, step: Step) -> Result<()> {
        let mine = step
            .err()
            .map(|refusal| serde_json::to_vec(&refusal).expect("plain data"));
        let Some((member, refusal)) = self.with.collective.first(mine) else {
            return Ok(());
        };
        let rank = self.with.collective.members.ranks[member];
        Err(
            match serde_json::from_slice(&refusal).expect("written just above") {
                Refusal::Shortage { wanted, available } => Error::OutOfMemory {
                    rank,
                    wanted,
                    available,
                },
                Refusal::Other(cause) => Error::Resource { rank, cause },
            },
        )
    }

    /// A slice as this rank keeps it. Maps the segment of a member on this node if need be.
    fn resolve(&self, (owner, Slice { start, len }): (Rank, Slice)) -> Step<Slice> {
        if len == 0 || !self.with.memory.node.holds(owner) {
            return Ok(Slice { start, len });
        }
        let (window, at) = unpack(self.window.arena, start);
        let segment = self.with.memory.attach(owner, split(at).0, window);
        let segment = segment
            .map_err(|error| refusal(format_args!("map {len} bytes of rank {owner}"), error))?;
        Ok(Slice {
            start: (segment.mapping.base() + split(at).1) as u64,
            len,
        })
    }

    fn undo(&mut self, slices: &[(Rank, Slice)]) {
        let (heap, me) = (&mut self.with.ledger.heap, self.with.memory.node.rank);
        self.block.inspect(|&at| heap.give(at, self.bytes));
        let fresh = slices.iter().filter(|(_, slice)| slice.start & FRESH != 0);
        let fresh = fresh.map(|&(rank, slice)| (rank, unpack(PLAIN, slice.start).1));
        let doomed = fresh.chain(self.new_segment.map(|start| (me, start)));
        let doomed: Vec<_> = doomed.map(|(rank, at)| (rank, split(at).0)).collect();
        if !doomed.is_empty() {
            heap.discard(|segment| doomed.contains(&(segment.owner, segment.number)));
        }
    }

    fn check_room(&self, wanted: u64) -> Step {
        let available = self.with.memory.node.available();
        (wanted <= available)
            .then_some(())
            .ok_or(Refusal::Shortage { wanted, available })
    }
}

/// Names the setting that most likely lies behind a refusal by Linux.
fn refusal(action: std::fmt::Arguments, error: std::io::Error) -> Refusal {
    let hint = match error.raw_os_error() {
        Some(libc::ENOMEM) => {
            "; raise `ulimit -v`, as each rank maps its whole host's global memory"
        }
        Some(libc::EFBIG) => "; raise `ulimit -f`, which also bounds shared memory",
        _ => "",
    };
    Refusal::Other(format!("cannot {action}: {error}{hint}"))
}
