//! Making an allocation. Each member carves its slice from its own heap, and one exchange tells all
//! where the slices are. Only new pages or a new slab, which can fail, need further steps.

use super::audit::QUARANTINED;
use super::far::{MAX_SLOTS, ROUND_SHIFT};
use super::{Layout, Slice};
use crate::collective::Session;
use crate::group::Members;
use crate::memory::available::available;
use crate::memory::{Arena, OFFSET_BITS, PLAIN, Place, WindowKey, split};
use crate::{Error, Rank, Result};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// What a member may ask of all, in the exchange.
const SETTLE_DROPS: u64 = 1;
const AGREE: u64 = 2;
const NEW_SLAB: u64 = 4;

/// Marks a slice's start in the exchange if its slab was made for it.
const FRESH: u64 = 1 << 63;

/// What this rank has set aside for its slice.
#[derive(Default)]
struct Claim {
    block: Option<Place>,
    committed: bool,
    /// Bytes that it is about to take from the host.
    cold: u64,
    new_slab: Option<Place>,
}

/// One attempt. A frugal one first gives back warm pages, and makes no slab larger than it must.
struct Attempt<'s, 'a> {
    session: &'s mut Session<'a>,
    arena: Arena,
    bytes: usize,
    frugal: bool,
    claim: Claim,
}

impl Session<'_> {
    pub(super) fn allocate(&mut self, members: &Arc<Members>, bytes: usize) -> Result<Arc<Layout>> {
        let mut frugal = false;
        loop {
            let arena = self.arena();
            let mut attempt = Attempt {
                session: self,
                arena,
                bytes,
                frugal,
                claim: Claim::default(),
            };
            match attempt.run(members) {
                Ok(Some(layout)) => return Ok(self.enter(layout, bytes)),
                Ok(None) => self.settle_drops(),
                Err(error) => {
                    self.empty_quarantine(None);
                    self.close_empty_windows();
                    self.book.heap.trim();
                    // Nobody looks at the host's memory, or reuses a slab's number, until all are here.
                    self.any(false);
                    if std::mem::replace(&mut frugal, true) {
                        return Err(error);
                    }
                }
            }
        }
    }

    fn enter(&mut self, layout: Layout, bytes: usize) -> Arc<Layout> {
        let (ledger, checking) = (&mut self.book.ledger, self.core.checker().is_some());
        ledger.arenas.count(&layout, 1);
        ledger.bytes += bytes;
        ledger.peak_bytes = ledger.peak_bytes.max(ledger.bytes);
        if checking {
            ledger.audit.enter(&layout);
        }
        if layout.members.spans_hosts() {
            let resting = if checking { QUARANTINED } else { 0 };
            self.core.far.enter(layout, resting)
        } else {
            Arc::new(layout)
        }
    }
}

impl Attempt<'_, '_> {
    /// `None` if some member has dropped allocations, which are to be released first.
    fn run(&mut self, members: &Arc<Members>) -> Result<Option<Layout>> {
        let settle = self.session.has_drops_to_settle();
        let claimed = if settle { Ok(()) } else { self.claim() };
        let mut table = vec![[0; 2]; members.ranks.len() + 1];
        table[0] = [self.requests(settle, &claimed), self.new_id()];
        if claimed.is_ok() {
            table[members.me + 1] = [self.own_start(), self.bytes as u64];
        }
        self.session.merge(&mut table);
        let ([requests, id], slices) = (table[0], &table[1..]);

        let mut outcome = Ok(());
        if requests & SETTLE_DROPS == 0 && requests & AGREE != 0 {
            outcome = self.secure(claimed, slices, requests & NEW_SLAB != 0);
        }
        self.keep_promise();
        if requests & SETTLE_DROPS != 0 || outcome.is_err() {
            self.undo(slices);
            return outcome.map(|()| None);
        }
        let windows = self.windows(slices);
        let slices = (members.ranks.iter().zip(slices))
            .map(|(&rank, &[start, len])| Slice {
                start: self.resolve(rank, start, len).expect("mapped before"),
                len,
            })
            .collect();
        let (own, arena) = (self.claim.block.unwrap_or(0), self.arena);
        Ok(Some(Layout {
            id,
            members: members.clone(),
            slices,
            own,
            arena,
            windows,
            slot: None,
        }))
    }

