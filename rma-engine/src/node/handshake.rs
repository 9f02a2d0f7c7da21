//! Giving each rank of a machine the memory file of every other. The files go round a ring of sockets.

#![forbid(unsafe_code)]

use super::control::Control;
use crate::mpi::Comm;
use crate::sync::agreement::Agree;
use crate::sys::descriptors;
use crate::sys::mapping::{create_file, extend_file};
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;

const PASSING: &str = "passing memory over a Unix socket";

/// The memory that the ranks of a node share.
pub(super) struct SharedMemory {
    /// By local rank.
    pub files: Vec<File>,
    /// The control block, which lies at the start of the first file.
    pub control: Control,
}

/// Collective over the `ranks` ranks of one machine. Fails on all of them, or on none.
pub(super) fn share(comm: Comm, ranks: usize) -> Result<SharedMemory, String> {
    let me = comm.me();
    let own =
        create_file().and_then(|file| extend_file(&file, Control::bytes(ranks)).map(|()| file));
    let own = agree(comm, "memfd_create", own)?;
    let (listener, invitation) = agree(comm, PASSING, descriptors::listen())?;
    let next = descriptors::connect(comm.all_gather(invitation)[(me + 1) % ranks]);
    let next = agree(comm, PASSING, next)?;
    let previous = agree(comm, PASSING, descriptors::accept(&listener, invitation))?;
    let mut files = agree(comm, PASSING, circulate(own, previous, next, ranks))?;
    // Reversed, the list starts with the next rank's file. Rotated, it starts with the file of rank 0.
    files.reverse();
    files.rotate_right((me + 1) % ranks);
    let control = agree(comm, "mapping memory", Control::map(files.first(), ranks))?;
    Ok(SharedMemory { files, control })
}

/// This rank's file, then that of the rank before it, and so on. A rank that fails closes its
/// sockets, so the others fail too.
fn circulate(own: File, from: UnixStream, to: UnixStream, ranks: usize) -> io::Result<Vec<File>> {
    let mut files = vec![own];
    for step in 0..ranks - 1 {
        descriptors::send(&to, &files[step])?;
        files.push(descriptors::receive(&from)?);
    }
    Ok(files)
}

fn agree<T>(mut comm: Comm, step: &str, outcome: io::Result<T>) -> Result<T, String> {
    let outcome = outcome.map_err(|error| format!("{step}: {error}"));
    comm.agree(outcome).map_err(|(_, cause)| cause)
}
