//! The functions of UCX that the engine uses, loaded at run time.

use super::abi::{self, Pointer, RequestParams, Status, UCS_OK};
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::OnceLock;

/// A release of UCX. Later releases compare as greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

/// The oldest release that the engine works with, and the interface that it asks of later releases.
pub const OLDEST: Version = Version {
    major: 1,
    minor: 12,
};

/// Declares `Library`, with a field for each function.
macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            /// The code is never unloaded, because UCX keeps a thread and hooks in the process.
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

functions! {
    ucp_get_version(*mut c_uint, *mut c_uint, *mut c_uint);
    ucp_lib_query(*mut abi::ucp_lib_attr_t) -> Status;
    ucs_status_string(Status) -> *const c_char;
    ucp_config_read(*const c_char, *const c_char, *mut Pointer) -> Status;
    ucp_config_modify(Pointer, *const c_char, *const c_char) -> Status;
    ucp_config_release(Pointer);
    ucp_init_version(c_uint, c_uint, *const abi::ucp_params_t, Pointer, *mut Pointer) -> Status;
    ucp_cleanup(Pointer);
    ucp_worker_create(Pointer, *const abi::ucp_worker_params_t, *mut Pointer) -> Status;
    ucp_worker_destroy(Pointer);
    ucp_worker_get_address(Pointer, *mut *mut u8, *mut usize) -> Status;
    ucp_worker_release_address(Pointer, *mut u8);
    ucp_worker_set_am_recv_handler(Pointer, *const abi::ucp_am_handler_param_t) -> Status;
    ucp_worker_progress(Pointer) -> c_uint;
    ucp_worker_get_efd(Pointer, *mut c_int) -> Status;
    ucp_worker_arm(Pointer) -> Status;
    ucp_ep_create(Pointer, *const abi::ucp_ep_params_t, *mut Pointer) -> Status;
    ucp_ep_print_info(Pointer, *mut libc::FILE);
    ucp_ep_flush_nbx(Pointer, *const RequestParams) -> Pointer;
    ucp_am_send_nbx(Pointer, c_uint, *const u8, usize, *const u8, usize, *const RequestParams) -> Pointer;
    ucp_am_recv_data_nbx(Pointer, Pointer, *mut u8, usize, *const RequestParams) -> Pointer;
    ucp_request_check_status(Pointer) -> Status;
    ucp_request_free(Pointer);
    ucp_mem_map(Pointer, *const abi::ucp_mem_map_params_t, *mut Pointer) -> Status;
    ucp_mem_unmap(Pointer, Pointer) -> Status;
    ucp_rkey_pack(Pointer, Pointer, *mut *mut u8, *mut usize) -> Status;
    ucp_rkey_buffer_release(*mut u8);
    ucp_ep_rkey_unpack(Pointer, *const u8, *mut Pointer) -> Status;
    ucp_rkey_destroy(Pointer);
    ucp_get_nbx(Pointer, *mut u8, usize, u64, Pointer, *const RequestParams) -> Pointer;
    ucp_put_nbx(Pointer, *const u8, usize, u64, Pointer, *const RequestParams) -> Pointer;
}

impl Library {
    /// The UCX that MPI has loaded, if there is one, and otherwise the UCX that the loader finds.
    pub fn get() -> Result<&'static Library, String> {
        static LOADED: OnceLock<Result<Library, String>> = OnceLock::new();
        let load = || {
            // SAFETY: the library is UCX.
            let library =
                super::loading::load().and_then(|code| unsafe { Library::bind(code.into()) });
            let library = library.map_err(|error| error.to_string())?;
            if library.version() < OLDEST {
                return Err(format!(
                    "it is older than {}.{}",
                    OLDEST.major, OLDEST.minor
                ));
            }
            Ok(library)
        };
        LOADED.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    pub fn version(&self) -> Version {
        let mut major = 0;
        let mut minor = 0;
        let mut release = 0;
        // SAFETY: the function writes three integers.
        unsafe { (self.ucp_get_version)(&mut major, &mut minor, &mut release) };
        Version { major, minor }
    }

    /// Whether UCX was built with `--enable-mt`.
    pub fn has_threads(&self) -> bool {
        let mut attributes = abi::ucp_lib_attr_t {
            field_mask: abi::UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL,
            max_thread_level: abi::UCS_THREAD_MODE_SINGLE,
        };
        // SAFETY: the mask names the one field that the structure has.
        let status = unsafe { (self.ucp_lib_query)(&mut attributes) };
        status == UCS_OK && attributes.max_thread_level == abi::UCS_THREAD_MODE_MULTI
    }

    /// Turns a bad status into an error, whose text starts with `action`.
    #[inline]
    pub fn check(&self, action: &str, status: Status) -> Result<(), String> {
        if status == UCS_OK {
            return Ok(());
        }
        // SAFETY: UCX has a static text for every status.
        let text = unsafe { CStr::from_ptr((self.ucs_status_string)(status)) };
        Err(format!("{action}: {}", text.to_string_lossy()))
    }
}
