//! Reads a file from its banner to its last entry, and checks it against its declared sizes.

use super::banner::Banner;
use super::entries::{self, Triplet, rounded};
use super::lines::{Line, Lines, invalid, quoted};
use crate::sparse::assembly::Assembly;
use crate::values::error::file_error;
use crate::{Element, Result};
use std::io::{self, ErrorKind};
use std::path::Path;

/// The number of lines that are parsed at once.
const BATCH: usize = 1 << 12;

/// A file whose banner and sizes have been read.
pub(super) struct Reader {
    lines: Lines,
    banner: Banner,
    pub rows: usize,
    pub columns: usize,
    /// The number of entries that the file declares.
    entries: usize,
}

impl Reader {
    pub fn open(path: &Path) -> io::Result<Reader> {
        let text_or_empty = |line: Option<Line>| line.map_or(String::new(), |line| line.text);
        let mut lines = Lines::open(path)?;
        let banner = Banner::parse(&text_or_empty(lines.next_line()?))?;
        let sizes = text_or_empty(lines.next_data()?);
        let numbers: Result<Vec<usize>, _> = sizes.split_whitespace().map(str::parse).collect();
        let Ok(&[rows, columns, entries]) = numbers.as_deref() else {
            return invalid(format!(
                "its sizes are {}, and not its rows, columns and entries",
                quoted(&sizes)
            ));
        };
        Ok(Reader {
            lines,
            banner,
            rows,
            columns,
            entries,
        })
    }

    /// Adds all the file's entries to `to`. `path` is for messages.
    pub fn add_all<T: Element>(&mut self, path: &Path, to: &mut Assembly<T>) -> Result<()> {
        let in_file = |error: io::Error| file_error(path, &error);
        for first in (0..self.entries).step_by(BATCH) {
            for Triplet { row, column, value } in self.next_batch(first).map_err(in_file)? {
                to.add(row, column, value)?;
            }
        }
        self.require_end().map_err(in_file)
    }

    fn require_end(&mut self) -> io::Result<()> {
        match self.lines.next_data()? {
            None => Ok(()),
            Some(line) => invalid(format!(
                "it declares {} entries, but has another on line {}",
                self.entries, line.number
            )),
        }
    }

    /// Reads the batch that starts at the entry number `first`.
    fn next_batch<T: Element>(&mut self, first: usize) -> io::Result<Vec<Triplet<T>>> {
        let end = self.entries.min(first.saturating_add(BATCH));
        let mut batch = Vec::new();
        for done in first..end {
            let Some(line) = self.lines.next_data()? else {
                let cause = format!(
                    "the file is truncated: it declares {} entries, but has {done}",
                    self.entries
                );
                return Err(io::Error::new(ErrorKind::UnexpectedEof, cause));
            };
            batch.push(line);
        }
        let converted = self.convert(&batch);
        if converted.is_err() {
            // The batch's error names its first line. Trying the lines singly finds the faulty line.
            for single_line in batch.chunks(1) {
                self.convert::<T>(single_line)?;
            }
        }
        converted
    }

    /// The entries of `lines`, if all are valid. An error names the first of the lines.
    fn convert<T: Element>(&self, lines: &[Line]) -> io::Result<Vec<Triplet<T>>> {
        let place = || format!("on line {}, {}", lines[0].number, quoted(&lines[0].text));
        let Some(parsed) = entries::parse(&self.banner, lines) else {
            let banner = &self.banner.text;
            return invalid(format!(
                "there is no entry for {banner:?} {}. Indices count from 1",
                place()
            ));
        };
        let mut converted = Vec::with_capacity(parsed.len());
        for Triplet { row, column, value } in parsed {
            if row >= self.rows || column >= self.columns {
                return invalid(format!(
                    "an index passes the shape {} x {} {}",
                    self.rows,
                    self.columns,
                    place()
                ));
            }
            let Some(value) = rounded::<T>(value).exactly() else {
                return Err(value.refusal::<T>(&place()));
            };
            converted.push(Triplet { row, column, value });
        }
        Ok(converted)
    }
}
