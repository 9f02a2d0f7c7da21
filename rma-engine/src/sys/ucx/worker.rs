//! A UCX worker: the progress engine of one thread at a time, and the messages that reach it.

use super::abi::{self, Pointer, RequestParams, Status, UCS_INPROGRESS, UCS_OK};
use super::context::{Context, Request};
use super::endpoint::{Endpoint, MESSAGE_ID};
use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::ptr::{NonNull, null_mut, slice_from_raw_parts};
use std::sync::Arc;

/// An active message that has arrived.
pub struct Message<'a> {
    pub header: &'a [u8],
    pub data: Data<'a>,
}

pub enum Data<'a> {
    Here(&'a [u8]),
    /// The data are still with the sender.
    Offered(Rendezvous),
}

/// A sender's offer of data, which [`Worker::fetch`] accepts.
pub struct Rendezvous {
    descriptor: usize,
    pub bytes: usize,
}

/// Takes a message that has arrived. Returns whether it has kept the message's [`Rendezvous`].
type Handler<'a> = &'a mut dyn FnMut(Message) -> bool;

/// What UCX passes to [`on_message`] and [`on_error`].
struct Dispatch {
    context: Arc<Context>,
    /// A [`Handler`], during [`Worker::progress`].
    handler: Cell<Pointer>,
    /// Why a connection has failed, if one has.
    failure: Cell<Status>,
}

pub struct Worker {
    raw: Pointer,
    dispatch: NonNull<Dispatch>,
}

// SAFETY: a worker is made in UCX's serialised mode, and the methods that drive it take `&mut self`.
unsafe impl Send for Worker {}

unsafe extern "C" fn on_message(
    dispatch: Pointer,
    header: *const u8,
    header_bytes: usize,
    data: *mut u8,
    bytes: usize,
    received: *const abi::ucp_am_recv_param_t,
) -> Status {
    // SAFETY: UCX passes the worker's dispatch, and calls only from within `ucp_worker_progress`, during
    // which the handler is alive. The header and any data are valid for this call.
    unsafe {
        let dispatch = &*dispatch.cast::<Dispatch>();
        let is_rendezvous = (*received).recv_attr & abi::UCP_AM_RECV_ATTR_FLAG_RNDV != 0;
        let bytes_at =
            |start: *const u8, len| slice_from_raw_parts(start, len).as_ref().unwrap_or(&[]);
        let data = if is_rendezvous {
            Data::Offered(Rendezvous {
                descriptor: data as usize,
                bytes,
            })
        } else {
            Data::Here(bytes_at(data, bytes))
        };
        let message = Message {
            header: bytes_at(header, header_bytes),
            data,
        };
        let handler = dispatch.handler.get().cast::<Handler>().as_mut();
        let is_kept = handler.is_some_and(|handler| handler(message));
        // "In progress" tells UCX to keep the descriptor of the rendezvous.
        if is_kept { UCS_INPROGRESS } else { UCS_OK }
    }
}

/// Without this handler, UCX aborts on a card's error, and says nothing of a lost TCP connection.
unsafe extern "C" fn on_error(dispatch: Pointer, _endpoint: Pointer, status: Status) {
    // SAFETY: UCX passes the worker's dispatch, on the thread that is using the worker.
    unsafe { &*dispatch.cast::<Dispatch>() }.failure.set(status);
}

impl Worker {
    pub fn new(context: &Arc<Context>) -> Result<Worker, String> {
        let ucx = context.ucx;
        let params = abi::ucp_worker_params_t {
            field_mask: abi::UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            thread_mode: abi::UCS_THREAD_MODE_SERIALIZED,
        };
        let mut raw = null_mut();
        // SAFETY: the context is live, and the mask names the one field that the structure has.
        let status = unsafe { (ucx.ucp_worker_create)(context.raw, &params, &mut raw) };
        ucx.check("ucp_worker_create", status)?;
        let dispatch = Dispatch {
            context: context.clone(),
            handler: Cell::new(null_mut()),
            failure: Cell::new(UCS_OK),
        };
        let worker = Worker {
            raw,
            dispatch: Box::leak(Box::new(dispatch)).into(),
        };
        let params = abi::ucp_am_handler_param_t {
            field_mask: abi::UCP_AM_HANDLER_PARAM_FIELD_ID
                | abi::UCP_AM_HANDLER_PARAM_FIELD_FLAGS
                | abi::UCP_AM_HANDLER_PARAM_FIELD_CB
                | abi::UCP_AM_HANDLER_PARAM_FIELD_ARG,
            id: MESSAGE_ID,
            flags: abi::UCP_AM_FLAG_WHOLE_MSG,
            cb: on_message,
            arg: worker.dispatch.as_ptr().cast(),
        };
        // SAFETY: the dispatch is freed only after the worker.
        let status = unsafe { (ucx.ucp_worker_set_am_recv_handler)(raw, &params) };
        ucx.check("setting a message handler", status)?;
        Ok(worker)
    }

