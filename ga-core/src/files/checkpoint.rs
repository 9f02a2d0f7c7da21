//! Writing `.npz` files. Rank 0 gets the elements, a chunk at a time, and writes them.

use super::{CHUNK, header};
use crate::geometry::tile::chunks;
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::error::refuse;
use crate::{Element, Group, Patch, Result};
use rma_engine::{Call, Op};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// Named arrays and scalars, which are saved as a whole to one `.npz` file.
///
/// A job that is killed at any point leaves the old file or the new one, and at worst a `.part` file
/// beside it. [`NpzReader`](crate::NpzReader) reads the file on any number of ranks. NumPy's `load` reads
/// it too.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// # let path = std::env::temp_dir().join(format!("ga-core-{}.npz", std::process::id()));
/// let mut x = GlobalArray::from_elem(&world, 100, 0.5)?;
/// Checkpoint::new().array("x", &x).scalar("step", 7_i64).save(&world, &path)?;
///
/// let mut saved = NpzReader::open(&world, &path)?;
/// saved.load_into("x", &mut x)?;
/// assert_eq!((saved.scalar::<i64>("step")?, x.sum()?), (7, 50.0));
/// # std::fs::remove_file(path)?;
/// # Ok::<(), ga_core::Error>(())
/// ```
#[derive(Default)]
#[must_use = "nothing is written until `save`"]
pub struct Checkpoint<'a> {
    entries: Vec<Entry<'a>>,
}

#[derive(Hash)]
struct Entry<'a> {
    name: String,
    /// The `.npy` header.
    header: Vec<u8>,
    data: Data<'a>,
}

#[derive(Hash)]
enum Data<'a> {
    Array(&'a Region),
    /// The bytes of the value.
    Scalar(Vec<u8>),
}

impl<'a> Checkpoint<'a> {
    /// An empty checkpoint. Local.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a patch, without its ghost cells. Local: its elements are read by [`save`](Self::save).
    pub fn array<T: Element, D>(mut self, name: &str, patch: &'a Patch<T, D>) -> Self {
        self.entries.push(Entry {
            name: name.into(),
            header: header::encode::<T>(patch.shape()),
            data: Data::Array(patch.region()),
        });
        self
    }

    /// Adds a value, which is the same on every rank. Local.
    pub fn scalar<T: Element>(mut self, name: &str, value: T) -> Self {
        self.entries.push(Entry {
            name: name.into(),
            header: header::encode::<T>(&[]),
            data: Data::Scalar(bytemuck::bytes_of(&value).to_vec()),
        });
        self
    }

    /// Writes the file, and returns once it is on disk. Collective on `group`, the arrays' group.
    ///
    /// Rank 0 does all the writing, so only rank 0 needs to see the folder.
    #[track_caller]
    pub fn save(&self, group: &Group, path: impl AsRef<Path>) -> Result<()> {
        let _call = Call::enter("save");
        let path = path.as_ref();
        let mut arrays = Vec::new();
        for entry in &self.entries {
            if let Data::Array(array) = entry.data {
                arrays.push(array);
            }
        }
        let _phase = Phase::on(group, "save", &arrays, &(path, &self.entries))?;
        self.check_names()?;
        group.replace_file(path, |_, file| {
            // Only rank 0 has the file.
            let written = match file {
                Some(file) => self.write(&file),
                None => Ok(()),
            };
            group.all_succeed(path, written)
        })
    }

    fn check_names(&self) -> Result<()> {
        for (number, Entry { name, .. }) in self.entries.iter().enumerate() {
            let earlier = &self.entries[..number];
            if earlier.iter().any(|entry| entry.name == *name) {
                refuse!("the checkpoint has two entries named {name:?}");
            }
            if !(1..=255).contains(&name.len()) || name.contains('\0') {
                refuse!("a name in a checkpoint has 1 to 255 bytes and no NUL, unlike {name:?}");
            }
        }
        Ok(())
    }

    fn write(&self, file: &File) -> io::Result<()> {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(true);
        let mut archive = ZipWriter::new(BufWriter::new(file));
        let mut buffer = Vec::new();
        for Entry { name, header, data } in &self.entries {
            archive.start_file(format!("{name}.npy"), options)?;
            archive.write_all(header)?;
            match data {
                Data::Array(array) => write_elements(array, &mut buffer, &mut archive)?,
                Data::Scalar(bytes) => archive.write_all(bytes)?,
            }
        }
        archive.finish()?.flush()?;
        file.sync_all()
    }
}

/// Gets the elements of `array` into `buffer`, a chunk at a time, and writes them to `out`. One-sided.
fn write_elements(array: &Region, buffer: &mut Vec<u8>, out: &mut impl Write) -> io::Result<()> {
    for range in chunks(0..array.selection.len(), CHUNK) {
        buffer.resize(range.len() * array.storage.element, 0);
        let start = buffer.as_mut_ptr();
        // SAFETY: the buffer has room for the range, and is not used until the get is complete.
        let get = |handle: &mut _| unsafe { array.start_range(Op::Get, range, start, handle) };
        array.storage.completing(get).map_err(io::Error::other)?;
        out.write_all(buffer)?;
    }
    Ok(())
}

/// A scalar shows its bytes, so that an error can show how the ranks disagree on its value.
impl std::fmt::Debug for Entry<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.data {
            Data::Array(_) => write!(out, "{}", self.name),
            Data::Scalar(bytes) => write!(out, "{} = {bytes:02x?}", self.name),
        }
    }
}

impl std::fmt::Debug for Checkpoint<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Checkpoint({:?})", self.entries)
    }
}
