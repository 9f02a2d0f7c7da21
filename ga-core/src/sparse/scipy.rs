//! The files of SciPy's `save_npz`.
//!
//! A file's arrays are first loaded into global arrays. Each rank then reads a share of the entries from
//! those arrays, and adds them to the new matrix.

#![deny(unsafe_code)]

use super::assembly::Assembly;
use super::compressed::{each_compressed, to_index};
use super::cuts::regular_cuts;
use super::matrix::SparseMatrix;
use crate::geometry::tile::chunks;
use crate::groups::threads::Share;
use crate::values::error::{file_error, refuse, same_shape};
use crate::{Element, Error, GlobalArray1, GlobalArray2, GlobalArray3, Group, NpzReader, Result};
use ndarray::{Ix1, s};
use rma_engine::Call;
use std::io;
use std::ops::Range;
use std::path::Path;

/// The number of entries, or of compressed lines, that a rank gets at once.
const CHUNK: usize = 1 << 14;

/// A file's arrays, in one of SciPy's formats: coordinates, compressed rows, compressed columns,
/// compressed rows of dense blocks, or diagonals.
enum Stored<T> {
    Coo {
        rows: GlobalArray1<i64>,
        columns: GlobalArray1<i64>,
        data: GlobalArray1<T>,
    },
    Csr {
        lines: Compressed,
        data: GlobalArray1<T>,
    },
    Csc {
        lines: Compressed,
        data: GlobalArray1<T>,
    },
    Bsr {
        lines: Compressed,
        blocks: GlobalArray3<T>,
    },
    Dia {
        offsets: GlobalArray1<i64>,
        diagonals: GlobalArray2<T>,
    },
}

/// The positions of the entries in a compressed format. A line is a row, or a column in the format `csc`.
struct Compressed {
    /// Where each line's entries start, followed by where the last line's entries end.
    indptr: GlobalArray1<i64>,
    /// Each entry's index along its line.
    indices: GlobalArray1<i64>,
}

/// Where an entry of a compressed format lies.
struct Position {
    line: usize,
    /// The entry's index along its line.
    index: usize,
    /// The entry's position among the values of its chunk.
    in_chunk: usize,
}

/// This rank's share of `0..len`, in chunks.
fn own_chunks(group: &Group, len: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    chunks(Share::new(group.rank(), group.size()).of(len), CHUNK)
}

impl Compressed {
    /// Collective.
    fn load(file: &mut NpzReader) -> Result<Self> {
        Ok(Compressed {
            indptr: file.load("indptr")?,
            indices: file.load("indices")?,
        })
    }

    /// Visits the entries of this rank's share of the lines. One-sided.
    ///
    /// For each chunk of lines, `get_values` gets the values of a range of entries. `visit` then takes
    /// those values with the position of each entry in turn.
    fn each_own_entry<V>(
        &self,
        line_count: usize,
        entry_count: usize,
        get_values: impl Fn(Range<usize>) -> Result<V>,
        mut visit: impl FnMut(&V, Position) -> Result<()>,
    ) -> Result<()> {
        same_shape(&[line_count.saturating_add(1)], self.indptr.shape())?;
        same_shape(&[entry_count], self.indices.shape())?;
        let first = self.indptr.get_element(0)?;
        if first != 0 {
            refuse!("the index pointer starts at {first}, not 0");
        }
        for lines in own_chunks(self.indptr.group(), line_count) {
            let starts = self.indptr.get(s![lines.start..=lines.end])?.to_vec();
            let entries = to_index(starts[0])?..to_index(starts[lines.len()])?;
            let indices = self.indices.get(s![entries.clone()])?;
            let values = get_values(entries)?;
            each_compressed(&starts, indices.len(), |line, in_chunk| {
                let position = Position {
                    line: lines.start + line,
                    index: to_index(indices[in_chunk])?,
                    in_chunk,
                };
                visit(&values, position)
            })?;
        }
        Ok(())
    }
}

impl<T: Element> Stored<T> {
    /// Collective.
    fn load(file: &mut NpzReader) -> Result<Self> {
        Ok(match &*file.word("format")? {
            "coo" => Stored::Coo {
                rows: file.load("row")?,
                columns: file.load("col")?,
                data: file.load("data")?,
            },
            "csr" => Stored::Csr {
                lines: Compressed::load(file)?,
                data: file.load("data")?,
            },
            "csc" => Stored::Csc {
                lines: Compressed::load(file)?,
                data: file.load("data")?,
            },
            "bsr" => Stored::Bsr {
                lines: Compressed::load(file)?,
                blocks: file.load("data")?,
            },
            "dia" => Stored::Dia {
                offsets: file.load("offsets")?,
                diagonals: file.load("data")?,
            },
            other => refuse!("the format {other:?} is none of coo, csr, csc, bsr and dia"),
        })
    }

