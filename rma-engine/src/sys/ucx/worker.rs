//! A UCX worker: the progress engine of one thread at a time, and the messages that reach it.

use super::context::{Context, Request};
use super::endpoint::Endpoint;
use super::library::{
    EndpointParams, HandlerParams, IN_PROGRESS, OK, Pointer, Received, RequestParams, Status,
    ThreadMode,
};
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

pub struct Rendezvous {
    descriptor: usize,
    pub bytes: usize,
}

/// It returns whether it has kept the message's [`Rendezvous`].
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

// SAFETY: it is made in UCX's serialised mode, and its methods take it exclusively.
unsafe impl Send for Worker {}

unsafe extern "C" fn on_message(
    dispatch: Pointer,
    header: *const u8,
    header_bytes: usize,
    data: *mut u8,
    bytes: usize,
    received: *const Received,
) -> Status {
    const IS_RENDEZVOUS: u64 = 1 << 17;
    // SAFETY: UCX passes the worker's dispatch, and calls only from within `ucp_worker_progress`, during
    // which the handler is alive. The header and any data are valid for this call.
    unsafe {
        let dispatch = &*dispatch.cast::<Dispatch>();
        let attributes = (*received).attributes;
        let bytes_at =
            |start: *const u8, len| slice_from_raw_parts(start, len).as_ref().unwrap_or(&[]);
        let data = match attributes & IS_RENDEZVOUS {
            0 => Data::Here(bytes_at(data, bytes)),
            _ => Data::Offered(Rendezvous {
                descriptor: data as usize,
                bytes,
            }),
        };
        let message = Message {
            header: bytes_at(header, header_bytes),
            data,
        };
        match dispatch
            .handler
            .get()
            .cast::<Handler>()
            .as_mut()
            .is_some_and(|handler| handler(message))
        {
            true => IN_PROGRESS,
            false => OK,
        }
    }
}

/// Without this handler, UCX aborts on a card's error, and says nothing of a lost TCP connection.
unsafe extern "C" fn on_error(dispatch: Pointer, _endpoint: Pointer, status: Status) {
    // SAFETY: UCX passes the worker's dispatch, on the thread that is using the worker.
    unsafe { &*dispatch.cast::<Dispatch>() }.failure.set(status);
}

impl Worker {
    pub fn new(context: &Arc<Context>) -> Result<Worker, String> {
        const SERIALIZED: ThreadMode = ThreadMode { mask: 1, mode: 1 };
        const WHOLE_MESSAGES: u32 = 1;
        let (ucx, mut raw) = (context.ucx, null_mut());
        // SAFETY: the context is live, and the mask names the one field that the structure has.
        ucx.check("ucp_worker_create", unsafe {
            (ucx.ucp_worker_create)(context.raw, &SERIALIZED, &mut raw)
        })?;
        let dispatch = Dispatch {
            context: context.clone(),
            handler: Cell::new(null_mut()),
            failure: Cell::new(OK),
        };
        let worker = Worker {
            raw,
            dispatch: Box::leak(Box::new(dispatch)).into(),
        };
        let argument = worker.dispatch.as_ptr().cast();
        let params = HandlerParams {
            mask: 0b1111,
            id: 0,
            flags: WHOLE_MESSAGES,
            callback: on_message,
            argument,
        };
        // SAFETY: the dispatch is freed only after the worker.
        let status = unsafe { (ucx.ucp_worker_set_am_recv_handler)(raw, &params) };
        ucx.check("setting a message handler", status)
            .map(|()| worker)
    }

    fn dispatch(&self) -> &Dispatch {
        // SAFETY: it lives as long as the worker, and is only ever shared.
        unsafe { self.dispatch.as_ref() }
    }

    pub fn address(&mut self) -> Result<Vec<u8>, String> {
        let (ucx, mut address, mut bytes) = (self.dispatch().context.ucx, null_mut(), 0);
        // SAFETY: the address is copied before its release.
        unsafe {
            ucx.check(
                "ucp_worker_get_address",
                (ucx.ucp_worker_get_address)(self.raw, &mut address, &mut bytes),
            )?;
            let copy = std::slice::from_raw_parts(address, bytes).to_vec();
            (ucx.ucp_worker_release_address)(self.raw, address);
            Ok(copy)
        }
    }

    /// # Safety
    /// `address` is what [`address`](Self::address) gave for some worker.
    pub unsafe fn connect(&mut self, address: &[u8]) -> Result<Endpoint, String> {
        let (ucx, mut raw) = (self.dispatch().context.ucx, null_mut());
        const ADDRESS_AND_ERROR_HANDLER: u64 = 1 | 1 << 2;
        let params = EndpointParams {
            mask: ADDRESS_AND_ERROR_HANDLER,
            address: address.as_ptr(),
            error_mode: 0,
            on_error,
            argument: self.dispatch.as_ptr().cast(),
        };
        // SAFETY: UCX can parse the address, and the dispatch is freed only after the worker.
        let status = unsafe { (ucx.ucp_ep_create)(self.raw, &params, &mut raw) };
        ucx.check("connecting", status)
            .map(|()| Endpoint { ucx, raw })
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

    /// # Safety
    /// The offer came to this worker. `into` has room, and is kept until the request is complete.
    pub unsafe fn fetch(&mut self, offer: Rendezvous, into: *mut u8) -> Request {
        let (ucx, descriptor) = (self.dispatch().context.ucx, offer.descriptor as Pointer);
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

    /// What becomes readable at the next event after [`arm`](Self::arm).
    pub fn descriptor(&self) -> Result<BorrowedFd<'_>, String> {
        let (ucx, mut descriptor) = (self.dispatch().context.ucx, -1);
        // SAFETY: the worker keeps the descriptor open for as long as it lives.
        unsafe {
            ucx.check(
                "ucp_worker_get_efd",
                (ucx.ucp_worker_get_efd)(self.raw, &mut descriptor),
            )?;
            Ok(BorrowedFd::borrow_raw(descriptor))
        }
    }

    /// Follows a [`progress`](Self::progress) that found nothing. False if there is more to do after all.
    pub fn arm(&mut self) -> bool {
        // SAFETY: the worker is live, and this thread has it to itself.
        unsafe { (self.dispatch().context.ucx.ucp_worker_arm)(self.raw) == OK }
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
