//! Barriers, reductions and broadcasts: within each node first, then between the nodes' leaders.

mod links;

mod deadlock;
mod members;

pub(crate) use members::{Context, Members};

use crate::heap::NodeMemory;
use crate::mpi::Comm;
use crate::sync::agreement::Agree;
use crate::sync::butterfly::{self, Reduction};
use crate::transport::Network;
use crate::{Error, Rank, Result};
use bytemuck::{Pod, bytes_of, cast_slice_mut, pod_read_unaligned};
use links::{Exchanges, Label, Links};
use members::{Scratch, Subset};
use parking_lot::{Mutex, MutexGuard};
use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Larger data go through a collective in pieces of this size, which bounds its buffer.
const PIECE: usize = 1 << 20;

/// Data of less than this size travel in the messages of their collective's barrier.
const SMALL: usize = 1 << 10;

/// What all of a rank's collectives share.
pub(crate) struct Collectives {
    memory: Arc<NodeMemory>,
    network: Arc<Network>,
    links: Links,
    /// Whether there is more than one context. All ranks learn that at one point of the world's.
    pub concurrent: AtomicBool,
}

/// Which collective a message belongs to, so that a mismatch is caught and not misread.
#[derive(Clone, Copy)]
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
pub(crate) struct Collective<'a> {
    shared: &'a Collectives,
    /// Some of them may take steps of their own, for which they put themselves here.
    pub members: Cow<'a, Arc<Members>>,
    context: u64,
    scratch: MutexGuard<'a, Scratch>,
    kind: Kind,
}

impl Collectives {
    /// `comm` stays valid until [`close`](Self::close).
    pub fn new(comm: Comm, memory: Arc<NodeMemory>, network: Arc<Network>) -> Collectives {
        let links = Links::new(comm, &memory.node);
        Collectives {
            memory,
            network,
            links,
            concurrent: false.into(),
        }
    }

    #[inline]
    pub fn begin<'a>(
        &'a self,
        members: &'a Arc<Members>,
        context: &'a Context,
        kind: Kind,
    ) -> Result<Collective<'a>> {
        let (scratch, threads) = (context.scratch.lock(), self.network.threads);
        if self.network.is_stopping() {
            return Err(Error::Stopped);
        } else if !threads.may_call() {
            return Err(Error::ThreadLevel);
        }
        let (members, context) = (Cow::Borrowed(members), context.id);
        Ok(Collective {
            shared: self,
            members,
            context,
            scratch,
            kind,
        })
    }

    /// Collective, after the last of the others.
    pub fn close(&self) {
        self.links.close();
    }
}

