//! Barriers, reductions and broadcasts: within each node first, then between the nodes' leaders.
//!
//! `links` carries the messages, and `sync::butterfly` says which members exchange them.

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

/// 2^64 divided by the golden ratio. Multiplying by it mixes every bit of a word into the high bits.
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// After failing to get their locks together, members sleep for a random number of microseconds. That
/// number has this many bits.
const RETRY_DELAY_BITS: u32 = 9;

/// What all of a rank's collectives share.
pub(crate) struct Collectives {
    memory: Arc<NodeMemory>,
    network: Arc<Network>,
    links: Links,
    /// Whether a subgroup has been made, so that two threads may be in collectives at once. All ranks set
    /// this between the same two collectives of the world, so the members of a collective agree on it.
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
    /// The members that take the next step. When a smaller group takes a step of its own within the
    /// call, the caller puts that group here, and restores the whole group afterwards.
    pub members: Cow<'a, Arc<Members>>,
    context: u64,
    /// The context's lock, which keeps the context's other collectives out.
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

    /// Starts a collective, once no other thread of this rank is in a collective of `context`.
    #[inline]
    pub fn begin<'a>(
        &'a self,
        members: &'a Arc<Members>,
        context: &'a Context,
        kind: Kind,
    ) -> Result<Collective<'a>> {
        let scratch = context.scratch.lock();
        if self.network.is_stopping() {
            return Err(Error::Stopped);
        }
        if !self.network.threads.may_call() {
            return Err(Error::ThreadLevel);
        }
        Ok(Collective {
            shared: self,
            members: Cow::Borrowed(members),
            context: context.id,
            scratch,
            kind,
        })
    }

    /// Collective over the world. No collective may follow.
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
        self.reduce_bytes(label, cast_slice_mut(data), unit, &on_bytes(combine));
    }

    /// Whether `flag` is set on any member.
    pub fn any(&mut self, flag: bool) -> bool {
        let mut flag = [u64::from(flag)];
        self.reduce(&mut flag, |a, b| a | b);
        flag[0] != 0
    }

    /// Waits until every member has arrived.
    pub fn barrier(&mut self) {
        self.any(false);
    }

    /// Combines `table` over all members by bitwise or. So if each member writes its own part and leaves
    /// the rest zero, every member gets the whole table.
    pub fn merge<T: Pod>(&mut self, table: &mut [T]) {
        self.reduce::<u8>(cast_slice_mut(table), |a, b| a | b);
    }

    /// A [`reduce`](Self::reduce) that acts as if a barrier came first. So the data include what other
    /// members wrote to them before the call.
    #[inline]
    pub fn barrier_and_reduce<T: Pod>(&mut self, data: &mut [T], combine: impl Fn(T, T) -> T) {
        let label = self.label(size_of_val(data));
        if size_of_val(data) >= SMALL {
            self.labelled_barrier(label);
            return self.reduce(data, combine);
        }
        let data = cast_slice_mut(data);
        let result = self.barrier_with_data(label, data, &on_bytes(combine));
        data.copy_from_slice(result);
    }

    /// A broadcast that acts as if a barrier came first. The root's data are only read.
    pub fn barrier_and_broadcast(&mut self, root: usize, data: &mut [u8]) {
        let label = self.broadcast_label(root, data.len());
        // Small data are broadcast as a bitwise or, to which all members but the root contribute zeros.
        let or = on_bytes(|a: u8, b| a | b);
        if data.len() >= SMALL {
            self.labelled_barrier(label);
            self.broadcast(root, data);
        } else if self.members.me == root {
            self.barrier_with_data(label, data, &or);
        } else {
            let zeros = &[0; SMALL][..data.len()];
            data.copy_from_slice(self.barrier_with_data(label, zeros, &or));
        }
    }

    /// A barrier whose messages carry `label`.
    fn labelled_barrier(&mut self, label: Label) {
        self.reduce_bytes(label, &mut [0], 1, &|_, _| {});
    }

    /// A barrier whose messages carry and combine small data.
    ///
    /// Data that lie in global memory may still be receiving other members' writes until the barrier is
    /// over. So the message ends in a byte that says whether the member's data lie there. If any member's
    /// data do, all members read their data again and exchange them a second time.
    fn barrier_with_data(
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

    /// Each member takes its own `lock`, to hold over further steps of this collective.
    ///
    /// If two threads are in different collectives, one collective could get the lock on one rank and the
    /// other collective on another rank, and both would wait for ever. So where subgroups exist, the
    /// members first all arrive. Then they all try their locks, and keep them only if all succeeded.
    pub fn lock<'l, T>(&mut self, lock: &'l Mutex<T>) -> MutexGuard<'l, T> {
        if !self.shared.concurrent.load(Relaxed) {
            return lock.lock();
        }
        // The delays differ between contexts, so that two collectives do not keep colliding.
        let mut random = self.context | 1;
        loop {
            self.barrier();
            let guard = lock.try_lock();
            let any_failed = self.any(guard.is_none());
            match guard {
                Some(guard) if !any_failed => return guard,
                // The lock must be free while this thread sleeps.
                guard => drop(guard),
            }
            random = random.wrapping_mul(MIXER);
            let microseconds = random >> (u64::BITS - RETRY_DELAY_BITS);
            std::thread::sleep(Duration::from_micros(microseconds));
        }
    }

    /// Reduces elements of `unit` bytes. `combine` folds its second argument into its first.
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
        let mut local = self.shared.exchanges(&members.local, label);
        let mut leaders = self.shared.exchanges(&members.leaders, label);
        for data in data.chunks_mut(piece) {
            if !members.spans_nodes() {
                reduction.all(&mut local, data);
                continue;
            }
            // Each node reduces onto its leader, the leaders reduce, and each leader tells its node.
            reduction.onto_first(&mut local, data);
            if members.leaders.me.is_some() {
                reduction.all(&mut leaders, data);
            }
            butterfly::broadcast(&mut local, 0, data);
        }
    }

    fn broadcast_label(&self, root: usize, bytes: usize) -> Label {
        // The root goes above the bits that a length is likely to use.
        self.label(bytes ^ (root << 40))
    }

    /// The label of a step's messages. `arguments` stands for what all members must pass alike.
    #[inline]
    fn label(&self, arguments: usize) -> Label {
        /// Enough bits to number every [`Kind`].
        const KIND_BITS: u32 = 3;
        let call = ((arguments as u64) << KIND_BITS) ^ self.kind as u64;
        let hash = (self.members.fingerprint ^ call).wrapping_mul(MIXER);
        // A mailbox keeps 32 bits of a stamp, and the high half of the hash is the better mixed.
        Label {
            context: self.context,
            stamp: hash >> 32,
        }
    }
}

