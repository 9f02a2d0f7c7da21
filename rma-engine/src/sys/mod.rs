//! Thin safe wrappers of Linux and of UCX.

pub mod available;
pub mod cards;
pub mod descriptors;
pub mod interfaces;
pub mod mapping;
pub mod poller;
pub mod read_only;
pub mod thread;
pub mod ucx;

/// Random bytes that no other process can guess.
pub fn random<const N: usize>() -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    // Linux fills up to 256 bytes in one call.
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(bytes)
}
