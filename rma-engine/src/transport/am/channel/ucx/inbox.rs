//! Matching the active messages that reach one end with the receives that it has posted.

use crate::Rank;
use crate::mpi::fatal;
use crate::sys::ucx::{Data, Message, Rendezvous};
use crate::transport::am::channel::{Incoming, Tag};
use crate::transport::am::wire::LONGEST;
use crate::transport::resources::Pool;
use bytemuck::{Pod, Zeroable, cast_slice_mut};
use std::collections::{BTreeMap, VecDeque};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub token: [u8; 16],
    pub number: u64,
    pub sender: u32,
    pub kind: u32,
}

/// A message's sender and tag.
pub type Key = (Rank, Tag);

/// A message that came before it was asked for, or whose data have yet to be fetched.
pub enum Early {
    Copied(Vec<u8>),
    Offered(Rendezvous),
}

#[derive(Default)]
pub struct Inbox {
    pub ranks: usize,
    pub requests: VecDeque<Incoming>,
    pub key_requests: VecDeque<(Rank, u64)>,
    /// The address and size of each receive that has found no message yet.
    pub posted: BTreeMap<Key, (usize, usize)>,
    pub early: BTreeMap<Key, Early>,
    /// Those that are both posted and offered.
    pub matched: Vec<Key>,
}

impl Inbox {
    /// Files a message of this job. Returns whether it has kept an offer of data.
    pub fn sort(
        &mut self,
        header: Header,
        message: Message,
        is_server: bool,
        pool: &mut Pool,
    ) -> bool {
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

pub fn refuse(sender: Rank, cause: &str) -> ! {
    fatal(format_args!(
        "refused a bad message from rank {sender}, and wrote none of it: {cause}"
    ))
}
