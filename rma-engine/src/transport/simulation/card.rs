//! RDMA on the simulated channel. A seed decides when each get reads and each put lands, in any order.

use super::channel::{Bug, Fabric, Simulated};
use crate::Rank;
use crate::transport::am::RdmaChannel;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub struct Key {
    origin: Rank,
    registration: u64,
}

enum Stage {
    Get {
        into: usize,
    },
    /// The source is read only when it leaves.
    PutLeaves {
        data: usize,
    },
    PutLands(Vec<u8>),
}

struct Transfer {
    id: u64,
    key: Key,
    remote: Range<usize>,
    stage: Stage,
}

#[derive(Default)]
pub struct Card {
    /// Each registration's server and addresses.
    pub registered: BTreeMap<u64, (Rank, Range<usize>)>,
    transfers: Vec<Transfer>,
    flushes: Vec<(u64, Key)>,
    pub gets: usize,
    pub puts: usize,
    pub largest_registration: usize,
}

impl Card {
    pub fn outstanding(&self) -> usize {
        self.transfers.len()
    }

    /// Moves one transfer on, and takes what that completes out of `unfinished`.
    pub fn step(&mut self, index: usize, unfinished: &mut BTreeSet<u64>) {
        let transfer = self.transfers.swap_remove(index);
        let (_, open) = &self.registered[&transfer.key.registration];
        assert!(open.start <= transfer.remote.start && transfer.remote.end <= open.end);
        let (remote, bytes) = (transfer.remote.start as *mut u8, transfer.remote.len());
        unfinished.remove(&transfer.id);
        // SAFETY: the remote bytes are registered, and the local ones are kept until this completion.
        unsafe {
            match transfer.stage {
                Stage::Get { into } => (into as *mut u8).copy_from(remote, bytes),
                Stage::PutLands(data) => remote.copy_from(data.as_ptr(), bytes),
                Stage::PutLeaves { data } => {
                    let stage =
                        Stage::PutLands(std::slice::from_raw_parts(data as _, bytes).to_vec());
                    self.transfers.push(Transfer { stage, ..transfer });
                }
            }
        }
        self.flushes.retain(|&(id, key)| {
            let is_earlier = |transfer: &Transfer| transfer.key == key && transfer.id < id;
            self.transfers.iter().any(is_earlier) || !unfinished.remove(&id)
        });
    }
}

pub struct Registration(u64, Arc<Mutex<Fabric>>);

impl Drop for Registration {
    fn drop(&mut self) {
        self.1.lock().card.registered.remove(&self.0);
    }
}

impl Simulated {
    fn start(&self, key: Key, remote: u64, bytes: usize, stage: Stage) -> u64 {
        let fabric = &mut *self.1.lock();
        let (id, remote) = (fabric.begin(), remote as usize..remote as usize + bytes);
        fabric.card.transfers.push(Transfer {
            id,
            key,
            remote,
            stage,
        });
        id
    }
}

impl RdmaChannel for Simulated {
    type Registration = Registration;
    type Key = Key;

    fn take_key_request(&mut self) -> Option<(Rank, u64)> {
        self.1.lock().key_requests.get_mut(&self.0)?.pop_front()
    }

    /// One in eight fails.
    unsafe fn register(&mut self, base: usize, len: usize) -> Option<(Registration, Vec<u8>)> {
        let fabric = &mut *self.1.lock();
        let id = (fabric.random.below(8) != 0).then(|| fabric.begin())?;
        fabric
            .card
            .registered
            .insert(id, (self.0, base..base + len));
        fabric.card.largest_registration = fabric.card.largest_registration.max(len);
        Some((Registration(id, self.1.clone()), id.to_ne_bytes().into()))
    }

    unsafe fn unpack(&mut self, server: Rank, packed: &[u8]) -> Option<Key> {
        let registration = u64::from_ne_bytes(*packed.first_chunk().unwrap());
        assert_eq!(self.1.lock().card.registered[&registration].0, server);
        let origin = self.0;
        Some(Key {
            origin,
            registration,
        })
    }

    unsafe fn get(&mut self, key: &Key, remote: u64, into: *mut u8, bytes: usize) -> u64 {
        self.1.lock().card.gets += 1;
        self.start(
            *key,
            remote,
            bytes,
            Stage::Get {
                into: into as usize,
            },
        )
    }

    unsafe fn put(&mut self, key: &Key, remote: u64, data: *const u8, bytes: usize) -> u64 {
        self.1.lock().card.puts += 1;
        self.start(
            *key,
            remote,
            bytes,
            Stage::PutLeaves {
                data: data as usize,
            },
        )
    }

    fn flush(&mut self, key: &Key) -> u64 {
        let fabric = &mut *self.1.lock();
        let id = fabric.begin();
        match fabric.bug {
            Some(Bug::EarlyFlush) => drop(fabric.unfinished.remove(&id)),
            _ => fabric.card.flushes.push((id, *key)),
        }
        id
    }
}
