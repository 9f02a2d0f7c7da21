//! Which members of a group take part in a collective.

use crate::call::Call;
use crate::group::GroupEntry;
use crate::interface::armci_scope_e;
use rma_engine::Group;
use std::ffi::c_int;

pub(super) const SCOPE_ALL: c_int = armci_scope_e::SCOPE_ALL as c_int;
pub(super) const SCOPE_NODE: c_int = armci_scope_e::SCOPE_NODE as c_int;
const SCOPE_MASTERS: c_int = armci_scope_e::SCOPE_MASTERS as c_int;

impl Call {
    /// The members of `entry` that `scope` selects, or `None` if this rank is not among them.
    #[inline]
    pub(super) fn scope(self, entry: &GroupEntry, scope: c_int) -> Option<&Group> {
        match scope {
            SCOPE_ALL => Some(&entry.members),
            SCOPE_NODE => Some(entry.in_domain()),
            SCOPE_MASTERS => entry.masters(),
            _ => self.fail(format_args!("unknown scope {scope}")),
        }
    }
}
