//! A connection to another worker, and the operations on it.
//!
//! Every `unsafe` function here requires that the endpoint's worker is alive and that this thread has
//! it to itself, and that the buffers are kept until the request is complete.

use super::abi::{Pointer, RequestParams, UCP_AM_SEND_FLAG_EAGER};
use super::context::Request;
use super::library::Library;
use std::ffi::c_uint;

/// UCX picks the handler of an active message by this number. A worker has only one handler.
pub(super) const MESSAGE_ID: c_uint = 0;

#[derive(Clone, Copy)]
pub struct Endpoint {
    pub(super) ucx: &'static Library,
    pub(super) raw: Pointer,
}

/// Opens a peer's registered memory to one endpoint. It is dropped before that endpoint's worker, and
/// while no other thread is using the worker.
pub struct RemoteKey {
    ucx: &'static Library,
    raw: Pointer,
}

// SAFETY: a worker is made for use by one thread at a time, whichever that is.
unsafe impl Send for Endpoint {}
// SAFETY: as for `Endpoint`.
unsafe impl Send for RemoteKey {}

impl Endpoint {
    fn request(self, start: impl FnOnce(&RequestParams) -> Pointer) -> Request {
        Request {
            ucx: self.ucx,
            raw: start(&RequestParams::default()),
        }
    }

    /// Sends an active message. An `eager` message brings its data along. UCX may send any other as an offer.
    pub unsafe fn send(self, header: &[u8], data: *const u8, bytes: usize, eager: bool) -> Request {
        let ucx = self.ucx;
        let params = RequestParams::with_flags(if eager { UCP_AM_SEND_FLAG_EAGER } else { 0 });
        // SAFETY: the header and the data are both kept until the request is complete.
        let raw = unsafe {
            (ucx.ucp_am_send_nbx)(
                self.raw,
                MESSAGE_ID,
                header.as_ptr(),
                header.len(),
                data,
                bytes,
                &params,
            )
        };
        Request { ucx, raw }
    }

    /// The transport of each lane of the endpoint, such as `tcp` or `rc_mlx5`.
    ///
    /// Before 1.14, UCX has no call that returns the transports, so this parses what UCX prints.
    pub unsafe fn transports(self) -> Vec<String> {
        let mut printed = vec![0_u8; 64 << 10];
        // SAFETY: the stream writes within the buffer, and is closed before that is read.
        unsafe {
            let stream = libc::fmemopen(printed.as_mut_ptr().cast(), printed.len(), c"w".as_ptr());
            assert!(!stream.is_null(), "out of memory");
            (self.ucx.ucp_ep_print_info)(self.raw, stream);
            libc::fclose(stream);
        }
        // A lane reads `lane[0]:  1:tcp/lo.0 md[1] -> ...`.
        let transport = |line: &str| {
            let (_, after_lane) = line.split_once("lane[")?;
            let (before_device, _) = after_lane.split_once('/')?;
            let (_, name) = before_device.rsplit_once(':')?;
            Some(name.to_string())
        };
        String::from_utf8_lossy(&printed)
            .lines()
            .filter_map(transport)
            .collect()
    }

    /// `key` comes from a registration in the process at the other end.
    pub unsafe fn unpack(self, key: &[u8]) -> Result<RemoteKey, String> {
        let ucx = self.ucx;
        let mut raw = std::ptr::null_mut();
        // SAFETY: UCX packed these bytes.
        let status = unsafe { (ucx.ucp_ep_rkey_unpack)(self.raw, key.as_ptr(), &mut raw) };
        ucx.check("unpacking a key", status)?;
        Ok(RemoteKey { ucx, raw })
    }

    pub unsafe fn get(self, into: *mut u8, bytes: usize, remote: u64, key: &RemoteKey) -> Request {
        // SAFETY: `into` has room, and is kept until the request is complete.
        self.request(|params| unsafe {
            (self.ucx.ucp_get_nbx)(self.raw, into, bytes, remote, key.raw, params)
        })
    }

    /// A complete request means only that the source may be reused. The data may not have arrived.
    pub unsafe fn put(
        self,
        data: *const u8,
        bytes: usize,
        remote: u64,
        key: &RemoteKey,
    ) -> Request {
        // SAFETY: the data are kept until the request is complete.
        self.request(|params| unsafe {
            (self.ucx.ucp_put_nbx)(self.raw, data, bytes, remote, key.raw, params)
        })
    }

    /// Completes the earlier puts at their target.
    pub unsafe fn flush(self) -> Request {
        // SAFETY: the endpoint is live.
        self.request(|params| unsafe { (self.ucx.ucp_ep_flush_nbx)(self.raw, params) })
    }
}

impl Drop for RemoteKey {
    fn drop(&mut self) {
        // SAFETY: the key is this value's own, and no operation is using it.
        unsafe { (self.ucx.ucp_rkey_destroy)(self.raw) };
    }
}
