//! Giving every rank the error that one rank met.

#![forbid(unsafe_code)]

use crate::values::error::{engine, fieldless, file_error};
use crate::values::origin::{Fieldless, Origin};
use crate::{Error, Group, Result};
use bytemuck::{Pod, Zeroable};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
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

const FIELDLESS: [(Fieldless, Error); 4] = [
    (Fieldless::Singular, Error::Singular),
    (Fieldless::NotPositiveDefinite, Error::NotPositiveDefinite),
    (Fieldless::NotFinite, Error::NotFinite),
    (Fieldless::NoConvergence, Error::NoConvergence),
];

/// Which variant of [`Error`] the ranks rebuild, and what [`Header::detail`] holds for it.
#[derive(Clone, Copy)]
enum Tag {
    /// Any error that has no tag of its own. Only its message is kept.
    Runtime = 0,
    /// The detail is the position of the error's kind in [`file_error_kinds`].
    File = 1,
    /// A bad argument or a mismatch of shapes. Only its message is kept.
    BadArgument = 2,
    /// The detail is the axis.
    OutOfBounds = 3,
    /// The detail is the number of bytes.
    NoRoomForCopy = 4,
    /// The detail is the number of bytes.
    TooLargeToGather = 5,
    /// The detail is the position of the error in [`FIELDLESS`].
    Fieldless = 6,
}

impl Tag {
    fn from_number(number: i128) -> Tag {
        let tags = [
            Tag::File,
            Tag::BadArgument,
            Tag::OutOfBounds,
            Tag::NoRoomForCopy,
            Tag::TooLargeToGather,
            Tag::Fieldless,
        ];
        let tag = tags.into_iter().find(|&tag| tag as i128 == number);
        tag.unwrap_or(Tag::Runtime)
    }
}

/// The part of an error that has a fixed size, so that one broadcast carries it.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Header {
    /// The number of a [`Tag`].
    tag: i128,
    /// A number whose meaning depends on the tag.
    detail: i128,
    /// For [`Tag::OutOfBounds`], the index.
    index: i128,
    /// For [`Tag::OutOfBounds`], the length of the axis.
    axis_len: i128,
}

impl Header {
    fn new(tag: Tag, detail: usize) -> Header {
        Header {
            tag: tag as i128,
            detail: detail as i128,
            ..Header::default()
        }
    }
}

/// An error in the form in which it is sent to the other ranks.
#[derive(Default)]
struct EncodedError {
    header: Header,
    /// The cause of a file's error, or the whole message of any other error.
    text: String,
    /// Empty unless the tag is [`Tag::File`].
    path: OsString,
}

fn encode(error: Error) -> EncodedError {
    let header = match error {
        Error::File {
            path, cause, kind, ..
        } => {
            let position = file_error_kinds().position(|known| known == kind);
            return EncodedError {
                header: Header::new(Tag::File, position.unwrap_or(0)),
                text: cause,
                path: path.into(),
            };
        }
        Error::BadArgument(_) | Error::ShapeMismatch { .. } => Header::new(Tag::BadArgument, 0),
        Error::OutOfBounds {
            axis, index, len, ..
        } => Header {
            index,
            axis_len: len as i128,
            ..Header::new(Tag::OutOfBounds, axis)
        },
        Error::NoRoomForCopy { bytes, .. } => Header::new(Tag::NoRoomForCopy, bytes),
        Error::TooLargeToGather { bytes, .. } => Header::new(Tag::TooLargeToGather, bytes),
        _ => match FIELDLESS.iter().position(|(_, known)| *known == error) {
            Some(position) => Header::new(Tag::Fieldless, position),
            None => Header::new(Tag::Runtime, 0),
        },
    };
    EncodedError {
        header,
        text: error.to_string(),
        path: OsString::new(),
    }
}

fn decode(EncodedError { header, text, path }: EncodedError) -> Error {
    let detail = header.detail as usize;
    let origin = Origin::here();
    match Tag::from_number(header.tag) {
        Tag::Runtime => Error::Runtime(text),
        Tag::File => Error::File {
            path: path.into(),
            cause: text,
            kind: file_error_kinds().nth(detail).unwrap_or(ErrorKind::Other),
            origin,
        },
        Tag::BadArgument => Error::BadArgument(text),
        Tag::OutOfBounds => Error::OutOfBounds {
            axis: detail,
            index: header.index,
            len: header.axis_len as usize,
            origin,
        },
        Tag::NoRoomForCopy => Error::NoRoomForCopy {
            bytes: detail,
            origin,
        },
        Tag::TooLargeToGather => Error::TooLargeToGather {
            bytes: detail,
            origin,
        },
        Tag::Fieldless => {
            let (which, _) = FIELDLESS[detail];
            fieldless(which)
        }
    }
}

impl Group {
    /// This rank's value if no rank has an error. Otherwise every rank gets the error of the lowest
    /// rank that failed. Collective.
    pub(crate) fn all_ok<V>(&self, outcome: Result<V>) -> Result<V> {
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
        let own = own_error.map(encode).unwrap_or_default();
        let header = self.broadcast(root, own.header)?;
        let mut text = self.text_of(root, own.text)?;
        if root != 0 {
            text += &format!(" (on rank {root})");
        }
        let path = OsString::from_vec(self.bytes_of(root, own.path.into_vec())?);
        Ok(decode(EncodedError { header, text, path }))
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
