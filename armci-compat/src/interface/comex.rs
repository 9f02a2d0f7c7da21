//! The interface of ComEx's `armci.h` and `message.h`, as in Global Arrays 5.9.

use super::{NOT_IN_GROUP, Position};
use crate::call::Call;
use crate::group::{GroupEntry, NO_KEY};
use parking_lot::Mutex;
use rma_engine::{Handle, Rank};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};

pub(crate) const NAME: &str = "ComEx";

/// Whether the program also holds a library with the other interface. Only a shared library needs
/// this check: the symbols of a static library would clash with ours in the link.
pub(crate) fn holds_other_interface() -> bool {
    super::is_exported(c"ARMCI_INIT_HANDLE")
}

/// The end of the message for a program that also holds the other interface.
pub(crate) const REMEDY: &str =
    "was compiled for ARMCI-MPI's interface: link libarmci.a in place of libarmci-comex.a";

/// Whether barriers, allocations and broadcasts that name no group span the default group. If not,
/// they span the world.
pub(crate) const FOLLOWS_DEFAULT_GROUP: bool = true;

#[derive(Clone, Copy)]
pub enum ARMCI_Acc_e {
    ARMCI_ACC_INT = 37,
    ARMCI_ACC_DBL,
    ARMCI_ACC_FLT,
    ARMCI_ACC_CPL,
    ARMCI_ACC_DCP,
    ARMCI_ACC_LNG,
}

#[derive(Clone, Copy)]
pub enum ARMCI_Rmw_e {
    ARMCI_SWAP = 10,
    ARMCI_SWAP_LONG,
    ARMCI_FETCH_AND_ADD,
    ARMCI_FETCH_AND_ADD_LONG,
}

pub enum armci_scope_e {
    SCOPE_ALL = 333,
    SCOPE_NODE = 337,
    SCOPE_MASTERS = 339,
}

#[derive(Clone, Copy)]
pub enum armci_type_e {
    ARMCI_INT = -99,
    ARMCI_LONG = -101,
    ARMCI_LONG_LONG = -102,
    ARMCI_FLOAT = -306,
    ARMCI_DOUBLE = -307,
}

#[repr(C)]
pub struct armci_giov_t {
    pub src_ptr_array: *mut *mut c_void,
    pub dst_ptr_array: *mut *mut c_void,
    pub ptr_array_len: c_int,
    pub bytes: c_int,
}

/// A handle. ComEx's programs do not initialise their handles, so one may hold any value.
#[repr(transparent)]
pub struct armci_hdl_t(u32);

impl armci_hdl_t {
    #[inline(always)]
    pub(crate) fn of(handle: Handle) -> Self {
        Self(handle.to_bits() as u32)
    }

    #[inline(always)]
    pub(crate) fn handle(self) -> Handle {
        Handle::from_bits(self.0.into())
    }
}

/// A group, as one of these numbers:
///
/// - `WORLD` or `NOT_A_MEMBER`, which ComEx's programs may also write themselves;
/// - a positive number, which is the key of a group that this rank is in;
/// - a number below `NOT_A_MEMBER`, which is a key of `OUTSIDE`.
#[repr(transparent)]
pub struct ARMCI_Group(c_int);

const WORLD: c_int = 0;
const NOT_A_MEMBER: c_int = -1;

/// The ranks of each group that this rank has made but is not in. ComEx lets a rank ask for the size
/// and the members of such a group.
static OUTSIDE: Mutex<BTreeMap<c_int, Vec<Rank>>> = Mutex::new(BTreeMap::new());

impl ARMCI_Group {
    /// The value for a group that this rank is in.
    pub(crate) fn of(call: Call, entry: &GroupEntry) -> Self {
        if entry.key == call.state().world.key {
            Self(WORLD)
        } else {
            Self::of_key(call, entry.key)
        }
    }

    fn of_key(call: Call, key: usize) -> Self {
        match c_int::try_from(key) {
            Ok(key) => Self(key),
            Err(_) => call.fail(format_args!("a rank can make {} groups", c_int::MAX)),
        }
    }

    /// The value that names no group of this rank's.
    pub(crate) fn null() -> Self {
        Self(NOT_A_MEMBER)
    }

    /// The value for a group of `ranks`, which this rank is not among.
    pub(crate) fn of_outsider(ranks: Vec<Rank>) -> Self {
        let mut outside = OUTSIDE.lock();
        // The search goes down from the lowest key in use, so its first try succeeds however many
        // groups there are. Only at `c_int::MIN` does it start again from the top.
        let lowest = outside.keys().next().copied().unwrap_or(NOT_A_MEMBER);
        let below_lowest = (c_int::MIN..lowest).rev();
        let from_the_top = (lowest..NOT_A_MEMBER).rev();
        let key = below_lowest
            .chain(from_the_top)
            .find(|key| !outside.contains_key(key))
            .unwrap_or(NOT_A_MEMBER);
        outside.insert(key, ranks);
        Self(key)
    }

    /// The world rank of a member of a group that this rank is not in.
    pub(crate) fn rank_from_outside(&self, member: c_int) -> Option<Rank> {
        OUTSIDE.lock().get(&self.0)?.get(member as usize).copied()
    }

    /// Frees what [`of_outsider`](Self::of_outsider) keeps.
    pub(crate) fn forget_outsider(&self) {
        OUTSIDE.lock().remove(&self.0);
    }

    /// The value for a freed group, whose allocations can still be freed through it.
    pub(crate) fn of_freed(call: Call, key: usize) -> Self {
        Self::of_key(call, key)
    }

    /// The key of a live group, or `NO_KEY` if this rank is not in it.
    pub(crate) fn key(&self, call: Call) -> usize {
        match self.0 {
            WORLD => call.state().world.key,
            ..=NOT_A_MEMBER => NO_KEY,
            key => key as usize,
        }
    }

    /// The key of a group that may have been freed.
    pub(crate) fn key_even_if_freed(&self, call: Call) -> usize {
        self.key(call)
    }

    pub(crate) fn position(&self, call: Call) -> Position {
        match call.group_by_key(self.key(call)) {
            Some(entry) => Position {
                rank: entry.members.member() as c_int,
                size: entry.members.size() as c_int,
            },
            None => Position {
                rank: NOT_IN_GROUP,
                size: OUTSIDE.lock().get(&self.0).map_or(0, Vec::len) as c_int,
            },
        }
    }
}
