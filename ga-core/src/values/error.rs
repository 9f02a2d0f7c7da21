//! What can go wrong.

#![forbid(unsafe_code)]

use std::io;
use std::path::{Path, PathBuf};

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. It has changed nothing, and a collective call fails on every rank.
///
/// `Debug` prints the message too, as that is what `main` and `unwrap` show.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// An index, or an end of a range, lies outside its axis.
    #[error("index {index} is out of bounds for axis {axis}, of length {len}")]
    #[non_exhaustive]
    OutOfBounds {
        axis: usize,
        index: i128,
        len: usize,
    },

    /// Two shapes do not fit together.
    #[error("shape mismatch: expected {expected:?}, found {found:?}")]
    #[non_exhaustive]
    ShapeMismatch {
        expected: Vec<usize>,
        found: Vec<usize>,
    },

    /// An array's size in bytes, ghost cells included, does not fit in an `isize`.
    #[error("the size of an array of shape {shape:?} with {element_bytes}-byte elements overflows")]
    #[non_exhaustive]
    Overflow {
        shape: Vec<usize>,
        element_bytes: usize,
    },

    /// An array does not fit. `rank` counts in the world, and `wanted` is the sum over its host.
    #[error(
        "out of memory on the host of rank {rank}: {wanted} bytes wanted, {available} bytes available"
    )]
    #[non_exhaustive]
    OutOfMemory {
        rank: usize,
        wanted: u64,
        available: u64,
    },

    /// The result of a get does not fit in this process.
    #[error("out of memory: no room for a local copy of {bytes} bytes")]
    #[non_exhaustive]
    NoRoomForCopy { bytes: usize },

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
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        path: PathBuf,
        cause: String,
        kind: io::ErrorKind,
    },

    /// The program's own `io::Error`, which `?` has converted. No call of this crate returns it.
    #[error("{cause}")]
    #[non_exhaustive]
    Io { cause: String, kind: io::ErrorKind },

    /// A matrix is singular or lacks full rank, as far as double precision can tell.
    #[error("the matrix is singular to working precision")]
    Singular,

    /// A matrix that must be positive definite is not.
    #[error("the matrix is not positive definite")]
    NotPositiveDefinite,

    /// A matrix that is to be factorised, or a right-hand side, holds an infinity or a NaN.
    #[error("an element is infinite or NaN")]
    NotFinite,

    /// An eigensolver gave up.
    #[error("the eigenvalues did not converge")]
    NoConvergence,

    /// Rank 0 has no room for a whole matrix, or for the workspace that factorises it.
    #[error(
        "the matrix is too large to gather: rank 0 has no room for {bytes} bytes, so use the feature `scalapack`"
    )]
    #[non_exhaustive]
    TooLargeToGather { bytes: usize },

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
        let (cause, kind) = (error.to_string(), error.kind());
        Error::Io { cause, kind }
    }
}

pub(crate) fn file_error(path: &Path, error: &io::Error) -> Error {
    let (path, cause, kind) = (path.into(), error.to_string(), error.kind());
    Error::File { path, cause, kind }
}

/// Not a `From`, so that the engine's types stay out of this crate's interface.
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
        },
        rma_engine::Error::BadRank { .. } => Error::BadArgument(error.to_string()),
        other => Error::Runtime(other.to_string()),
    }
}

#[inline]
pub(crate) fn same_shape(expected: &[usize], found: &[usize]) -> Result<()> {
    // A loop, since `==` calls `memcmp`, which costs a small transfer a tenth of its time.
    if expected.iter().eq(found) {
        return Ok(());
    }
    Err(Error::ShapeMismatch {
        expected: expected.into(),
        found: found.into(),
    })
}

/// Returns [`Error::BadArgument`].
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::Error::BadArgument(format!($($message)*)))
    };
}
pub(crate) use refuse;

pub(crate) fn require_square(shape: &[usize]) -> Result<()> {
    if shape[0] != shape[1] {
        refuse!("a matrix of shape {shape:?} is not square");
    }
    Ok(())
}
