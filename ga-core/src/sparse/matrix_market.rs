//! Matrix Market files. Rank 0 reads one, and `sprs` parses its entries a batch at a time.
//!
//! Given a whole file, `sprs` trusts its sizes, never returns if it ends early, and names no line.
//! It also mirrors some kinds of entry wrongly.

#![forbid(unsafe_code)]

use super::assembly::Assembly;
use super::constructors::regular_cuts;
use super::matrix::SparseMatrix;
use crate::files::Value;
use crate::storage::phase::Phase;
use crate::values::error::file_error;
use crate::{Element, Group, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use num_complex::Complex64;
use rma_engine::Call;
use sprs::num_kinds::{Pattern, PrimitiveKind};
use sprs::num_matrixmarket::{MatrixMarketConjugate, MatrixMarketRead};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

const BATCH: usize = 1 << 12;
/// The format allows 1024 characters.
const LONGEST_LINE: u64 = 1 << 20;

fn invalid<V>(cause: String) -> io::Result<V> {
    Err(io::Error::new(ErrorKind::InvalidData, cause))
}

/// The start of a line, for a message.
fn quoted(line: &str) -> String {
    format!("{:?}", line.trim().chars().take(80).collect::<String>())
}

struct Line {
    number: usize,
    text: String,
}

struct Triplet {
    row: usize,
    column: usize,
    value: Value,
}

/// A file, after its first line and its sizes.
struct Reader {
    text: Box<dyn BufRead>,
    lines_read: usize,
    /// The first line, in lower case and with single spaces.
    banner: String,
    shape: (usize, usize),
    entries: usize,
}

impl Reader {
    fn open(path: &Path) -> io::Result<Reader> {
        let bytes: Box<dyn Read> = match path.extension().is_some_and(|suffix| suffix == "gz") {
            true => Box::new(flate2::read::MultiGzDecoder::new(File::open(path)?)),
            false => Box::new(File::open(path)?),
        };
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true);
        let text = Box::new(BufReader::new(decoder.build(bytes)));
        let mut reader = Reader {
            text,
            lines_read: 0,
            banner: String::new(),
            shape: (0, 0),
            entries: 0,
        };
        let first = reader.next_line()?.map_or(String::new(), |line| line.text);
        reader.banner = Vec::from_iter(first.to_lowercase().split_whitespace()).join(" ");
        match Vec::from_iter(reader.banner.split(' '))[..] {
            ["%%matrixmarket", "matrix", "array", ..] => {
                return invalid(
                    "it holds a dense matrix, in the format \"array\". Save that as a .npy file"
                        .into(),
                );
            }
            [
                "%%matrixmarket",
                "matrix",
                "coordinate",
                "real" | "integer" | "complex" | "pattern",
                "general" | "symmetric" | "skew-symmetric" | "hermitian",
            ] => (),
            _ => {
                let example = "%%MatrixMarket matrix coordinate real general";
                return invalid(format!(
                    "its first line is {}, and not like {example:?}",
                    quoted(&first)
                ));
            }
        }
        let sizes = reader.next_data()?.map_or(String::new(), |line| line.text);
        let Ok(&[rows, columns, entries]) = sizes
            .split_whitespace()
            .map(str::parse)
            .collect::<Result<Vec<_>, _>>()
            .as_deref()
        else {
            return invalid(format!(
                "its sizes are {}, and not its rows, columns and entries",
                quoted(&sizes)
            ));
        };
        Ok(Reader {
            shape: (rows, columns),
            entries,
            ..reader
        })
    }

    /// The next line that is not blank.
    fn next_line(&mut self) -> io::Result<Option<Line>> {
        let mut text = String::new();
        while text.trim().is_empty() {
            text.clear();
            self.lines_read += 1;
            match (&mut self.text).take(LONGEST_LINE).read_line(&mut text)? as u64 {
                0 => return Ok(None),
                LONGEST_LINE => {
                    return invalid(format!(
                        "line {} is longer than {LONGEST_LINE} bytes",
                        self.lines_read
                    ));
                }
                _ => (),
            }
        }
        Ok(Some(Line {
            number: self.lines_read,
            text,
        }))
    }

    /// The next line that is neither blank nor a comment.
    fn next_data(&mut self) -> io::Result<Option<Line>> {
        loop {
            match self.next_line()? {
                Some(line) if line.text.trim_start().starts_with('%') => continue,
                other => return Ok(other),
            }
        }
    }

    /// The entries of `lines`, with the mirror images that the file's symmetry implies.
    fn parse(&self, lines: &[Line]) -> Option<Vec<Triplet>> {
        let mut words = self.banner.split(' ').skip(3);
        let (field, symmetry) = (words.next()?, words.next()?);
        let mut batch = format!("%%MatrixMarket matrix coordinate {field} general\n");
        batch += &format!("{0} {0} {1}\n", usize::MAX, lines.len());
        lines.iter().for_each(|line| batch += &line.text);
        let mut triplets = match field {
            "real" => parse_as(&batch, |&x: &f64| Value::Parts([x, 0.0])),
            "integer" => parse_as(&batch, |&x: &i64| Value::Integer(x.into())),
            "complex" => parse_as(&batch, |z: &Complex64| Value::Parts([z.re, z.im])),
            _ => parse_as(&batch, |_: &Pattern| Value::Integer(1)),
        }?;
        let mirror = |&Triplet { row, column, value }: &Triplet| {
            let value = match (symmetry, value) {
                ("general", _) => return None,
                ("skew-symmetric", Value::Integer(x)) => Value::Integer(-x),
                ("skew-symmetric", Value::Parts([re, im])) => Value::Parts([-re, -im]),
                ("hermitian", Value::Parts([re, im])) => Value::Parts([re, -im]),
                _ => value,
            };
            (row != column).then_some(Triplet {
                row: column,
                column: row,
                value,
            })
        };
        triplets.extend(Vec::from_iter(triplets.iter().filter_map(mirror)));
        Some(triplets)
    }

    /// The entries of `lines`, if all are valid. An error names the first line.
    fn convert<T: Element>(&self, lines: &[Line]) -> io::Result<Vec<(usize, usize, T)>> {
        let place = || format!("on line {}, {}", lines[0].number, quoted(&lines[0].text));
        let Some(triplets) = self.parse(lines) else {
            let banner = &self.banner;
            return invalid(format!(
                "there is no entry for {banner:?} {}. Indices count from 1",
                place()
            ));
        };
        let (rows, columns) = self.shape;
        let convert = |Triplet { row, column, value }| match row < rows && column < columns {
            true => Ok((
                row,
                column,
                rounded::<T>(value)
                    .exactly()
                    .ok_or_else(|| value.refusal::<T>(&place()))?,
            )),
            false => invalid(format!(
                "an index passes the shape {rows} x {columns} {}",
                place()
            )),
        };
        triplets.into_iter().map(convert).collect()
    }

    fn add_all<T: Element>(&mut self, path: &Path, to: &mut Assembly<T>) -> Result<()> {
        let in_file = |error: io::Error| file_error(path, &error);
        for first in (0..self.entries).step_by(BATCH) {
            let entries = self.next_batch(first).map_err(in_file)?;
            (entries.into_iter())
                .try_for_each(|(row, column, value)| to.add(row, column, value))?;
        }
        let extra = self.next_data().map_err(in_file)?;
        let too_many = |line: Line| {
            invalid(format!(
                "it declares {} entries, but has another on line {}",
                self.entries, line.number
            ))
        };
        extra.map_or(Ok(()), too_many).map_err(in_file)
    }

    fn next_batch<T: Element>(&mut self, first: usize) -> io::Result<Vec<(usize, usize, T)>> {
        let mut lines = Vec::new();
        for done in first..self.entries.min(first.saturating_add(BATCH)) {
            let Some(line) = self.next_data()? else {
                let cause = format!(
                    "the file is truncated: it declares {} entries, but has {done}",
                    self.entries
                );
                return Err(io::Error::new(ErrorKind::UnexpectedEof, cause));
            };
            lines.push(line);
        }
        self.convert(&lines).map_err(|of_batch| {
            let of_line = lines
                .chunks(1)
                .find_map(|line| self.convert::<T>(line).err());
            of_line.unwrap_or(of_batch)
        })
    }
}

