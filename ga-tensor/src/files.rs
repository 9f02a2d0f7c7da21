//! Saving and loading, as `.npz` files. The README describes their entries.

use crate::call::{in_call, refuse};
use crate::shape::{Structure, Tiling};
use crate::tensor::BlockTensor;
use ga_core::prelude::*;
use ga_core::{Error, Float, Result};
use std::path::Path;

const VERSION_ENTRY: &str = "block_tensor_version";
const VERSION: i64 = 1;

// The columns of the table "tiles", which has a row for each tile of each axis.
const AXIS: usize = 0;
const LENGTH: usize = 1;
const LABEL: usize = 2;
const TILE_COLUMNS: usize = 3;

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
            for tile in 0..tiling.tiles() {
                let mut row = [0; TILE_COLUMNS];
                row[AXIS] = axis as i64;
                row[LENGTH] = tiling.range(tile).len() as i64;
                row[LABEL] = tiling.label(tile).into();
                tiles.push(row);
            }
        }
        let tiles = table(group, tiles.len(), TILE_COLUMNS, |row, column| {
            tiles[row][column]
        })?;
        // A row of "symmetry" has the axes of a permutation, and then its sign.
        let permutations = structure.symmetry().permutations();
        let symmetry = table(group, permutations.len(), ndim + 1, |row, column| {
            if column == ndim {
                permutations[row].sign() as i64
            } else {
                permutations[row].axes()[column] as i64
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
        file.load_into("elements", &mut tensor.cells)?;
        Ok(tensor)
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
    if !are_valid_tiles(&tiles, ndim) || !are_valid_permutations(&symmetry, ndim) {
        refuse!("the tables of tiles, symmetry and blocks are damaged");
    }
    let tilings = tilings_from(&tiles, ndim)?;
    // A negative entry becomes too large, which the builder refuses.
    let indices =
        |row: ArrayView1<i64>| Vec::from_iter(row.iter().take(ndim).map(|&entry| entry as usize));
    let listed = Vec::from_iter(blocks.outer_iter().map(indices));
    let mut builder = Structure::builder(&tilings).allow_blocks(&listed);
    for row in symmetry.outer_iter() {
        let sign = row[ndim];
        builder = if sign == 1 {
            builder.symmetric(indices(row))
        } else {
            builder.antisymmetric(indices(row))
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

fn are_valid_tiles(tiles: &Array2<i64>, ndim: usize) -> bool {
    let is_tile = |row: ArrayView1<i64>| {
        (0..ndim as i64).contains(&row[AXIS])
            && row[LENGTH] > 0
            && i32::try_from(row[LABEL]).is_ok()
    };
    tiles.ncols() == TILE_COLUMNS && tiles.outer_iter().all(is_tile)
}

/// This checks the table's shape and its signs. The builder checks the axes.
fn are_valid_permutations(symmetry: &Array2<i64>, ndim: usize) -> bool {
    if symmetry.ncols() != ndim + 1 || symmetry.nrows() == 0 {
        return false;
    }
    let signs = symmetry.column(ndim);
    signs.iter().all(|&sign| sign == 1 || sign == -1)
}

/// The tiling of each axis, from a valid table of tiles.
fn tilings_from(tiles: &Array2<i64>, ndim: usize) -> Result<Vec<Tiling>> {
    let mut tilings = Vec::new();
    for axis in 0..ndim as i64 {
        let rows = || tiles.outer_iter().filter(|row| row[AXIS] == axis);
        let lengths = Vec::from_iter(rows().map(|row| row[LENGTH] as usize));
        let labels = Vec::from_iter(rows().map(|row| row[LABEL] as i32));
        tilings.push(Tiling::with_labels(&lengths, &labels)?);
    }
    Ok(tilings)
}
