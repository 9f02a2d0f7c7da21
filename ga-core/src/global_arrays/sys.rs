//! The part of Global Arrays' C interface that describes an array. The program links the library.

use std::ffi::{c_int, c_void};

unsafe extern "C" {
    pub safe fn GA_Initialized() -> c_int;
    pub fn GA_Valid_handle(array: c_int) -> c_int;
    pub fn GA_Is_mirrored(array: c_int) -> c_int;
    pub fn GA_Total_blocks(array: c_int) -> c_int;
    pub fn GA_Get_pgroup(array: c_int) -> c_int;
    pub fn GA_Pgroup_get_default() -> c_int;
    pub fn GA_Pgroup_set_default(group: c_int);
    pub fn GA_Pgroup_nnodes(group: c_int) -> c_int;
    pub fn GA_Pgroup_absolute_id(group: c_int, member: c_int) -> c_int;
    pub fn NGA_Inquire64(array: c_int, kind: &mut c_int, ndim: &mut c_int, shape: *mut i64);
    pub fn NGA_Distribution64(array: c_int, member: c_int, first: *mut i64, last: *mut i64);
    pub fn NGA_Access_ghosts64(
        array: c_int,
        padded: *mut i64,
        start: &mut *mut c_void,
        ld: *mut i64,
    );
    #[cfg(feature = "scalapack")]
    pub fn GA_MPI_Comm() -> mpi::ffi::MPI_Comm;
}

// The codes of the element types, from `gacommon.h`.
const C_INT: c_int = 1001;
const C_LONG: c_int = 1002;
const C_FLOAT: c_int = 1003;
const C_DBL: c_int = 1004;
const C_SCPL: c_int = 1006;
const C_DCPL: c_int = 1007;
const C_LONGLONG: c_int = 1016;

/// The codes that stand for the type of `scale`. A `long` and a `long long` are both `i64`.
pub fn type_codes(scale: rma_engine::Scale) -> &'static [c_int] {
    use rma_engine::Scale::*;
    match scale {
        I32(_) => &[C_INT],
        I64(_) => &[C_LONG, C_LONGLONG],
        F32(_) => &[C_FLOAT],
        F64(_) => &[C_DBL],
        C32(_) => &[C_SCPL],
        C64(_) => &[C_DCPL],
        _ => &[],
    }
}
