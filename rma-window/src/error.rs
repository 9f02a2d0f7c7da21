//! The crate's error, and its translation from MPI's codes.

use mpi::ffi;
use std::ffi::{CStr, c_int};

/// The result of a call of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A plain value: nothing on it is collective.
///
/// The first six variants are MPI's RMA error classes. Each holds MPI's text for the error, and the
/// call or argument at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// `MPI_ERR_RMA_RANGE`: the access lies outside the target's memory.
    #[error("{0}")]
    Range(String),
    /// `MPI_ERR_RMA_ATTACH`: memory cannot be attached or detached.
    #[error("{0}")]
    Attach(String),
    /// `MPI_ERR_RMA_CONFLICT`: accesses conflict, as when one transfer writes a cell twice.
    #[error("{0}")]
    Conflict(String),
    /// `MPI_ERR_RMA_SYNC`: the open epoch does not allow the call.
    #[error("{0}")]
    Sync(String),
    /// `MPI_ERR_RMA_SHARED`: the members cannot share memory.
    #[error("{0}")]
    Shared(String),
    /// `MPI_ERR_RMA_FLAVOR`: the window's flavour does not allow the call.
    #[error("{0}")]
    Flavor(String),
    /// An argument is invalid, or members disagree where they must agree.
    #[error("{0}")]
    Argument(String),
    /// The call would meet a known bug of this MPI, which the text names.
    #[error("{0}")]
    KnownBug(String),
    /// MPI has been finalised.
    #[error("MPI has been finalised")]
    Finalized,
    /// Any other error from MPI.
    #[error("{text}")]
    Mpi {
        /// MPI's error class.
        class: i32,
        /// MPI's text, and the call that failed.
        text: String,
    },
}

// The codes of the variants that have no class in MPI. MPI's own classes are not negative.
const ARGUMENT_CODE: c_int = -1;
const KNOWN_BUG_CODE: c_int = -2;
const FINALIZED_CODE: c_int = -3;

impl Error {
    /// An error of one of MPI's classes that the crate found before MPI could.
    #[cold]
    pub(crate) fn of_class(class: u32, detail: impl std::fmt::Display) -> Error {
        let class = class as c_int;
        Error::classified(class, format!("{detail}: {}", mpi_text(class)))
    }

    #[cold]
    pub(crate) fn out_of_range(span: usize, offset: usize, len: usize, owner: &str) -> Error {
        let text = format!("{span} elements at offset {offset}, where {owner} has {len}");
        Error::of_class(ffi::MPI_ERR_RMA_RANGE, text)
    }

    #[cold]
    fn from_code(code: c_int, call: &str) -> Error {
        let mut class = code;
        // SAFETY: `code` came from MPI, and `class` is writable.
        unsafe { ffi::MPI_Error_class(code, &mut class) };
        Error::classified(class, format!("{call}: {}", mpi_text(code)))
    }

    fn classified(class: c_int, text: String) -> Error {
        match class as u32 {
            ffi::MPI_ERR_RMA_RANGE => Error::Range(text),
            ffi::MPI_ERR_RMA_ATTACH => Error::Attach(text),
            ffi::MPI_ERR_RMA_CONFLICT => Error::Conflict(text),
            ffi::MPI_ERR_RMA_SYNC => Error::Sync(text),
            ffi::MPI_ERR_RMA_SHARED => Error::Shared(text),
            ffi::MPI_ERR_RMA_FLAVOR => Error::Flavor(text),
            _ => Error::Mpi { class, text },
        }
    }

    /// The variant as a number, for [`Error::decode`] on another rank.
    pub(crate) fn code(&self) -> c_int {
        match self {
            Error::Range(_) => ffi::MPI_ERR_RMA_RANGE as c_int,
            Error::Attach(_) => ffi::MPI_ERR_RMA_ATTACH as c_int,
            Error::Conflict(_) => ffi::MPI_ERR_RMA_CONFLICT as c_int,
            Error::Sync(_) => ffi::MPI_ERR_RMA_SYNC as c_int,
            Error::Shared(_) => ffi::MPI_ERR_RMA_SHARED as c_int,
            Error::Flavor(_) => ffi::MPI_ERR_RMA_FLAVOR as c_int,
            Error::Argument(_) => ARGUMENT_CODE,
            Error::KnownBug(_) => KNOWN_BUG_CODE,
            Error::Finalized => FINALIZED_CODE,
            Error::Mpi { class, .. } => *class,
        }
    }

    /// Rebuilds an error from its [`code`](Self::code) and its text.
    pub(crate) fn decode(code: c_int, text: String) -> Error {
        match code {
            ARGUMENT_CODE => Error::Argument(text),
            KNOWN_BUG_CODE => Error::KnownBug(text),
            FINALIZED_CODE => Error::Finalized,
            class => Error::classified(class, text),
        }
    }
}

fn mpi_text(code: c_int) -> String {
    if mpi::is_finalized() {
        return format!("MPI error {code}");
    }
    let mut text = [0u8; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    // SAFETY: `text` has the room that MPI asks for.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut 0) };
    c_text(&text).trim_end().into()
}

/// The C string at the start of a buffer.
pub(crate) fn c_text(buffer: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(buffer).unwrap_or_default();
    text.to_string_lossy().into_owned()
}

#[inline(always)]
pub(crate) fn check(code: c_int, call: &'static str) -> Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(Error::from_code(code, call)),
    }
}

/// Calls a function of `mpi::ffi`, and turns its code into a [`Result`].
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::error::check(mpi::ffi::$name($($argument),*), stringify!($name))
    };
}
pub(crate) use call;

/// The error of a call that takes a vector, which the caller gets back. Nothing on it is collective.
///
/// `?` turns it into an [`Error`].
#[derive(thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Rejected<T> {
    /// Why the call failed.
    pub error: Error,
    /// The caller's memory, unchanged.
    pub memory: Vec<T>,
}

impl<T> std::fmt::Debug for Rejected<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.error.fmt(formatter)
    }
}

impl<T> From<Rejected<T>> for Error {
    fn from(rejected: Rejected<T>) -> Error {
        rejected.error
    }
}
