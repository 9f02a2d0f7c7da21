//! RDMA on the simulated channel. A seed decides when each get reads and each put lands, in any order.

use super::channel::{Bug, Fabric, Simulated};
use crate::Rank;
use crate::transport::am::{KeyRequest, RdmaChannel};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub struct Key {
    origin: Rank,
    registration: u64,
}

/// What a transfer does at its next step.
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

struct Flush {
    id: u64,
    key: Key,
}

/// A range that a server has opened to RDMA.
pub struct Registered {
    server: Rank,
    addresses: Range<usize>,
}

/// Stands for the network cards of all ranks.
#[derive(Default)]
pub struct Card {
    /// By the registration's id.
    pub registered: BTreeMap<u64, Registered>,
    transfers: Vec<Transfer>,
    flushes: Vec<Flush>,
    pub gets: usize,
    pub puts: usize,
    pub largest_registration: usize,
}

impl Card {
    pub fn outstanding(&self) -> usize {
        self.transfers.len()
    }

    /// Moves one transfer on by a step, and takes the operations that this completes out of `unfinished`.
    pub fn step(&mut self, index: usize, unfinished: &mut BTreeSet<u64>) {
        let transfer = self.transfers.swap_remove(index);
        let open = &self.registered[&transfer.key.registration].addresses;
        assert!(open.start <= transfer.remote.start && transfer.remote.end <= open.end);
        let remote = transfer.remote.start as *mut u8;
        let bytes = transfer.remote.len();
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
        // A flush is complete once no earlier transfer with its key is left.
        self.flushes.retain(|flush| {
            let is_earlier =
                |transfer: &Transfer| transfer.key == flush.key && transfer.id < flush.id;
            let must_wait = self.transfers.iter().any(is_earlier);
            if !must_wait {
                unfinished.remove(&flush.id);
            }
            must_wait
        });
    }
}

pub struct Registration {
    id: u64,
    fabric: Arc<Mutex<Fabric>>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.fabric.lock().card.registered.remove(&self.id);
    }
}

impl Simulated {
    fn start(&self, key: Key, remote: u64, bytes: usize, stage: Stage) -> u64 {
        let fabric = &mut *self.fabric.lock();
        let id = fabric.begin();
        let start = remote as usize;
        fabric.card.transfers.push(Transfer {
            id,
            key,
            remote: start..start + bytes,
            stage,
        });
        id
    }
}

impl RdmaChannel for Simulated {
    type Registration = Registration;
    type Key = Key;

    fn take_key_request(&mut self) -> Option<KeyRequest> {
        self.fabric
            .lock()
            .key_requests
            .get_mut(&self.rank)?
            .pop_front()
    }

    /// One registration in eight fails. The packed key is the registration's id.
    unsafe fn register(&mut self, base: usize, len: usize) -> Option<(Registration, Vec<u8>)> {
        let fabric = &mut *self.fabric.lock();
        if fabric.random.below(8) == 0 {
            return None;
        }
        let id = fabric.begin();
        let registered = Registered {
            server: self.rank,
            addresses: base..base + len,
        };
        fabric.card.registered.insert(id, registered);
        fabric.card.largest_registration = fabric.card.largest_registration.max(len);
        let registration = Registration {
            id,
            fabric: self.fabric.clone(),
        };
        Some((registration, id.to_ne_bytes().into()))
    }

    unsafe fn unpack(&mut self, server: Rank, packed: &[u8]) -> Option<Key> {
        let registration = u64::from_ne_bytes(*packed.first_chunk().unwrap());
        assert_eq!(
            self.fabric.lock().card.registered[&registration].server,
            server
        );
        Some(Key {
            origin: self.rank,
            registration,
        })
    }

    unsafe fn get(&mut self, key: &Key, remote: u64, into: *mut u8, bytes: usize) -> u64 {
        self.fabric.lock().card.gets += 1;
        let into = into as usize;
        self.start(*key, remote, bytes, Stage::Get { into })
    }

    unsafe fn put(&mut self, key: &Key, remote: u64, data: *const u8, bytes: usize) -> u64 {
        self.fabric.lock().card.puts += 1;
        let data = data as usize;
        self.start(*key, remote, bytes, Stage::PutLeaves { data })
    }

    fn flush(&mut self, key: &Key) -> u64 {
        let fabric = &mut *self.fabric.lock();
        let id = fabric.begin();
        if fabric.bug == Some(Bug::EarlyFlush) {
            fabric.unfinished.remove(&id);
        } else {
            fabric.card.flushes.push(Flush { id, key: *key });
        }
        id
    }
}
