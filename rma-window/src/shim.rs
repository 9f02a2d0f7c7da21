//! The symbols of `shim.c` and `finalize.c`, and the constants of `mpi::ffi` that are safe to read.

use mpi::ffi::{MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_Group, MPI_Info, MPI_Op};
use mpi::ffi::{MPI_Request, MPI_Status, MPI_Win};
use std::ffi::{c_char, c_int};

// The statics `OPEN_MPI` and `MPICH` hold 100 * major + minor of the MPI that the crate was built for,
// or 0 if that is another MPI. These are the versions that they are compared with.
pub const OPEN_MPI_4_0: c_int = 400;
pub const OPEN_MPI_5_0: c_int = 500;
pub const MPICH_4_0: c_int = 400;

macro_rules! constants {
    ($($name:ident: $type:ty = $symbol:literal;)*) => {
        unsafe extern "C" {
            $(#[link_name = $symbol] pub safe static $name: $type;)*
        }
    };
}

constants! {
    REPLACE: MPI_Op = "rma_window_replace";
    NO_OP: MPI_Op = "rma_window_no_op";
    MAXLOC: MPI_Op = "rma_window_maxloc";
    MINLOC: MPI_Op = "rma_window_minloc";
    TWO_INT: MPI_Datatype = "rma_window_2int";
    LONG_INT: MPI_Datatype = "rma_window_long_int";
    FLOAT_INT: MPI_Datatype = "rma_window_float_int";
    DOUBLE_INT: MPI_Datatype = "rma_window_double_int";
    NO_COPY: mpi::ffi::MPI_Comm_copy_attr_function = "rma_window_no_copy";
    UNIFIED: c_int = "rma_window_unified";
    OPEN_MPI: c_int = "rma_window_open_mpi";
    MPICH: c_int = "rma_window_mpich";
    FINALIZE_ANCHOR: c_char = "rma_window_finalize_anchor";
    COMM_NULL: MPI_Comm = "RSMPI_COMM_NULL";
    COMM_SELF: MPI_Comm = "RSMPI_COMM_SELF";
    DATATYPE_NULL: MPI_Datatype = "RSMPI_DATATYPE_NULL";
    ERRORS_RETURN: MPI_Errhandler = "RSMPI_ERRORS_RETURN";
    INFO_NULL: MPI_Info = "RSMPI_INFO_NULL";
    REQUEST_NULL: MPI_Request = "RSMPI_REQUEST_NULL";
    STATUS_IGNORE: *mut MPI_Status = "RSMPI_STATUS_IGNORE";
    WIN_NULL: MPI_Win = "RSMPI_WIN_NULL";
}

unsafe extern "C" {
    #[link_name = "rma_window_comm_from_group"]
    pub fn comm_from_group(group: MPI_Group, tag: *const c_char, comm: *mut MPI_Comm) -> c_int;
    #[link_name = "rma_window_session_world_size"]
    pub fn session_world_size() -> c_int;
    #[link_name = "rma_window_shared_room"]
    pub safe fn shared_room() -> f64;
}
