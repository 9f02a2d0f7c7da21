//! The standard's info keys for windows, as types.

use crate::error::{Result, c_text, call};
use crate::shim;
use mpi::ffi::{self, MPI_Info};
use std::ffi::{CStr, CString};

/// Hints for a window. `None` leaves a hint to MPI, or says that MPI did not report it.
///
/// A plain value: nothing on it is collective. Start from `Hints::default()` and set fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hints {
    /// `no_locks`: the window will never be locked.
    pub no_locks: Option<bool>,
    /// `accumulate_ordering`: which of one origin's accumulates on a cell keep their order.
    pub accumulate_ordering: Option<AccumulateOrdering>,
    /// `accumulate_ops`: which operations may meet at a cell.
    pub accumulate_ops: Option<AccumulateOps>,
    /// `same_size`: every member gives the same size.
    pub same_size: Option<bool>,
    /// `same_disp_unit`: every member gives the same displacement unit.
    pub same_disp_unit: Option<bool>,
    /// `alloc_shared_noncontig`: the members' parts of a shared window need not be adjacent.
    pub alloc_shared_noncontig: Option<bool>,
}

/// The orders that MPI keeps among accumulates. A plain value: nothing on it is collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccumulateOrdering {
    /// `rar`: a read follows an earlier read.
    pub read_after_read: bool,
    /// `raw`: a read follows an earlier write.
    pub read_after_write: bool,
    /// `war`: a write follows an earlier read.
    pub write_after_read: bool,
    /// `waw`: a write follows an earlier write.
    pub write_after_write: bool,
}

/// The operations under which concurrent accumulates on a cell are atomic. A plain value: nothing
/// on it is collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccumulateOps {
    /// `same_op`: all use one operation.
    SameOp,
    /// `same_op_no_op`, MPI's default: all use one operation, or no-op.
    SameOpNoOp,
}

impl AccumulateOrdering {
    /// Every order, which is MPI's default. Not collective.
    pub const ALL: Self = Self::uniform(true);
    /// No order. Not collective.
    pub const NONE: Self = Self::uniform(false);

    const fn uniform(kept: bool) -> Self {
        AccumulateOrdering {
            read_after_read: kept,
            read_after_write: kept,
            write_after_read: kept,
            write_after_write: kept,
        }
    }

    /// Reads the value of the info key, which is a list such as `rar,waw`.
    fn from_text(text: &str) -> Self {
        AccumulateOrdering {
            read_after_read: text.contains("rar"),
            read_after_write: text.contains("raw"),
            write_after_read: text.contains("war"),
            write_after_write: text.contains("waw"),
        }
    }

    /// The value of the info key.
    fn text(self) -> String {
        let mut names = Vec::new();
        for (name, kept) in [
            ("rar", self.read_after_read),
            ("raw", self.read_after_write),
            ("war", self.write_after_read),
            ("waw", self.write_after_write),
        ] {
            if kept {
                names.push(name);
            }
        }
        if names.is_empty() {
            "none".into()
        } else {
            names.join(",")
        }
    }
}

/// An owned `MPI_Info`.
pub(crate) struct Info(pub MPI_Info);

impl Info {
    /// # Safety
    ///
    /// MPI is running, until the result is dropped.
    pub unsafe fn from_hints(hints: &Hints) -> Result<Info> {
        let flag = |flag: Option<bool>| flag.map(|flag| flag.to_string());
        let ordering = hints.accumulate_ordering.map(AccumulateOrdering::text);
        let ops = hints.accumulate_ops.map(|ops| match ops {
            AccumulateOps::SameOp => "same_op".into(),
            AccumulateOps::SameOpNoOp => "same_op_no_op".into(),
        });
        let mut info = Info(shim::INFO_NULL);
        // SAFETY: MPI is running.
        unsafe { call!(MPI_Info_create(&mut info.0))? };
        for (key, value) in [
            (c"no_locks", flag(hints.no_locks)),
            (c"accumulate_ordering", ordering),
            (c"accumulate_ops", ops),
            (c"same_size", flag(hints.same_size)),
            (c"same_disp_unit", flag(hints.same_disp_unit)),
            (
                c"alloc_shared_noncontig",
                flag(hints.alloc_shared_noncontig),
            ),
        ] {
            if let Some(value) = value.and_then(|value| CString::new(value).ok()) {
                // SAFETY: the handle is live, and both strings end in NUL.
                unsafe { call!(MPI_Info_set(info.0, key.as_ptr(), value.as_ptr()))? };
            }
        }
        Ok(info)
    }

    pub fn to_hints(&self) -> Hints {
        let flag = |key| self.get(key)?.parse().ok();
        Hints {
            no_locks: flag(c"no_locks"),
            accumulate_ordering: self
                .get(c"accumulate_ordering")
                .map(|text| AccumulateOrdering::from_text(&text)),
            accumulate_ops: match self.get(c"accumulate_ops").as_deref() {
                Some("same_op") => Some(AccumulateOps::SameOp),
                Some("same_op_no_op") => Some(AccumulateOps::SameOpNoOp),
                _ => None,
            },
            same_size: flag(c"same_size"),
            same_disp_unit: flag(c"same_disp_unit"),
            alloc_shared_noncontig: flag(c"alloc_shared_noncontig"),
        }
    }

    fn get(&self, key: &CStr) -> Option<String> {
        // This is longer than any value of the keys above.
        const MOST_CHARACTERS: usize = 63;
        let mut value = [0u8; MOST_CHARACTERS + 1];
        let mut found = 0;
        let text = value.as_mut_ptr().cast();
        // SAFETY: the handle is live, and `value` has room for that many characters and a NUL.
        unsafe { ffi::MPI_Info_get(self.0, key.as_ptr(), MOST_CHARACTERS as _, text, &mut found) };
        (found != 0).then(|| c_text(&value))
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        if self.0 != shim::INFO_NULL {
            // SAFETY: the handle is live and owned.
            unsafe { ffi::MPI_Info_free(&mut self.0) };
        }
    }
}
