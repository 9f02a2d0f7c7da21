//! File descriptors: making room for more, and passing open files between processes.
//!
//! Files are passed over Unix sockets that have no name in any file system.
//! That works between user, PID and mount namespaces, and needs a common network namespace.

#![forbid(unsafe_code)]

use bytemuck::{Pod, Zeroable};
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
/// the soft limit has left, this raises that limit, so that the program keeps its own allowance.
pub fn make_room(wanted: u64) -> Result<(), String> {
    let mut limit = getrlimit(Resource::Nofile);
    let soft = limit.current.unwrap_or(u64::MAX);
    let hard = limit.maximum.unwrap_or(u64::MAX);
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

/// What a process needs to connect to a listener.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Invitation {
    /// The socket's name, which any local process can see.
    name: [u8; 16],
    /// What a caller must send first, to show that it was invited.
    secret: [u8; 16],
}

fn address(Invitation { name, .. }: Invitation) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("ga-rs-{:x}", u128::from_ne_bytes(name)))
}

pub fn listen() -> io::Result<(UnixListener, Invitation)> {
    let invitation = Invitation {
        name: super::random()?,
        secret: super::random()?,
    };
    let listener = UnixListener::bind_addr(&address(invitation)?)?;
    listener.set_nonblocking(true)?;
    Ok((listener, invitation))
}

pub fn connect(invitation: Invitation) -> io::Result<UnixStream> {
    let mut stream = UnixStream::connect_addr(&address(invitation)?)?;
    stream.write_all(&invitation.secret)?;
    Ok(stream)
}

/// The connection that the invited process has made already. Other connections are dropped.
pub fn accept(listener: &UnixListener, invitation: Invitation) -> io::Result<UnixStream> {
    loop {
        let (mut stream, _) = listener.accept()?;
        let mut shown = [0; 16];
        stream.set_nonblocking(true)?;
        if stream.read_exact(&mut shown).is_ok() && shown == invitation.secret {
            stream.set_nonblocking(false)?;
            return Ok(stream);
        }
    }
}

pub fn send(stream: &UnixStream, file: &File) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let files = [file.as_fd()];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    // A descriptor can only travel with at least one byte of data.
    let data = [IoSlice::new(&[0])];
    let flags = SendFlags::NOSIGNAL;
    rustix::io::retry_on_intr(|| net::sendmsg(stream, &data, &mut control, flags))?;
    Ok(())
}

pub fn receive(stream: &UnixStream) -> io::Result<File> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut byte = [0];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut data = [IoSliceMut::new(&mut byte)];
    let flags = RecvFlags::CMSG_CLOEXEC;
    rustix::io::retry_on_intr(|| net::recvmsg(stream, &mut data, &mut control, flags))?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let missing =
        || io::Error::other("no descriptor arrived; a rank may need a higher `ulimit -n`");
    file.map(File::from).ok_or_else(missing)
}
