//! The channel over UCX's active messages. It makes no call to MPI after start-up.
//!
//! UCX promises no order, so every message carries its tag and number. It also carries the job's
//! random token, without which it is dropped unread.

mod check;

mod end;

mod inbox;

use super::{Channel, Ends, Incoming, KeyRequest, RdmaChannel, Tag};
use crate::Rank;
use crate::mpi::fatal;
use crate::sync::agreement::Fault;
use crate::sys::ucx::{Endpoint, Registration, RemoteKey};
use crate::transport::interface::Startup;
use crate::transport::resources::Pool;
use check::Checked;
use end::{End, Pending};
use parking_lot::Mutex;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// Clones are the same end.
#[derive(Clone)]
pub(in crate::transport) struct UcxChannel {
    end: Arc<Mutex<End>>,
}

/// Collective. Opens the channel, and says by which path it reaches the other nodes.
pub(in crate::transport) fn check_ucx(startup: Startup) -> Result<Checked<UcxChannel>, Fault> {
    let Checked { ends, path } = check::open_and_ping(startup)?;
    let channel = |end| UcxChannel {
        end: Arc::new(Mutex::new(end)),
    };
    let ends = Ends {
        client: channel(ends.client),
        server: ends.server.map(channel),
    };
    Ok(Checked { ends, path })
}

/// Ends the job if UCX has failed. After start-up there is no other channel to fall back on.
fn or_abort<T>(outcome: Result<T, String>) -> T {
    outcome.unwrap_or_else(|cause| {
        fatal(format_args!(
            "UCX: {cause}. Look for a rank that died first, or for a fault of the network. \
             GA_RS_CHANNEL=mpi does without UCX."
        ))
    })
}

impl Channel for UcxChannel {
    type Pending = Pending;

    unsafe fn send(&mut self, to: Rank, tag: Tag, data: *const u8, bytes: usize) -> Pending {
        // SAFETY: the arguments are passed on under the same contract.
        or_abort(unsafe { self.end.lock().send(to, tag, data, bytes) })
    }

    unsafe fn receive(&mut self, from: Rank, tag: Tag, into: *mut u8, bytes: usize) -> Pending {
        // SAFETY: the arguments are passed on under the same contract.
        unsafe { self.end.lock().receive(from, tag, into, bytes) }
    }

    fn accept(&mut self, pool: &mut Pool) -> Option<Incoming> {
        let mut end = self.end.lock();
        while end.inbox.requests.is_empty() && end.progress(pool) {}
        end.inbox.requests.pop_front()
    }

    fn test(&mut self, pending: &mut Pending) -> bool {
        or_abort(self.end.lock().test(pending))
    }

    fn progress(&mut self) {
        self.end.lock().progress(&mut Pool::default());
    }

    fn descriptor(&self) -> Option<OwnedFd> {
        let end = self.end.lock();
        let copy = or_abort(end.worker.descriptor()).try_clone_to_owned();
        Some(or_abort(copy.map_err(|error| error.to_string())))
    }

    fn prepare_to_sleep(&mut self) -> Duration {
        let mut end = self.end.lock();
        let is_idle = end.inbox.requests.is_empty() && end.inbox.key_requests.is_empty();
        if is_idle && end.worker.arm() {
            Duration::MAX
        } else {
            Duration::ZERO
        }
    }

    fn close(self) {}
}

pub(in crate::transport) struct UcxKey {
    endpoint: Endpoint,
    remote: RemoteKey,
}

impl RdmaChannel for UcxChannel {
    type Registration = Registration;
    type Key = UcxKey;

    fn take_key_request(&mut self) -> Option<KeyRequest> {
        self.end.lock().inbox.key_requests.pop_front()
    }

    unsafe fn register(&mut self, base: usize, len: usize) -> Option<(Registration, Vec<u8>)> {
        // SAFETY: the arguments are passed on under the same contract.
        unsafe { self.end.lock().context.register(base, len) }.ok()
    }

    unsafe fn unpack(&mut self, server: Rank, packed: &[u8]) -> Option<UcxKey> {
        let mut end = self.end.lock();
        let endpoint = or_abort(end.endpoint(server));
        // SAFETY: the lock gives this thread the worker, and that server packed the key.
        let remote = unsafe { endpoint.unpack(packed) }.ok()?;
        Some(UcxKey { endpoint, remote })
    }

    unsafe fn get(&mut self, key: &UcxKey, remote: u64, into: *mut u8, bytes: usize) -> Pending {
        let _worker = self.end.lock();
        // SAFETY: the lock gives this thread the worker, and the caller keeps the buffer.
        Pending::Rdma(unsafe { key.endpoint.get(into, bytes, remote, &key.remote) })
    }

    unsafe fn put(&mut self, key: &UcxKey, remote: u64, data: *const u8, bytes: usize) -> Pending {
        let _worker = self.end.lock();
        // SAFETY: the lock gives this thread the worker, and the caller keeps the buffer.
        Pending::Rdma(unsafe { key.endpoint.put(data, bytes, remote, &key.remote) })
    }

    fn flush(&mut self, key: &UcxKey) -> Pending {
        let _worker = self.end.lock();
        // SAFETY: the lock gives this thread the worker.
        Pending::Rdma(unsafe { key.endpoint.flush() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::ucx::Context;

    #[test]
    fn a_server_drops_messages_without_the_token() {
        // SAFETY: the crate's other tests read the environment only through `std`, which locks it.
        unsafe { std::env::set_var("UCX_NET_DEVICES", "lo") };
        let context = Context::new(2).expect("the tests need UCX");
        let mut server = End::new(&context, Rank(0), 2).unwrap();
        let mut client = End::new(&context, Rank(1), 2).unwrap();
        server.token = [7; 16];
        client.addresses = vec![server.worker.address().unwrap()];
        // One connection keeps these small messages in order. Only words 2 and 4 have the server's token.
        let mut sends = [(8, &[1_u64]), (7, &[2]), (0, &[3]), (7, &[4])].map(|(token, word)| {
            client.token = [token; 16];
            // SAFETY: the word is static.
            unsafe { client.send(Rank(0), Tag::Request, word.as_ptr().cast(), 8) }.unwrap()
        });
        let mut accepted = Vec::new();
        let mut pool = Pool::default();
        loop {
            let all_sent = sends.iter_mut().all(|send| client.test(send).unwrap());
            if all_sent && accepted.last() == Some(&4) {
                break;
            }
            client.progress(&mut pool);
            server.progress(&mut pool);
            for message in server.inbox.requests.drain(..) {
                accepted.push(message.buffer[0]);
            }
        }
        assert_eq!(accepted, [2, 4]);
    }
}
