//! The interface of ComEx's `armci.h` and `message.h`, as in Global Arrays 5.9.

use crate::call::Call;
use crate::group::GroupEntry;
use parking_lot::Mutex;
use rma_engine::{Handle, Rank};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};

pub(crate) const NAME: &str = "ComEx";

/// Whether the program also holds a library with the other interface. A static one would clash.
pub(crate) fn holds_other() -> bool {
    super::is_exported(c"ARMCI_INIT_HANDLE")
}

pub(crate) const REMEDY: &str =
    "was compiled for ARMCI-MPI's interface: link libarmci.a in place of libarmci-comex.a";

/// Whether barriers, allocations and broadcasts that name no group span the default one.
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

/// ComEx's programs do not initialise it, so it may be any value.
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

/// A group's key, one of the two values that ComEx's programs may write themselves, or a key of `OUTSIDE`.
#[repr(transparent)]
pub struct ARMCI_Group(c_int);

const WORLD: c_int = 0;
const NOT_A_MEMBER: c_int = -1;

/// The ranks of the groups that this rank is not in, about which ComEx lets it ask. Keys are below -1.
static OUTSIDE: Mutex<BTreeMap<c_int, Vec<Rank>>> = Mutex::new(BTreeMap::new());

impl ARMCI_Group {
    /// The value for a group, or for one that this rank is not in.
    pub(crate) fn of(call: Call, entry: Option<&GroupEntry>) -> Self {
        match entry {
            None => Self(NOT_A_MEMBER),
            Some(entry) if entry.key == call.state().world.key => Self(WORLD),
            Some(entry) => Self::of_freed(call, entry.key),
        }
    }

    /// The value for a group of `ranks`, which this rank is not among.
    pub(crate) fn of_outsider(_: Call, ranks: Vec<Rank>) -> Self {
        let mut outside = OUTSIDE.lock();
        let key = outside
            .keys()
            .next()
            .unwrap_or(&NOT_A_MEMBER)
            .checked_sub(1);
        let key =
            key.or_else(|| (c_int::MIN..NOT_A_MEMBER).rfind(|key| !outside.contains_key(key)));
        let key = key.unwrap_or(NOT_A_MEMBER);
        outside.insert(key, ranks);
        Self(key)
    }

    /// The world rank of a member of a group that this rank is not in.
    pub(crate) fn rank_from_outside(&self, member: c_int) -> Option<Rank> {
        OUTSIDE.lock().get(&self.0)?.get(member as usize).copied()
    }

    /// Frees what [`of_outsider`](Self::of_outsider) keeps.
    pub(crate) fn forget(&self) {
        OUTSIDE.lock().remove(&self.0);
    }

    /// The value for a freed group, whose allocations can still be freed through it.
    pub(crate) fn of_freed(call: Call, key: usize) -> Self {
        let too_many = |_| call.fail(format_args!("a rank can make {} groups", c_int::MAX));
        Self(key.try_into().unwrap_or_else(too_many))
    }

    /// The key of a live group, or 0 if this rank is not in it.
    pub(crate) fn key(&self, call: Call) -> usize {
        match self.0 {
            WORLD => call.state().world.key,
            ..=NOT_A_MEMBER => 0,
            key => key as usize,
        }
    }

    /// The key of a group that may have been freed.
    pub(crate) fn any_key(&self, call: Call) -> usize {
        self.key(call)
    }

    pub(crate) fn rank_and_size(&self, call: Call) -> (c_int, c_int) {
        let outside = || (-1, OUTSIDE.lock().get(&self.0).map_or(0, Vec::len) as c_int);
        call.group_by_key(self.key(call))
            .map_or_else(outside, |entry| {
                let members = &entry.members;
                (members.member() as c_int, members.size() as c_int)
            })
    }
}
