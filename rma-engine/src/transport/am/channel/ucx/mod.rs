//! The channel over UCX's active messages. It makes no call to MPI after start-up.
//!
//! UCX promises no order, so every message carries its tag and number. It also carries the job's
//! random token, without which it is dropped unread.

mod inbox;

use super::{Channel, Incoming, Tag};
use crate::Rank;
use crate::mpi::fatal;
use crate::sync::agreement::{Agree, Fault};
use crate::sys::ucx::{Context, Endpoint, Request, Worker};
use crate::sys::{random, thread::without_signals};
use crate::transport::am::wire::LONGEST;
use crate::transport::interface::Startup;
use crate::transport::resources::Pool;
use bytemuck::{bytes_of, try_pod_read_unaligned};
use inbox::{Early, Header, Inbox, Key, refuse};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

pub(in crate::transport) enum Pending {
    /// UCX may read the header until the send is complete.
    Send(Request, #[allow(dead_code)] Box<Header>),
    Receive(Key),
}

/// Clones are the same end.
#[derive(Clone)]
pub(in crate::transport) struct UcxChannel(Arc<Mutex<End>>);

pub(in crate::transport) struct End {
    worker: Worker,
    pub context: Arc<Context>,
    rank: Rank,
    token: [u8; 16],
    /// Each rank's server's address, or nothing if it has none. Empty in a server.
    addresses: Vec<Vec<u8>>,
    inbox: Inbox,
    fetching: BTreeMap<Key, Request>,
    /// While this is set, an operation that fails stays incomplete, and the job goes on without UCX.
    pub is_on_trial: bool,
}

pub(in crate::transport) fn sure<T>(outcome: Result<T, String>) -> T {
    outcome.unwrap_or_else(|cause| {
        fatal(format_args!(
            "UCX: {cause}. GA_RS_CHANNEL=mpi does without UCX."
        ))
    })
}

impl UcxChannel {
    /// Collective. The client's end, and the server's if this rank has one.
    pub fn open(startup: Startup) -> Result<(UcxChannel, Option<UcxChannel>), Fault> {
        let (mut comm, node) = (startup.comm, &startup.memory.node);
        let (rank, ranks) = (node.rank, node.topology.size());
        // UCX starts a thread of its own.
        let (mut token, context, client, server) = comm.agree(without_signals(|| {
            let (token, context) = (
                random().map_err(|error| error.to_string())?,
                Context::new(ranks)?,
            );
            let server = node
                .has_server()
                .then(|| Worker::new(&context))
                .transpose()?;
            let server = server.map(|mut worker| {
                worker
                    .descriptor()
                    .map(drop)
                    .and(worker.address())
                    .map(|address| (worker, address))
            });
            Ok((
                token,
                context.clone(),
                Worker::new(&context)?,
                server.transpose()?,
            ))
        }))?;
        comm.broadcast(0, &mut token);
        let (server, address) = server.unzip();
        let end = |worker, addresses| {
            UcxChannel::new(context.clone(), worker, (rank, ranks), token, addresses)
        };
        let client = end(client, comm.all_gather_bytes(&address.unwrap_or_default()));
        Ok((client, server.map(|worker| end(worker, Vec::new()))))
    }

    fn new(
        context: Arc<Context>,
        worker: Worker,
        (rank, ranks): (Rank, usize),
        token: [u8; 16],
        addresses: Vec<Vec<u8>>,
    ) -> UcxChannel {
        let (inbox, fetching) = (
            Inbox {
                ranks,
                ..Inbox::default()
            },
            BTreeMap::new(),
        );
        UcxChannel(Arc::new(Mutex::new(End {
            worker,
            context,
            rank,
            token,
            addresses,
            inbox,
            fetching,
            is_on_trial: false,
        })))
    }

    pub fn lock(&self) -> parking_lot::MutexGuard<'_, End> {
        self.0.lock()
    }
}

impl End {
    /// It lasts as long as this end.
    pub fn endpoint(&mut self, to: Rank) -> Result<Endpoint, String> {
        if let Some(&endpoint) = self.inbox.endpoints.get(&to) {
            return Ok(endpoint);
        }
        let address = self
            .addresses
            .get(to.index())
            .filter(|address| !address.is_empty());
        // SAFETY: that rank's worker gave the address.
        let endpoint = unsafe {
            self.worker
                .connect(address.ok_or(format!("rank {to} has no server"))?)
        };
        let endpoint =
            endpoint.map_err(|cause| format!("rank {to} cannot be reached ({cause})"))?;
        Ok(*self.inbox.endpoints.entry(to).or_insert(endpoint))
    }

    /// In a server, the next origin that wants a key, and the number that it gave.
    pub fn take_key_request(&mut self) -> Option<(Rank, u64)> {
        self.inbox.key_requests.pop_front()
    }

