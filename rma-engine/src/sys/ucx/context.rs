//! A process's UCX resources, the memory registered with them, and unfinished operations.

use super::library::{ContextParams, IN_PROGRESS, Library, Pointer, Status};
use crate::sys::cards;
use std::env;
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Arc;

/// A setting of UCX's, whose variable is `UCX_`, the prefix and the name.
struct Change {
    prefix: &'static str,
    name: &'static str,
    value: &'static str,
}

/// Over TCP, UCX's defaults cut a message into pieces of 8 KiB, copy too much, and ask the receiver too
/// early. A rank that makes no change receives pieces of up to 64 KiB and does not say so, so none may
/// be longer. A connection that blocks would stall the start for minutes behind a firewall.
#[rustfmt::skip]
const FOR_TCP: [Change; 5] = [
    Change { prefix: "TCP_", name: "TX_SEG_SIZE", value: "64k" },
    Change { prefix: "TCP_", name: "RX_SEG_SIZE", value: "64k" },
    Change { prefix: "TCP_", name: "CONN_NB", value: "y" },
    Change { prefix: "", name: "ZCOPY_THRESH", value: "8k" },
    Change { prefix: "", name: "RNDV_THRESH", value: "300k" },
];

/// None unless TCP is all that there is, or if the user has set any of them.
fn changes() -> &'static [Change] {
    let is_set =
        |Change { prefix, name, .. }: &Change| env::var_os(format!("UCX_{prefix}{name}")).is_some();
    let allows_tcp = |list: String| list == "all" || list.starts_with('^') != list.contains("tcp");
    let only_tcp = env::var("UCX_TLS").map_or(true, allows_tcp) && !cards::any();
    match only_tcp && !FOR_TCP.iter().any(is_set) {
        true => &FOR_TCP,
        false => &[],
    }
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
        // UCX keeps to transports that can wake a thread only if tags are asked for too.
        const TAG_RMA_WAKEUP_AM: u64 = 1 | 1 << 1 | 1 << 4 | 1 << 6;
        let (ucx, mut config, mut raw) = (Library::get()?, null_mut(), null_mut());
        let (mask, features, unused) = (FEATURES_SHARED_ENDPOINTS, TAG_RMA_WAKEUP_AM, [0; 4]);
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
            for change in changes() {
                // Only from 1.17 does the prefix count as part of the name.
                let prefix = if ucx.version() >= [1, 17] {
                    change.prefix
                } else {
                    ""
                };
                let name = CString::new([prefix, change.name].concat()).expect("no zero byte");
                let value = CString::new(change.value).expect("no zero byte");
                (ucx.ucp_config_modify)(config, name.as_ptr(), value.as_ptr());
            }
            let status = (ucx.ucp_init_version)(1, 12, &params, config, &mut raw);
            (ucx.ucp_config_release)(config);
            status
        };
        ucx.check("ucp_init", status)
            .map(|()| Arc::new(Context { ucx, raw }))
    }

    /// Lets the holders of a key read and write a range. Returns that key too.
    ///
    /// # Safety
    /// The range stays mapped, and keeps its pages, until the result is dropped.
    pub unsafe fn register(
        self: &Arc<Self>,
        base: usize,
        len: usize,
    ) -> Result<(Registration, Vec<u8>), String> {
        let (ucx, mut raw, mut key, mut bytes) = (self.ucx, null_mut(), null_mut(), 0);
        // SAFETY: the mask names the address and the length, and the key is copied before its release.
        unsafe {
            ucx.check(
                "ucp_mem_map",
                (ucx.ucp_mem_map)(self.raw, &[0b11, base, len], &mut raw),
            )?;
            let registration = Registration {
                context: self.clone(),
                raw,
            };
            ucx.check(
                "ucp_rkey_pack",
                (ucx.ucp_rkey_pack)(self.raw, raw, &mut key, &mut bytes),
            )?;
            let packed = std::slice::from_raw_parts(key, bytes).to_vec();
            (ucx.ucp_rkey_buffer_release)(key);
            Ok((registration, packed))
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
