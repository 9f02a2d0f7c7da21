//! Why one member cannot take a step of an allocation, and how all members learn the reason.

use crate::collective::Collective;
use crate::sync::agreement::Agree;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::{fmt, io};

/// An [`Error`] that does not name its rank yet. It is sent to the other members.
#[derive(Serialize, Deserialize)]
pub(super) enum Refusal {
    OutOfMemory { wanted: u64, available: u64 },
    Resource(String),
}

impl Refusal {
    /// Linux has refused `action`. The text names the limit that is the most likely cause.
    pub fn by_linux(action: fmt::Arguments, error: io::Error) -> Refusal {
        let hint = match error.raw_os_error() {
            Some(libc::ENOMEM) => {
                "; raise `ulimit -v`, as each rank maps its whole host's global memory"
            }
            Some(libc::EFBIG) => "; raise `ulimit -f`, which also bounds shared memory",
            _ => "",
        };
        Refusal::Resource(format!("cannot {action}: {error}{hint}"))
    }
}

/// Collective. If any member's step was refused, gives every member the first such member's error.
pub(super) fn agree(collective: &mut Collective, step: Result<(), Refusal>) -> Result<()> {
    let Err((member, refusal)) = collective.agree_on(step) else {
        return Ok(());
    };
    let rank = collective.members.ranks[member];
    Err(match refusal {
        Refusal::OutOfMemory { wanted, available } => Error::OutOfMemory {
            rank,
            wanted,
            available,
        },
        Refusal::Resource(cause) => Error::Resource { rank, cause },
    })
}
