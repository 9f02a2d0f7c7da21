//! The structures and constants of UCX that the engine uses, under their names in `ucp/api/ucp.h`.
//!
//! They are declared here so that the engine builds without UCX. A test compares them with the header.
//!
//! UCX adds fields only at the end of a structure, and reads only the fields that the structure's mask
//! names. So a structure here may stop after the last field that is used, and suits every version from 1.12.

#![allow(non_camel_case_types)]

use std::ffi::{c_int, c_uint, c_void};

/// Any of UCX's handles, or a pointer that the engine always leaves null.
pub type Pointer = *mut c_void;

/// `ucs_status_t`, which is a packed enumeration.
pub type Status = i8;

pub type ucp_am_recv_callback_t = unsafe extern "C" fn(
    arg: Pointer,
    header: *const u8,
    header_length: usize,
    data: *mut u8,
    length: usize,
    param: *const ucp_am_recv_param_t,
) -> Status;

pub type ucp_err_handler_cb_t = unsafe extern "C" fn(arg: Pointer, ep: Pointer, status: Status);

/// Declares constants, and lists them for the test.
macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub const $name: $type = $value;)*

        #[cfg(test)]
        const CONSTANTS: &[tests::Constant] =
            &[$(tests::Constant { name: stringify!($name), value: $name as i64 }),*];
    };
}

/// Declares C structures, and lists their fields for the test.
macro_rules! structures {
    ($($(#[$attribute:meta])* struct $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            $(#[$attribute])*
            #[repr(C)]
            pub struct $name { $(pub $field: $type,)* }
        )*

        #[cfg(test)]
        const FIELDS: &[tests::Field] = &[$($(tests::Field {
            structure: stringify!($name),
            name: stringify!($field),
            offset: std::mem::offset_of!($name, $field),
            size: size_of::<$type>(),
        },)*)*];
    };
}

constants! {
    UCS_OK: Status = 0;
    UCS_INPROGRESS: Status = 1;
    UCS_ERR_LAST: Status = -100;

    UCS_THREAD_MODE_SINGLE: c_int = 0;
    UCS_THREAD_MODE_SERIALIZED: c_int = 1;
    UCS_THREAD_MODE_MULTI: c_int = 2;

    UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL: u64 = 1 << 0;

    UCP_PARAM_FIELD_FEATURES: u64 = 1 << 0;
    UCP_PARAM_FIELD_MT_WORKERS_SHARED: u64 = 1 << 5;
    UCP_PARAM_FIELD_ESTIMATED_NUM_EPS: u64 = 1 << 6;

    UCP_FEATURE_TAG: u64 = 1 << 0;
    UCP_FEATURE_RMA: u64 = 1 << 1;
    UCP_FEATURE_WAKEUP: u64 = 1 << 4;
    UCP_FEATURE_AM: u64 = 1 << 6;

    UCP_MEM_MAP_PARAM_FIELD_ADDRESS: u64 = 1 << 0;
    UCP_MEM_MAP_PARAM_FIELD_LENGTH: u64 = 1 << 1;

    UCP_WORKER_PARAM_FIELD_THREAD_MODE: u64 = 1 << 0;

    UCP_AM_HANDLER_PARAM_FIELD_ID: u64 = 1 << 0;
    UCP_AM_HANDLER_PARAM_FIELD_FLAGS: u64 = 1 << 1;
    UCP_AM_HANDLER_PARAM_FIELD_CB: u64 = 1 << 2;
    UCP_AM_HANDLER_PARAM_FIELD_ARG: u64 = 1 << 3;

    UCP_AM_FLAG_WHOLE_MSG: u32 = 1 << 0;
    UCP_AM_SEND_FLAG_EAGER: u32 = 1 << 1;
    UCP_AM_RECV_ATTR_FLAG_RNDV: u64 = 1 << 17;

    UCP_EP_PARAM_FIELD_REMOTE_ADDRESS: u64 = 1 << 0;
    UCP_EP_PARAM_FIELD_ERR_HANDLER: u64 = 1 << 2;

    UCP_ERR_HANDLING_MODE_NONE: c_int = 0;

    UCP_OP_ATTR_FIELD_FLAGS: u32 = 1 << 4;
}

structures! {
    struct ucp_lib_attr_t {
        field_mask: u64,
        max_thread_level: c_int,
    }

    #[derive(Default)]
    struct ucp_params_t {
        field_mask: u64,
        features: u64,
        request_size: usize,
        request_init: Pointer,
        request_cleanup: Pointer,
        tag_sender_mask: u64,
        mt_workers_shared: c_int,
        estimated_num_eps: usize,
    }

    struct ucp_mem_map_params_t {
        field_mask: u64,
        address: Pointer,
        length: usize,
    }

    struct ucp_worker_params_t {
        field_mask: u64,
        thread_mode: c_int,
    }

    struct ucp_am_handler_param_t {
        field_mask: u64,
        id: c_uint,
        flags: u32,
        cb: ucp_am_recv_callback_t,
        arg: Pointer,
    }

    struct ucp_am_recv_param_t {
        recv_attr: u64,
    }

    struct ucp_err_handler_t {
        cb: ucp_err_handler_cb_t,
        arg: Pointer,
    }

    struct ucp_ep_params_t {
        field_mask: u64,
        address: *const u8,
        err_mode: c_int,
        err_handler: ucp_err_handler_t,
    }

    /// UCX gets this only as the start of a [`RequestParams`].
    #[derive(Default)]
    struct ucp_request_param_t {
        op_attr_mask: u32,
        flags: u32,
        request: Pointer,
        cb: Pointer,
        datatype: u64,
        user_data: Pointer,
        reply_buffer: Pointer,
        memory_type: c_int,
        recv_info: Pointer,
    }
}

/// The parameters of one operation. UCX may copy a whole `ucp_request_param_t`, so this has room for
/// the fields that later versions add.
#[repr(C)]
#[derive(Default)]
pub struct RequestParams {
    known: ucp_request_param_t,
    room_for_later_fields: [u64; 5],
}

impl RequestParams {
    pub fn with_flags(flags: u32) -> RequestParams {
        let mut params = RequestParams::default();
        params.known.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
        params.known.flags = flags;
        params
    }
}

#[cfg(test)]
mod tests;
