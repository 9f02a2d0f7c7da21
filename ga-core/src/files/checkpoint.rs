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
/// beside it. [`NpzReader`](crate::NpzReader) reads it on any number of ranks, and so does NumPy's `load`.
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
    /// A `.npy` header, and after it a scalar's value.
    start: Vec<u8>,
    array: Option<&'a Region>,
}

impl<'a> Checkpoint<'a> {
    /// One with nothing in it. Local.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a patch, without its ghost cells. Local: its elements are read by [`save`](Self::save).
    pub fn array<T: Element, D>(mut self, name: &str, patch: &'a Patch<T, D>) -> Self {
        let (start, array) = (header::encode::<T>(patch.shape()), Some(patch.region()));
        self.entries.push(Entry {
            name: name.into(),
            start,
            array,
        });
        self
    }

    /// Adds a value, which is the same on every rank. Local.
    pub fn scalar<T: Element>(mut self, name: &str, value: T) -> Self {
        let start = [&header::encode::<T>(&[]), bytemuck::bytes_of(&value)].concat();
        self.entries.push(Entry {
            name: name.into(),
            start,
            array: None,
        });
        self
    }

    /// Writes the file, and returns once it is on disk. Collective on `group`, that of the arrays.
    ///
    /// Rank 0 does all the writing, so only it needs to see the folder.
    #[track_caller]
    pub fn save(&self, group: &Group, path: impl AsRef<Path>) -> Result<()> {
        let _call = Call::enter("save");
        let (path, entries) = (path.as_ref(), &self.entries);
        let arrays: Vec<_> = entries.iter().filter_map(|entry| entry.array).collect();
        let _phase = Phase::on(group, "save", &arrays, &(path, entries))?;
        for (number, Entry { name, .. }) in entries.iter().enumerate() {
            if entries[..number]
                .iter()
                .any(|earlier| earlier.name == *name)
            {
                refuse!("the checkpoint has two entries named {name:?}");
            } else if !(1..=255).contains(&name.len()) || name.contains('\0') {
                refuse!("a name in a checkpoint has 1 to 255 bytes and no NUL, unlike {name:?}");
            }
        }
        group.replace_file(path, |_, file| {
            group.all_succeed(path, file.map_or(Ok(()), |file| self.write(&file)))
        })
    }

    fn write(&self, file: &File) -> io::Result<()> {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        let (mut archive, mut buffer) = (ZipWriter::new(BufWriter::new(file)), Vec::new());
        for Entry { name, start, array } in &self.entries {
            archive.start_file(format!("{name}.npy"), options.large_file(true))?;
            archive.write_all(start)?;
            let Some(array) = array else { continue };
            for range in chunks(0..array.selection.len(), CHUNK) {
                buffer.resize(range.len() * array.storage.element, 0);
                let start = buffer.as_mut_ptr();
                // SAFETY: the buffer has room for the range, and is not used until the get is complete.
                let get =
                    |handle: &mut _| unsafe { array.start_range(Op::Get, range, start, handle) };
                array.storage.completing(get).map_err(io::Error::other)?;
                archive.write_all(&buffer)?;
            }
        }
        archive.finish()?.flush()?;
        file.sync_all()
    }
}

/// Shows a scalar's bytes, for when ranks disagree on them. A header is a multiple of 64 bytes long.
impl std::fmt::Debug for Entry<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.array {
            Some(_) => write!(out, "{}", self.name),
            None => write!(
                out,
                "{} = {:02x?}",
                self.name,
                &self.start[self.start.len() / 64 * 64..]
            ),
        }
    }
}

impl std::fmt::Debug for Checkpoint<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Checkpoint({:?})", self.entries)
    }
}