    fn window(&self, start: u64) -> WindowKey {
        let (arena, round) = (self.arena, ((start & !FRESH) >> ROUND_SHIFT) as u32);
        WindowKey { arena, round }
    }

    fn windows(&self, slices: &[[u64; 2]]) -> Box<[WindowKey]> {
        let inside = slices
            .iter()
            .filter(|&&[_, len]| len != 0 && self.arena != PLAIN);
        let windows: BTreeSet<_> = inside.map(|&[start, _]| self.window(start)).collect();
        windows.into_iter().collect()
    }

    fn claim(&mut self) -> Result<()> {
        let core = self.session.core;
        if self.session.members.spans_hosts() && core.far.is_full() {
            return Err(self.refused(format!(
                "has {MAX_SLOTS} live allocations that span hosts, the limit"
            )));
        }
        if self.bytes == 0 {
            return Ok(());
        }
        if self.bytes >> OFFSET_BITS != 0 {
            self.check_room(self.bytes as u64)?;
            return Err(self.refused(format!(
                "wants {} bytes, past the limit of 4 TiB",
                self.bytes
            )));
        }
        let mut block = self.session.book.heap.take(self.arena, self.bytes);
        if block.is_none() {
            self.check_room(self.bytes as u64)?;
            self.add_slab(self.bytes)?;
            block = self.session.book.heap.take(self.arena, self.bytes);
        }
        let block = *self
            .claim
            .block
            .insert(block.expect("the new slab has room"));
        if self.arena == PLAIN {
            self.promise(self.session.book.heap.cold_bytes(block, self.bytes));
        }
        if self.claim.cold == 0 {
            return self.commit();
        }
        Ok(())
    }

    fn promise(&mut self, bytes: usize) {
        if bytes != 0 {
            self.claim.cold += bytes as u64;
            let promised = self.session.core.host.control.promised();
            promised.fetch_add(bytes as u64, Ordering::Relaxed);
        }
    }

