//! NumPy's types, and their exact conversion to elements.

#![forbid(unsafe_code)]

use super::CHUNK;
use crate::Element;
use crate::geometry::tile::unravel;
use bytemuck::{Pod, pod_read_unaligned};
use std::{fmt, io};

/// NumPy's mark for this machine's byte order.
pub(super) const NATIVE: char = if cfg!(target_endian = "little") {
    '<'
} else {
    '>'
};

/// A number in a file.
#[derive(Clone, Copy)]
pub(crate) enum Value {
    Integer(i128),
    /// The real and the imaginary part.
    Parts([f64; 2]),
}

impl Value {
    /// The same number as a `T`, or `None` if `T` cannot hold it exactly.
    #[inline]
    pub fn exactly<T: Element>(self) -> Option<T> {
        let is_integer_type = T::NUMPY.starts_with('i');
        match self {
            Value::Integer(value) => T::from_integer(value),
            Value::Parts([re, 0.0]) if is_integer_type => {
                if re.fract() == 0.0 {
                    T::from_integer(re as i128)
                } else {
                    None
                }
            }
            Value::Parts([re, im]) => {
                let nearest = T::from_parts([re, im]);
                let [nearest_re, nearest_im] = nearest.parts();
                let is_same = |a: f64, b: f64| a == b || (a.is_nan() && b.is_nan());
                (is_same(re, nearest_re) && is_same(im, nearest_im)).then_some(nearest)
            }
        }
    }

    /// The error that `T` cannot hold this value, which lies at `place`. It also says what to do.
    pub fn refusal<T: Element>(self, place: &str) -> io::Error {
        let wanted = std::any::type_name::<T>().replace("num_complex::", "");
        let fits = |other: &str| format!("Load it as {other}, or convert it first");
        let remedy = if self.exactly::<f64>().is_some() {
            fits("f64")
        } else if self.exactly::<i64>().is_some() {
            fits("i64")
        } else if self.exactly::<num_complex::Complex64>().is_some() {
            fits("Complex64")
        } else {
            "Convert it first".into()
        };
        let cause = format!(
            "wrong type: {wanted} cannot hold the value {self} {place}. {remedy} with NumPy's astype('{}')",
            T::NUMPY
        );
        io::Error::new(io::ErrorKind::InvalidData, cause)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Integer(value) => write!(out, "{value}"),
            Value::Parts([re, 0.0]) => write!(out, "{re:?}"),
            Value::Parts([re, im]) => write!(out, "{re:?}{im:+?}j"),
        }
    }
}

/// One of NumPy's types of numbers.
struct Format {
    /// NumPy's name without the byte order: a letter for the kind, and the number of bytes.
    name: &'static str,
    bytes: usize,
    /// The names of the other element types that hold every value of this type.
    fits: &'static [&'static str],
    /// Reads one value from bytes in this machine's order.
    read: fn(&[u8]) -> Value,
}

