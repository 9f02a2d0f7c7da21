//! The channel over UCX's active messages. It makes no call to MPI after start-up.
//!
//! UCX promises no order, so every message carries its tag and number. It also carries the job's
//! random token, without which it is dropped unread.

use super::{Channel, Incoming, Tag};
use crate::Rank;
use crate::mpi::fatal;
use crate::sync::agreement::{Agree, Fault};
use crate::sys::ucx::{Context, Data, Endpoint, Message, Rendezvous, Request, Worker};
use crate::sys::{random, thread::without_signals};
use crate::transport::am::wire::LONGEST;
use crate::transport::interface::Startup;
use crate::transport::resources::Pool;
use bytemuck::{Pod, Zeroable, bytes_of, cast_slice_mut, try_pod_read_unaligned};
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(in crate::transport) struct Header {
    token: [u8; 16],
    number: u64,
    sender: u32,
    kind: u32,
}

/// A message's sender and tag.
type Key = (Rank, Tag);

pub(in crate::transport) enum Pending {
    /// UCX may read the header until the send is complete.
    Send(Request, #[allow(dead_code)] Box<Header>),
    Receive(Key),
}

/// A message that came before it was asked for, or whose data have yet to be fetched.
enum Early {
    Copied(Vec<u8>),
    Offered(Rendezvous),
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
    mail: Mail,
    fetching: BTreeMap<Key, Request>,
}

#[derive(Default)]
struct Mail {
    ranks: usize,
    /// A client connects on first use. A server replies on the connection that a request came by.
    endpoints: BTreeMap<Rank, Endpoint>,
    requests: VecDeque<Incoming>,
    key_requests: VecDeque<(Rank, u64)>,
    /// The address and size of each receive that has found no message yet.
    posted: BTreeMap<Key, (usize, usize)>,
    early: BTreeMap<Key, Early>,
    /// Those that are both posted and offered.
    matched: Vec<Key>,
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
            let (context, mail, fetching) = (
                context.clone(),
                Mail {
                    ranks,
                    ..Mail::default()
                },
                BTreeMap::new(),
            );
            UcxChannel(Arc::new(Mutex::new(End {
                worker,
                context,
                rank,
                token,
                addresses,
                mail,
                fetching,
            })))
        };
        let client = end(client, comm.all_gather_bytes(&address.unwrap_or_default()));
        Ok((client, server.map(|worker| end(worker, Vec::new()))))
    }

    pub fn lock(&self) -> parking_lot::MutexGuard<'_, End> {
        self.0.lock()
    }
}

impl End {
    /// It lasts as long as this end.
    pub fn endpoint(&mut self, to: Rank) -> Result<Endpoint, String> {
        if let Some(&endpoint) = self.mail.endpoints.get(&to) {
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
        Ok(*self.mail.endpoints.entry(to).or_insert(endpoint))
    }

    /// In a server, the next origin that wants a key, and the number that it gave.
    pub fn take_key_request(&mut self) -> Option<(Rank, u64)> {
        self.mail.key_requests.pop_front()
    }

    /// Returns whether anything happened.
    pub fn progress(&mut self, pool: &mut Pool) -> bool {
        let (mail, token, is_server) = (&mut self.mail, self.token, self.addresses.is_empty());
        let happened = self.worker.progress(&mut |message| {
            let header = try_pod_read_unaligned::<Header>(message.header).ok();
            let header = header
                .filter(|header| u128::from_ne_bytes(header.token) == u128::from_ne_bytes(token));
            header.is_some_and(|header| mail.sort(header, message, is_server, pool))
        });
        while let Some(key) = self.mail.matched.pop() {
            self.deliver(key);
        }
        happened
    }

    /// Completes a posted receive from an early message, or starts to fetch its data.
    fn deliver(&mut self, key: Key) {
        let Some(early) = self.mail.early.remove(&key) else {
            return;
        };
        let (into, bytes) = self.mail.posted.remove(&key).expect("posted before");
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
        match pending {
            Pending::Send(request, _) => sure(request.is_complete()),
            Pending::Receive(key) => match self.fetching.get_mut(key) {
                Some(request) => sure(request.is_complete()) && self.fetching.remove(key).is_some(),
                None => !self.mail.posted.contains_key(key),
            },
        }
    }
}

impl Mail {
    /// Files a message of this job. Returns whether it has kept an offer of data.
    fn sort(&mut self, header: Header, message: Message, is_server: bool, pool: &mut Pool) -> bool {
        let (origin, number) = (Rank(header.sender), header.number);
        let tags = [
            Tag::Request,
            Tag::Payload(number),
            Tag::Reply(number),
            Tag::Key(number),
        ];
        let tag = tags
            .get(header.kind as usize)
            .filter(|_| origin.index() < self.ranks);
        let key = (
            origin,
            *tag.unwrap_or_else(|| refuse(origin, "its header makes no sense")),
        );
        if let Some(endpoint) = message.reply_to {
            self.endpoints.entry(origin).or_insert(endpoint);
        }
        match (key.1, message.data, self.posted.get(&key)) {
            (Tag::Request, Data::Here(data), _) if data.len() <= LONGEST => {
                let (mut buffer, bytes) = (pool.take(data.len()), data.len());
                cast_slice_mut(&mut buffer)[..bytes].copy_from_slice(data);
                self.requests.push_back(Incoming {
                    origin,
                    buffer,
                    bytes,
                });
            }
            (Tag::Request, ..) => refuse(origin, "it is too long"),
            (Tag::Key(_), ..) if is_server => self.key_requests.push_back((origin, number)),
            (_, Data::Here(data), Some(&(into, bytes))) if data.len() == bytes => {
                // SAFETY: the receiver keeps that many bytes until the receive is complete.
                unsafe { (into as *mut u8).copy_from(data.as_ptr(), bytes) };
                self.posted.remove(&key);
            }
            (_, data, posted) => {
                self.matched.extend(posted.map(|_| key));
                let (early, is_offer) = match data {
                    Data::Here(data) => (Early::Copied(data.into()), false),
                    Data::Offered(offer) => (Early::Offered(offer), true),
                };
                self.early.insert(key, early);
                return is_offer;
            }
        }
        false
    }
}

fn refuse(sender: Rank, cause: &str) -> ! {
    fatal(format_args!(
        "refused a bad message from rank {sender}, and wrote none of it: {cause}"
    ))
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
        end.mail.posted.insert((from, tag), (into as usize, bytes));
        end.deliver((from, tag));
        Pending::Receive((from, tag))
    }

    fn accept(&mut self, pool: &mut Pool) -> Option<Incoming> {
        let mut end = self.lock();
        while end.mail.requests.is_empty() && end.progress(pool) {}
        end.mail.requests.pop_front()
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
        match end.mail.requests.is_empty() && end.mail.key_requests.is_empty() && end.worker.arm() {
            true => Duration::MAX,
            false => Duration::ZERO,
        }
    }

    fn close(self) {}
}