    fn dispatch(&self) -> &Dispatch {
        // SAFETY: the dispatch lives as long as the worker, and is only ever shared.
        unsafe { self.dispatch.as_ref() }
    }

    pub fn address(&mut self) -> Result<Vec<u8>, String> {
        let ucx = self.dispatch().context.ucx;
        let mut address = null_mut();
        let mut bytes = 0;
        // SAFETY: the address is copied before its release.
        unsafe {
            let status = (ucx.ucp_worker_get_address)(self.raw, &mut address, &mut bytes);
            ucx.check("ucp_worker_get_address", status)?;
            let copy = std::slice::from_raw_parts(address, bytes).to_vec();
            (ucx.ucp_worker_release_address)(self.raw, address);
            Ok(copy)
        }
    }

    /// # Safety
    /// `address` is what [`address`](Self::address) gave for some worker.
    pub unsafe fn connect(&mut self, address: &[u8]) -> Result<Endpoint, String> {
        let ucx = self.dispatch().context.ucx;
        let params = abi::ucp_ep_params_t {
            field_mask: abi::UCP_EP_PARAM_FIELD_REMOTE_ADDRESS
                | abi::UCP_EP_PARAM_FIELD_ERR_HANDLER,
            address: address.as_ptr(),
            err_mode: abi::UCP_ERR_HANDLING_MODE_NONE,
            err_handler: abi::ucp_err_handler_t {
                cb: on_error,
                arg: self.dispatch.as_ptr().cast(),
            },
        };
        let mut raw = null_mut();
        // SAFETY: UCX can parse the address, and the dispatch is freed only after the worker.
        let status = unsafe { (ucx.ucp_ep_create)(self.raw, &params, &mut raw) };
        ucx.check("connecting", status)?;
        Ok(Endpoint { ucx, raw })
    }

    /// Fails once a connection that this worker made has been lost.
    pub fn check_connections(&self) -> Result<(), String> {
        let dispatch = self.dispatch();
        (dispatch.context.ucx).check("a connection was lost", dispatch.failure.get())
    }

    /// Hands each message that has arrived to `handler`. Returns whether anything happened.
    pub fn progress(&mut self, mut handler: Handler) -> bool {
        let dispatch = self.dispatch();
        dispatch.handler.set((&raw mut handler).cast());
        // SAFETY: the worker is live, and this thread has it to itself.
        let events = unsafe { (dispatch.context.ucx.ucp_worker_progress)(self.raw) };
        dispatch.handler.set(null_mut());
        events != 0
    }

    /// Starts to receive the data of an offer.
    ///
    /// # Safety
    /// The offer came to this worker. `into` has room, and is kept until the request is complete.
    pub unsafe fn fetch(&mut self, offer: Rendezvous, into: *mut u8) -> Request {
        let ucx = self.dispatch().context.ucx;
        let descriptor = offer.descriptor as Pointer;
        // SAFETY: the descriptor was kept for this call, and is used once.
        let raw = unsafe {
            (ucx.ucp_am_recv_data_nbx)(
                self.raw,
                descriptor,
                into,
                offer.bytes,
                &RequestParams::default(),
            )
        };
        Request { ucx, raw }
    }

    /// A file descriptor that becomes readable at the next event after [`arm`](Self::arm).
    pub fn descriptor(&self) -> Result<BorrowedFd<'_>, String> {
        let ucx = self.dispatch().context.ucx;
        let mut descriptor = -1;
        // SAFETY: the worker keeps the descriptor open for as long as it lives.
        unsafe {
            let status = (ucx.ucp_worker_get_efd)(self.raw, &mut descriptor);
            ucx.check("ucp_worker_get_efd", status)?;
            Ok(BorrowedFd::borrow_raw(descriptor))
        }
    }

    /// Prepares to sleep on the [`descriptor`](Self::descriptor), after a [`progress`](Self::progress) that
    /// found nothing. Returns false if there is more to do after all.
    pub fn arm(&mut self) -> bool {
        // SAFETY: the worker is live, and this thread has it to itself.
        unsafe { (self.dispatch().context.ucx.ucp_worker_arm)(self.raw) == UCS_OK }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // SAFETY: this also ends the worker's endpoints, after which nothing refers to the dispatch.
        unsafe {
            (self.dispatch().context.ucx.ucp_worker_destroy)(self.raw);
            drop(Box::from_raw(self.dispatch.as_ptr()));
        }
    }
}