/// A decimal is seldom exact in any precision, so single precision takes its nearest value.
fn rounded<T: Element>(value: Value) -> Value {
    let nearest = |part: f64| {
        Some(f64::from(part as f32))
            .filter(|near| near.is_finite())
            .unwrap_or(part)
    };
    match value {
        Value::Parts(parts) if ["f4", "c8"].contains(&T::NUMPY) => Value::Parts(parts.map(nearest)),
        _ => value,
    }
}

fn parse_as<N>(batch: &str, value: impl Fn(&N) -> Value) -> Option<Vec<Triplet>>
where
    N: PrimitiveKind + Clone + std::ops::Neg<Output = N> + MatrixMarketRead + MatrixMarketConjugate,
{
    let parsed =
        sprs::io::read_matrix_market_from_bufread::<N, usize, _>(&mut batch.as_bytes()).ok()?;
    let triplets = parsed.triplet_iter().map(|(x, (row, column))| Triplet {
        row,
        column,
        value: value(x),
    });
    Some(triplets.collect())
}

impl<T: Element> SparseMatrix<T> {
    /// A matrix from a Matrix Market file of coordinates, which may be compressed as `.gz`. Collective.
    ///
    /// Only rank 0 needs to see the file, and it holds all the entries for a while. A pattern's entries
    /// are 1. Decimals are rounded to a [`Float`](crate::Float), and all else must convert exactly.
    #[track_caller]
    pub fn load_matrix_market(group: &Group, path: impl AsRef<Path>) -> Result<Self> {
        let _call = Call::enter("load_matrix_market");
        let path = path.as_ref();
        let _phase = Phase::on(group, "load_matrix_market", &[], &(path, T::NUMPY))?;
        let reader = group.on_first(path, || Reader::open(path))?;
        let shape = group.broadcast(
            0,
            reader.as_ref().map_or([0; 2], |reader| reader.shape.into()),
        )?;
        Self::assemble(
            group,
            shape.into(),
            regular_cuts(group, shape[0])?,
            |assembly| reader.map_or(Ok(()), |mut reader| reader.add_all(path, assembly)),
        )
    }
}