impl Collective<'_> {
    /// Combines `data` element by element over all members. All get the same bits.
    #[inline]
    pub fn reduce<T: Pod>(&mut self, data: &mut [T], combine: impl Fn(T, T) -> T) {
        let label = self.label(size_of_val(data));
        let unit = size_of::<T>().max(1);
        self.reduce_bytes(label, cast_slice_mut(data), unit, &of_bytes(combine));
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

    /// A [`reduce`](Self::reduce) that acts as if a barrier came first.
    #[inline]
    pub fn meet_and_reduce<T: Pod>(&mut self, data: &mut [T], combine: impl Fn(T, T) -> T) {
        let label = self.label(size_of_val(data));
        if size_of_val(data) >= SMALL {
            self.meet(label);
            return self.reduce(data, combine);
        }
        let data = cast_slice_mut(data);
        let result = self.meet_with(label, data, &of_bytes(combine));
        data.copy_from_slice(result);
    }

    /// A broadcast that acts as if a barrier came first. The root's data are only read.
    pub fn meet_and_broadcast(&mut self, root: usize, data: &mut [u8]) {
        let label = self.broadcast_label(root, data.len());
        let or = of_bytes(|a: u8, b| a | b);
        if data.len() >= SMALL {
            self.meet(label);
            self.broadcast(root, data);
        } else if self.members.me == root {
            self.meet_with(label, data, &or);
        } else {
            let zeros = &[0; SMALL][..data.len()];
            data.copy_from_slice(self.meet_with(label, zeros, &or));
        }
    }

    fn meet(&mut self, label: Label) {
        self.reduce_bytes(label, &mut [0], 1, &|_, _| {});
    }

    /// A barrier whose messages carry and combine small data.
    ///
    /// Data that lie in global memory may still be receiving other members' writes. A last byte says
    /// whether any member's do, and all then take their data afresh for a second exchange.
    fn meet_with(
        &mut self,
        label: Label,
        data: &[u8],
        combine: &dyn Fn(&mut [u8], &[u8]),
    ) -> &[u8] {
        let len = data.len();
        let is_global = self
            .shared
            .memory
            .directory
            .may_hold(data.as_ptr() as usize);
        let mut message = std::mem::take(&mut self.scratch.message);
        for may_change in [is_global, false] {
            message.clear();
            message.extend_from_slice(data);
            message.push(may_change.into());
            self.reduce_bytes(label, &mut message, len + 1, &|low, high| {
                combine(&mut low[..len], &high[..len]);
                low[len] |= high[len];
            });
            if message[len] == 0 {
                break;
            }
        }
        self.scratch.message = message;
        &self.scratch.message[..len]
    }

    /// Takes a lock that every member has one of, and keeps it over further steps.
    ///
    /// Two threads' collectives could each get it on one rank and wait for ever on another. So where
    /// that can happen, the members first all arrive, and then take it together or not at all.
    pub fn lock<'l, T>(&mut self, lock: &'l Mutex<T>) -> MutexGuard<'l, T> {
        if !self.shared.concurrent.load(Relaxed) {
            return lock.lock();
        }
        let mut dice = self.context | 1;
        loop {
            self.any(false);
            let guard = lock.try_lock();
            if let (false, Some(guard)) = (self.any(guard.is_none()), guard) {
                return guard;
            }
            dice = dice.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            std::thread::sleep(Duration::from_micros(dice >> 55));
        }
    }

    fn reduce_bytes(
        &mut self,
        label: Label,
        data: &mut [u8],
        unit: usize,
        combine: &dyn Fn(&mut [u8], &[u8]),
    ) {
        let members = &*self.members;
        let piece = PIECE.next_multiple_of(unit);
        let scratch = &mut self.scratch.incoming;
        scratch.resize(scratch.len().max(data.len().min(piece)), 0);
        let mut reduction = Reduction {
            unit,
            combine,
            scratch,
        };
        let [mut local, mut leaders] = self.shared.exchanges(members, label);
        for data in data.chunks_mut(piece) {
            if !members.spans_nodes() {
                reduction.all(&mut local, data);
                continue;
            }
            reduction.onto_first(&mut local, data);
            if members.leaders.me.is_some() {
                reduction.all(&mut leaders, data);
            }
            butterfly::broadcast(&mut local, 0, data);
        }
    }

    fn broadcast_label(&self, root: usize, bytes: usize) -> Label {
        self.label(bytes ^ root << 40)
    }

    #[inline]
    fn label(&self, detail: usize) -> Label {
        let mixed = self.members.fingerprint ^ (detail as u64) << 3 ^ self.kind as u64;
        Label {
            context: self.context,
            stamp: mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32,
        }
    }
}

/// Combines two lists of `T`, which need not be aligned, into the first.
#[inline]
fn of_bytes<T: Pod>(combine: impl Fn(T, T) -> T) -> impl Fn(&mut [u8], &[u8]) {
    let unit = size_of::<T>().max(1);
    move |low, high| {
        for (low, high) in low.chunks_exact_mut(unit).zip(high.chunks_exact(unit)) {
            let result = combine(pod_read_unaligned(low), pod_read_unaligned(high));
            low.copy_from_slice(bytes_of(&result));
        }
    }
}

impl Collectives {
    /// Among the members on this node, and among the nodes' leaders.
    #[inline]
    fn exchanges<'a>(&'a self, members: &'a Members, label: Label) -> [Exchanges<'a>; 2] {
        let (links, node, network) = (&self.links, &self.memory.node, &*self.network);
        [&members.local, &members.leaders].map(|subset| Exchanges {
            links,
            node,
            network,
            subset,
            label,
        })
    }
}

impl Agree for Collective<'_> {
    fn me(&self) -> usize {
        self.members.me
    }

    fn minimum(&mut self, mine: i32) -> i32 {
        let mut least = [mine];
        self.reduce(&mut least, i32::min);
        least[0]
    }

    fn broadcast(&mut self, root: usize, data: &mut [u8]) {
        let (members, label) = (&*self.members, self.broadcast_label(root, data.len()));
        let (topology, root) = (&self.shared.memory.node.topology, members.ranks[root]);
        let find = |subset: &Subset, wanted: &dyn Fn(Rank) -> bool| {
            subset.ranks.iter().position(|&rank| wanted(rank))
        };
        let root_here = find(&members.local, &|rank| rank == root);
        let root_leader = find(&members.leaders, &|rank| {
            topology.leader(rank) == topology.leader(root)
        });
        let [mut local, mut leaders] = self.shared.exchanges(members, label);
        for data in data.chunks_mut(PIECE) {
            if let Some(root) = root_here {
                butterfly::broadcast(&mut local, root, data);
            }
            if members.leaders.me.is_some() {
                butterfly::broadcast(
                    &mut leaders,
                    root_leader.expect("every node has a leader"),
                    data,
                );
            }
            if root_here.is_none() {
                butterfly::broadcast(&mut local, 0, data);
            }
        }
    }
}
