//! The files of SciPy's `save_npz`. Their arrays are loaded whole, and each rank sorts a share.

#![deny(unsafe_code)]

use super::assembly::Assembly;
use super::constructors::{each_compressed, index, regular_cuts};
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

/// The entries, or the compressed lines, that a rank gets at once.
const CHUNK: usize = 1 << 14;

/// A file's arrays.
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

struct Compressed {
    indptr: GlobalArray1<i64>,
    indices: GlobalArray1<i64>,
}

fn own_chunks(group: &Group, len: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    chunks(Share::new(group.rank(), group.size()).of(len), CHUNK)
}

impl Compressed {
    /// Visits this rank's entries of `line_count` lines and `count` entries. For each chunk, `values`
    /// gets those entries. `visit` takes them, an entry's place in them, its line and its index.
    fn each<V>(
        &self,
        [line_count, count]: [usize; 2],
        values: impl Fn(Range<usize>) -> Result<V>,
        mut visit: impl FnMut(&V, usize, [usize; 2]) -> Result<()>,
    ) -> Result<()> {
        same_shape(&[line_count.saturating_add(1)], self.indptr.shape())?;
        same_shape(&[count], self.indices.shape())?;
        let first = self.indptr.get_element(0)?;
        if first != 0 {
            refuse!("the index pointer starts at {first}, not 0");
        }
        for lines in own_chunks(self.indptr.group(), line_count) {
            let starts = self.indptr.get(s![lines.start..=lines.end])?.to_vec();
            let entries = index(starts[0])?..index(starts[lines.len()])?;
            let indices = self.indices.get(s![entries.clone()])?;
            let values = values(entries)?;
            each_compressed(&starts, indices.len(), |line, at| {
                visit(&values, at, [lines.start + line, index(indices[at])?])
            })?;
        }
        Ok(())
    }
}

impl<T: Element> Stored<T> {
    /// Collective.
    fn load(file: &mut NpzReader) -> Result<Self> {
        let lines = |file: &mut NpzReader| -> Result<_> {
            Ok(Compressed {
                indptr: file.load("indptr")?,
                indices: file.load("indices")?,
            })
        };
        Ok(match &*file.word("format")? {
            "coo" => Stored::Coo {
                rows: file.load("row")?,
                columns: file.load("col")?,
                data: file.load("data")?,
            },
            "csr" => Stored::Csr {
                lines: lines(file)?,
                data: file.load("data")?,
            },
            "csc" => Stored::Csc {
                lines: lines(file)?,
                data: file.load("data")?,
            },
            "bsr" => Stored::Bsr {
                lines: lines(file)?,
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
    fn add_share(&self, (m, n): (usize, usize), to: &mut Assembly<T>) -> Result<()> {
        match self {
            Stored::Coo {
                rows,
                columns,
                data,
            } => {
                same_shape(data.shape(), rows.shape())?;
                same_shape(data.shape(), columns.shape())?;
                own_chunks(data.group(), data.len()).try_for_each(|range| {
                    let part = s![range];
                    let (rows, columns, data) =
                        (rows.get(part)?, columns.get(part)?, data.get(part)?);
                    (0..data.len())
                        .try_for_each(|at| to.add(index(rows[at])?, index(columns[at])?, data[at]))
                })
            }
            Stored::Csr { lines, data } => lines.each(
                [m, data.len()],
                |entries| data.get(s![entries]),
                |data, at, [row, column]| to.add(row, column, data[at]),
            ),
            Stored::Csc { lines, data } => lines.each(
                [n, data.len()],
                |entries| data.get(s![entries]),
                |data, at, [column, row]| to.add(row, column, data[at]),
            ),
            Stored::Bsr { lines, blocks } => {
                let (count, height, width) = blocks.dim();
                lines.each(
                    [m.div_ceil(height.max(1)), count],
                    |entries| blocks.get(s![entries, .., ..]),
                    |blocks, at, [row, column]| {
                        let left = column.saturating_mul(width);
                        (blocks.slice(s![at, .., ..]).indexed_iter()).try_for_each(
                            |((i, j), &value)| {
                                to.add(row * height + i, left.saturating_add(j), value)
                            },
                        )
                    },
                )
            }
            Stored::Dia { offsets, diagonals } => {
                same_shape(&diagonals.shape()[..1], offsets.shape())?;
                for (number, offset) in offsets.to_array()?.into_iter().enumerate() {
                    for columns in own_chunks(offsets.group(), diagonals.dim().1.min(n)) {
                        for (value, column) in diagonals
                            .get(s![number, columns.clone()])?
                            .into_iter()
                            .zip(columns)
                        {
                            let row = column as i128 - i128::from(offset);
                            // As in SciPy, the padding and the zeros of a diagonal are no entries.
                            if (0..m as i128).contains(&row) && value != T::zeroed() {
                                to.add(row as usize, column, value)?;
                            }
                        }
                    }
                }
                Ok(())
            }
        }
    }
}

impl<T: Element> SparseMatrix<T> {
    /// A matrix that SciPy's `save_npz` has written, in any of its formats. Collective.
    ///
    /// Only rank 0 needs to see the file. Values convert as in [`Patch::load_from`](crate::Patch::load_from).
    #[track_caller]
    pub fn load_npz(group: &Group, path: impl AsRef<Path>) -> Result<Self> {
        let _call = Call::enter("load_npz");
        let mut file = NpzReader::open(group, &path)?;
        let mut load = || {
            if !file.names().iter().any(|name| name == "format") {
                refuse!("it has the arrays {:?}, and no format", file.names());
            }
            let shape = file.load::<i64, Ix1>("shape")?;
            same_shape(&[2], shape.shape())?;
            let shape = (index(shape.get_element(0)?)?, index(shape.get_element(1)?)?);
            let stored = Stored::load(&mut file)?;
            Self::assemble(group, shape, regular_cuts(group, shape.0)?, |assembly| {
                stored.add_share(shape, assembly)
            })
        };
        load().map_err(|error| in_file(path.as_ref(), error))
    }
}

/// Blames the file for arrays that do not fit together.
fn in_file(path: &Path, error: Error) -> Error {
    let (Error::BadArgument(_) | Error::OutOfBounds { .. } | Error::ShapeMismatch { .. }) = error
    else {
        return error;
    };
    let cause = error
        .to_string()
        .replace(&crate::Origin::here().to_string(), "");
    let cause = format!("not a sparse matrix of SciPy's: {cause}");
    file_error(path, &io::Error::new(io::ErrorKind::InvalidData, cause))
}