/// Turns a function that combines two elements into a function that folds one run of bytes into
/// another. The bytes need not be aligned.
#[inline]
fn on_bytes<T: Pod>(combine: impl Fn(T, T) -> T) -> impl Fn(&mut [u8], &[u8]) {
    let unit = size_of::<T>().max(1);
    move |low, high| {
        for (low, high) in low.chunks_exact_mut(unit).zip(high.chunks_exact(unit)) {
            let result = combine(pod_read_unaligned(low), pod_read_unaligned(high));
            low.copy_from_slice(bytes_of(&result));
        }
    }
}

impl Collectives {
    /// The means to exchange messages with `label` among the ranks of `subset`.
    #[inline]
    fn exchanges<'a>(&'a self, subset: &'a Subset, label: Label) -> Exchanges<'a> {
        Exchanges {
            links: &self.links,
            node: &self.memory.node,
            network: &self.network,
            subset,
            label,
        }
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
        let members = &*self.members;
        let label = self.broadcast_label(root, data.len());
        let topology = &self.shared.memory.node.topology;
        let root = members.ranks[root];
        let find = |subset: &Subset, wanted: &dyn Fn(Rank) -> bool| {
            subset.ranks.iter().position(|&rank| wanted(rank))
        };
        let root_here = find(&members.local, &|rank| rank == root);
        let root_leader = find(&members.leaders, &|rank| {
            topology.leader(rank) == topology.leader(root)
        });
        let mut local = self.shared.exchanges(&members.local, label);
        let mut leaders = self.shared.exchanges(&members.leaders, label);
        // The data go to the root's node, from there to the other leaders, and then to their nodes.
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
