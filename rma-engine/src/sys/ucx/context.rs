//! A process's UCX resources, the memory registered with them, and unfinished operations.

use super::library::{ContextParams, IN_PROGRESS, Library, Pointer, Status};
use rustix::process::{Resource, getrlimit, setrlimit};
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Arc;

/// Over TCP, UCX's defaults cut a message into pieces of 8 KiB, copy too much, and ask the receiver too
/// early. Each change is a table's prefix, a name and a value. A rank that makes no change receives
/// pieces of up to 64 KiB and does not say so, so none may be longer.
const FOR_TCP: [[&str; 3]; 4] = [
    ["TCP_", "TX_SEG_SIZE", "64k"],
    ["TCP_", "RX_SEG_SIZE", "64k"],
    ["", "ZCOPY_THRESH", "8k"],
    ["", "RNDV_THRESH", "300k"],
];

fn will_use_tcp() -> bool {
    let list = std::env::var("UCX_TLS");
    list.map_or(true, |list| !list.starts_with('^') && list.contains("tcp")) && !has_rdma_cards()
}

/// Over TCP each of a process's two workers keeps a socket for each peer, and cannot go on without
/// one. This raises the soft limit on descriptors if that leaves the program too few.
fn make_room_for_sockets(peers: usize) -> Result<(), String> {
    let (mut limit, sockets) = (getrlimit(Resource::Nofile), 2 * peers as u64);
    let Some(current) = limit.current.filter(|&current| current < 4 * sockets) else {
        return Ok(());
    };
    let most = limit.maximum.unwrap_or(u64::MAX);
    if most < 2 * sockets {
        return Err(format!("TCP needs `ulimit -n` of at least {}", 2 * sockets));
    }
    limit.current = Some(most.min(current + 2 * sockets));
    setrlimit(Resource::Nofile, limit).map_err(|error| format!("setrlimit: {error}"))
}

/// The names and values to change: none unless TCP will be used, or if the user has set any of them.
fn changes(version: [u32; 2]) -> Vec<[CString; 2]> {
    let is_set =
        |[prefix, name, _]: &[&str; 3]| std::env::var_os(format!("UCX_{prefix}{name}")).is_some();
    let wanted = will_use_tcp() && !FOR_TCP.iter().any(is_set);
    let change = |&[prefix, name, value]: &[&str; 3]| {
        // Only from 1.17 does the prefix count as part of the name.
        let name = [if version >= [1, 17] { prefix } else { "" }, name].concat();
        [name, value.into()].map(|text| CString::new(text).expect("no zero byte"))
    };
    FOR_TCP.iter().filter(|_| wanted).map(change).collect()
}

/// Whether this machine has InfiniBand or RoCE cards.
pub fn has_rdma_cards() -> bool {
    std::fs::read_dir("/sys/class/infiniband").is_ok_and(|mut cards| cards.next().is_some())
}

pub struct Context {
    pub(super) ucx: &'static Library,
    pub(super) raw: Pointer,
}

// SAFETY: the context is made for workers on several threads, so UCX locks it.
unsafe impl Send for Context {}
// SAFETY: as for `Send`.
unsafe impl Sync for Context {}

impl Context {
    /// `peers` is how many processes a worker may talk to.
    pub fn new(peers: usize) -> Result<Arc<Context>, String> {
        const FEATURES_SHARED_ENDPOINTS: u64 = 1 | 1 << 5 | 1 << 6;
        const RMA_WAKEUP_AM: u64 = 1 << 1 | 1 << 4 | 1 << 6;
        let (ucx, mut config, mut raw) = (Library::get()?, null_mut(), null_mut());
        if will_use_tcp() {
            make_room_for_sockets(peers)?;
        }
        let (mask, features, unused) = (FEATURES_SHARED_ENDPOINTS, RMA_WAKEUP_AM, [0; 4]);
        let params = ContextParams {
            mask,
            features,
            unused,
            workers_shared: 1,
            endpoints: peers,
        };
        // SAFETY: the configuration is used only between its reading and its release.
        let status = unsafe {
            ucx.check(
                "reading its settings",
                (ucx.ucp_config_read)(null_mut(), null_mut(), &mut config),
            )?;
            for [name, value] in changes(ucx.version()) {
                (ucx.ucp_config_modify)(config, name.as_ptr(), value.as_ptr());
            }
            let status = (ucx.ucp_init_version)(1, 12, &params, config, &mut raw);
            (ucx.ucp_config_release)(config);
            status
        };
        ucx.check("ucp_init", status)
            .map(|()| Arc::new(Context { ucx, raw }))
    }

    pub fn version(&self) -> String {
        let [major, minor] = self.ucx.version();
        format!("{major}.{minor}")
    }

    /// Lets the holders of its key read and write a range.
    ///
    /// # Safety
    /// The range stays mapped, and keeps its pages, until the result is dropped.
    pub unsafe fn register(
        self: &Arc<Self>,
        base: usize,
        len: usize,
    ) -> Result<Registration, String> {
        let (ucx, mut raw, mut key, mut bytes) = (self.ucx, null_mut(), null_mut(), 0);
        // SAFETY: the mask names the address and the length, and the key is copied before its release.
        unsafe {
            ucx.check(
                "ucp_mem_map",
                (ucx.ucp_mem_map)(self.raw, &[0b11, base, len], &mut raw),
            )?;
            let mut registration = Registration {
                context: self.clone(),
                raw,
                key: Vec::new(),
            };
            ucx.check(
                "ucp_rkey_pack",
                (ucx.ucp_rkey_pack)(self.raw, raw, &mut key, &mut bytes),
            )?;
            registration
                .key
                .extend(std::slice::from_raw_parts(key, bytes));
            (ucx.ucp_rkey_buffer_release)(key);
            Ok(registration)
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every worker and registration holds the context, so none is left.
        unsafe { (self.ucx.ucp_cleanup)(self.raw) };
    }
}

pub struct Registration {
    context: Arc<Context>,
    raw: Pointer,
    pub key: Vec<u8>,
}

// SAFETY: it belongs to the context, which any thread may use.
unsafe impl Send for Registration {}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own.
        unsafe { (self.context.ucx.ucp_mem_unmap)(self.context.raw, self.raw) };
    }
}

/// What UCX returns for an operation: null if it is complete, a small negative status if it has
/// failed, and otherwise a request. It is used only by the holder of its worker, while that lives.
pub struct Request {
    pub(super) ucx: &'static Library,
    pub(super) raw: Pointer,
}

// SAFETY: a worker is made for use by one thread at a time, whichever that is.
unsafe impl Send for Request {}

impl Request {
    /// Whether it is complete. This makes no progress.
    pub fn is_complete(&mut self) -> Result<bool, String> {
        let status = match self.raw as isize {
            status @ -100..=0 => status as Status,
            // SAFETY: the request is live until it is freed here, after which only its status is kept.
            _ => match unsafe { (self.ucx.ucp_request_check_status)(self.raw) } {
                IN_PROGRESS => return Ok(false),
                // SAFETY: it is complete, and is not used again.
                status => unsafe {
                    (self.ucx.ucp_request_free)(std::mem::replace(
                        &mut self.raw,
                        status as isize as Pointer,
                    ));
                    status
                },
            },
        };
        self.ucx.check("an operation failed", status).map(|()| true)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_job_with_more_peers_than_descriptors_is_refused() {
        let refusal = super::make_room_for_sockets(1 << 40).unwrap_err();
        assert!(refusal.contains("ulimit -n"), "{refusal}");
    }
}
