//! What can go wrong.

#![forbid(unsafe_code)]

use super::origin::{Fieldless, Origin};
use std::io;
use std::path::{Path, PathBuf};

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A collective call fails on every rank.
///
/// A call that is refused for its arguments, or for lack of memory, has changed nothing. After
/// [`Runtime`](Self::Runtime), or a file that fails while it is read, a write may have been done in part.
///
/// The message ends with the call, and the program's file and line. `Debug` prints the message too, as
/// that is what `main` and `unwrap` show.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// An index, or an end of a range, lies outside its axis.
    #[error("index {index} is out of bounds for axis {axis}, of length {len}{origin}")]
    #[non_exhaustive]
    OutOfBounds {
        axis: usize,
        index: i128,
        len: usize,
        origin: Origin,
    },

    /// Two shapes do not fit together. In a contraction, `detail` names the index.
    #[error("shape mismatch: {detail}expected {expected:?}, found {found:?}{origin}")]
    #[non_exhaustive]
    ShapeMismatch {
        expected: Vec<usize>,
        found: Vec<usize>,
        detail: Box<str>,
        origin: Origin,
    },

    /// An array's size in bytes, ghost cells included, does not fit in an `isize`.
    #[error(
        "the size of an array of shape {shape:?} with {element_bytes}-byte elements overflows{origin}"
    )]
    #[non_exhaustive]
    Overflow {
        shape: Vec<usize>,
        element_bytes: usize,
        origin: Origin,
    },

    /// An array does not fit. `rank` counts in the world, and `wanted` is the sum over its host.
    #[error(
        "out of memory on the host of rank {rank}: {wanted} bytes wanted, {available} bytes available{origin}"
    )]
    #[non_exhaustive]
    OutOfMemory {
        rank: usize,
        wanted: u64,
        available: u64,
        origin: Origin,
    },

    /// The result of a get, or a rank's part of a sparse matrix, does not fit in the process.
    #[error("out of memory: no room for a local copy of {bytes} bytes{origin}")]
    #[non_exhaustive]
    NoRoomForCopy { bytes: usize, origin: Origin },

    /// Ranks made different collective calls, or passed different arrays, patches or layouts.
    #[error("the ranks disagree: rank 0 called {first}, but rank {rank} called {other}")]
    #[non_exhaustive]
    Disagreement {
        first: String,
        rank: usize,
        other: String,
    },

    /// An argument makes no sense.
    #[error("{0}")]
    BadArgument(String),

    /// A file could not be saved or loaded. Its `kind` is `InvalidData` for a wrong format or type, and
    /// `UnexpectedEof` if it is truncated.
    #[error("{}: {cause}{origin}", path.display())]
    #[non_exhaustive]
    File {
        path: PathBuf,
        cause: String,
        kind: io::ErrorKind,
        origin: Origin,
    },

    /// The program's own `io::Error`, which `?` has converted. No call of this crate returns it.
    #[error("{cause}")]
    #[non_exhaustive]
    Io { cause: String, kind: io::ErrorKind },

    /// A matrix is singular, as far as double precision can tell.
    #[error("the matrix is singular to working precision{}", Fieldless::Singular.last_origin())]
    Singular,

    /// A matrix that must be positive definite is not.
    #[error("the matrix is not positive definite{}", Fieldless::NotPositiveDefinite.last_origin())]
    NotPositiveDefinite,

    /// A matrix that is to be factorised, or a right-hand side, holds an infinity or a NaN.
    #[error("an element is infinite or NaN{}", Fieldless::NotFinite.last_origin())]
    NotFinite,

    /// The search for eigenvalues or singular values gave up.
    #[error("the eigenvalues or singular values did not converge{}", Fieldless::NoConvergence.last_origin())]
    NoConvergence,

    /// A solution overflows, or its backward error stays large.
    #[error(
        "the solution overflows, or does not satisfy the equations to working precision{origin}"
    )]
    #[non_exhaustive]
    Inaccurate { origin: Origin },

    /// Rank 0 has no room for a whole matrix, or for the workspace that factorises it.
    #[error(
        "the matrix is too large to gather: rank 0 has no room for {bytes} bytes, so use the feature `scalapack`{origin}"
    )]
    #[non_exhaustive]
    TooLargeToGather { bytes: usize, origin: Origin },

    /// The runtime could not start, has stopped, or was refused something by Linux or MPI.
    #[error("{0}")]
    Runtime(String),
}

impl std::fmt::Debug for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        std::fmt::Display::fmt(self, out)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Io {
            cause: error.to_string(),
            kind: error.kind(),
        }
    }
}

pub(crate) fn file_error(path: &Path, error: &io::Error) -> Error {
    Error::File {
        path: path.into(),
        cause: error.to_string(),
        kind: error.kind(),
        origin: Origin::here(),
    }
}

#[cold]
pub(crate) fn bad_argument(cause: impl std::fmt::Display) -> Error {
    Error::BadArgument(format!("{cause}{}", Origin::here()))
}

#[cold]
pub(crate) fn runtime_error(cause: impl std::fmt::Display) -> Error {
    Error::Runtime(format!("{cause}{}", Origin::here()))
}

#[cold]
pub(crate) fn no_room(bytes: usize) -> Error {
    let origin = Origin::here();
    Error::NoRoomForCopy { bytes, origin }
}

#[cold]
pub(crate) fn overflow(shape: &[usize], element_bytes: usize) -> Error {
    Error::Overflow {
        shape: shape.into(),
        element_bytes,
        origin: Origin::here(),
    }
}

/// Makes an error that has no fields, and notes the current call for the error's message.
#[cold]
pub(crate) fn fieldless(which: Fieldless) -> Error {
    which.note_origin();
    match which {
        Fieldless::Singular => Error::Singular,
        Fieldless::NotPositiveDefinite => Error::NotPositiveDefinite,
        Fieldless::NotFinite => Error::NotFinite,
        Fieldless::NoConvergence => Error::NoConvergence,
    }
}

/// Converts an error of the engine. A `From` would put the engine's types in this crate's interface.
#[cold]
pub(crate) fn engine(error: rma_engine::Error) -> Error {
    match error {
        rma_engine::Error::OutOfMemory {
            rank,
            wanted,
            available,
            ..
        } => Error::OutOfMemory {
            rank: rank.index(),
            wanted,
            available,
            origin: Origin::here(),
        },
        rma_engine::Error::BadRank { .. } => bad_argument(error),
        other => runtime_error(other),
    }
}

#[inline]
pub(crate) fn same_shape(expected: &[usize], found: &[usize]) -> Result<()> {
    // Comparing the slices with `==` would call `memcmp`, which takes a tenth of the time of a
    // small transfer.
    if expected.iter().eq(found) {
        return Ok(());
    }
    Err(shape_mismatch(expected, found, ""))
}

#[cold]
pub(crate) fn shape_mismatch(expected: &[usize], found: &[usize], detail: &str) -> Error {
    Error::ShapeMismatch {
        expected: expected.into(),
        found: found.into(),
        detail: detail.into(),
        origin: Origin::here(),
    }
}

/// Returns from the enclosing function with an [`Error::BadArgument`]. Takes what `format!` takes.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::values::error::bad_argument(format!($($message)*)))
    };
}
pub(crate) use refuse;

pub(crate) fn require_square(shape: &[usize]) -> Result<()> {
    if shape[0] != shape[1] {
        refuse!("a matrix of shape {shape:?} is not square");
    }
    Ok(())
}
