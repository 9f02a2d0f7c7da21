//! A process's UCX resources, the memory registered with them, and unfinished operations.

use super::abi::{self, Pointer, Status, UCS_ERR_LAST, UCS_INPROGRESS};
use super::library::{Library, OLDEST, Version};
use crate::sys::cards;
use std::env;
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Arc;

/// A new value for one of UCX's settings. The setting's variable is `UCX_`, then the prefix, then the name.
struct Change {
    prefix: &'static str,
    name: &'static str,
    value: &'static str,
}

/// From this release on, `ucp_config_modify` counts the prefix as part of a setting's name.
const NAMES_HAVE_PREFIX: Version = Version {
    major: 1,
    minor: 17,
};

/// Better settings for TCP.
///
/// - By default UCX cuts a message into pieces of 8 KiB. Pieces cannot be longer than 64 KiB, because a
///   rank that keeps the defaults cannot receive longer pieces, and does not tell its peers.
/// - A blocking connect would stall the start for minutes behind a firewall.
/// - By default UCX copies too much, and waits for the receiver (a rendezvous) from too small a size.
#[rustfmt::skip]
const FOR_TCP: [Change; 5] = [
    Change { prefix: "TCP_", name: "TX_SEG_SIZE", value: "64k" },
    Change { prefix: "TCP_", name: "RX_SEG_SIZE", value: "64k" },
    Change { prefix: "TCP_", name: "CONN_NB", value: "y" },
    Change { prefix: "", name: "ZCOPY_THRESH", value: "8k" },
    Change { prefix: "", name: "RNDV_THRESH", value: "300k" },
];

/// The changes to make. There are none if UCX may use a fast card or may not use TCP, or if the user has
/// set any of the variables.
fn changes() -> &'static [Change] {
    let is_set =
        |Change { prefix, name, .. }: &Change| env::var_os(format!("UCX_{prefix}{name}")).is_some();
    // `UCX_TLS` lists the transports to use, or after `^` the transports to avoid.
    let allows_tcp = match env::var("UCX_TLS") {
        Ok(list) if list.starts_with('^') => !list.contains("tcp"),
        Ok(list) => list == "all" || list.contains("tcp"),
        Err(_) => true,
    };
    if allows_tcp && !cards::any() && !FOR_TCP.iter().any(is_set) {
        &FOR_TCP
    } else {
        &[]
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
        let ucx = Library::get()?;
        let params = abi::ucp_params_t {
            field_mask: abi::UCP_PARAM_FIELD_FEATURES
                | abi::UCP_PARAM_FIELD_MT_WORKERS_SHARED
                | abi::UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
            // The engine uses no tags. But UCX keeps to transports that can wake a thread only if tags
            // are asked for too.
            features: abi::UCP_FEATURE_TAG
                | abi::UCP_FEATURE_RMA
                | abi::UCP_FEATURE_WAKEUP
                | abi::UCP_FEATURE_AM,
            mt_workers_shared: 1,
            estimated_num_eps: peers,
            ..Default::default()
        };
        let mut config = null_mut();
        let mut raw = null_mut();
        // SAFETY: the configuration is used only between its reading and its release.
        let status = unsafe {
            let status = (ucx.ucp_config_read)(null_mut(), null_mut(), &mut config);
            ucx.check("reading its settings", status)?;
            for change in changes() {
                let prefix = if ucx.version() >= NAMES_HAVE_PREFIX {
                    change.prefix
                } else {
                    ""
                };
                let name = CString::new([prefix, change.name].concat()).expect("no zero byte");
                let value = CString::new(change.value).expect("no zero byte");
                (ucx.ucp_config_modify)(config, name.as_ptr(), value.as_ptr());
            }
            let status =
                (ucx.ucp_init_version)(OLDEST.major, OLDEST.minor, &params, config, &mut raw);
            (ucx.ucp_config_release)(config);
            status
        };
        ucx.check("ucp_init", status)?;
        Ok(Arc::new(Context { ucx, raw }))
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
        let ucx = self.ucx;
        let params = abi::ucp_mem_map_params_t {
            field_mask: abi::UCP_MEM_MAP_PARAM_FIELD_ADDRESS | abi::UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            address: base as Pointer,
            length: len,
        };
        let mut raw = null_mut();
        let mut key = null_mut();
        let mut bytes = 0;
        // SAFETY: the mask names the address and the length, and the key is copied before its release.
        unsafe {
            let status = (ucx.ucp_mem_map)(self.raw, &params, &mut raw);
            ucx.check("ucp_mem_map", status)?;
            let registration = Registration {
                context: self.clone(),
                raw,
            };
            let status = (ucx.ucp_rkey_pack)(self.raw, raw, &mut key, &mut bytes);
            ucx.check("ucp_rkey_pack", status)?;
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

/// Keeps a range of memory registered, until it is dropped.
pub struct Registration {
    context: Arc<Context>,
    raw: Pointer,
}

// SAFETY: a registration belongs to the context, which any thread may use.
unsafe impl Send for Registration {}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own.
        unsafe { (self.context.ucx.ucp_mem_unmap)(self.context.raw, self.raw) };
    }
}

/// An operation that has been started. Only the thread that holds the operation's worker may use this,
/// and only while the worker lives.
pub struct Request {
    pub(super) ucx: &'static Library,
    /// Null if the operation is complete, a small negative status if it has failed, and otherwise a handle.
    pub(super) raw: Pointer,
}

// SAFETY: a worker is made for use by one thread at a time, whichever that is.
unsafe impl Send for Request {}

impl Request {
    /// Whether the operation is complete. This makes no progress.
    pub fn is_complete(&mut self) -> Result<bool, String> {
        let holds_status = (isize::from(UCS_ERR_LAST)..=0).contains(&(self.raw as isize));
        if !holds_status {
            // SAFETY: the handle is live until it is freed below.
            let status = unsafe { (self.ucx.ucp_request_check_status)(self.raw) };
            if status == UCS_INPROGRESS {
                return Ok(false);
            }
            let handle = std::mem::replace(&mut self.raw, status as isize as Pointer);
            // SAFETY: the operation is over, and only its status is kept.
            unsafe { (self.ucx.ucp_request_free)(handle) };
        }
        self.ucx
            .check("an operation failed", self.raw as isize as Status)?;
        Ok(true)
    }
}
