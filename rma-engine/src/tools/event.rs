//! The kinds of call that the tools tell apart.

#![forbid(unsafe_code)]

use super::profile_format::Access;
use crate::{Op, Rank};

/// A kind of call. A profile lists the kinds in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Operation {
    Put,
    Get,
    Accumulate,
    Rmw,
    Lock,
    Unlock,
    Wait,
    Fence,
    Barrier,
    Collective,
    Allocate,
    Free,
    Shutdown,
}

impl Operation {
    pub(super) fn of(op: Op) -> Operation {
        match op {
            Op::Put => Operation::Put,
            Op::Get => Operation::Get,
            Op::Accumulate(_) => Operation::Accumulate,
        }
    }

    /// The kind of access, if the operation moves data.
    pub(super) fn access(self) -> Option<Access> {
        match self {
            Operation::Put => Some(Access::Put),
            Operation::Get => Some(Access::Get),
            Operation::Accumulate => Some(Access::Accumulate),
            Operation::Rmw => Some(Access::Rmw),
            _ => None,
        }
    }

    pub(super) fn moves_data(self) -> bool {
        self.access().is_some()
    }

    /// Whether a profile counts the operation's time as waiting.
    pub(super) fn is_waiting(self) -> bool {
        use Operation::{Barrier, Collective, Fence, Lock, Wait};
        matches!(self, Wait | Fence | Lock | Barrier | Collective)
    }

    /// The operation's name in a profile. So the variants' names are part of that format.
    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// One call of the application's.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub operation: Operation,
    pub bytes: usize,
    pub target: Option<Rank>,
}