    fn add_slab(&mut self, bytes: usize) -> Result<()> {
        let (host, book) = (&self.session.core.host, &mut *self.session.book);
        let grown = book.heap.grow(
            host,
            book.ledger.arenas.next_window(self.arena),
            bytes,
            self.frugal,
        );
        let cause = |error| {
            format!(
                "cannot add {bytes} bytes to its heap: {error}{}",
                hint(&error)
            )
        };
        let first = grown.map_err(|error| self.refused(cause(error)))?;
        self.claim.new_slab = Some(first);
        // Making a window may pin all of its pages, so they are counted and taken first.
        if self.arena != PLAIN {
            self.promise(self.session.book.heap.slab(first).len);
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        if let Some(first) = self.claim.new_slab.filter(|_| self.arena != PLAIN) {
            let heap = &mut self.session.book.heap;
            let taken = heap.take_pages(first, heap.slab(first).len);
            taken.map_err(|_| self.shortage(self.claim.cold, available()))?;
        }
        if let Some(block) = self.claim.block.filter(|_| !self.claim.committed) {
            let committed = self.session.book.heap.commit(block, self.bytes);
            committed.map_err(|_| self.shortage(self.claim.cold, available()))?;
            self.claim.committed = true;
        }
        Ok(())
    }

    fn keep_promise(&mut self) {
        if self.claim.cold != 0 {
            let promised = self.session.core.host.control.promised();
            promised.fetch_sub(std::mem::take(&mut self.claim.cold), Ordering::Relaxed);
        }
    }

    fn requests(&self, settle: bool, claimed: &Result<()>) -> u64 {
        let (heap, group) = (&self.session.book.heap, self.session.members.fingerprint);
        let unmapped = self
            .claim
            .block
            .is_some_and(|block| !heap.is_known_to(block, group));
        let agree = claimed.is_err() || unmapped || self.claim.cold != 0;
        u64::from(settle) * SETTLE_DROPS
            + u64::from(agree) * AGREE
            + u64::from(self.claim.new_slab.is_some()) * NEW_SLAB
    }

    /// The first member names the allocation, by its own rank and count. Others give 0.
    fn new_id(&mut self) -> u64 {
        let Members { ranks, me, .. } = self.session.members;
        let (ledger, size) = (
            &mut self.session.book.ledger,
            self.session.core.host.topology.size(),
        );
        ledger.made += 1;
        if *me == 0 {
            ledger.made * size as u64 + u64::from(ranks[0].0)
        } else {
            0
        }
    }

    fn own_start(&self) -> u64 {
        let Some(block) = self.claim.block else {
            return 0;
        };
        let round = self.session.book.heap.slab(block).id.window.round;
        let fresh = if self.claim.new_slab.is_some() {
            FRESH
        } else {
            0
        };
        block | u64::from(round) << ROUND_SHIFT | fresh
    }

    /// The steps that can fail: all check and map, then all take their pages, then any new window.
    fn secure(
        &mut self,
        claimed: Result<()>,
        slices: &[[u64; 2]],
        any_new_slab: bool,
    ) -> Result<()> {
        let (core, members) = (self.session.core, self.session.members);
        let new_window = any_new_slab && self.arena != PLAIN;
        let ready = claimed.and_then(|()| {
            if new_window && self.claim.new_slab.is_none() {
                self.add_slab(0)?;
            }
            if self.claim.cold != 0 {
                self.check_room(core.host.control.promised().load(Ordering::Relaxed))?;
            }
            let mut slices = members.ranks.iter().zip(slices);
            slices.try_for_each(|(&rank, &[start, len])| self.resolve(rank, start, len).map(drop))
        });
        self.session.agree(ready)?;
        let committed = self.commit();
        self.keep_promise();
        self.session.agree(committed)?;
        if let Some(first) = self.claim.new_slab.filter(|_| new_window) {
            let slab = self.session.book.heap.slab(first).clone();
            let opened = core.open_window(members, &slab);
            self.session.agree(
                opened.map_err(|error| self.refused(format!("cannot make a window: {error}"))),
            )?;
            self.session
                .book
                .ledger
                .arenas
                .grew(slab.id.window, slab.len);
        }
        if let Some(block) = self.claim.block {
            self.session
                .book
                .heap
                .make_known_to(block, members.fingerprint);
        }
        Ok(())
    }

    /// A slice's start as this rank keeps it. Maps a near member's slab if need be.
    fn resolve(&self, owner: Rank, start: u64, len: u64) -> Result<u64> {
        let (host, start) = (&self.session.core.host, start & !FRESH);
        if len == 0 || !host.is_near(owner) {
            return Ok(start);
        }
        let (number, offset) = split(start % (1 << ROUND_SHIFT));
        let window = self.window(start);
        match host
            .directory
            .attach(&host.control, host.identity(owner, number, window))
        {
            Ok(slab) => Ok((slab.mapping.base() + offset) as u64),
            Err(error) => Err(self.refused(format!(
                "cannot map {len} bytes of rank {owner}: {error}{}",
                hint(&error)
            ))),
        }
    }

    fn undo(&mut self, slices: &[[u64; 2]]) {
        let (host, members, heap) = (
            &self.session.core.host,
            self.session.members,
            &mut self.session.book.heap,
        );
        if let Some(block) = self.claim.block {
            heap.give(block, self.bytes, self.claim.committed);
        }
        let fresh = members
            .ranks
            .iter()
            .zip(slices)
            .filter(|(_, [start, _])| start & FRESH != 0);
        let mut doomed: Vec<_> = fresh
            .map(|(&rank, [start, _])| (rank, split(start % (1 << ROUND_SHIFT)).0))
            .collect();
        doomed.extend(self.claim.new_slab.map(|first| (host.rank, split(first).0)));
        if !doomed.is_empty() {
            heap.discard(host, |slab| doomed.contains(&(slab.owner, slab.number)));
        }
    }

    fn check_room(&self, wanted: u64) -> Result<()> {
        let available = available();
        if wanted <= available {
            Ok(())
        } else {
            Err(self.shortage(wanted, available))
        }
    }

    fn shortage(&self, wanted: u64, available: u64) -> Error {
        Error::OutOfMemory {
            rank: self.session.core.host.rank,
            wanted,
            available,
        }
    }

    fn refused(&self, cause: String) -> Error {
        Error::Resource {
            rank: self.session.core.host.rank,
            cause,
        }
    }
}

/// The setting that most likely lies behind a refusal by Linux.
fn hint(error: &std::io::Error) -> &'static str {
    match error.raw_os_error() {
        Some(libc::ENOMEM) => {
            "; raise `ulimit -v`, as each rank maps its whole host's global memory"
        }
        Some(libc::EMFILE) => "; raise `ulimit -n`",
        Some(libc::EFBIG) => "; raise `ulimit -f`, which also bounds shared memory",
        _ => "",
    }
}
