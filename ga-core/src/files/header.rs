//! The header of a `.npy` file, and the conversion of its elements.

#![forbid(unsafe_code)]

use crate::error::file_error;
use crate::{Element, Group, MAX_AXES, Result};
use bytemuck::pod_read_unaligned;
use ndarray_npy::npy::header::{Header, Layout, ReadHeaderError};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

const NATIVE: char = if cfg!(target_endian = "little") {
    '<'
} else {
    '>'
};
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
        let header = match Header::from_reader(&mut &bytes[..]) {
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
        let (order, name) = found.split_at_checked(1).unwrap_or_default();
        let known = FORMATS
            .iter()
            .find(|format| "<>=|".contains(order) && format.name == name);
        let Some(format) = known.filter(|format| name == wanted || format.fits.contains(&wanted))
        else {
            let found = if found.starts_with('[') {
                found.clone()
            } else {
                format!("'{found}'")
            };
            return invalid(format!(
                "wrong type: the file holds {found}, but the array holds '{NATIVE}{wanted}', \
                 and no conversion keeps every value"
            ));
        };
        let (shape, ndim) = (&self.shape, self.shape.len());
        if axes.is_some_and(|axes| axes != ndim) || ndim > MAX_AXES {
            let axes = axes.map_or(format!("at most {MAX_AXES}"), |axes| axes.to_string());
            return invalid(format!(
                "wrong rank: the file has {ndim} axes, {shape:?}, but the array has {axes}"
            ));
        }
        let bytes = (shape.iter()).fold(format.bytes as u128, |all, &len| {
            all.saturating_mul(len as u128)
        });
        if let held = self.held
            && u128::from(held) < bytes
        {
            return truncated(&format!(
                "shape {shape:?} needs {bytes} bytes of data, but it holds {held}"
            ));
        }
        let swapped = "<>".contains(order) && !order.starts_with(NATIVE);
        Ok(Decoder {
            format,
            swapped,
            buffer: Vec::new(),
        })
    }
}

/// A type of NumPy, the other element types that hold all its values, and how to read one for them.
struct Format {
    name: &'static str,
    bytes: usize,
    fits: &'static [&'static str],
    read: fn(&[u8]) -> [f64; 2],
}

const fn real<V: bytemuck::Pod + Into<f64>>(
    name: &'static str,
    fits: &'static [&'static str],
) -> Format {
    let read = |bytes: &[u8]| [pod_read_unaligned::<V>(bytes).into(), 0.0];
    Format {
        name,
        bytes: size_of::<V>(),
        fits,
        read,
    }
}

const ANY: &[&str] = &["i4", "i8", "f4", "f8", "c8", "c16"];
const FORMATS: &[Format] = &[
    Format {
        read: |bytes| [(bytes[0] != 0).into(), 0.0],
        ..real::<u8>("b1", ANY)
    },
    real::<i8>("i1", ANY),
    real::<u8>("u1", ANY),
    real::<i16>("i2", ANY),
    real::<u16>("u2", ANY),
    real::<i32>("i4", &["i8", "f8", "c16"]),
    real::<u32>("u4", &["i8", "f8", "c16"]),
    real::<f32>("f4", &["f8", "c8", "c16"]),
    real::<f64>("f8", &["c16"]),
    Format {
        read: |bytes| pod_read_unaligned::<[f32; 2]>(bytes).map(f64::from),
        ..real::<f64>("c8", &["c16"])
    },
    // Only themselves hold these, so they are never converted.
    real::<f64>("i8", &[]),
    Format {
        bytes: 16,
        ..real::<f64>("c16", &[])
    },
];

/// Turns a file's bytes into elements.
pub(super) struct Decoder {
    format: &'static Format,
    swapped: bool,
    buffer: Vec<u8>,
}

impl Decoder {
    /// The size of an element in the file.
    pub fn bytes(&self) -> usize {
        self.format.bytes
    }

    /// Fills `out` from the bytes that `read` gives. `T` is the type that the decoder was made for.
    pub fn decode<T: Element>(
        &mut self,
        out: &mut [T],
        read: &mut dyn FnMut(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let Format { name, bytes, .. } = *self.format;
        let mut fill = |raw: &mut [u8]| {
            read(raw).inspect(|()| {
                if self.swapped {
                    let part = if name.starts_with('c') {
                        bytes / 2
                    } else {
                        bytes
                    };
                    raw.chunks_exact_mut(part).for_each(<[u8]>::reverse);
                }
            })
        };
        if name == T::NUMPY {
            return fill(bytemuck::cast_slice_mut(out));
        }
        out.chunks_mut(super::CHUNK).try_for_each(|out| {
            self.buffer.resize(out.len() * bytes, 0);
            fill(&mut self.buffer)?;
            let values = self.buffer.chunks_exact(bytes).map(self.format.read);
            out.iter_mut()
                .zip(values)
                .for_each(|(cell, parts)| *cell = T::from_parts(parts));
            Ok(())
        })
    }
}
