//! The interface of ARMCI-MPI, which the headers in `include/` describe.

use crate::call::Call;
use crate::group::GroupEntry;
use mpi::ffi::{self, MPI_Comm};
use rma_engine::{Handle, Rank};
use std::ffi::{c_int, c_void};
use std::ptr::{null_mut, without_provenance_mut};

pub(crate) const NAME: &str = "ARMCI-MPI";

// A Global Arrays that CMake built brings ComEx along, which can supply what this library lacks, so a
// wrong link can succeed. This is a weak reference to a variable of ComEx's, which takes assembly.
std::arch::global_asm!(
    ".weak ARMCI_Default_Proc_Group",
    ".pushsection .data.rel.ro.ga_rs_comex, \"aw\"",
    ".p2align 3",
    ".globl ga_rs_comex",
    ".hidden ga_rs_comex",
    "ga_rs_comex: .quad ARMCI_Default_Proc_Group",
    ".popsection",
);

/// Whether the program also holds a library with the other interface.
pub(crate) fn holds_other() -> bool {
    unsafe extern "C" {
        safe static ga_rs_comex: *const c_void;
    }
    !ga_rs_comex.is_null() || super::is_exported(c"armci_group_comm")
}

pub(crate) const REMEDY: &str =
    "was compiled for ComEx's interface: link libarmci-comex.a in place of libarmci";

/// Whether barriers, allocations and broadcasts that name no group span the default one.
pub(crate) const FOLLOWS_DEFAULT_GROUP: bool = false;

/// The element types of accumulates.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum ARMCI_Acc_e {
    /// int
    ARMCI_ACC_INT,
    /// long
    ARMCI_ACC_LNG,
    /// float
    ARMCI_ACC_FLT,
    /// double
    ARMCI_ACC_DBL,
    /// float complex
    ARMCI_ACC_CPL,
    /// double complex
    ARMCI_ACC_DCP,
}

/// The operations of ARMCI_Rmw, on an int or a long.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum ARMCI_Rmw_e {
    ARMCI_FETCH_AND_ADD,
    ARMCI_FETCH_AND_ADD_LONG,
    ARMCI_SWAP,
    ARMCI_SWAP_LONG,
}

/// Which ranks of a group take part in a collective.
#[repr(C)]
pub enum armci_scope_e {
    /// All of them.
    SCOPE_ALL,
    /// Those in the caller's domain.
    SCOPE_NODE,
    /// The first in each domain. For the others, the call does nothing.
    SCOPE_MASTERS,
}

/// The element types of reductions.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum armci_type_e {
    ARMCI_INT,
    ARMCI_LONG,
    ARMCI_LONG_LONG,
    ARMCI_FLOAT,
    ARMCI_DOUBLE,
}

/// Segments of one size. The descriptor and its arrays are free to reuse once the call returns.
#[repr(C)]
pub struct armci_giov_t {
    pub src_ptr_array: *mut *mut c_void,
    pub dst_ptr_array: *mut *mut c_void,
    /// The size of each segment.
    pub bytes: c_int,
    /// The number of segments.
    pub ptr_array_len: c_int,
}

/// Names any number of nonblocking operations. The fields are private to the library.
#[repr(C)]
pub struct armci_hdl_s {
    pub target: c_int,
    pub aggregate: c_int,
}

/// A handle. It holds no resource, so there is no limit on them, and one may be abandoned.
pub type armci_hdl_t = armci_hdl_s;

impl armci_hdl_s {
    #[inline(always)]
    pub(crate) fn of(handle: Handle) -> Self {
        let [target, aggregate] = bytemuck::cast(handle.to_bits());
        Self { target, aggregate }
    }

    #[inline(always)]
    pub(crate) fn handle(self) -> Handle {
        Handle::from_bits(bytemuck::cast([self.target, self.aggregate]))
    }
}

/// A group, which may be copied. A rank outside it has MPI_COMM_NULL, rank -1 and size 0.
#[repr(C)]
pub struct ARMCI_Group {
    /// For the application's own messages.
    pub comm: MPI_Comm,
    /// This field and the next two are private to the library.
    pub noncoll_pgroup_comm: MPI_Comm,
    pub grp_to_abs: *mut c_int,
    pub abs_to_grp: *mut c_int,
    pub rank: c_int,
    pub size: c_int,
}

impl ARMCI_Group {
    /// The value for a group, or for one that this rank is not in.
    pub(crate) fn of(_: Call, entry: Option<&GroupEntry>) -> Self {
        // SAFETY: MPI never writes its predefined handles.
        let null = unsafe { ffi::RSMPI_COMM_NULL };
        ARMCI_Group {
            comm: entry.map_or(null, |entry| entry.comm),
            noncoll_pgroup_comm: null,
            grp_to_abs: null_mut(),
            abs_to_grp: without_provenance_mut(entry.map_or(0, |entry| entry.key)),
            rank: entry.map_or(-1, |entry| entry.members.member() as c_int),
            size: entry.map_or(0, |entry| entry.members.size() as c_int),
        }
    }

    /// A rank outside a group knows nothing of it.
    pub(crate) fn of_outsider(call: Call, _: Vec<Rank>) -> Self {
        Self::of(call, None)
    }

    pub(crate) fn rank_from_outside(&self, _: c_int) -> Option<Rank> {
        None
    }

    pub(crate) fn forget(&self) {}

    /// The value for a freed group, whose allocations can still be freed through it.
    pub(crate) fn of_freed(call: Call, key: usize) -> Self {
        ARMCI_Group {
            grp_to_abs: without_provenance_mut(key),
            ..Self::of(call, None)
        }
    }

    /// The key of a live group, or 0 if this rank is not in it.
    pub(crate) fn key(&self, _: Call) -> usize {
        self.abs_to_grp.addr()
    }

    /// The key of a group that may have been freed.
    pub(crate) fn any_key(&self, _: Call) -> usize {
        self.abs_to_grp.addr().max(self.grp_to_abs.addr())
    }

    pub(crate) fn rank_and_size(&self, _: Call) -> (c_int, c_int) {
        (self.rank, self.size)
    }
}
