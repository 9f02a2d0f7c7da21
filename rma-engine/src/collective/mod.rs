//! Barriers, reductions and broadcasts: within each host first, then between the hosts' leaders.

mod crew;

use crate::allocation::Ledger;
use crate::group::{Circle, Members};
use crate::memory::heap::Heap;
use crate::observe::{Operation, Span};
use crate::protocol::butterfly::{self, Reduction};
use crate::protocol::mailbox::{Receiver, Sender};
use crate::runtime::Core;
use crate::{Error, Group, Result};
use bytemuck::{Pod, bytes_of, cast_slice_mut, pod_read_unaligned};
use crew::Crew;
use parking_lot::MutexGuard;

/// Larger data go through a collective in pieces of this size, which bounds its buffer.
const PIECE: usize = 1 << 20;

/// What only a collective touches.
pub(crate) struct Book {
    /// By seat.
    post: Vec<(Sender, Receiver)>,
    scratch: Vec<u8>,
    pub heap: Heap,
    pub ledger: Ledger,
}

impl Book {
    pub fn new(seats: usize, warm_limit: usize) -> Book {
        let mut heap = Heap::default();
        heap.warm_limit = warm_limit;
        Book {
            post: vec![Default::default(); seats],
            scratch: Vec::new(),
            heap,
            ledger: Ledger::default(),
        }
    }
}

/// Which collective a message belongs to, so that a mismatch is caught and not misread.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Barrier,
    Reduction,
    SyncReduction,
    Broadcast,
    Gather,
    Allocation,
    Free,
    Shutdown,
}

/// One collective call, which may take several steps.
pub(crate) struct Session<'a> {
    pub core: &'a Core,
    pub members: &'a Members,
    pub book: MutexGuard<'a, Book>,
    kind: Kind,
}

impl<'a> Session<'a> {
    #[inline]
    pub fn open(core: &'a Core, members: &'a Members, kind: Kind) -> Result<Session<'a>> {
        let book = core.book.lock();
        core.check_mpi()?;
        Ok(Session {
            core,
            members,
            book,
            kind,
        })
    }

    /// Combines `data` element by element over all members. All get the same bits.
    #[inline]
    pub fn reduce<T: Pod>(&mut self, data: &mut [T], combine: impl Fn(T, T) -> T) {
        let unit = size_of::<T>().max(1);
        self.reduce_bytes(cast_slice_mut(data), unit, &|low, high| {
            for (low, high) in low.chunks_exact_mut(unit).zip(high.chunks_exact(unit)) {
                let result = combine(pod_read_unaligned(low), pod_read_unaligned(high));
                low.copy_from_slice(bytes_of(&result));
            }
        });
    }

    /// Whether `flag` is set on any member.
    pub fn any(&mut self, flag: bool) -> bool {
        let mut flag = [u64::from(flag)];
        self.reduce(&mut flag, |a, b| a | b);
        flag[0] != 0
    }

    /// Fills in a table of which each member has written its own part, and left the rest zero.
    pub fn merge<T: Pod>(&mut self, table: &mut [T]) {
        self.reduce::<u8>(cast_slice_mut(table), |a, b| a | b);
    }

    fn reduce_bytes(&mut self, data: &mut [u8], unit: usize, combine: &dyn Fn(&mut [u8], &[u8])) {
        let Members {
            neighbours,
            leaders,
            ..
        } = self.members;
        let (core, kind, stamp) = (self.core, self.kind, self.stamp(data.len()));
        let piece = PIECE.next_multiple_of(unit);
        let Book { post, scratch, .. } = &mut *self.book;
        if scratch.len() < data.len().min(piece) {
            scratch.resize(data.len().min(piece), 0);
        }
        let mut reduction = Reduction {
            unit,
            combine,
            scratch,
        };
        let mut crew = Crew {
            core,
            post,
            circle: neighbours,
            kind,
            stamp,
        };
        for data in data.chunks_mut(piece) {
            if !self.members.spans_hosts() {
                reduction.all(&mut crew, data);
                continue;
            }
            reduction.onto_first(&mut crew, data);
            if leaders.me.is_some() {
                reduction.all(&mut crew.among(leaders), data);
            }
            butterfly::broadcast(&mut crew, 0, data);
        }
    }

    /// Copies `data` from the member at `root` to all.
    pub fn broadcast(&mut self, root: usize, data: &mut [u8]) {
        let Members {
            neighbours,
            leaders,
            ranks,
            ..
        } = self.members;
        let (core, kind, stamp) = (self.core, self.kind, self.stamp(data.len() ^ root << 40));
        let (topology, root) = (&core.host.topology, ranks[root]);
        let on_root_host = |circle: &Circle| {
            circle
                .ranks
                .iter()
                .position(|&rank| topology.leader(rank) == topology.leader(root))
        };
        let root_here = neighbours.ranks.iter().position(|&rank| rank == root);
        let root_leader = on_root_host(leaders).expect("every host has a leader");
        let mut crew = Crew {
            core,
            post: &mut self.book.post,
            circle: neighbours,
            kind,
            stamp,
        };
        for data in data.chunks_mut(PIECE) {
            if let Some(root) = root_here {
                butterfly::broadcast(&mut crew, root, data);
            }
            if leaders.me.is_some() {
                butterfly::broadcast(&mut crew.among(leaders), root_leader, data);
            }
            if root_here.is_none() {
                butterfly::broadcast(&mut crew, 0, data);
            }
        }
    }

    /// Gives every member the error of the first member that has one.
    pub fn agree(&mut self, outcome: Result<()>) -> Result<()> {
        let mut first = [if outcome.is_err() {
            self.members.me as u64
        } else {
            u64::MAX
        }];
        self.reduce(&mut first, u64::min);
        let Some(&rank) = self.members.ranks.get(first[0] as usize) else {
            return Ok(());
        };
        let (mut numbers, mut cause) = match outcome {
            Err(Error::OutOfMemory {
                wanted, available, ..
            }) => ([0, wanted, available], Vec::new()),
            Err(Error::Resource { cause, .. }) => ([cause.len() as u64, 0, 0], cause.into_bytes()),
            Err(other) => unreachable!("a collective's step failed with {other}"),
            Ok(()) => Default::default(),
        };
        self.broadcast(first[0] as usize, cast_slice_mut(&mut numbers));
        let [len, wanted, available] = numbers;
        cause.resize(len as usize, 0);
        self.broadcast(first[0] as usize, &mut cause);
        Err(match len {
            0 => Error::OutOfMemory {
                rank,
                wanted,
                available,
            },
            _ => Error::Resource {
                rank,
                cause: String::from_utf8_lossy(&cause).into_owned(),
            },
        })
    }

    #[inline]
    fn stamp(&self, detail: usize) -> u32 {
        let mixed = self.members.fingerprint ^ (detail as u64) << 3 ^ self.kind as u64;
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    }
}

