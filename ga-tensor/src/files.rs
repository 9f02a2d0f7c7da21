//! Saving and loading, as `.npz` files. The README describes their entries.

use crate::call::{in_call, refuse};
use crate::shape::{Structure, Tiling};
use crate::tensor::BlockTensor;
use ga_core::prelude::*;
use ga_core::{Error, Float, Result};
use std::path::Path;

const VERSION_ENTRY: &str = "block_tensor_version";
const VERSION: i64 = 1;

/// A table of whole numbers, with `width` of them in each of `rows` rows.
fn table(
    group: &Group,
    rows: usize,
    width: usize,
    cell: impl Fn(usize, usize) -> i64,
) -> Result<GlobalArray2<i64>> {
    GlobalArray::from_shape_fn(group, (rows, width), |(row, column)| cell(row, column))
}

/// # Files
impl<T: Float> BlockTensor<T> {
    /// Writes the structure and the stored blocks to an `.npz` file, as a [`Checkpoint`] does. Collective.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let group = self.group();
        let structure = &self.structure;
        let ndim = structure.ndim();
        let mut tiles = Vec::new();
        for (axis, tiling) in structure.tilings().iter().enumerate() {
            let row = |tile| {
                [
                    axis as i64,
                    tiling.range(tile).len() as i64,
                    tiling.label(tile).into(),
                ]
            };
            tiles.extend((0..tiling.tiles()).map(row));
        }
        let tiles = table(group, tiles.len(), 3, |row, column| tiles[row][column])?;
        let permutations = structure.symmetry().permutations();
        let symmetry = table(group, permutations.len(), ndim + 1, |row, column| {
            match column == ndim {
                true => permutations[row].sign() as i64,
                false => permutations[row].axes()[column] as i64,
            }
        })?;
        let keys = structure.keys();
        let blocks = table(group, keys.len(), ndim, |row, column| {
            keys[row][column] as i64
        })?;
        Checkpoint::new()
            .scalar(VERSION_ENTRY, VERSION)
            .array("tiles", &tiles)
            .array("symmetry", &symmetry)
            .array("blocks", &blocks)
            .array("elements", &self.cells)
            .save(group, path)
    }

    /// Reads a file that [`save`](Self::save) wrote on any number of ranks. Collective.
    #[track_caller]
    pub fn load(group: &Group, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut file = NpzReader::open(group, path)?;
        let structure = in_call("load", || {
            read_structure(&mut file).map_err(|error| match error {
                Error::BadArgument(cause) => {
                    Error::BadArgument(format!("{}: {cause}", path.display()))
                }
                other => other,
            })
        })?;
        let mut tensor = Self::zeros(group, &structure)?;
        file.load_into("elements", &mut tensor.cells)
            .map(|()| tensor)
    }
}

fn read_structure(file: &mut NpzReader) -> Result<Structure> {
    if !file.names().iter().any(|name| name == VERSION_ENTRY) {
        refuse!("the file holds no block tensor");
    }
    let version: i64 = file.scalar(VERSION_ENTRY)?;
    if version != VERSION {
        refuse!(
            "the file has version {version} of the format, and this release reads version {VERSION}"
        );
    }
    let mut read = |name| file.load::<i64, Ix2>(name)?.to_array();
    let tiles = read("tiles")?;
    let symmetry = read("symmetry")?;
    let blocks = read("blocks")?;
    let ndim = blocks.ncols();
    if ndim == 0 && blocks.nrows() > 1 {
        refuse!("a tensor with no axes has {} blocks", blocks.nrows());
    }
    let is_tile = |row: ArrayView1<i64>| {
        (0..ndim as i64).contains(&row[0]) && row[1] > 0 && i32::try_from(row[2]).is_ok()
    };
    let tables_fit = tiles.ncols() == 3 && symmetry.ncols() == ndim + 1 && symmetry.nrows() > 0;
    if !tables_fit
        || !tiles.outer_iter().all(is_tile)
        || symmetry
            .column(ndim)
            .iter()
            .any(|sign| ![1, -1].contains(sign))
    {
        refuse!("the tables of tiles, symmetry and blocks are damaged");
    }
    let mut tilings = Vec::new();
    for axis in 0..ndim as i64 {
        let rows = || tiles.outer_iter().filter(|row| row[0] == axis);
        let lengths = Vec::from_iter(rows().map(|row| row[1] as usize));
        let labels = Vec::from_iter(rows().map(|row| row[2] as i32));
        tilings.push(Tiling::with_labels(&lengths, &labels)?);
    }
    // A negative entry becomes too large, which the builder refuses.
    let indices =
        |row: ArrayView1<i64>| Vec::from_iter(row.iter().take(ndim).map(|&entry| entry as usize));
    let listed = Vec::from_iter(blocks.outer_iter().map(indices));
    let mut builder = Structure::builder(&tilings).allow_blocks(&listed);
    for row in symmetry.outer_iter() {
        builder = match row[ndim] {
            1 => builder.symmetric(indices(row)),
            _ => builder.antisymmetric(indices(row)),
        };
    }
    let structure = builder.build()?;
    if !structure
        .stored_blocks()
        .eq(listed.iter().map(Vec::as_slice))
    {
        refuse!("the blocks are not the least of their images, in ascending order");
    }
    Ok(structure)
}