    /// Adds this rank's share of the entries. One-sided.
    fn add_share(&self, shape: (usize, usize), to: &mut Assembly<T>) -> Result<()> {
        let (height, width) = shape;
        match self {
            Stored::Coo {
                rows,
                columns,
                data,
            } => add_coordinates(rows, columns, data, to),
            Stored::Csr { lines, data } => lines.each_own_entry(
                height,
                data.len(),
                |entries| data.get(s![entries]),
                |values, at| to.add(at.line, at.index, values[at.in_chunk]),
            ),
            Stored::Csc { lines, data } => lines.each_own_entry(
                width,
                data.len(),
                |entries| data.get(s![entries]),
                |values, at| to.add(at.index, at.line, values[at.in_chunk]),
            ),
            Stored::Bsr { lines, blocks } => add_blocks(lines, blocks, height, to),
            Stored::Dia { offsets, diagonals } => add_diagonals(offsets, diagonals, shape, to),
        }
    }
}

fn add_coordinates<T: Element>(
    rows: &GlobalArray1<i64>,
    columns: &GlobalArray1<i64>,
    data: &GlobalArray1<T>,
    to: &mut Assembly<T>,
) -> Result<()> {
    same_shape(data.shape(), rows.shape())?;
    same_shape(data.shape(), columns.shape())?;
    for range in own_chunks(data.group(), data.len()) {
        let part = s![range];
        let rows = rows.get(part)?;
        let columns = columns.get(part)?;
        let values = data.get(part)?;
        for at in 0..values.len() {
            to.add(to_index(rows[at])?, to_index(columns[at])?, values[at])?;
        }
    }
    Ok(())
}

/// In this format, `lines` compresses rows of blocks, and each of its entries is a dense block.
fn add_blocks<T: Element>(
    lines: &Compressed,
    blocks: &GlobalArray3<T>,
    height: usize,
    to: &mut Assembly<T>,
) -> Result<()> {
    let (block_count, block_height, block_width) = blocks.dim();
    lines.each_own_entry(
        height.div_ceil(block_height.max(1)),
        block_count,
        |entries| blocks.get(s![entries, .., ..]),
        |chunk, at| {
            let top = at.line * block_height;
            // The index comes from the file. If it is huge, `add` must refuse it, so it may not wrap.
            let left = at.index.saturating_mul(block_width);
            let block = chunk.slice(s![at.in_chunk, .., ..]);
            for ((i, j), &value) in block.indexed_iter() {
                to.add(top + i, left.saturating_add(j), value)?;
            }
            Ok(())
        },
    )
}

/// In this format, `diagonals[[k, column]]` is the element in row `column - offsets[k]`.
fn add_diagonals<T: Element>(
    offsets: &GlobalArray1<i64>,
    diagonals: &GlobalArray2<T>,
    (height, width): (usize, usize),
    to: &mut Assembly<T>,
) -> Result<()> {
    let (diagonal_count, diagonal_len) = diagonals.dim();
    same_shape(&[diagonal_count], offsets.shape())?;
    for (number, offset) in offsets.to_array()?.into_iter().enumerate() {
        for columns in own_chunks(offsets.group(), diagonal_len.min(width)) {
            let values = diagonals.get(s![number, columns.clone()])?;
            for (value, column) in values.into_iter().zip(columns) {
                let row = column as i128 - i128::from(offset);
                // As in SciPy, neither the padding nor the zeros of a diagonal become entries.
                if (0..height as i128).contains(&row) && value != T::zeroed() {
                    to.add(row as usize, column, value)?;
                }
            }
        }
    }
    Ok(())
}

impl<T: Element> SparseMatrix<T> {
    /// A matrix that SciPy's `save_npz` has written, in any of its formats. Collective.
    ///
    /// Only rank 0 needs to see the file. Values convert as in [`Patch::load_from`](crate::Patch::load_from).
    #[track_caller]
    pub fn load_npz(group: &Group, path: impl AsRef<Path>) -> Result<Self> {
        let _call = Call::enter("load_npz");
        let mut file = NpzReader::open(group, &path)?;
        Self::from_npz(group, &mut file).map_err(|error| blame_file(path.as_ref(), error))
    }

    fn from_npz(group: &Group, file: &mut NpzReader) -> Result<Self> {
        if !file.names().iter().any(|name| name == "format") {
            refuse!("it has the arrays {:?}, and no format", file.names());
        }
        let stored_shape = file.load::<i64, Ix1>("shape")?;
        same_shape(&[2], stored_shape.shape())?;
        let height = to_index(stored_shape.get_element(0)?)?;
        let width = to_index(stored_shape.get_element(1)?)?;
        let shape = (height, width);
        let stored = Stored::load(file)?;
        let cuts = regular_cuts(group, height)?;
        Self::assemble(group, shape, cuts, |assembly| {
            stored.add_share(shape, assembly)
        })
    }
}

/// Turns an error about arrays that do not fit together into an error about the file that held them.
fn blame_file(path: &Path, error: Error) -> Error {
    let is_about_contents = matches!(
        error,
        Error::BadArgument(_) | Error::OutOfBounds { .. } | Error::ShapeMismatch { .. }
    );
    if !is_about_contents {
        return error;
    }
    // The new error names the call too, and the message should not name it twice.
    let origin = crate::Origin::here().to_string();
    let cause = error.to_string().replace(&origin, "");
    let cause = format!("not a sparse matrix of SciPy's: {cause}");
    file_error(path, &io::Error::new(io::ErrorKind::InvalidData, cause))
}