impl Group {
    #[inline]
    pub(crate) fn session(&self, kind: Kind) -> Result<Session<'_>> {
        Session::open(&self.runtime.core, &self.members, kind)
    }

    #[inline(always)]
    fn collective_span<T>(&self, data: &[T]) -> Option<Span<'_>> {
        (self.runtime.core).span(Operation::Collective, size_of_val(data), None)
    }

    /// Completes this rank's operations at every target, then waits for all members. Collective.
    ///
    /// Afterwards every member sees what any member wrote before, by transfer or by plain store.
    pub fn sync(&self) -> Result<()> {
        let _span = self.runtime.core.span(Operation::Barrier, 0, None);
        let mut session = self.session(Kind::Barrier)?;
        session.core.publish();
        if session.any(session.has_drops_to_settle()) {
            session.settle_drops();
        }
        session.core.observe();
        Ok(())
    }

    /// Combines `data` element by element over all members, in place. Collective.
    ///
    /// `combine` must be associative and commutative, and must not call the runtime. Every member
    /// gets the same bits. This does not complete transfers.
    pub fn all_reduce<T: Pod>(&self, data: &mut [T], combine: impl Fn(T, T) -> T) -> Result<()> {
        let _span = self.collective_span(data);
        self.session(Kind::Reduction)?.reduce(data, combine);
        Ok(())
    }

    /// [`sync`](Self::sync) and [`all_reduce`](Self::all_reduce) in one exchange. Collective.
    ///
    /// `data` is not empty. Unlike `sync`, this releases no dropped allocations.
    pub fn sync_reduce<T: Pod>(&self, data: &mut [T], combine: impl Fn(T, T) -> T) -> Result<()> {
        if size_of_val(data) == 0 {
            return Err(Error::Mismatch("sync_reduce needs at least one byte"));
        }
        let _span = self.runtime.core.span(Operation::Barrier, 0, None);
        let mut session = self.session(Kind::SyncReduction)?;
        session.core.publish();
        session.reduce(data, combine);
        session.core.observe();
        Ok(())
    }

    /// Every member's `mine`, by position. The members pass equal lengths. Collective.
    pub fn all_gather<T: Pod>(&self, mine: &[T]) -> Result<Vec<T>> {
        let _span = self.collective_span(mine);
        let mut all = vec![T::zeroed(); mine.len() * self.size()];
        all[self.member() * mine.len()..][..mine.len()].copy_from_slice(mine);
        self.session(Kind::Gather)?.merge(&mut all);
        Ok(all)
    }

    /// Copies `data` from the member at position `root` to all. Collective.
    pub fn broadcast<T: Pod>(&self, root: usize, data: &mut [T]) -> Result<()> {
        if root >= self.size() {
            return Err(Error::BadRank {
                rank: root,
                size: self.size(),
            });
        }
        let _span = self.collective_span(data);
        let mut session = self.session(Kind::Broadcast)?;
        if self.runtime.is_checking() {
            // Members that each wait for another root would hang, with no letter to compare.
            let mut roots = [root, !root];
            session.reduce(&mut roots, usize::max);
            if roots != [root, !root] {
                return Err(Error::Mismatch(
                    "mismatched collectives: the members name different roots",
                ));
            }
        }
        session.broadcast(root, cast_slice_mut(data));
        Ok(())
    }
}
