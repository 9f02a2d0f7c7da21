//! NumPy's types, and their conversion to elements.

#![forbid(unsafe_code)]

use crate::Element;
use bytemuck::pod_read_unaligned;
use std::io;

pub(super) const NATIVE: char = if cfg!(target_endian = "little") {
    '<'
} else {
    '>'
};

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
    /// `None` unless `T` holds every value of `dtype`.
    pub fn new<T: Element>(dtype: &str) -> Option<Decoder> {
        let (order, name) = dtype
            .split_at_checked(1)
            .filter(|(order, _)| "<>=|".contains(order))?;
        let format = FORMATS.iter().find(|format| format.name == name)?;
        let (swapped, buffer) = (
            "<>".contains(order) && !order.starts_with(NATIVE),
            Vec::new(),
        );
        (name == T::NUMPY || format.fits.contains(&T::NUMPY)).then_some(Decoder {
            format,
            swapped,
            buffer,
        })
    }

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
