//! The header of a `.npy` file.

#![forbid(unsafe_code)]

use super::decoder::{Decoder, NATIVE};
use crate::values::error::file_error;
use crate::{Element, Group, MAX_AXES, Result};
use ndarray_npy::npy::header::{Header, Layout, ReadHeaderError};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// NumPy's own reader stops at a tenth of this.
const LONGEST_HEADER: u64 = 100_000;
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
    /// The bytes of the header, and of the data after it.
    pub(super) offset: u64,
    held: u64,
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
    let header = Header {
        type_descriptor: (format!("'{NATIVE}{}'", T::NUMPY).parse()).expect("a Python string"),
        layout: Layout::Standard,
        shape: shape.into(),
    };
    header.to_bytes().expect("a short header")
}

/// The start of a file, to the end of its header. The parser trusts a header's length and depth.
pub(super) fn header_bytes(file: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(12).read_to_end(&mut bytes)?;
    let (start, len): (u64, u64) = match *bytes.strip_prefix(b"\x93NUMPY").unwrap_or_default() {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [2 | 3, _, a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]).into()),
        _ => return Ok(bytes),
    };
    if len > LONGEST_HEADER {
        return invalid(format!(
            "its header claims {len} bytes, and the limit is {LONGEST_HEADER}"
        ));
    }
    file.take((start + len).saturating_sub(12))
        .read_to_end(&mut bytes)?;
    let mut depths = bytes
        .iter()
        .skip(start as usize)
        .scan(0_u32, |depth, byte| {
            *depth += u32::from(b"([{".contains(byte));
            *depth = depth.saturating_sub(b")]}".contains(byte).into());
            Some(*depth)
        });
    if depths.any(|depth| depth > DEEPEST_HEADER) {
        return invalid(format!(
            "its header nests more than {DEEPEST_HEADER} brackets"
        ));
    }
    Ok(bytes)
}

/// Python 2 wrote a length as `3L`. A header of plain numbers has no other `L` after a digit.
fn without_long_marks(header: &[u8]) -> Vec<u8> {
    const BEFORE_THE_TEXT: usize = 12;
    let mut header = header.to_vec();
    for at in BEFORE_THE_TEXT..header.len() {
        if header[at] == b'L' && header[at - 1].is_ascii_digit() {
            header[at] = b' ';
        }
    }
    header
}

impl Group {
    /// Rank 0 runs `read`, which gives a file's [`header_bytes`] and length. Collective.
    pub(super) fn share_header(
        &self,
        path: &Path,
        read: impl FnOnce() -> io::Result<(Vec<u8>, u64)>,
    ) -> Result<NpyHeader> {
        let (bytes, len) = self.on_first(path, read)?.unwrap_or_default();
        let (bytes, len) = (self.bytes_of(0, bytes)?, self.broadcast(0, len)?);
        NpyHeader::parse(&bytes, len).map_err(|error| file_error(path, &error))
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

    /// Checks that the data are whole, and suit an array of `T` with that many `axes`.
    pub(super) fn decoder<T: Element>(&self, axes: Option<usize>) -> io::Result<Decoder> {
        let (found, wanted) = (&self.dtype, T::NUMPY);
        let Some(decoder) = Decoder::new(found, &self.shape, self.fortran_order) else {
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
        let (shape, ndim) = (&self.shape, self.shape.len());
        if axes.is_some_and(|axes| axes != ndim) || ndim > MAX_AXES {
            let axes = axes.map_or(format!("at most {MAX_AXES}"), |axes| axes.to_string());
            return invalid(format!(
                "wrong rank: the file has {ndim} axes, {shape:?}, but the array has {axes}"
            ));
        }
        let bytes = (shape.iter()).fold(decoder.bytes() as u128, |all, &len| {
            all.saturating_mul(len as u128)
        });
        let held = self.held;
        if u128::from(held) < bytes {
            return truncated(&format!(
                "shape {shape:?} needs {bytes} bytes of data, but it holds {held}"
            ));
        }
        Ok(decoder)
    }
}