const fn integer<V: Pod + Into<i128>>(name: &'static str, fits: &'static [&'static str]) -> Format {
    let read = |bytes: &[u8]| Value::Integer(pod_read_unaligned::<V>(bytes).into());
    Format {
        name,
        bytes: size_of::<V>(),
        fits,
        read,
    }
}

const fn real<V: Pod + Into<f64>>(name: &'static str, fits: &'static [&'static str]) -> Format {
    let read = |bytes: &[u8]| Value::Parts([pod_read_unaligned::<V>(bytes).into(), 0.0]);
    Format {
        name,
        bytes: size_of::<V>(),
        fits,
        read,
    }
}

const fn complex<V: Pod + Into<f64>>(name: &'static str, fits: &'static [&'static str]) -> Format {
    let read = |bytes: &[u8]| Value::Parts(pod_read_unaligned::<[V; 2]>(bytes).map(V::into));
    Format {
        name,
        bytes: 2 * size_of::<V>(),
        fits,
        read,
    }
}

/// The names of all element types.
const ANY: &[&str] = &["i4", "i8", "f4", "f8", "c8", "c16"];
const FORMATS: &[Format] = &[
    // A boolean is a byte, and any byte but 0 is true.
    Format {
        read: |bytes| Value::Integer((bytes[0] != 0).into()),
        ..integer::<u8>("b1", ANY)
    },
    integer::<i8>("i1", ANY),
    integer::<u8>("u1", ANY),
    integer::<i16>("i2", ANY),
    integer::<u16>("u2", ANY),
    integer::<i32>("i4", &["i8", "f8", "c16"]),
    integer::<u32>("u4", &["i8", "f8", "c16"]),
    integer::<i64>("i8", &[]),
    integer::<u64>("u8", &[]),
    real::<half::f16>("f2", &["f4", "f8", "c8", "c16"]),
    real::<f32>("f4", &["f8", "c8", "c16"]),
    real::<f64>("f8", &["c16"]),
    complex::<f32>("c8", &["c16"]),
    complex::<f64>("c16", &[]),
];

/// Fills a buffer with a file's next bytes.
type Read<'a> = dyn FnMut(&mut [u8]) -> io::Result<()> + 'a;

/// Turns the bytes of one array into elements.
pub(super) struct Decoder {
    format: &'static Format,
    /// Whether the file's byte order differs from this machine's.
    swapped: bool,
    /// The array's shape and order of axes, by which a message names an element.
    shape: Vec<usize>,
    fortran_order: bool,
    /// Holds the bytes of a chunk that needs converting.
    buffer: Vec<u8>,
}

impl Decoder {
    /// `None` unless `dtype` is a type of numbers.
    pub fn new(dtype: &str, shape: &[usize], fortran_order: bool) -> Option<Decoder> {
        let (order, name) = dtype.split_at_checked(1)?;
        let swapped = match order {
            "<" | ">" => !order.starts_with(NATIVE),
            // These mean the machine's own order, and a type that has no order.
            "=" | "|" => false,
            _ => return None,
        };
        Some(Decoder {
            format: FORMATS.iter().find(|format| format.name == name)?,
            swapped,
            shape: shape.into(),
            fortran_order,
            buffer: Vec::new(),
        })
    }

    /// The size of an element in the file.
    pub fn bytes(&self) -> usize {
        self.format.bytes
    }

    /// Whether the file's type has values that `T` does not hold.
    pub fn may_refuse<T: Element>(&self) -> bool {
        self.format.name != T::NUMPY && !self.format.fits.contains(&T::NUMPY)
    }

    /// Fills `out` from the bytes that `read` gives, which start at element number `first` of the file.
    pub fn decode<T: Element>(
        &mut self,
        first: usize,
        out: &mut [T],
        read: &mut Read,
    ) -> io::Result<()> {
        let Format { name, bytes, .. } = *self.format;
        // The two parts of a complex number are swapped separately.
        let is_complex = name.starts_with('c');
        let part_bytes = if is_complex { bytes / 2 } else { bytes };
        let swapped = self.swapped;
        let mut fill = |raw: &mut [u8]| {
            read(raw)?;
            if swapped {
                for part in raw.chunks_exact_mut(part_bytes) {
                    part.reverse();
                }
            }
            Ok(())
        };
        if name == T::NUMPY {
            return fill(bytemuck::cast_slice_mut(out));
        }
        let mut number = first;
        for chunk in out.chunks_mut(CHUNK) {
            self.buffer.resize(chunk.len() * bytes, 0);
            fill(&mut self.buffer)?;
            let values = self.buffer.chunks_exact(bytes).map(self.format.read);
            for (cell, value) in chunk.iter_mut().zip(values) {
                let Some(element) = value.exactly() else {
                    return Err(value.refusal::<T>(&self.place(number)));
                };
                *cell = element;
                number += 1;
            }
        }
        Ok(())
    }

    /// Names the index of the file's element `number`.
    fn place(&self, number: usize) -> String {
        // `unravel` takes C's order of axes, so Fortran's order is reversed before and after.
        let mut shape = self.shape.clone();
        if self.fortran_order {
            shape.reverse();
        }
        let mut index = unravel(number, &shape)[..shape.len()].to_vec();
        if self.fortran_order {
            index.reverse();
        }
        format!("at index {index:?}")
    }
}
