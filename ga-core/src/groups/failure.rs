//! Giving every rank the error that one rank met.

#![forbid(unsafe_code)]

use crate::values::error::{engine, fieldless, file_error};
use crate::values::origin::{Fieldless, Origin};
use crate::{Error, Group, Result};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::Path;

/// Stands in place of the rank that failed, when no rank did. It is greater than every rank.
const NO_FAILURE: usize = usize::MAX;

/// Every kind of error that work on a file can give, in an order that all ranks share.
fn file_error_kinds() -> impl Iterator<Item = ErrorKind> {
    let of_linux = (1..256).map(|number| io::Error::from_raw_os_error(number).kind());
    [
        ErrorKind::Other,
        ErrorKind::InvalidData,
        ErrorKind::UnexpectedEof,
        ErrorKind::WriteZero,
    ]
    .into_iter()
    .chain(of_linux)
}

/// An error in the form in which it is sent to the other ranks. It travels as JSON, as the engine's
/// errors do.
#[derive(Serialize, Deserialize)]
enum SentError {
    File {
        path: OsString,
        cause: String,
        /// The position of the error's kind in [`file_error_kinds`].
        kind: usize,
    },
    /// The message of a bad argument, or of a mismatch of shapes.
    BadArgument(String),
    OutOfBounds {
        axis: usize,
        index: i128,
        len: usize,
    },
    NoRoomForCopy {
        bytes: usize,
    },
    TooLargeToGather {
        bytes: usize,
    },
    Fieldless(Fieldless),
    /// The message of any other error.
    Runtime(String),
}

impl SentError {
    /// Unless `sender` is rank 0, any text in the error ends by naming that rank.
    fn new(error: Error, sender: usize) -> SentError {
        let with_sender = |text: String| match sender {
            0 => text,
            _ => format!("{text} (on rank {sender})"),
        };
        match error {
            Error::File {
                path, cause, kind, ..
            } => SentError::File {
                path: path.into(),
                cause: with_sender(cause),
                kind: file_error_kinds()
                    .position(|known| known == kind)
                    .unwrap_or(0),
            },
            Error::BadArgument(_) | Error::ShapeMismatch { .. } => {
                SentError::BadArgument(with_sender(error.to_string()))
            }
            Error::OutOfBounds {
                axis, index, len, ..
            } => SentError::OutOfBounds { axis, index, len },
            Error::NoRoomForCopy { bytes, .. } => SentError::NoRoomForCopy { bytes },
            Error::TooLargeToGather { bytes, .. } => SentError::TooLargeToGather { bytes },
            Error::Singular => SentError::Fieldless(Fieldless::Singular),
            Error::NotPositiveDefinite => SentError::Fieldless(Fieldless::NotPositiveDefinite),
            Error::NotFinite => SentError::Fieldless(Fieldless::NotFinite),
            Error::NoConvergence => SentError::Fieldless(Fieldless::NoConvergence),
            _ => SentError::Runtime(with_sender(error.to_string())),
        }
    }

    fn into_error(self) -> Error {
        let origin = Origin::here();
        match self {
            SentError::File { path, cause, kind } => Error::File {
                path: path.into(),
                cause,
                kind: file_error_kinds().nth(kind).unwrap_or(ErrorKind::Other),
                origin,
            },
            SentError::BadArgument(text) => Error::BadArgument(text),
            SentError::OutOfBounds { axis, index, len } => Error::OutOfBounds {
                axis,
                index,
                len,
                origin,
            },
            SentError::NoRoomForCopy { bytes } => Error::NoRoomForCopy { bytes, origin },
            SentError::TooLargeToGather { bytes } => Error::TooLargeToGather { bytes, origin },
            SentError::Fieldless(which) => fieldless(which),
            SentError::Runtime(text) => Error::Runtime(text),
        }
    }
}

impl Group {
    /// This rank's value if no rank has an error. Otherwise every rank gets the error of the lowest
    /// rank that failed. Collective.
    ///
    /// Call this after local or one-sided work that can fail, so that no rank goes on to the next
    /// collective call alone.
    pub fn all_ok<V>(&self, outcome: Result<V>) -> Result<V> {
        let first_failed = self.all_reduce(self.rank_if_failed(&outcome), usize::min)?;
        self.unless_failed(first_failed, outcome)
    }

    /// This rank if `outcome` is an error, and otherwise [`NO_FAILURE`]. So the minimum over all
    /// ranks is the lowest rank that failed.
    pub(crate) fn rank_if_failed<V>(&self, outcome: &Result<V>) -> usize {
        if outcome.is_err() {
            self.rank()
        } else {
            NO_FAILURE
        }
    }

    /// `outcome` if `failed_rank` is [`NO_FAILURE`]. Otherwise the call is collective, and returns
    /// the error of `failed_rank`.
    pub(crate) fn unless_failed<V>(&self, failed_rank: usize, outcome: Result<V>) -> Result<V> {
        if failed_rank == NO_FAILURE {
            return outcome;
        }
        Err(self.broadcast_error(failed_rank, outcome.err())?)
    }

    /// The error that rank `root` passes as `own_error`. Collective.
    fn broadcast_error(&self, root: usize, own_error: Option<Error>) -> Result<Error> {
        let encode = |error| serde_json::to_vec(&SentError::new(error, root)).expect("plain data");
        let bytes = self.bytes_of(root, own_error.map(encode).unwrap_or_default())?;
        let sent: SentError = serde_json::from_slice(&bytes).expect("the root has an error");
        Ok(sent.into_error())
    }

    /// [`all_ok`](Self::all_ok) for work on the file at `path`.
    pub(crate) fn all_succeed<V>(&self, path: &Path, outcome: io::Result<V>) -> Result<V> {
        self.all_ok(outcome.map_err(|error| file_error(path, &error)))
    }

    /// Runs `step` on rank 0 only, so the other ranks get `None`. If `step` fails, every rank gets
    /// the error. Collective.
    pub(crate) fn on_first<V>(
        &self,
        path: &Path,
        step: impl FnOnce() -> io::Result<V>,
    ) -> Result<Option<V>> {
        let outcome = (self.rank() == 0).then(step).transpose();
        self.all_succeed(path, outcome)
    }

    /// The `bytes` of rank `root`. Collective.
    pub(crate) fn bytes_of(&self, root: usize, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let len = self.broadcast(root, bytes.len())?;
        bytes.resize(len, 0);
        self.engine.broadcast(root, &mut bytes).map_err(engine)?;
        Ok(bytes)
    }

    /// The `text` of rank `root`. Collective.
    pub(crate) fn text_of(&self, root: usize, text: String) -> Result<String> {
        let bytes = self.bytes_of(root, text.into())?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}
