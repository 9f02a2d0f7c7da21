//! The part of UCX's C interface that the engine uses, loaded at run time.
//!
//! UCX adds fields only at the end of a structure, and reads only those that its mask names. So each
//! structure here stops after the last field that is used, and suits every version from 1.12.

#![allow(non_camel_case_types)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

pub type Pointer = *mut c_void;
/// `ucs_status_t`, which is a packed enumeration.
pub type Status = i8;
pub const OK: Status = 0;
pub const IN_PROGRESS: Status = 1;

#[repr(C)]
#[derive(Default)]
pub struct ContextParams {
    pub mask: u64,
    pub features: u64,
    pub unused: [usize; 4],
    pub workers_shared: c_int,
    pub endpoints: usize,
}

/// `ucp_worker_params_t` and `ucp_lib_attr_t` both start so.
#[repr(C)]
pub struct ThreadMode {
    pub mask: u64,
    pub mode: c_int,
}

#[repr(C)]
pub struct HandlerParams {
    pub mask: u64,
    pub id: c_uint,
    pub flags: u32,
    pub callback:
        unsafe extern "C" fn(Pointer, *const u8, usize, *mut u8, usize, *const Received) -> Status,
    pub argument: Pointer,
}

#[repr(C)]
pub struct EndpointParams {
    pub mask: u64,
    pub address: *const u8,
    pub error_mode: c_int,
    pub on_error: unsafe extern "C" fn(Pointer, Pointer, Status),
    pub argument: Pointer,
}

#[repr(C)]
pub struct Received {
    pub attributes: u64,
}

/// `ucp_request_param_t`, with room for all its fields, since UCX may copy it.
#[repr(C)]
#[derive(Default)]
pub struct RequestParams {
    pub mask: u32,
    pub flags: u32,
    pub unused: [usize; 12],
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            /// It is never unloaded, as UCX keeps a thread and hooks.
            _code: libloading::Library,
        }

        impl Library {
            unsafe fn bind(code: libloading::Library) -> Result<Library, libloading::Error> {
                // SAFETY: the signatures are those of `ucp.h`.
                unsafe { Ok(Library { $($name: *code.get(stringify!($name).as_bytes())?,)* _code: code }) }
            }
        }
    };
}

// Parameter structures of only words are passed as arrays: a mask, and then the fields.
functions! {
    ucp_get_version(*mut c_uint, *mut c_uint, *mut c_uint);
    ucp_lib_query(*mut ThreadMode) -> Status;
    ucs_status_string(Status) -> *const c_char;
    ucp_config_read(*const c_char, *const c_char, *mut Pointer) -> Status;
    ucp_config_modify(Pointer, *const c_char, *const c_char) -> Status;
    ucp_config_release(Pointer);
    ucp_init_version(c_uint, c_uint, *const ContextParams, Pointer, *mut Pointer) -> Status;
    ucp_cleanup(Pointer);
    ucp_worker_create(Pointer, *const ThreadMode, *mut Pointer) -> Status;
    ucp_worker_destroy(Pointer);
    ucp_worker_get_address(Pointer, *mut *mut u8, *mut usize) -> Status;
    ucp_worker_release_address(Pointer, *mut u8);
    ucp_worker_set_am_recv_handler(Pointer, *const HandlerParams) -> Status;
    ucp_worker_progress(Pointer) -> c_uint;
    ucp_worker_get_efd(Pointer, *mut c_int) -> Status;
    ucp_worker_arm(Pointer) -> Status;
    ucp_ep_create(Pointer, *const EndpointParams, *mut Pointer) -> Status;
    ucp_ep_print_info(Pointer, *mut libc::FILE);
    ucp_ep_flush_nbx(Pointer, *const RequestParams) -> Pointer;
    ucp_am_send_nbx(Pointer, c_uint, *const u8, usize, *const u8, usize, *const RequestParams) -> Pointer;
    ucp_am_recv_data_nbx(Pointer, Pointer, *mut u8, usize, *const RequestParams) -> Pointer;
    ucp_request_check_status(Pointer) -> Status;
    ucp_request_free(Pointer);
    ucp_mem_map(Pointer, *const [usize; 3], *mut Pointer) -> Status;
    ucp_mem_unmap(Pointer, Pointer) -> Status;
    ucp_rkey_pack(Pointer, Pointer, *mut *mut u8, *mut usize) -> Status;
    ucp_rkey_buffer_release(*mut u8);
    ucp_ep_rkey_unpack(Pointer, *const u8, *mut Pointer) -> Status;
    ucp_rkey_destroy(Pointer);
    ucp_get_nbx(Pointer, *mut u8, usize, u64, Pointer, *const RequestParams) -> Pointer;
    ucp_put_nbx(Pointer, *const u8, usize, u64, Pointer, *const RequestParams) -> Pointer;
}

impl Library {
    /// The copy that MPI has loaded, if it has, and otherwise the one that the loader finds.
    pub fn get() -> Result<&'static Library, String> {
        static LOADED: OnceLock<Result<Library, String>> = OnceLock::new();
        let load = || {
            // SAFETY: the library is UCX.
            let library =
                super::loading::load().and_then(|code| unsafe { Library::bind(code.into()) });
            match library.map_err(|error| error.to_string())? {
                old if old.version() < [1, 12] => Err("it is older than 1.12".into()),
                library => Ok(library),
            }
        };
        LOADED.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    pub fn version(&self) -> [u32; 2] {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: it writes three integers.
        unsafe { (self.ucp_get_version)(&mut major, &mut minor, &mut 0) };
        [major, minor]
    }

    /// Whether it was built with `--enable-mt`.
    pub fn has_threads(&self) -> bool {
        const MULTI: c_int = 2;
        let mut most = ThreadMode { mask: 1, mode: 0 };
        // SAFETY: the mask names the one field that the structure has.
        unsafe { (self.ucp_lib_query)(&mut most) == OK && most.mode == MULTI }
    }

    pub fn check(&self, action: &str, status: Status) -> Result<(), String> {
        // SAFETY: UCX has a static text for every status.
        let text = || unsafe { CStr::from_ptr((self.ucs_status_string)(status)) }.to_string_lossy();
        (status == OK)
            .then_some(())
            .ok_or_else(|| format!("{action}: {}", text()))
    }
}
