//! The kinds of call that the tools tell apart.

#![forbid(unsafe_code)]

use crate::{Op, Rank};

/// Those up to `Rmw` move data.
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

    /// Its name in a profile. So the variants' names are part of that format.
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
