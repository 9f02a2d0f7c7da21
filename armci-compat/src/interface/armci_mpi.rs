//! The interface of ARMCI-MPI, which the headers in `include/` describe.

use super::{NOT_IN_GROUP, Position};
use crate::call::Call;
use crate::group::{GroupEntry, NO_KEY};
use mpi::ffi::{self, MPI_Comm};
use rma_engine::{Handle, Rank};
use std::ffi::{c_int, c_void};
use std::ptr::without_provenance_mut;

pub(crate) const NAME: &str = "ARMCI-MPI";

// A Global Arrays that CMake built brings ComEx along. ComEx then supplies the symbols that this
// library lacks, so linking the wrong library can succeed. To detect that, `ga_rs_comex` holds the
// address of one of ComEx's variables, or NULL if ComEx is absent. Such a weak reference takes assembly.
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
pub(crate) fn holds_other_interface() -> bool {
    unsafe extern "C" {
        safe static ga_rs_comex: *const c_void;
    }
    !ga_rs_comex.is_null() || super::is_exported(c"armci_group_comm")
}

/// The end of the message for a program that also holds the other interface.
pub(crate) const REMEDY: &str =
    "was compiled for ComEx's interface: link libarmci-comex.a in place of libarmci";

/// Whether barriers, allocations and broadcasts that name no group span the default group. If not,
/// they span the world.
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

// The two fields keep ARMCI-MPI's names, but hold only the two halves of the engine's handle.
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
    // The two pointers keep ARMCI-MPI's names and types, but hold numbers. `abs_to_grp` holds the key
    // of a live group, and `grp_to_abs` the key of a freed group. The other one holds `NO_KEY`.
    pub grp_to_abs: *mut c_int,
    pub abs_to_grp: *mut c_int,
    pub rank: c_int,
    pub size: c_int,
}

impl ARMCI_Group {
    /// The value for a group that this rank is in.
    pub(crate) fn of(_: Call, entry: &GroupEntry) -> Self {
        ARMCI_Group {
            comm: entry.comm,
            abs_to_grp: without_provenance_mut(entry.key),
            rank: entry.members.member() as c_int,
            size: entry.members.size() as c_int,
            ..Self::null()
        }
    }

    /// The value that names no group of this rank's.
    pub(crate) fn null() -> Self {
        // SAFETY: MPI never writes its predefined handles.
        let null_comm = unsafe { ffi::RSMPI_COMM_NULL };
        ARMCI_Group {
            comm: null_comm,
            noncoll_pgroup_comm: null_comm,
            grp_to_abs: without_provenance_mut(NO_KEY),
            abs_to_grp: without_provenance_mut(NO_KEY),
            rank: NOT_IN_GROUP,
            size: 0,
        }
    }

    /// The value for a group that this rank is not in. In this interface it does not keep the ranks.
    pub(crate) fn of_outsider(_ranks: Vec<Rank>) -> Self {
        Self::null()
    }

    /// Always `None`, since [`of_outsider`](Self::of_outsider) keeps no ranks.
    pub(crate) fn rank_from_outside(&self, _member: c_int) -> Option<Rank> {
        None
    }

    /// Does nothing, since [`of_outsider`](Self::of_outsider) keeps no ranks.
    pub(crate) fn forget_outsider(&self) {}

    /// The value for a freed group, whose allocations can still be freed through it.
    pub(crate) fn of_freed(_: Call, key: usize) -> Self {
        ARMCI_Group {
            grp_to_abs: without_provenance_mut(key),
            ..Self::null()
        }
    }

    /// The key of a live group, or `NO_KEY` if this rank is not in it.
    pub(crate) fn key(&self, _: Call) -> usize {
        self.abs_to_grp.addr()
    }

    /// The key of a group that may have been freed.
    pub(crate) fn key_even_if_freed(&self, _: Call) -> usize {
        // At least one of the two is `NO_KEY`, which is below every key.
        self.abs_to_grp.addr().max(self.grp_to_abs.addr())
    }

    pub(crate) fn position(&self, _: Call) -> Position {
        Position {
            rank: self.rank,
            size: self.size,
        }
    }
}
