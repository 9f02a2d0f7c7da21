//! The numbered lines of a text file, which may be compressed.

use encoding_rs_io::DecodeReaderBytesBuilder;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

/// The most bytes that are read as one line. The format itself allows only 1024 characters.
const LONGEST_LINE: u64 = 1 << 20;

pub(super) fn invalid<V>(cause: String) -> io::Result<V> {
    Err(io::Error::new(ErrorKind::InvalidData, cause))
}

/// The start of a line, in quotes, for a message.
pub(super) fn quoted(line: &str) -> String {
    const LONGEST_QUOTE: usize = 80;
    let start: String = line.trim().chars().take(LONGEST_QUOTE).collect();
    format!("{start:?}")
}

pub(super) struct Line {
    /// Counts from 1.
    pub number: usize,
    /// Includes the line break.
    pub text: String,
}

pub(super) struct Lines {
    text: Box<dyn BufRead>,
    lines_read: usize,
}

impl Lines {
    pub fn open(path: &Path) -> io::Result<Lines> {
        let file = File::open(path)?;
        let is_compressed = path.extension().is_some_and(|suffix| suffix == "gz");
        let bytes: Box<dyn Read> = if is_compressed {
            Box::new(flate2::read::MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        };
        // The text is UTF-8, unless a byte order mark names another encoding.
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .build(bytes);
        Ok(Lines {
            text: Box::new(BufReader::new(decoded)),
            lines_read: 0,
        })
    }

    /// The next line that is not blank.
    pub fn next_line(&mut self) -> io::Result<Option<Line>> {
        let mut text = String::new();
        while text.trim().is_empty() {
            text.clear();
            self.lines_read += 1;
            let len = (&mut self.text).take(LONGEST_LINE).read_line(&mut text)?;
            if len == 0 {
                return Ok(None);
            }
            if len as u64 == LONGEST_LINE {
                let number = self.lines_read;
                return invalid(format!("line {number} is longer than {LONGEST_LINE} bytes"));
            }
        }
        Ok(Some(Line {
            number: self.lines_read,
            text,
        }))
    }

    /// The next line that is neither blank nor a comment.
    pub fn next_data(&mut self) -> io::Result<Option<Line>> {
        while let Some(line) = self.next_line()? {
            let is_comment = line.text.trim_start().starts_with('%');
            if !is_comment {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }
}