    /// Returns whether anything happened.
    pub fn progress(&mut self, pool: &mut Pool) -> bool {
        let (inbox, token, is_server) = (&mut self.inbox, self.token, self.addresses.is_empty());
        let happened = self.worker.progress(&mut |message| {
            let header = try_pod_read_unaligned::<Header>(message.header).ok();
            let header = header
                .filter(|header| u128::from_ne_bytes(header.token) == u128::from_ne_bytes(token));
            header.is_some_and(|header| inbox.sort(header, message, is_server, pool))
        });
        while let Some(key) = self.inbox.matched.pop() {
            self.deliver(key);
        }
        happened
    }

    /// Completes a posted receive from an early message, or starts to fetch its data.
    fn deliver(&mut self, key: Key) {
        let Some(early) = self.inbox.early.remove(&key) else {
            return;
        };
        let (into, bytes) = self.inbox.posted.remove(&key).expect("posted before");
        // SAFETY: the receiver keeps `bytes` bytes until the receive is complete.
        unsafe {
            match early {
                Early::Copied(data) if data.len() == bytes => {
                    (into as *mut u8).copy_from(data.as_ptr(), bytes)
                }
                Early::Offered(offer) if offer.bytes == bytes => drop(
                    self.fetching
                        .insert(key, self.worker.fetch(offer, into as *mut u8)),
                ),
                _ => refuse(key.0, "its data have the wrong size"),
            }
        }
    }

    fn is_complete(&mut self, pending: &mut Pending) -> bool {
        let is_complete = |request: &mut Request| match request.is_complete() {
            Err(_) if self.is_on_trial => false,
            outcome => sure(outcome),
        };
        match pending {
            Pending::Send(request, _) => is_complete(request),
            Pending::Receive(key) => match self.fetching.get_mut(key) {
                Some(request) => is_complete(request) && self.fetching.remove(key).is_some(),
                None => !self.inbox.posted.contains_key(key),
            },
        }
    }
}

impl Channel for UcxChannel {
    type Pending = Pending;

    unsafe fn send(&mut self, to: Rank, tag: Tag, data: *const u8, bytes: usize) -> Pending {
        let (kind, number) = match tag {
            Tag::Request => (0, 0),
            Tag::Payload(number) => (1, number),
            Tag::Reply(number) => (2, number),
            Tag::Key(number) => (3, number),
        };
        let mut end = self.lock();
        let header = Box::new(Header {
            token: end.token,
            number,
            sender: end.rank.0,
            kind,
        });
        // SAFETY: the lock gives this thread the worker, and the result keeps the header.
        let request = unsafe {
            sure(end.endpoint(to)).send(bytes_of(&*header), data, bytes, bytes <= LONGEST)
        };
        Pending::Send(request, header)
    }

    unsafe fn receive(&mut self, from: Rank, tag: Tag, into: *mut u8, bytes: usize) -> Pending {
        let mut end = self.lock();
        end.inbox.posted.insert((from, tag), (into as usize, bytes));
        end.deliver((from, tag));
        Pending::Receive((from, tag))
    }

    fn accept(&mut self, pool: &mut Pool) -> Option<Incoming> {
        let mut end = self.lock();
        while end.inbox.requests.is_empty() && end.progress(pool) {}
        end.inbox.requests.pop_front()
    }

    fn test(&mut self, pending: &mut Pending) -> bool {
        let mut end = self.lock();
        end.is_complete(pending) || {
            end.progress(&mut Pool::default());
            end.is_complete(pending)
        }
    }

    fn progress(&mut self) {
        self.lock().progress(&mut Pool::default());
    }

    fn descriptor(&self) -> Option<OwnedFd> {
        self.lock()
            .worker
            .descriptor()
            .ok()?
            .try_clone_to_owned()
            .ok()
    }

    fn prepare_to_sleep(&mut self) -> Duration {
        let mut end = self.lock();
        match end.inbox.requests.is_empty() && end.inbox.key_requests.is_empty() && end.worker.arm()
        {
            true => Duration::MAX,
            false => Duration::ZERO,
        }
    }

    fn close(self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_drops_messages_without_the_token() {
        // SAFETY: the crate's other tests read the environment only through `std`, which locks it.
        unsafe { std::env::set_var("UCX_NET_DEVICES", "lo") };
        let context = Context::new(2).expect("the tests need UCX");
        let end = |token, addresses| {
            UcxChannel::new(
                context.clone(),
                Worker::new(&context).unwrap(),
                (Rank(1), 2),
                [token; 16],
                addresses,
            )
        };
        let (mut server, mut pool) = (end(7, Vec::new()), Pool::default());
        let address = server.lock().worker.address().unwrap();
        let mut client = end(7, vec![address]);
        // One connection keeps these small messages in order.
        let mut sends = [(8, &[1_u64]), (7, &[2]), (0, &[3]), (7, &[4])].map(|(token, word)| {
            client.lock().token = [token; 16];
            // SAFETY: the word is static.
            unsafe { client.send(Rank(0), Tag::Request, word.as_ptr().cast(), 8) }
        });
        let mut accepted = Vec::new();
        while !sends.iter_mut().all(|send| client.test(send)) | (accepted.last() != Some(&4)) {
            client.progress();
            accepted.extend(server.accept(&mut pool).map(|message| message.buffer[0]));
        }
        assert_eq!(accepted, [2, 4]);
    }
}
