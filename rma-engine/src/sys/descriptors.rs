//! Having enough descriptors, and passing open files between processes, over Unix sockets that have no name in any file system.
//!
//! That works between user, PID and mount namespaces, and needs a common network namespace.

#![forbid(unsafe_code)]

use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Resource, getrlimit, setrlimit};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

/// Makes sure that `wanted` more descriptors can be opened. If they would take more than half of what
/// the soft limit has left, this raises it, so that the program keeps its own allowance.
pub fn make_room(wanted: u64) -> Result<(), String> {
    let mut limit = getrlimit(Resource::Nofile);
    let (soft, hard) = (
        limit.current.unwrap_or(u64::MAX),
        limit.maximum.unwrap_or(u64::MAX),
    );
    let open = std::fs::read_dir("/proc/self/fd").map_or(soft, |entries| entries.count() as u64);
    let comfortable = open.saturating_add(2 * wanted);
    if soft >= comfortable {
        return Ok(());
    } else if hard < comfortable {
        return Err(format!("it needs `ulimit -n` of at least {comfortable}"));
    }
    limit.current = Some(hard.min(comfortable.max(soft + wanted)));
    setrlimit(Resource::Nofile, limit).map_err(|error| format!("setrlimit: {error}"))
}

/// A socket's name, and the secret that a caller must show. Any local process can see the name.
pub type Invitation = [[u8; 16]; 2];

fn address([name, _]: Invitation) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("ga-rs-{:x}", u128::from_ne_bytes(name)))
}

pub fn listen() -> io::Result<(UnixListener, Invitation)> {
    let invitation = [super::random()?, super::random()?];
    let listener = UnixListener::bind_addr(&address(invitation)?)?;
    listener.set_nonblocking(true)?;
    Ok((listener, invitation))
}

pub fn connect(invitation: Invitation) -> io::Result<UnixStream> {
    let mut stream = UnixStream::connect_addr(&address(invitation)?)?;
    stream.write_all(&invitation[1]).map(|()| stream)
}

/// The connection that the invited process has made already. Those of strangers are dropped.
pub fn accept(listener: &UnixListener, [_, secret]: Invitation) -> io::Result<UnixStream> {
    loop {
        let (mut stream, mut shown) = (listener.accept()?.0, [0; 16]);
        stream.set_nonblocking(true)?;
        if stream.read_exact(&mut shown).is_ok() && shown == secret {
            return stream.set_nonblocking(false).map(|()| stream);
        }
    }
}

pub fn send(stream: &UnixStream, file: &File) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (files, mut control) = ([file.as_fd()], SendAncillaryBuffer::new(&mut space));
    control.push(SendAncillaryMessage::ScmRights(&files));
    let (data, flags) = ([IoSlice::new(&[0])], SendFlags::NOSIGNAL);
    rustix::io::retry_on_intr(|| net::sendmsg(stream, &data, &mut control, flags))?;
    Ok(())
}

pub fn receive(stream: &UnixStream) -> io::Result<File> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut byte, mut control) = ([0], RecvAncillaryBuffer::new(&mut space));
    let (mut data, flags) = ([IoSliceMut::new(&mut byte)], RecvFlags::CMSG_CLOEXEC);
    rustix::io::retry_on_intr(|| net::recvmsg(stream, &mut data, &mut control, flags))?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let missing =
        || io::Error::other("no descriptor arrived; a rank may need a higher `ulimit -n`");
    file.map(File::from).ok_or_else(missing)
}
