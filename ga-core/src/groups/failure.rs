//! Giving every rank the error that one of them met.

#![forbid(unsafe_code)]

use crate::values::error::{engine, fieldless, file_error};
use crate::values::origin::{Fieldless, Origin};
use crate::{Error, Group, Result};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

/// Every kind that a file can give, in an order that all ranks share.
fn kinds() -> impl Iterator<Item = ErrorKind> {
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

const FIELDLESS: [(Fieldless, Error); 4] = [
    (Fieldless::Singular, Error::Singular),
    (Fieldless::NotPositiveDefinite, Error::NotPositiveDefinite),
    (Fieldless::NotFinite, Error::NotFinite),
    (Fieldless::NoConvergence, Error::NoConvergence),
];

/// An error as a tag and its numbers, a text, and a path.
fn encode(error: Error) -> ([i128; 4], String, OsString) {
    let numbers = match error {
        Error::File {
            path, cause, kind, ..
        } => {
            let kind = kinds().position(|known| known == kind).unwrap_or(0);
            return ([1, kind as i128, 0, 0], cause, path.into());
        }
        Error::BadArgument(_) | Error::ShapeMismatch { .. } => [2, 0, 0, 0],
        Error::OutOfBounds {
            axis, index, len, ..
        } => [3, axis as i128, index, len as i128],
        Error::NoRoomForCopy { bytes, .. } => [4, bytes as i128, 0, 0],
        Error::TooLargeToGather { bytes, .. } => [5, bytes as i128, 0, 0],
        _ => (FIELDLESS.iter().position(|(_, known)| *known == error))
            .map_or([0; 4], |at| [6, at as i128, 0, 0]),
    };
    (numbers, error.to_string(), OsString::new())
}

fn decode([tag, first, index, len]: [i128; 4], text: String, path: OsString) -> Error {
    let first = first as usize;
    let origin = Origin::here();
    match tag {
        1 => Error::File {
            path: path.into(),
            cause: text,
            kind: kinds().nth(first).unwrap_or(ErrorKind::Other),
            origin,
        },
        2 => Error::BadArgument(text),
        3 => Error::OutOfBounds {
            axis: first,
            index,
            len: len as usize,
            origin,
        },
        4 => Error::NoRoomForCopy {
            bytes: first,
            origin,
        },
        5 => Error::TooLargeToGather {
            bytes: first,
            origin,
        },
        6 => fieldless(FIELDLESS[first].0),
        _ => Error::Runtime(text),
    }
}

impl Group {
    /// This rank's value if no rank has an error, and otherwise the error of the first. Collective.
    pub(crate) fn all_ok<V>(&self, outcome: Result<V>) -> Result<V> {
        let own = if outcome.is_err() {
            self.rank()
        } else {
            usize::MAX
        };
        self.unless_failed(self.all_reduce(own, usize::min)?, outcome)
    }

    /// `outcome`, or the error of `rank` unless that is `usize::MAX`. Collective in the second case.
    pub(crate) fn unless_failed<V>(&self, rank: usize, outcome: Result<V>) -> Result<V> {
        match rank {
            usize::MAX => outcome,
            _ => Err(self.error_of(rank, outcome.err())?),
        }
    }

    fn error_of(&self, rank: usize, own: Option<Error>) -> Result<Error> {
        let (numbers, text, path) = own.map(encode).unwrap_or_default();
        let (numbers, mut text) = (self.broadcast(rank, numbers)?, self.text_of(rank, text)?);
        if rank != 0 {
            text += &format!(" (on rank {rank})");
        }
        Ok(decode(
            numbers,
            text,
            OsString::from_vec(self.bytes_of(rank, path.into_vec())?),
        ))
    }

    /// [`all_ok`](Self::all_ok) for work on the file at `path`.
    pub(crate) fn all_succeed<V>(&self, path: &Path, outcome: io::Result<V>) -> Result<V> {
        self.all_ok(outcome.map_err(|error| file_error(path, &error)))
    }

    /// Runs `step` on rank 0, and gives all its error. Collective.
    pub(crate) fn on_first<V>(
        &self,
        path: &Path,
        step: impl FnOnce() -> io::Result<V>,
    ) -> Result<Option<V>> {
        self.all_succeed(path, (self.rank() == 0).then(step).transpose())
    }

    /// The `bytes` of rank `root`. Collective.
    pub(crate) fn bytes_of(&self, root: usize, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        bytes.resize(self.broadcast(root, bytes.len())?, 0);
        self.engine.broadcast(root, &mut bytes).map_err(engine)?;
        Ok(bytes)
    }

    /// The `text` of rank `root`. Collective.
    pub(crate) fn text_of(&self, root: usize, text: String) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes_of(root, text.into())?).into())
    }
}
