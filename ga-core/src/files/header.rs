//! The header of a `.npy` file.

#![forbid(unsafe_code)]

use super::decoder::{Decoder, NATIVE};
use crate::values::error::file_error;
use crate::{Element, Group, MAX_AXES, Result};
use ndarray::Dimension;
use ndarray_npy::npy::header::{Header, Layout, ReadHeaderError};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// The first bytes of every `.npy` file.
pub(super) const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// The bytes before the header's text: the magic, two bytes for the version, and the text's length. The
/// length takes two bytes in version 1, and four bytes in later versions.
const SHORT_PREAMBLE: usize = 10;
const LONG_PREAMBLE: usize = 12;

/// The most bytes of a header's text. NumPy's own reader stops at a tenth of this.
const LONGEST_HEADER: u64 = 100_000;
/// The most brackets that may be open at once in a header's text.
const DEEPEST_HEADER: u32 = 6;

/// What a `.npy` file holds, from [`Group::npy_header`] or [`NpzReader::header`](crate::NpzReader::header).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NpyHeader {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// NumPy's description of an element, such as `<f8`.
    pub dtype: String,
    /// Whether the first axis is the fastest.
    pub fortran_order: bool,
    /// Where the data start in the file.
    pub(super) offset: u64,
    /// The number of bytes that the file holds after its header.
    held: u64,
}

/// The start of a `.npy` file, as rank 0 has read it.
#[derive(Default)]
pub(super) struct RawHeader {
    /// The result of [`header_bytes`].
    pub bytes: Vec<u8>,
    pub file_len: u64,
}

/// An array in a file, whose header has been checked against the array that will load it.
pub(super) struct StoredArray {
    pub header: NpyHeader,
    pub decoder: Decoder,
}

fn invalid<V>(cause: String) -> io::Result<V> {
    Err(io::Error::new(ErrorKind::InvalidData, cause))
}

fn truncated<V>(cause: &str) -> io::Result<V> {
    Err(io::Error::new(
        ErrorKind::UnexpectedEof,
        format!("the file is truncated: {cause}"),
    ))
}

/// The header of an array of `T` in C order.
pub(super) fn encode<T: Element>(shape: &[usize]) -> Vec<u8> {
    let dtype = format!("'{NATIVE}{}'", T::NUMPY);
    let header = Header {
        type_descriptor: dtype.parse().expect("a Python string"),
        layout: Layout::Standard,
        shape: shape.into(),
    };
    header.to_bytes().expect("a short header")
}

/// Reads a file from its start to the end of its header.
///
/// This limits the header's length and its depth of brackets, because the parser would trust both.
pub(super) fn header_bytes(file: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(LONG_PREAMBLE as u64).read_to_end(&mut bytes)?;
    let text_start;
    let len: u64;
    match *bytes.strip_prefix(MAGIC).unwrap_or_default() {
        [1, _minor_version, a, b, ..] => {
            text_start = SHORT_PREAMBLE;
            len = u16::from_le_bytes([a, b]).into();
        }
        [2 | 3, _minor_version, a, b, c, d] => {
            text_start = LONG_PREAMBLE;
            len = u32::from_le_bytes([a, b, c, d]).into();
        }
        // The parser will say what is wrong with this file.
        _ => return Ok(bytes),
    }
    if len > LONGEST_HEADER {
        return invalid(format!(
            "its header claims {len} bytes, and the limit is {LONGEST_HEADER}"
        ));
    }
    let unread = (text_start as u64 + len).saturating_sub(LONG_PREAMBLE as u64);
    file.take(unread).read_to_end(&mut bytes)?;
    if nests_too_deeply(&bytes[text_start..]) {
        return invalid(format!(
            "its header nests more than {DEEPEST_HEADER} brackets"
        ));
    }
    Ok(bytes)
}

fn nests_too_deeply(text: &[u8]) -> bool {
    let mut depth = 0_u32;
    for byte in text {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > DEEPEST_HEADER {
            return true;
        }
    }
    false
}

/// Replaces the `L` in a length such as `3L` with a space.
///
/// Python 2 wrote lengths in that way. A header of plain numbers has no other `L` after a digit.
fn without_long_marks(header: &[u8]) -> Vec<u8> {
    let mut header = header.to_vec();
    for at in LONG_PREAMBLE..header.len() {
        if header[at] == b'L' && header[at - 1].is_ascii_digit() {
            header[at] = b' ';
        }
    }
    header
}

impl Group {
    /// Rank 0 runs `read`, and every rank parses the header that rank 0 has read. Collective.
    pub(super) fn share_header(
        &self,
        path: &Path,
        read: impl FnOnce() -> io::Result<RawHeader>,
    ) -> Result<NpyHeader> {
        let raw = self.on_first(path, read)?.unwrap_or_default();
        let bytes = self.bytes_of(0, raw.bytes)?;
        let file_len = self.broadcast(0, raw.file_len)?;
        NpyHeader::parse(&bytes, file_len).map_err(|error| file_error(path, &error))
    }

    /// Checks that the array with this `header` can load as an array of `T` and `D`. Collective.
    pub(super) fn check_header<T: Element, D: Dimension>(
        &self,
        path: &Path,
        header: NpyHeader,
    ) -> Result<StoredArray> {
        let decoder = header.decoder::<T>(D::NDIM);
        let decoder = self.all_succeed(path, decoder)?;
        Ok(StoredArray { header, decoder })
    }
}

impl NpyHeader {
    fn parse(bytes: &[u8], file_len: u64) -> io::Result<NpyHeader> {
        let header = match Header::from_reader(&mut &without_long_marks(bytes)[..]) {
            Ok(header) => header,
            Err(ReadHeaderError::Io(_)) => return truncated("its header does not end"),
            Err(error) => return invalid(format!("not a .npy file: {error}")),
        };
        let dtype = &header.type_descriptor;
        Ok(NpyHeader {
            dtype: dtype.as_string().cloned().unwrap_or(dtype.to_string()),
            fortran_order: header.layout.is_fortran(),
            shape: header.shape,
            offset: bytes.len() as u64,
            held: file_len.saturating_sub(bytes.len() as u64),
        })
    }

    /// The decoder for the data, if they are whole and suit an array of `T` with that many `axes`.
    fn decoder<T: Element>(&self, axes: Option<usize>) -> io::Result<Decoder> {
        let found = &self.dtype;
        let wanted = T::NUMPY;
        let Some(decoder) = Decoder::new(found, &self.shape, self.fortran_order) else {
            // A record's type is a list of fields, which needs no quotes.
            let found = if found.starts_with('[') {
                found.clone()
            } else {
                format!("'{found}'")
            };
            return invalid(format!(
                "wrong type: the file holds {found}, but the array holds '{NATIVE}{wanted}', \
                 so convert it first with NumPy's astype('{wanted}')"
            ));
        };
        let shape = &self.shape;
        let ndim = shape.len();
        if axes.is_some_and(|axes| axes != ndim) || ndim > MAX_AXES {
            let axes = axes.map_or(format!("at most {MAX_AXES}"), |axes| axes.to_string());
            return invalid(format!(
                "wrong rank: the file has {ndim} axes, {shape:?}, but the array has {axes}"
            ));
        }
        let mut bytes = decoder.bytes() as u128;
        for &len in shape {
            bytes = bytes.saturating_mul(len as u128);
        }
        let held = self.held;
        if u128::from(held) < bytes {
            return truncated(&format!(
                "shape {shape:?} needs {bytes} bytes of data, but it holds {held}"
            ));
        }
        Ok(decoder)
    }
}
